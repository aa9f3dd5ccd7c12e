"""Originals, a full disk, and kills."""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from skipping import skip_outside_ci
from station_bench import BAD, BAD_PNG, GOOD, alarm_codes, find_spots, records, write_station
from systems import moves_open_folder
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.inspection.result import ImageRecord
from boxwright.records import recipe_archive
from boxwright.records.chain import ChainedJournal
from boxwright.records.originals import original_path, read_original
from boxwright.station.checking import check_station
from boxwright.station.errors import NotReadyError
from boxwright.storage.journal import read_lines_backwards

NO_DISK_LIMITS = "[disk]\nwarn_mb = 0\nstop_mb = 0\n"


def started(folder, tables=NO_DISK_LIMITS):
    return bw.Station(write_station(folder, tables), models={1: find_spots})


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3)])
def test_an_original_is_the_very_image_that_was_judged(tmp_path, dtype, shape):
    image = np.random.default_rng(0).integers(0, 4096, shape).astype(dtype)
    image[0, 0] = 255
    with started(tmp_path) as station:
        (record,) = station.submit(image).result(WAIT).images
    frame = read_original(tmp_path / "out", record)
    assert (frame.sha256, frame.image.dtype) == (record.sha256, dtype)
    assert np.array_equal(frame.image, image)


def test_files_are_kept_byte_for_byte_even_if_they_are_damaged(tmp_path):
    with started(tmp_path) as station:
        results = [station.submit(BAD_PNG[:70]), station.trigger(), station.trigger()]
    images = [result.result(0).images[0] for result in results]
    assert original_path(tmp_path / "out", images[0]).read_bytes() == BAD_PNG[:70]
    assert original_path(tmp_path / "out", images[2]).read_bytes() == BAD_PNG
    assert all(read_original(tmp_path / "out", image).sha256 == image.sha256 for image in images)


def test_a_record_cannot_name_an_original_elsewhere(tmp_path):
    (tmp_path / "secret.png").write_bytes(BAD_PNG)
    image = ImageRecord("a", None, original="originals/../../secret.png")
    assert read_original(tmp_path / "out", image) is None


