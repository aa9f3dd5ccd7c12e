"""Cameras that fail, hang, vanish or get out of step never give a wrong PASS."""

import random
import threading

import numpy as np
import pytest
from station_bench import (
    BAD,
    GOOD,
    RECIPE,
    HandCamera,
    alarm_codes,
    find_spots,
    records,
    write_station,
)
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.sources.cameras.camera import CameraError, CameraLost
from boxwright.sources.frame import pixel_hash
from boxwright.station import line
from boxwright.station.errors import NotReadyError


def station_with(folder, *cameras, detector=find_spots, **keys):
    file = write_station(folder, cameras="", **keys)
    return bw.Station(file, cameras=cameras, models={1: detector})


def first_records(folder, count):
    """Wait for so many records."""
    wait_until(lambda: (folder / "out" / "verdicts.jsonl").read_text().count("\n") >= count)
    return records(folder)


@pytest.mark.parametrize("failure", [CameraError("incomplete"), ValueError("a bug"), np.zeros(0)])
def test_a_failed_frame_is_an_error_for_its_own_part_only(tmp_path, failure):
    camera = HandCamera()
    camera.put(GOOD, failure, BAD)
    with station_with(tmp_path, camera) as station:
        results = [future.result(WAIT) for future in [station.trigger() for _ in range(3)]]
        (counts,) = station.status().cameras
    assert [result.verdict for result in results] == ["PASS", "ERROR", "FAIL"]
    assert results[1].cause == "camera_failed"
    assert (counts.triggers, counts.frames, counts.failed) == (3, 2, 1)


def test_each_camera_gives_a_view_and_any_can_fail_the_part(tmp_path):
    top, side = HandCamera("top"), HandCamera("side")
    side.put(GOOD, BAD, CameraError("incomplete"))
    with station_with(tmp_path, top, side) as station:
        results = [station.trigger().result(WAIT) for _ in range(3)]
    assert [result.verdict for result in results] == ["PASS", "FAIL", "ERROR"]
    assert [image.file for image in results[1].images] == ["top", "side"]


def test_a_lost_camera_stops_the_line_until_it_is_back(tmp_path):
    camera = HandCamera()

    def unplug():
        camera.is_plugged_in = False
        raise CameraLost("the cable is out")

    with station_with(tmp_path, camera) as station:
        camera.put(unplug)
        assert station.trigger().result(WAIT).cause == "camera_failed"
        with pytest.raises(NotReadyError, match="Camera top is not connected"):
            station.trigger()
        assert station.live_view() is None
        camera.is_plugged_in = True
        wait_until(lambda: station.is_ready)
        assert station.trigger().result(WAIT).passed
        assert station.status().cameras[0].reconnections == 1


def test_a_camera_that_is_lost_between_parts_is_noticed(tmp_path):
    camera = HandCamera()
    with station_with(tmp_path, camera) as station:
        camera.is_plugged_in = False
        wait_until(lambda: "camera_lost:top" in alarm_codes(station))


def test_a_camera_may_come_up_after_the_station(tmp_path):
    camera = HandCamera(trigger="hardware")
    camera.is_plugged_in = False
    with station_with(tmp_path, camera) as station:
        assert not station.is_ready
        camera.is_plugged_in = True
        wait_until(lambda: station.is_ready)
        assert "camera_gap:top" in alarm_codes(station)


def test_the_late_frame_of_a_hung_camera_goes_to_no_part(tmp_path):
    camera, release = HandCamera(), threading.Event()
    camera.put(lambda: release.wait(WAIT) and GOOD, BAD)
    with station_with(tmp_path, camera, deadline=1) as station:
        assert station.trigger().result(WAIT).cause == "camera_failed"
        wait_until(lambda: not station.is_alive)
        assert "amera top does not answer" in station.status().why_not_ready
        release.set()
        wait_until(lambda: station.is_ready)
        assert not station.trigger().result(WAIT).passed


def test_a_frozen_camera_is_an_error_even_after_a_restart(tmp_path):
    recipe, causes = 'version = 1\nunguarded = ["image"]\nthreshold = 0.5', []
    for parts in (2, 1):
        with station_with(tmp_path, HandCamera(), recipe=recipe) as station:
            causes += [station.trigger().result(WAIT).cause for _ in range(parts)]
    assert causes == [None, "repeated_frame", "repeated_frame"]


def test_pixels_that_were_handed_in_for_one_part_pass_for_no_other(tmp_path):
    with station_with(
        tmp_path, recipe='version = 1\nunguarded = ["image"]\nthreshold = 0.5'
    ) as line:
        causes = [line.submit(GOOD, part).result(WAIT).cause for part in "AB"]
    assert causes == [None, "repeated_frame"]


def test_a_camera_of_another_depth_than_the_recipes_stops_the_line(tmp_path):
    camera = HandCamera()
    camera.bits = 12
    with station_with(tmp_path, camera, recipe=f"{RECIPE}[model]\nbits = 12") as station:
        assert station.is_ready
        with pytest.raises(ValueError, match="gives 12 bits, and lenient.toml states no bits"):
            station.change_job(2, by="test").result(WAIT)
        camera.bits = 10
        with pytest.raises(NotReadyError, match="gives 10 bits"):
            station.trigger()


def test_each_hardware_frame_is_a_part(tmp_path):
    camera = HandCamera(trigger="hardware")
    camera.put(GOOD, CameraError("packets were lost"), BAD)
    with station_with(tmp_path, camera):
        found = first_records(tmp_path, 3)
    assert [record["verdict"] for record in found] == ["PASS", "ERROR", "FAIL"]
    assert found[0]["tags"] == {"job": 1, "source": "camera"}


