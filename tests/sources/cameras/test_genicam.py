"""Cameras through harvesters: on the genicam package's sample producer, and on our own."""

import os
import signal
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from gentl_producer import CRASH, HANG, gentl_cameras
from isolated import only_loopback
from skipping import skip_outside_ci
from station_bench import find_spots, write_station
from systems import CTRL_BREAK, CTRL_C, IS_WINDOWS, is_running, send_console_event, start_command
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.errors import InputError, NotFoundError
from boxwright.sources.cameras.industrial import driver_process
from boxwright.sources.cameras.kinds import make_camera
from boxwright.sources.cameras.tables import CameraTable

LONG = 30


@pytest.fixture
def viky():
    if find_spec("harvesters") is None:
        skip_outside_ci("needs harvesters")
    folder = Path(find_spec("genicam").submodule_search_locations[0])

    def camera(**keys):
        usual = {"name": "top", "kind": "genicam", "producer": "viky.cti", "serial": "0"}
        return make_camera(CameraTable.checked(**usual | keys), folder)

    with only_loopback():
        yield camera


@pytest.mark.parametrize(("name", "shape"), [("RGBa8", (400, 400, 3)), ("Mono8", (400, 400))])
def test_frames_come_in_the_format_that_is_set(viky, name, shape):
    with viky(trigger="free", features={"PixelFormat": name}) as camera:
        image = camera.take_next(LONG).image
    assert (image.shape, camera.bits) == (shape, 8)
    assert image.min() < image.max()


def test_a_frame_stays_as_it_is_when_its_buffer_is_used_again(viky):
    features = {"PixelFormat": "Mono8", "AcquisitionFrameRate": 50}
    with viky(trigger="free", features=features) as camera:
        first = camera.take_next(LONG).image
        copy = first.copy()
        later = [camera.take_next(LONG).image for _ in range(20)]
    assert np.array_equal(first, copy)
    assert not np.array_equal(first, later[-1])


def test_a_camera_without_a_trigger_acquires_anew_for_each_part(viky):
    with viky() as camera:
        assert [camera.take(LONG).error for _ in range(3)] == [None] * 3


def test_a_hardware_trigger_that_the_camera_lacks_is_refused(viky):
    with pytest.raises(InputError, match="camera top: it has no feature TriggerSource"):
        viky(trigger="hardware").open()


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"serial": "7"}, bw.Camera.Lost, "serial number 7. There are: 0, 1, 2"),
        ({"producer": "other.cti"}, NotFoundError, "other.cti: no such file"),
        ({"producer": "gentl.py"}, InputError, "cannot be loaded as a GenTL producer"),
        ({"features": {"Widht": 8}}, InputError, "Did you mean 'Width'"),
        ({"features": {"AspectRatio": 2}}, InputError, "AspectRatio cannot be set to 2"),
    ],
)
def test_a_wrong_setting_is_named(viky, keys, error, message):
    with pytest.raises(error, match=message):
        viky(**keys).open()


@pytest.fixture
def cameras(tmp_path):
    with gentl_cameras(tmp_path) as cameras:
        yield cameras


@pytest.fixture
def a(cameras):
    return cameras[0]


def station_with(folder, *cameras, **keys):
    settings = write_station(folder, cameras="".join(one.toml() for one in cameras), **keys)
    return bw.Station(settings, models={1: find_spots})


def test_a_large_frame_comes_whole_and_stays_as_it_is(a, tmp_path):
    a.resize(2448, 2048)
    with make_camera(a.table(), tmp_path) as camera:
        images = []
        for a.grey in (10, 20, 30):
            images.append(camera.take(LONG).image)
    assert [(image.min(), image.max()) for image in images] == [(10, 10), (20, 20), (30, 30)]
    assert images[0].shape == (2048, 2448)


def test_each_pulse_gives_its_own_frame(a, tmp_path):
    with make_camera(a.table(trigger="hardware"), tmp_path) as camera:
        for a.grey in range(40):
            a.pulse()
        assert [camera.take_next(LONG).image[0, 0] for _ in range(40)] == list(range(40))


def test_a_flush_drops_the_frames_that_wait(a, tmp_path):
    with make_camera(a.table(trigger="hardware"), tmp_path) as camera:
        for a.grey in (1, 2, 3):
            a.pulse()
        assert camera.take_next(LONG).image[0, 0] == 1
        camera.flush()
        a.grey = 4
        a.pulse()
        assert camera.take_next(LONG).image[0, 0] == 4


