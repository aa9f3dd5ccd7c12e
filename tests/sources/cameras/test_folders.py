"""Cameras whose frames are files: a watched folder, and a replay."""

import numpy as np
import pytest
from station_bench import BAD, BAD_PNG, GOOD, GOOD_PNG
from waiting import WAIT

import boxwright as bw
from boxwright.errors import FileError
from boxwright.sources.cameras import folder as folder_module
from boxwright.sources.cameras.kinds import make_camera
from boxwright.sources.cameras.tables import CameraTable


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/2.png").write_bytes(GOOD_PNG)
    return tmp_path / "in"


def camera_on(folder, kind="folder", **keys):
    return make_camera(CameraTable.checked(name="top", kind=kind, path="in", **keys), folder.parent)


@pytest.fixture
def take(folder, monkeypatch):
    """Trigger, and have these files written just afterwards."""

    def take(camera, files, timeout=WAIT):
        list_folder = folder_module.stills_under

        def list_then_write(path):
            listed = list_folder(path)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            return listed

        with monkeypatch.context() as patch:
            patch.setattr(folder_module, "stills_under", list_then_write)
            return camera.take(timeout)

    return take


@pytest.mark.parametrize("poll", [False, True])
def test_only_files_that_are_written_while_it_is_open_are_frames(folder, poll):
    with camera_on(folder, poll=poll) as camera:
        (folder / "3.png").write_bytes(BAD_PNG)
        frame = camera.take_next(WAIT)
        assert camera.take_next(0.2) is None
    assert frame.name == "top/3.png"
    assert np.array_equal(frame.image, BAD)


def test_a_file_that_is_written_over_is_a_new_frame(folder):
    with camera_on(folder) as camera:
        (folder / "2.png").write_bytes(BAD_PNG)
        assert np.array_equal(camera.take_next(WAIT).image, BAD)


def test_a_broken_file_is_a_failed_frame(folder, monkeypatch):
    monkeypatch.setattr("boxwright.sources.watched_folder.PATIENCE_SECONDS", 0.2)
    with camera_on(folder) as camera:
        (folder / "3.png").write_bytes(BAD_PNG[:60])
        assert camera.take_next(WAIT).image is None


def test_a_folder_that_is_gone_or_replaced_is_a_lost_camera(folder):
    with camera_on(folder) as camera:
        folder.rename(folder.with_name("old"))
        with pytest.raises(bw.Camera.Lost, match="is gone"):
            camera.take_next(0.01)
        folder.mkdir()
        with pytest.raises(bw.Camera.Lost, match="replaced"):
            camera.check()
        camera.open()
        (folder / "1.png").write_bytes(GOOD_PNG)
        assert camera.take_next(WAIT).name == "top/1.png"


def test_a_trigger_passes_over_a_file_from_before_it(folder, take):
    with camera_on(folder, trigger="software") as camera:
        (folder / "3.png").write_bytes(GOOD_PNG)
        assert take(camera, {"4.png": BAD_PNG}).name == "top/4.png"


def test_a_late_file_is_not_the_next_parts(folder, take):
    with camera_on(folder, trigger="software") as camera:
        assert "no file with a new name" in take(camera, {}, 0.05).error
        assert take(camera, {"3.png": GOOD_PNG, "4.png": BAD_PNG}).name == "top/4.png"


def test_a_file_that_may_answer_either_of_two_triggers_is_used_for_neither(folder, take):
    with camera_on(folder, trigger="software") as camera:
        take(camera, {}, 0.05)
        assert "may show the part before" in take(camera, {"3.png": GOOD_PNG}, 1.5).error
        assert take(camera, {"4.png": BAD_PNG}).name == "top/4.png"


def test_a_replay_plays_in_counting_order_and_then_fails(folder):
    (folder / "10.png").write_bytes(BAD_PNG)
    with camera_on(folder, "replay") as camera:
        assert np.array_equal(camera.preview().image, GOOD)
        first, second, third = (camera.take(1) for _ in range(3))
    assert (first.name, second.name, third.image) == ("top/2.png", "top/10.png", None)
    assert "has played all of its 2 images" in camera.warning


def test_a_replay_can_loop_by_itself(folder):
    with camera_on(folder, "replay", loop=True, interval=0.001) as camera:
        assert [camera.take_next(WAIT).name for _ in range(3)] == ["top/2.png"] * 3


def test_a_replay_of_nothing_is_refused(folder):
    (folder / "2.png").unlink()
    with pytest.raises(FileError, match="holds no images"):
        camera_on(folder, "replay").open()