def test_a_trigger_gives_its_number_to_the_next_hardware_frame(tmp_path):
    camera = HandCamera(trigger="hardware")
    with station_with(tmp_path, camera) as station:
        for number, image in enumerate([GOOD, BAD, GOOD]):
            future = station.trigger(number)
            camera.put(image)
            assert future.result(WAIT).passed == (image is GOOD)
    assert [record["part"] for record in records(tmp_path)] == ["0", "1", "2"]


def test_a_part_whose_frame_was_lost_does_not_get_the_next_parts(tmp_path):
    camera = HandCamera(trigger="hardware")
    with station_with(tmp_path, camera, resync_pause=WAIT) as station:
        futures = [station.trigger("bad, and missed"), station.trigger("good")]
        camera.put(GOOD)
        assert [future.result(WAIT).cause for future in futures] == ["out_of_step"] * 2
        assert first_records(tmp_path, 3)[2]["cause"] == "out_of_step"
        assert not station.is_ready


def test_a_frame_after_its_deadline_goes_to_no_other_trigger(tmp_path):
    camera = HandCamera(trigger="hardware")
    with station_with(tmp_path, camera, deadline=0.1, resync_pause=WAIT) as station:
        assert station.trigger().result(WAIT).cause == "camera_failed"
        with pytest.raises(NotReadyError, match="out of step"):
            station.trigger()


def test_a_trigger_just_after_its_frame_does_not_get_the_next_parts(tmp_path):
    camera = HandCamera(trigger="hardware")
    with station_with(tmp_path, camera, resync_pause=WAIT) as station:
        camera.put(BAD)
        first_records(tmp_path, 1)
        future = station.trigger("the bad one")
        camera.put(GOOD)
        assert future.result(WAIT).cause == "out_of_step"


def test_a_stop_answers_a_trigger_that_waits_for_its_frame(tmp_path):
    with station_with(tmp_path, HandCamera(trigger="hardware")) as station:
        future = station.trigger()
    assert future.result(0).cause == "station_stopped"


def test_a_missing_view_is_an_error_and_a_pause_restores_the_step(tmp_path):
    top, side = HandCamera("top", "hardware"), HandCamera("side", "hardware")
    with station_with(tmp_path, top, side, view_window=1, resync_pause=1.1) as station:
        top.put(GOOD)
        assert "side gave no frame" in first_records(tmp_path, 1)[0]["error"]
        wait_until(lambda: station.is_ready)
        top.put(GOOD)
        side.put(GOOD)
        assert first_records(tmp_path, 2)[1]["verdict"] == "PASS"


@pytest.mark.parametrize("room_for", [3, 2])
def test_hardware_frames_past_the_queue_are_errors_that_keep_their_images_while_there_is_room(
    tmp_path, monkeypatch, room_for
):
    monkeypatch.setattr(line, "_MAX_OVERFLOW_BYTES", room_for * GOOD.nbytes)
    camera, release = HandCamera(trigger="hardware"), threading.Event()

    def slow(image):
        release.wait(WAIT)
        return find_spots(image)

    with station_with(tmp_path, camera, detector=slow, queue_size=2) as station:
        camera.put(*[GOOD] * 5)
        wait_until(lambda: station.status().waiting == 5)
        assert ("parts_dropped" in alarm_codes(station)) == (room_for < 3)
        release.set()
    assert [record["cause"] for record in records(tmp_path)] == [None] * 2 + ["overloaded"] * 3
    kept = [image["original"] for record in records(tmp_path)[2:] for image in record["images"]]
    assert len(kept) == room_for
    assert all(np.array_equal(bw.read_image(tmp_path / "out" / name), GOOD) for name in kept)


def test_errors_do_not_pile_up_behind_a_detector_that_hangs(tmp_path):
    camera, release = HandCamera(trigger="hardware"), threading.Event()

    def hanging(image):
        release.wait(WAIT)
        return find_spots(image)

    with station_with(tmp_path, camera, detector=hanging) as station:
        camera.put(GOOD)
        wait_until(lambda: station._line._being_judged)
        station.raise_alarm("guard", "The guard is open", "Close it", stops_line=True)
        camera.put(GOOD, GOOD)
        wait_until(lambda: station.status().waiting == 3)
        waiting_for_the_judge = len(station._line._unjudged)
        release.set()
    assert waiting_for_the_judge == 0


def test_hardware_frames_are_errors_while_the_station_is_not_ready(tmp_path):
    camera = HandCamera(trigger="hardware")
    with station_with(tmp_path, camera) as station:
        station.raise_alarm("guard", "The guard is open", "Close it", stops_line=True)
        camera.put(GOOD)
        assert first_records(tmp_path, 1)[0]["cause"] == "not_ready"


def test_cameras_that_drop_frames_at_random_never_mix_parts_into_a_pass(tmp_path):
    top, side = HandCamera("top", "hardware"), HandCamera("side", "hardware")
    rng, part_of_hash = random.Random(1), {}
    with station_with(tmp_path, top, side, view_window=0.03, resync_pause=0.05) as station:
        for number in range(40):
            image = np.full((64, 64), number, np.uint8)
            part_of_hash[pixel_hash(image)] = number
            for camera in rng.choice([[top, side], [top, side], [top], [side]]):
                camera.put(image)
            first_records(tmp_path, number + 1)
            wait_until(lambda: station.is_ready)
    passes = [record for record in records(tmp_path) if record["verdict"] == "PASS"]
    assert passes
    for record in passes:
        first, second = (part_of_hash[image["sha256"]] for image in record["images"])
        assert first == second