def test_reference_parts_are_not_hashed_again_for_each_part(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(recipe_archive, "_archive_reference_parts", lambda *_: calls.append(1))
    with started(tmp_path) as station:
        station.submit(GOOD).result(WAIT)
        calls.clear()
        station.submit(GOOD).result(WAIT)
    assert not calls


def test_a_share_of_the_passes_is_kept(tmp_path):
    with started(tmp_path, f"{NO_DISK_LIMITS}[originals]\npass_share = 0.25") as station:
        kept = [bool(station.submit(GOOD).result(WAIT).images[0].original) for _ in range(8)]
    assert kept == [True, False, False, False] * 2


def test_the_oldest_originals_make_room_across_a_restart(tmp_path):
    images = []
    for _ in range(2):
        with started(
            tmp_path, f"{NO_DISK_LIMITS}[originals]\nbudget_mb = 0.0125\nkeep_days = 0"
        ) as station:
            for _ in range(4):
                images += station.submit(BAD).result(WAIT).images
    kept = [original_path(tmp_path / "out", image) is not None for image in images]
    assert kept == [False] * 5 + [True] * 3
    assert len(records(tmp_path)) == 8


def test_the_oldest_pictures_make_room_across_a_restart(tmp_path):
    with started(tmp_path) as station:
        pictures = [tmp_path / "out" / station.submit(BAD).result(WAIT).images[0].picture]
    room_mb = 2.5 * pictures[0].stat().st_size / 1e6
    with started(tmp_path, f"[disk]\npictures_mb = {room_mb}") as station:
        for _ in range(3):
            pictures.append(tmp_path / "out" / station.submit(BAD).result(WAIT).images[0].picture)
    assert [picture.exists() for picture in pictures] == [False, False, True, True]


def test_a_journal_reads_backwards_across_blocks(tmp_path):
    written = [{"version": 1, "text": "x" * size} for size in (5, 1_500_000, 0, 700_000, 9)]
    (tmp_path / "j").write_text("".join(json.dumps(r) + "\n\n" for r in written) + '{"cut')
    assert list(map(json.loads, read_lines_backwards(tmp_path / "j"))) == written[::-1]


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 2 MB as the output folder."""
    folder = tmp_path / "out"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        skip_outside_ci("needs the right to mount a tmpfs")
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, leaving=0):
    with (folder / "filler").open("ab", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(folder).free - leaving))


def test_a_filling_disk_is_an_alarm_and_then_stops_the_line(tmp_path, small_disk):
    with started(tmp_path, "[disk]\nwarn_mb = 1\nstop_mb = 0.5") as station:
        fill(small_disk, 800_000)
        wait_until(lambda: "disk_filling" in alarm_codes(station))
        assert station.submit(BAD).result(WAIT).images[0].original is None
        fill(small_disk, 400_000)
        wait_until(lambda: not station.is_ready)
        (small_disk / "filler").unlink()
        wait_until(lambda: alarm_codes(station) == set())


def test_on_a_filling_disk_the_original_of_a_fail_takes_the_place_of_a_sample(tmp_path, small_disk):
    with started(tmp_path, "[disk]\nwarn_mb = 1\nstop_mb = 0.1") as station:
        (sample,) = station.submit(GOOD).result(WAIT).images
        wait_until(lambda: original_path(small_disk, sample))
        fill(small_disk, 800_000)
        wait_until(lambda: "disk_filling" in alarm_codes(station))
        (evidence,) = station.submit(BAD).result(WAIT).images
    assert original_path(small_disk, evidence)
    assert not original_path(small_disk, sample)


def test_a_disk_that_is_suddenly_full_gives_no_pass_without_a_record(tmp_path, small_disk):
    with started(tmp_path) as station:
        fill(small_disk)
        results = [station.submit(GOOD).result(WAIT)]
        while results[-1].passed:
            results.append(station.submit(GOOD).result(WAIT))
        assert results[-1].cause == "not_recorded"
        with pytest.raises(NotReadyError, match="No space left"):
            station.submit(GOOD)
        (small_disk / "filler").unlink()
        wait_until(lambda: station.is_ready)
        results.append(station.submit(GOOD).result(WAIT))
        assert station.history.summary().parts == len(results)
    stored = records(tmp_path)
    assert [record["chain"]["number"] for record in stored] == list(range(1, len(results) + 1))
    stored[-2]["chain"] = None  # The ERROR was given out before it had a place in the chain.
    assert stored == [result.as_json() for result in results]
    assert bw.verify_records(small_disk)


def test_a_record_that_had_to_wait_stands_before_the_next_parts(tmp_path, monkeypatch):
    both_are_taken, append = threading.Event(), ChainedJournal.append

    def fail_once(journal, result):
        both_are_taken.wait(WAIT)
        monkeypatch.setattr(ChainedJournal, "append", append)
        raise OSError("the disk is away")

    with started(tmp_path) as station:
        monkeypatch.setattr(ChainedJournal, "append", fail_once)
        station.submit(GOOD, "first"), station.submit(GOOD, "second")
        both_are_taken.set()
    assert [record["part"] for record in records(tmp_path)] == ["first", "second"]


def test_an_error_that_a_full_disk_refused_is_recorded_by_the_next_run(tmp_path, small_disk):
    with started(tmp_path) as station:
        fill(small_disk)
        assert station.submit(GOOD, "SN-1").result(WAIT).cause == "not_recorded"
    with started(tmp_path) as station:
        assert not station.is_ready
        (small_disk / "filler").unlink()
        wait_until(lambda: station.is_ready)
    assert [(record["part"], record["verdict"]) for record in records(tmp_path)] == [
        ("SN-1", "ERROR")
    ]


def test_nothing_is_recorded_beneath_a_volume_that_is_not_mounted(tmp_path, small_disk):
    with started(tmp_path) as station:
        subprocess.run(["umount", "--lazy", small_disk], check=True)
        wait_until(lambda: not station.is_ready)
        assert "is not mounted" in station.status().why_not_ready
    with pytest.raises(bw.BoxwrightError, match="is not mounted"):
        started(tmp_path).start()
    assert "is not mounted" in check_station(started(tmp_path))[-1].message
    assert list(small_disk.iterdir()) == []


def as_after_a_kill(folder, station, take_part):
    """Stop a station, and leave `open_parts.jsonl` as it was while a part was in hand."""
    path, journal = folder / "out/open_parts.jsonl", folder / "out/verdicts.jsonl"
    may_go_on = threading.Event()
    with station(lambda image: may_go_on.wait(WAIT) and find_spots(image)) as running:
        take_part(running)
        wait_until(lambda: path.exists() and b'"source"' in path.read_bytes())
        left = path.read_bytes()
        may_go_on.set()
    path.write_bytes(left)
    journal.unlink()


@moves_open_folder
def test_a_kill_after_a_move_of_the_output_folder_loses_no_part(tmp_path):
    def take_part(station):
        station.submit(GOOD, "SN-1")
        (tmp_path / "out").rename(tmp_path / "archive")

    file = write_station(tmp_path)
    as_after_a_kill(tmp_path, lambda model: bw.Station(file, models={1: model}), take_part)
    with bw.Station(file) as station:
        assert "unclean_stop" in alarm_codes(station)
    assert [(record["part"], record["verdict"]) for record in records(tmp_path)] == [
        ("SN-1", "ERROR")
    ]


def test_a_kill_does_not_stop_the_line_for_a_file_that_had_come(tmp_path):
    (tmp_path / "in").mkdir()
    file = write_station(tmp_path, cameras='[[cameras]]\nname="top"\nkind="folder"\npath="in"')
    as_after_a_kill(
        tmp_path,
        lambda model: bw.Station(file, models={1: model}),
        lambda station: (tmp_path / "in/1.png").write_bytes(BAD_PNG),
    )
    with bw.Station(file) as station:
        assert station.is_ready
        assert alarm_codes(station) == {"unclean_stop"}


# It forks a station for each line that it reads, which saves importing everything each time.
KILLED_STATIONS = """
import os, sys, itertools
import boxwright as bw
from station_bench import BAD, GOOD, find_spots
bw.Station
for run, _ in enumerate(sys.stdin):
    if os.fork():
        os.wait()
        os.write(1, b"ended\\n")
        continue
    with bw.Station(sys.argv[1], models={1: find_spots}) as station:
        station.subscribe(lambda r: os.write(1, f"{r.verdict} {r.part}\\n".encode()))
        os.write(1, f"{os.getpid()}\\n".encode())
        for first in itertools.count(0, 8):
            for number in range(first, first + 8):
                future = station.submit(BAD if number % 2 else GOOD, f"{run}-{number}")
                os.write(1, f"taken {run}-{number}\\n".encode())
            future.result()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kills_at_random_lose_and_double_no_part(tmp_path):
    file, rng, heard = write_station(tmp_path), random.Random(0), []
    tests = str(Path(__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([tests, *sys.path])}
    command = [sys.executable, "-c", KILLED_STATIONS, file]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as parent:
        for _ in range(int(os.environ.get("BOXWRIGHT_EXAMPLES", 100)) // 10):
            print(file=parent.stdin, flush=True)
            pid = int(parent.stdout.readline())
            threading.Timer(rng.uniform(0.01, 0.1), os.kill, [pid, 9]).start()
            heard += [line.split() for line in iter(parent.stdout.readline, "ended\n")]
    for _ in range(2):  # Only a person makes the alarm go, and no restart does.
        with started(tmp_path) as station:
            assert "unclean_stop" in alarm_codes(station)
    with started(tmp_path) as station:
        station.reset_faults(by="test")
    with started(tmp_path) as station:
        assert "unclean_stop" not in alarm_codes(station)
    found = records(tmp_path)
    verdicts = {record["part"]: record["verdict"] for record in found}
    assert len(verdicts) == len(found)
    assert bw.verify_records(tmp_path / "out").problems == ()
    assert all(part in verdicts and word in ("taken", verdicts[part]) for word, part in heard)
    assert not any(int(part[-1]) % 2 for part in verdicts if verdicts[part] == "PASS")
    assert {record["cause"] for record in found} == {None, "station_stopped"}
