"""A damaged line costs that line alone, and a move or a restore breaks no lock, chain or id."""

import csv
import json
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest
from lines import find_spots, png, write_recipe
from models import spot_image
from skipping import skip_outside_ci
from station_bench import GOOD, records, write_station
from systems import moves_open_folder
from waiting import WAIT

import boxwright as bw
from boxwright.inspection.engine import Outcome
from boxwright.inspection.stages import InspectedImage
from boxwright.records.csv_file import update_csv
from boxwright.records.history import History
from boxwright.records.keeping import Keeping
from boxwright.records.recorder import Recorder
from boxwright.sources import file_state
from boxwright.sources.files import Still

DAMAGE = {
    "start zeroed": lambda line: bytes(300) + line[300:],
    "end zeroed": lambda line: line[:300].ljust(len(line) - 1, b"\0") + b"\n",
    "newline lost too": lambda line: line[:300].ljust(len(line), b"\0"),
    "not UTF-8": lambda line: line.replace(b'"part"', b'"p\xffrt"'),
    "wrong type": lambda line: line.replace(b'"rules": []', b'"rules": 7'),
    "time without offset": lambda line: line.replace(b'"time": "', b'"time": "2026-01-01", "x": "'),
    "nested": lambda line: b"[" * 100_000 + b"\n",
}


def opened(folder):
    return bw.Inspector(write_recipe(folder), find_spots, folder / "o")


def record(folder, parts):
    with opened(folder) as inspector:
        return [inspector.inspect(spot_image(), part) for part in parts]


def damage_line(journal, number, how):
    lines = journal.read_bytes().splitlines(keepends=True)
    lines[number - 1] = DAMAGE[how](lines[number - 1])
    journal.write_bytes(b"".join(lines))


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_line_costs_that_line_alone_and_is_named(tmp_path, how):
    record(tmp_path, "abc")
    damage_line(tmp_path / "o/verdicts.jsonl", 2, how)
    record(tmp_path, "d")
    summary = bw.summarize_records(tmp_path / "o")
    assert [result.part for result in summary.selection] == ["a", "c", "d"]
    assert "1 damaged line(s)" in summary.notes[0]
    with History(tmp_path / "o") as history:
        update_csv(history)
    rows = csv.DictReader((tmp_path / "o/verdicts.csv").read_text("utf-8-sig").splitlines())
    assert [row["part"] for row in rows] == ["a", "c", "d"]
    checked = bw.verify_records(tmp_path / "o")
    assert ([problem.place.line for problem in checked.problems], checked.chained) == ([2], 3)


def test_a_record_of_a_later_release_is_not_taken_for_damage(tmp_path):
    (result,) = record(tmp_path, "a")
    with (tmp_path / "o/verdicts.jsonl").open("a") as journal:
        print(json.dumps(result.as_json() | {"version": 2, "chain": None}), file=journal)
    with pytest.raises(ValueError, match="verdicts.jsonl:2: has version 2. Upgrade"):
        bw.summarize_records(tmp_path / "o")


@pytest.mark.parametrize(
    ("old", "new", "cause"), [(b"\n", b"\r", "CR line ends"), (b'"', b"'", "2 damaged line")]
)
def test_a_journal_that_an_editor_spoilt_is_refused_with_the_cause(tmp_path, old, new, cause):
    record(tmp_path, "ab")
    journal = tmp_path / "o/verdicts.jsonl"
    journal.write_bytes(journal.read_bytes().replace(old, new))
    with pytest.raises(ValueError, match=cause):
        bw.summarize_records(tmp_path / "o")


def run_station(folder, parts):
    with bw.Station(write_station(folder), models={1: find_spots}) as station:
        for part in parts:
            station.submit(GOOD, part).result(WAIT)
        return station.status().counts.parts


@pytest.mark.parametrize("has_note", [True, False])
def test_a_station_starts_after_a_torn_last_line_and_its_chain_goes_on(tmp_path, has_note):
    run_station(tmp_path, "abc")
    damage_line(tmp_path / "out/verdicts.jsonl", 3, "end zeroed")
    if not has_note:
        (tmp_path / "out/chain.json").unlink()
    assert run_station(tmp_path, "d") == 3
    checked = bw.verify_records(tmp_path / "out")
    assert [problem.place.line for problem in checked.problems] == [3]


def test_the_shifts_counts_outlive_a_renamed_journal(tmp_path):
    run_station(tmp_path, "ab")
    (tmp_path / "out/verdicts.jsonl").rename(tmp_path / "out/verdicts-1.jsonl")
    (tmp_path / "out/chain.json").unlink()
    assert run_station(tmp_path, "c") == 3
    assert bw.verify_records(tmp_path / "out").chained == 3


@pytest.mark.parametrize("how", ["renamed", "copied and emptied"])
def test_journals_that_are_rotated_in_the_folder_still_count(tmp_path, how):
    journal = tmp_path / "o/verdicts.jsonl"
    with opened(tmp_path) as inspector, History(tmp_path / "o") as history:
        for number, part in enumerate("abc", 1):
            result = inspector.inspect(spot_image((1, 1)), part)
            assert history.summary().parts == number
            update_csv(history)
            if how == "renamed":
                journal.rename(f"{journal}.{9 - number}")
            else:
                shutil.copy2(journal, f"{journal}.{9 - number}")
                journal.write_text("")
            assert history.by_id(result.id) == result
    summary = bw.summarize_records(tmp_path / "o")
    assert ([result.part for result in summary.selection], summary.notes) == (["a", "b", "c"], ())
    assert len((tmp_path / "o/verdicts.csv").read_text().splitlines()) == 4
    (tmp_path / "o/verdicts.jsonl.7").unlink()
    summary = bw.summarize_records(tmp_path / "o")
    assert [result.part for result in summary.selection] == ["a", "c"]
    assert "were moved away or deleted" in summary.notes[0]