def test_an_incomplete_buffer_is_a_failed_frame(a, tmp_path):
    with make_camera(a.table(), tmp_path) as camera:
        a.is_incomplete = True
        assert "a frame is incomplete" in camera.take(LONG).error
        a.is_incomplete = False
        assert camera.take(LONG).error is None


def test_a_buffer_is_read_as_pixels_only_where_they_are_known_to_be(a, tmp_path):
    """The header is white, so a frame that began in it would not be plain grey."""
    unknown, image, raw, chunks, jpeg, parts, gendc = 0, 1, 2, 4, 5, 10, 11
    cases = {
        # The payload's type, the header's size, and whether the buffer is described.
        (image, 0, False): "grey",
        (image, 176, True): "grey",
        (chunks, 176, True): "grey",
        (unknown, 0, False): "grey",
        (unknown, 176, False): "176 bytes too many",
        (chunks, 176, False): "176 bytes too many",
        (gendc, 176, False): "holds GenDC",
        (gendc, 0, True): "holds GenDC",
        (parts, 0, True): "holds several parts",
        (jpeg, 0, True): "holds JPEG",
        (raw, 0, False): "holds data of the type 2",
    }
    with make_camera(a.table(), tmp_path) as camera:
        for (a.payload_type, a.header_size, a.is_described), outcome in cases.items():
            frame = camera.take(LONG)
            assert outcome in (frame.error or ("grey" if (frame.image == 200).all() else ""))


def test_a_second_camera_is_found_late_and_returns_after_being_unplugged(cameras, tmp_path):
    a, b = cameras
    b.is_plugged_in = False
    with station_with(tmp_path, a, b) as station:
        first_driver = wait_until(lambda: a.pid)
        for _ in range(2):
            wait_until(lambda: not station.is_ready)
            b.is_plugged_in = True
            wait_until(lambda: station.is_ready)
            assert station.trigger().result(WAIT).passed
            b.is_plugged_in = False
        assert a.pid == first_driver
    assert not is_running(a.pid)


@pytest.mark.parametrize(("mischief", "cause"), [(HANG, "hung"), (CRASH, "has ended")])
def test_a_driver_that_hangs_or_crashes_costs_only_its_camera(
    a, tmp_path, monkeypatch, mischief, cause
):
    """Harvesters holds the GIL while its producer hangs, so in this process nothing would run."""
    with station_with(tmp_path, a, deadline=0.5) as station:
        wait_until(lambda: station.is_ready)
        with monkeypatch.context() as patch:
            patch.setattr(driver_process, "HANG_SECONDS", 2)
            told, first_driver = [], a.pid
            station.subscribe(on_status=told.append)
            a.mischief = mischief
            wait_until(lambda: not is_running(first_driver))
            a.mischief = 0
        wait_until(lambda: f"its driver {cause}" in str([status.why_not_ready for status in told]))
        wait_until(lambda: station.is_ready)
        wait_until(lambda: station.is_ready and station.trigger().result(WAIT).passed)
        assert all(status.alive for status in told)


def test_signals_to_the_whole_group_leave_the_driver_to_the_station(a, tmp_path):
    with make_camera(a.table(), tmp_path) as camera:
        send = send_console_event if IS_WINDOWS else os.kill
        for number in (CTRL_C, CTRL_BREAK) if IS_WINDOWS else (signal.SIGINT, signal.SIGTERM):
            send(a.pid, number)
        assert camera.take(LONG).error is None


def test_a_driver_that_hangs_does_not_outlive_a_station_that_is_killed(a, tmp_path):
    a.mischief = HANG
    settings = write_station(tmp_path, cameras=a.toml())
    with start_command("station", settings) as station:
        try:
            wait_until(lambda: a.has_hung)
        finally:
            station.kill()
    wait_until(lambda: not is_running(a.pid), 10)


def test_no_frame_is_given_once_the_trigger_counter_has_stopped(a, tmp_path):
    table = a.table(trigger_source="Line1", trigger_counter="CounterValue")
    with make_camera(table, tmp_path) as camera:
        a.CounterValue = 1
        a.pulse()
        assert camera.take_next(LONG).error is None
        a.pulse()
        with pytest.raises(bw.Camera.Lost, match="trigger counter stands"):
            camera.take_next(LONG)
