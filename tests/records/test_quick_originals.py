"""Originals are written at once and compressed later, and none is lost for lack of time."""

import io
import os
import threading
import time

import cv2
import numpy as np
import pytest
from PIL import Image
from station_bench import RECIPE, alarm_codes, find_spots, records, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.media import quick_png
from boxwright.media.decoding import DamagedError
from boxwright.media.png import decode
from boxwright.records import original_keeper, picture_writer, recorder
from boxwright.records.image_folder import ImageFolder
from boxwright.records.original_keeper import OriginalKeeper
from boxwright.records.pictures import stored_picture
from boxwright.station import evidence_watch
from boxwright.station.errors import NotReadyError


def noisy(seed=0, *, is_bad=True):
    image = np.random.default_rng(seed).integers(100, 104, (300, 400), np.uint8)
    image[150, 200] = 255 if is_bad else 100
    return image


def started(folder, tables="", **keys):
    tables += "\n[disk]\nwarn_mb = 0\nstop_mb = 0\n"
    return bw.Station(write_station(folder, tables, **keys), models={1: find_spots})


def original_of(folder, result):
    return folder / "out" / result.images[0].original


def is_compressed(path):
    return path.stat().st_size < noisy().nbytes / 2


@pytest.fixture
def no_compression(monkeypatch):
    monkeypatch.setattr(OriginalKeeper, "_compress", lambda *_: None)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (301, 1003), (701, 333, 3), (9, 40_001, 3)])
def test_both_forms_are_png_with_every_value(dtype, shape):
    pixels = np.random.default_rng(0).integers(0, 4096, shape).astype(dtype)[::-1, ::-1]
    first = b"".join(quick_png.uncompressed_png(pixels, "a"))
    second = b"".join(quick_png.compressed_png(io.BytesIO(first)))
    for content in (first, second):
        assert np.array_equal(decode(content), pixels)
        theirs = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        assert np.array_equal(theirs if theirs.ndim == 2 else theirs[..., ::-1], pixels)
    awaiting = [quick_png.awaits_compression(io.BytesIO(each), "a") for each in (first, second)]
    assert awaiting == [True, False]


@pytest.mark.parametrize("damage", [lambda c: c[:-40], lambda c: c[:999] + b"\0" + c[1000:]])
def test_damage_is_not_compressed_into_a_file_that_looks_sound(damage):
    content = damage(b"".join(quick_png.uncompressed_png(noisy(), "a")))
    with pytest.raises(DamagedError):
        list(quick_png.compressed_png(io.BytesIO(content)))


def test_compression_keeps_the_name_the_hash_and_the_age_and_gives_room_back(tmp_path):
    with started(tmp_path, f"[originals]\nbudget_mb = {4 * noisy().nbytes / 1e6}") as station:
        paths = []
        for seed in range(5):
            paths.append(original_of(tmp_path, station.submit(noisy(seed)).result(WAIT)))
            written_at = time.time_ns()
            wait_until(lambda: is_compressed(paths[-1]))
            assert paths[-1].stat().st_mtime_ns <= written_at
        folder = station._ledger.recorder.originals.folder
    assert folder.evidence_share < 0.6
    assert bw.verify_records(tmp_path / "out").originals == {"whole": 5, "changed": 0, "gone": 0}


def test_the_next_start_finishes_what_a_kill_left(tmp_path, monkeypatch, no_compression):
    with started(tmp_path) as station:
        path = original_of(tmp_path, station.submit(noisy()).result(WAIT))
        # A file is on record by its bytes, even if it is one of our own originals.
        copy = original_of(tmp_path, station.submit(path.read_bytes(), "second").result(WAIT))
    (picture,) = (tmp_path / "out/failed").glob("second*")
    picture.unlink()
    (half := path.with_name(".partial-1.png")).write_bytes(b"\x89P")
    assert bw.verify_records(tmp_path / "out").originals["whole"] == 2
    monkeypatch.undo()
    with started(tmp_path):
        wait_until(lambda: is_compressed(path) and picture.exists())
    assert not half.exists()
    assert not is_compressed(copy)
    assert bw.verify_records(tmp_path / "out").originals["whole"] == 2


def test_an_inspector_writes_each_original_before_it_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_WRITTEN_FIRST_BYTES", 0)
    recipe = write_station(tmp_path).with_name("strict.toml")
    with bw.Inspector(recipe, find_spots, tmp_path / "out", keep_originals=True) as inspector:
        assert inspector.inspect(noisy(is_bad=False)).images[0].original is None
        path = original_of(tmp_path, inspector.inspect(noisy()))
        assert np.array_equal(bw.read_image(path), noisy())
    assert is_compressed(path)
    with pytest.raises(bw.BoxwrightError, match="needs a folder"):
        bw.Inspector(recipe, find_spots, keep_originals=True)


def test_a_record_does_not_name_an_original_that_could_not_be_written(tmp_path):
    with started(tmp_path) as station:
        (tmp_path / "out/originals").write_text("in the way")
        result = station.submit(noisy()).result(WAIT)
        wait_until(lambda: "originals_missed" in alarm_codes(station))
    assert (result.verdict, result.images[0].original) == ("FAIL", None)


def test_a_small_original_is_there_before_its_verdict(tmp_path):
    seen = []
    with started(tmp_path) as station:
        station.subscribe(lambda result: seen.append(original_of(tmp_path, result).exists()))
        station.submit(noisy())
    assert seen == [True]