@pytest.mark.parametrize("then", ["nothing", "index deleted", "journal renamed"])
def test_a_restored_list_of_open_parts_gives_no_part_a_second_record(tmp_path, then):
    out, copies = tmp_path / "out", []

    def copy_and_find(image):
        copies.append((out / "open_parts.jsonl").read_bytes())
        return find_spots(image)

    with bw.Station(write_station(tmp_path), models={1: copy_and_find}) as station:
        for number in range(20):
            station.submit(GOOD, f"SN-{number}").result(WAIT)
    (out / "open_parts.jsonl").write_bytes(next(copy for copy in copies if b"SN-0" in copy))
    if then == "index deleted":
        (out / "verdicts.index.sqlite").unlink()
    elif then == "journal renamed":
        (out / "verdicts.jsonl").rename(out / "verdicts-1.jsonl")
    run_station(tmp_path, "")
    assert {record["verdict"] for record in records(tmp_path)} <= {"PASS"}


def test_a_copy_that_was_joined_to_its_journal_counts_no_part_twice(tmp_path):
    run_station(tmp_path, "ab")
    journal = tmp_path / "out/verdicts.jsonl"
    journal.write_bytes(journal.read_bytes() * 2)
    assert (bw.summarize_records(tmp_path / "out").parts, run_station(tmp_path, "")) == (2, 2)


def test_a_second_writer_is_refused_after_the_journal_was_moved(tmp_path):
    with opened(tmp_path):
        (tmp_path / "o/verdicts.jsonl").rename(tmp_path / "old.jsonl")
        with pytest.raises(FileExistsError, match="another run"):
            opened(tmp_path)


@moves_open_folder
def test_two_writers_never_share_a_folder_that_was_restored_under_one(tmp_path):
    with opened(tmp_path) as first:
        first.inspect(spot_image(), "a")
        (tmp_path / "o").rename(tmp_path / "backup")
        shutil.copytree(
            tmp_path / "backup", tmp_path / "o", ignore=shutil.ignore_patterns("*sqlite*")
        )
        with opened(tmp_path) as second:
            second.inspect(spot_image(), "b")
            with pytest.raises(FileExistsError, match="another run"):
                first.inspect(spot_image(), "refused")
        first.inspect(spot_image(), "c")
    checked = bw.verify_records(tmp_path / "o")
    assert (bool(checked), checked.chained) == (True, 3)


def test_the_journal_itself_is_not_locked(tmp_path):
    """On an SMB share such a lock is mandatory, and would keep every reader out."""
    fcntl = pytest.importorskip("fcntl")
    with opened(tmp_path), (tmp_path / "o/verdicts.jsonl").open() as journal:
        assert fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB) is None


def test_the_index_of_a_folder_on_a_share_stays_on_this_computer(tmp_path, monkeypatch):
    monkeypatch.setattr(file_state, "is_on_network_share", lambda folder: True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    record(tmp_path, "ab")
    assert bw.summarize_records(tmp_path / "o").parts == 2
    assert [file.parent for file in tmp_path.rglob("*.sqlite")] == [tmp_path / "cache/boxwright"]


def test_nothing_is_written_on_the_disk_beneath_an_unmounted_volume(tmp_path):
    (tmp_path / "o").mkdir()
    mount = ["mount", "-t", "tmpfs", "tmpfs", tmp_path / "o"]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        skip_outside_ci("needs the right to mount a tmpfs")
    unmount = ["umount", "--lazy", tmp_path / "o"]
    try:
        with opened(tmp_path) as inspector:
            inspector.inspect(spot_image((1, 1)), "a")
            inspector._recorder.pictures.wait_until_drawn()
            subprocess.run(unmount, check=True)
            with pytest.raises(OSError, match="is not mounted"):
                inspector.inspect(spot_image((1, 1)), "b")
        assert list((tmp_path / "o").iterdir()) == []
    finally:
        subprocess.run(unmount, capture_output=True)


@pytest.fixture
def failing_file(tmp_path):
    """The outcome of a FAIL whose image came from a file."""
    (tmp_path / "bad.png").write_bytes(png((1, 1)))
    with opened(tmp_path) as inspector:
        result = inspector.inspect(tmp_path / "bad.png")
    frame = Still(str(tmp_path / "bad.png"), result.images[0].file, "").read()
    return Outcome(replace(result, id="another"), [InspectedImage(frame)])


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_original_is_whole_although_its_camera_overwrote_the_file(tmp_path, failing_file, when):
    with closing(Recorder(tmp_path / "o", Keeping(10**6, 0))) as recorder:
        if when == "before":
            (tmp_path / "bad.png").write_bytes(png())
        recorder.record(failing_file)
        (tmp_path / "bad.png").write_bytes(png())
    assert bw.verify_records(tmp_path / "o").originals == {"whole": 1, "changed": 0, "gone": 0}


@pytest.mark.parametrize("budget", [10**6, 1])
def test_with_images_first_a_record_names_only_what_is_on_disk(tmp_path, failing_file, budget):
    keeping = Keeping(budget, 0, keep_days=0)
    with closing(Recorder(tmp_path / "o", keeping, budget, images_first=True)) as recorder:
        (image,) = recorder.record(failing_file).images
        named = [name for name in (image.original, image.picture) if name]
        assert all((tmp_path / "o" / name).is_file() for name in named)
    assert len(named) == (0 if budget == 1 else 2)
