"""Parts that pile up are examined side by side, and are judged as if they had taken turns."""

import threading

import numpy as np
import pytest
from station_bench import BAD, GOOD, RECIPE, HandCamera, find_spots, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.inspection import engine
from boxwright.inspection.detectors import RunModel
from boxwright.station import judges

NO_REPEATS = 'version = 1\nunguarded = ["image", "model"]\nthreshold = 0.5\n'


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(judges, "JUDGES", 2)
    monkeypatch.setattr(engine, "CORES", 2)


def marked(image, mark):
    image = image.copy()
    image.flat[0] = mark
    return image


@pytest.fixture
def overtaking(monkeypatch):
    return hold_first_image(monkeypatch)


def hold_first_image(monkeypatch):
    """The model holds the first image until the test lets it go. `seen` counts those it has run."""
    run, seen, may_go_on = RunModel.__call__, [], threading.Event()
    has_begun = threading.Event()

    def held(stage, image):
        if not has_begun.is_set():
            has_begun.set()
            assert may_go_on.wait(WAIT)
        seen.append(image.view)
        return run(stage, image)

    monkeypatch.setattr(RunModel, "__call__", held)
    return has_begun, seen, may_go_on


def judged_with_overtaking(send, images, overtaking):
    has_begun, seen, may_go_on = overtaking
    futures = [send(images[0])]
    assert has_begun.wait(WAIT)
    futures += map(send, images[1:])
    wait_until(lambda: seen)
    assert not any(future.done() for future in futures)
    may_go_on.set()
    return [future.result(WAIT) for future in futures]


def test_results_keep_their_order_when_a_later_part_is_examined_first(tmp_path, overtaking):
    with bw.Station(write_station(tmp_path, cameras="")) as station:
        results = judged_with_overtaking(station.submit, [BAD, GOOD, BAD, GOOD], overtaking)
    assert [result.verdict for result in results] == ["FAIL", "PASS", "FAIL", "PASS"]
    assert [result.chain.number for result in results] == [1, 2, 3, 4]


def test_of_two_equal_frames_the_later_is_the_repeat(tmp_path, overtaking):
    images = [marked(GOOD, 1), marked(GOOD, 1), marked(GOOD, 2)]
    with bw.Station(write_station(tmp_path, cameras="", recipe=NO_REPEATS)) as station:
        results = judged_with_overtaking(station.submit, images, overtaking)
    assert [result.cause for result in results] == [None, "repeated_frame", None]


def test_a_repeat_casts_doubt_on_a_part_that_is_being_examined_beside_it(tmp_path, monkeypatch):
    camera, first = HandCamera(trigger="hardware"), marked(GOOD, 1)
    file = write_station(tmp_path, cameras="", recipe=NO_REPEATS, resync_pause=WAIT)
    with bw.Station(file, cameras=[camera]) as station:

        def send(image):
            future, frames = station.trigger(), camera.counts.frames
            camera.put(image)
            wait_until(lambda: camera.counts.frames > frames)
            return future

        assert send(first).result(WAIT).passed
        overtaking = hold_first_image(monkeypatch)
        images = [first, marked(GOOD, 2), marked(GOOD, 3)]
        results = judged_with_overtaking(send, images, overtaking)
    assert [result.verdict for result in results] == ["ERROR"] * 3


def test_a_users_detector_gets_its_parts_in_order_on_one_thread(tmp_path):
    calls, may_go_on = [], threading.Event()

    def detector(image):
        assert may_go_on.wait(WAIT)
        calls.append((int(image.flat[0]), threading.get_ident()))
        return find_spots(image)

    with bw.Station(write_station(tmp_path, cameras=""), models={1: detector}) as station:
        futures = [station.submit(marked(GOOD, mark)) for mark in range(6)]
        may_go_on.set()
        assert all(future.result(WAIT).passed for future in futures)
    marks, threads = np.array(calls).T
    assert marks.tolist() == list(range(6))
    assert len(set(threads)) == 1


def test_a_parts_views_are_examined_side_by_side_and_recorded_in_order(tmp_path, overtaking):
    _, seen, may_go_on = overtaking
    file = write_station(tmp_path, cameras="", recipe=RECIPE + "[parts]\nimages = 2\n")
    with bw.Station(file) as station:
        future = station.submit({"top": GOOD, "side": BAD})
        wait_until(lambda: seen)
        may_go_on.set()
        result = future.result(WAIT)
    assert [image.file for image in result.images] == ["top", "side"]
    assert [defect.image for defect in result.defects] == ["side"]
