"""Cameras through harvesters, on the sample producer that comes with the genicam package."""

import signal
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from isolated import only_loopback
from skipping import skip_outside_ci

import boxwright as bw
from boxwright.errors import InputError, NotFoundError
from boxwright.sources.cameras.industrial.device import camera_library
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
        assert not camera.device._acquirer.is_acquiring()


def test_a_hardware_trigger_that_the_camera_lacks_is_refused(viky):
    with pytest.raises(InputError, match="camera top: it has no feature TriggerSource"):
        viky(trigger="hardware").open()


def test_an_incomplete_buffer_is_a_failed_frame(viky, monkeypatch):
    with viky(trigger="free") as camera:
        with monkeypatch.context() as patch:
            gentl = camera_library("genicam.gentl", "genicam")
            patch.setattr(gentl.Buffer, "is_complete", lambda _: False)
            assert "a frame is incomplete" in camera.take_next(LONG).error
        assert camera.take_next(LONG).error is None


def test_one_camera_is_opened_again_while_another_goes_on(viky):
    with viky() as top, viky(name="side", serial="1") as side:
        side.close()
        side.open()
        top.check()
        assert (top.take(LONG).error, side.take(LONG).error) == (None, None)


def test_ctrl_c_stays_with_the_program(viky):
    handler = signal.getsignal(signal.SIGINT)
    with viky():
        assert signal.getsignal(signal.SIGINT) is handler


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
