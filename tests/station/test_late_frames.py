"""A frame that may show the next part is never judged as this one's."""

import threading

from station_bench import BAD, GOOD, GOOD_PNG, HandCamera, find_spots, write_station
from waiting import WAIT, wait_until

import boxwright as bw


def test_a_trigger_that_waited_for_a_busy_camera_is_an_error(tmp_path):
    camera, is_held_up, release = HandCamera(), threading.Event(), threading.Event()
    camera.put(lambda: is_held_up.set() or (release.wait(WAIT) and BAD), GOOD)
    file = write_station(tmp_path, cameras="", trigger_window=0.05)
    with bw.Station(file, cameras=[camera], models={1: find_spots}) as station:
        station.trigger("holds the camera up")
        assert is_held_up.wait(WAIT)
        late = station.trigger("has left when its frame is taken")
        threading.Timer(0.1, release.set).start()
        assert late.result(WAIT).cause == "out_of_step"
        assert "trigger_window" in late.result().error


def test_a_replayed_image_is_never_late(tmp_path):
    file = write_station(tmp_path, trigger_window=0.001)
    with bw.Station(file, models={1: find_spots}) as station:
        futures = [station.trigger() for _ in range(20)]
    assert [future.result(0).verdict for future in futures] == ["PASS", "FAIL"] * 10


def test_a_file_that_comes_after_the_next_trigger_is_not_judged(tmp_path):
    (tmp_path / "drop").mkdir()
    camera = '[[cameras]]\nname = "top"\nkind = "folder"\npath = "drop"\ntrigger = "software"'
    with bw.Station(write_station(tmp_path, cameras=camera), models={1: find_spots}) as station:
        lost, good = station.trigger("bad, and its file is lost"), station.trigger("good")
        names = (tmp_path / "drop" / f"{number}.png" for number in range(10**6))
        wait_until(lambda: next(names).write_bytes(GOOD_PNG) and good.done())
    assert lost.result(0).cause == "out_of_step"
