"""What `--check` says that a job can hold, and the headroom of a running station.

The detectors and cameras here sleep, so each figure has a bound that no computer can break.
"""

import os
import time
from dataclasses import replace

import pytest
from station_bench import BAD, GOOD, REPLAY, HandCamera, find_spots, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.records.original_keeper import OriginalKeeper
from boxwright.sources.cameras.folder import FolderCamera
from boxwright.sources.files import given_view
from boxwright.station import checking


@pytest.fixture(autouse=True)
def no_wait_for_a_wire(monkeypatch):
    monkeypatch.setattr(checking, "_UNASKED_FRAME_SECONDS", 0)


def slowly(function, seconds):
    return lambda *given: (time.sleep(seconds), function(*given))[1]


def station_with(folder, detector=find_spots, camera=None, **keys):
    file = write_station(folder, cameras="" if camera else REPLAY, **keys)
    return bw.Station(file, cameras=[camera] if camera else [], models={1: detector})


def checked(station):
    """Give the rate of job 1, and all that was said of it."""
    findings = [each for each in station.check() if each.subject == "job 1 (strict)"]
    rate = next((each.rate for each in findings if each.rate), None)
    return rate, " | ".join(f"{each.level}: {each.message}" for each in findings)


def test_the_command_gives_each_jobs_rate_and_leaves_nothing_behind(cli, tmp_path):
    file = write_station(tmp_path)
    rates = cli("station", file, "--check", "--json").json["rates"]
    assert [(rate["job"], rate["frames_from"]) for rate in rates] == [
        (1, "cameras"),
        (2, "cameras"),
    ]
    for rate in rates:
        assert 0 < rate["can_hold_all_bad"] <= rate["can_hold"]
        assert 0 < rate["median_ms"] <= rate["worst_ms"] < rate["deadline_ms"]
        assert {"detect", "record"} <= rate["stages_ms"].keys()
    assert list((tmp_path / "out").iterdir()) == []
    assert not file.with_suffix(".state.json").exists()


def test_a_slow_detector_shows_in_the_latency_and_the_stages(tmp_path):
    rate, _ = checked(station_with(tmp_path, slowly(find_spots, 0.03)))
    assert min(rate.median_ms, rate.stages_ms["detect"]) >= 30


def test_a_slow_camera_limits_the_rate(tmp_path):
    camera = HandCamera()
    camera.capture = slowly(camera.capture, 0.1)
    rate, _ = checked(station_with(tmp_path, camera=camera))
    assert rate.can_hold <= 600
    assert min(rate.median_ms, rate.stages_ms["camera"]) >= 100


def test_decoding_a_cameras_file_counts(tmp_path, monkeypatch):
    frame = replace(given_view(GOOD, "top.png"), read_ms=750.0)
    monkeypatch.setattr(FolderCamera, "preview", lambda camera: frame)
    (tmp_path / "in").mkdir()
    file = write_station(
        tmp_path, cameras='[[cameras]]\nname = "top"\nkind = "folder"\npath = "in"'
    )
    rate, _ = checked(bw.Station(file, models={1: find_spots}))
    assert rate.can_hold <= 60
    assert (rate.stages_ms["read"], rate.lacks_decoding) == (750, False)


def test_what_a_killed_check_left_is_removed(tmp_path):
    left = tmp_path / "out" / ".partial-rehearsal-killed"
    (left / "out").mkdir(parents=True)
    os.utime(left, (0, 0))
    checked(station_with(tmp_path))
    assert not left.exists()


def test_a_slow_disk_limits_the_rate_of_bad_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(OriginalKeeper, "_settle", slowly(OriginalKeeper._settle, 0.05))
    rate, _ = checked(station_with(tmp_path))
    assert rate.can_hold_all_bad <= 1200


def test_a_verdict_that_its_camera_makes_late_is_an_error(tmp_path):
    camera = HandCamera()
    camera.capture = slowly(camera.capture, 0.11)
    _, said = checked(station_with(tmp_path, camera=camera, deadline=0.1))
    assert "error: A verdict takes" in said or "past the deadline" in said


def test_without_a_trigger_no_rate_is_made_up_and_a_kept_part_will_do(tmp_path):
    rate, said = checked(station_with(tmp_path, camera=HandCamera(trigger="hardware")))
    assert rate is None
    assert "warning: Its rate was not measured: there is no image" in said
    with station_with(tmp_path) as station:
        station.submit(BAD).result(WAIT)
    rate, said = checked(station_with(tmp_path, camera=HandCamera(trigger="hardware")))
    assert (rate.frames_from, rate.has_camera_time) == ("kept_part", False)
    assert "Add the time that an image takes" in said


def test_a_running_line_is_not_slowed_by_a_rehearsal(tmp_path):
    with station_with(tmp_path) as station:
        station.submit(GOOD).result(WAIT)
        rate, said = checked(station_with(tmp_path))
        with pytest.raises(bw.BoxwrightError, match="has not been started"):
            station.check()
    assert rate is None
    assert "a station is running on this output" in said


def test_the_status_has_the_headroom_of_the_job_in_use(tmp_path):
    def headroom():
        return station.status().as_json()["sections"]["headroom"]

    with station_with(tmp_path, slowly(find_spots, 0.03)) as station:
        assert headroom() is None
        for _ in range(6):
            station.trigger().result(WAIT)
        found = wait_until(headroom)
        station.change_job(2, by="test").result(WAIT)
        station.trigger().result(WAIT)
        wait_until(lambda: headroom() is None)
    assert 0 < found["can_hold_all_bad"] <= found["can_hold"] <= 2000
    assert 30 <= found["stages_ms"]["detect"] <= found["worst_ms"]
    assert (found["deadline_ms"], found["parts_per_minute"] > 0) == (WAIT * 1000, True)