def test_large_originals_hold_up_verdicts_only_once_their_queue_is_full(tmp_path, monkeypatch):
    may_write, write = threading.Event(), ImageFolder.write
    monkeypatch.setattr(ImageFolder, "write", lambda *given: may_write.wait(WAIT) and write(*given))
    monkeypatch.setattr(recorder, "_WRITTEN_FIRST_BYTES", 0)
    monkeypatch.setattr(original_keeper, "_FEW_QUEUED_BYTES", noisy().nbytes)
    monkeypatch.setattr(original_keeper, "_MAX_QUEUED_BYTES", 2 * noisy().nbytes)
    with started(tmp_path, "[originals]\npass_share = 1") as station:
        images = [noisy(0), noisy(1, is_bad=False), noisy(2), noisy(3)]
        results = [station.submit(image).result(WAIT) for image in images]
        held_up = station.submit(noisy(4))
        with pytest.raises(TimeoutError):
            held_up.result(0.2)
        may_write.set()
    assert [bool(result.images[0].original) for result in results] == [True, False, True, True]
    found = bw.verify_records(tmp_path / "out")
    assert (found.originals, found.pictures["present"]) == (
        {"whole": 4, "changed": 0, "gone": 0},
        4,
    )


def test_a_start_names_the_part_whose_original_a_kill_cut_off(tmp_path):
    with started(tmp_path) as station:
        result = station.submit(noisy(), "SN-7").result(WAIT)
        left = (tmp_path / "out/open_parts.jsonl").read_bytes()
    (tmp_path / "out/open_parts.jsonl").write_bytes(left)
    original_of(tmp_path, result).unlink()
    with started(tmp_path) as station:
        assert "1 part(s) were not written: SN-7" in station.status().alarms[0].message


def test_a_disk_that_falls_behind_stops_the_line_and_loses_no_evidence(tmp_path, monkeypatch):
    may_flush, fsync = threading.Event(), os.fsync

    def slow_fsync(file):
        if "originals" in threading.current_thread().name:
            may_flush.wait(WAIT)
        fsync(file)

    monkeypatch.setattr(os, "fsync", slow_fsync)
    monkeypatch.setattr(original_keeper, "_BUSY_BYTES", 1)
    monkeypatch.setattr(evidence_watch, "_BEHIND_BYTES", 2.5 * noisy().nbytes)
    monkeypatch.setattr(evidence_watch, "_CAUGHT_UP_BYTES", 1)
    with started(tmp_path, "[originals]\npass_share = 1") as station:
        images = [noisy(0), noisy(1, is_bad=False), noisy(2), noisy(3)]
        results = [station.submit(image).result(WAIT) for image in images]
        with pytest.raises(NotReadyError, match="The disk cannot keep up"):
            station.submit(noisy(4))
        may_flush.set()
        wait_until(lambda: station.is_ready)
    assert [bool(result.images[0].original) for result in results] == [True, False, True, True]
    assert bw.verify_records(tmp_path / "out").originals == {"whole": 3, "changed": 0, "gone": 0}


def test_a_disk_without_a_cache_stops_the_line_before_parts_are_late(tmp_path, monkeypatch):
    write = ImageFolder.write
    monkeypatch.setattr(ImageFolder, "write", lambda *given: (time.sleep(0.4), write(*given)))
    monkeypatch.setattr(evidence_watch, "_BEHIND_SECONDS", 0.3)
    with started(tmp_path) as station:
        station.submit(noisy(0)).result(WAIT)
        assert "The disk cannot keep up" in station.status().why_not_ready


def test_pictures_that_must_wait_hold_no_pixels_and_no_verdict(tmp_path, monkeypatch):
    may_draw = threading.Event()
    monkeypatch.setattr(picture_writer, "give_way", lambda: may_draw.wait(WAIT))
    monkeypatch.setattr(picture_writer, "_LET_GO_BYTES", noisy().nbytes)
    monkeypatch.setattr(picture_writer, "_MAX_WAITING", 3)
    with started(tmp_path) as station:
        station._ledger.recorder.pictures.wait_until_drawn()  # A start queues a chore of its own.
        results = [station.submit(noisy(), f"{n}").result(WAIT) for n in range(4)]
        assert station._ledger.recorder.pictures._chores.size == noisy().nbytes
        may_draw.set()
    *named, last = (record["images"][0].get("picture") for record in records(tmp_path))
    assert last is None
    pictures = {(tmp_path / "out" / name).read_bytes() for name in named}
    assert pictures == {stored_picture(tmp_path / "out", results[-1], 0)}


def test_a_raw_frame_stays_raw_and_its_pictures_are_in_colour(tmp_path):
    mosaic = np.zeros((300, 400), np.uint8)
    mosaic[::2, ::2], mosaic[150, 200] = 200, 255
    recipe = RECIPE + '[model]\nbayer = "RGGB"\n'
    with started(tmp_path, recipe=recipe) as station:
        result = station.submit(mosaic).result(WAIT)
        pictures = [station.picture(result.id), station.picture(result.id, longest_side=100)]
    assert np.array_equal(bw.read_image(original_of(tmp_path, result)), mosaic)
    (tmp_path / "out" / result.images[0].picture).unlink()
    for picture in (*pictures, stored_picture(tmp_path / "out", result, 0)):
        corner = np.asarray(Image.open(io.BytesIO(picture)))[-4, 4]
        assert np.allclose(corner, (200, 0, 0), atol=8)
