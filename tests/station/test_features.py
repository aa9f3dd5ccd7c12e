"""A job's camera features, in Basler's emulator and in a camera of the user's own."""

import itertools
import threading
from pathlib import Path

import numpy as np
import pytest
from lines import UNGUARDED
from pylon_emulator import emulator
from station_bench import GOOD, HandCamera, alarm_codes, records
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.station.checking import check_station
from boxwright.station.settings import Settings

SCENE = np.zeros((64, 64), np.uint8)
USUAL = {"ExposureTimeAbs": 1000, "Width": 64}
NARROW = "features.top = { ExposureTimeAbs = 3000, Width = 32 }"


def write_jobs(folder, *jobs, cameras=""):
    (folder / "r.toml").write_text(UNGUARDED + "threshold = 0.5")
    tables = [f'[[jobs]]\nnumber = {n}\nrecipe = "r.toml"\n{job}' for n, job in enumerate(jobs, 1)]
    top = f'version = 1\noutput = "out"\ndeadline = {WAIT}\ntrigger_window = {WAIT}'
    (folder / "station.toml").write_text("\n".join([top, *tables, cameras]))
    return folder / "station.toml"


class Seen(list):
    """A detector that finds nothing, and notes the width and the first pixel of each image."""

    def __call__(self, image):
        self.append((image.shape[1], int(image.flat[0])))
        return bw.Detections.empty()


def station_of(file, *cameras):
    seen = Seen()
    models = {job.number: seen for job in Settings.read(file).jobs}
    return bw.Station(file, cameras=cameras, models=models), seen


@pytest.fixture
def scene(tmp_path):
    with emulator(tmp_path, SCENE, in_process=True) as scene:
        yield scene


def test_a_job_sets_its_features_and_the_next_job_has_the_usual_ones(tmp_path):
    with emulator(tmp_path, SCENE) as scene:
        station, seen = station_of(write_jobs(tmp_path, "", NARROW, cameras=scene.toml(USUAL)))
        exposures = []
        with station:
            for number in (1, 2, 1):
                station.change_job(number, by="test").result(WAIT)
                assert station.trigger().result(WAIT).passed
                exposures.append(scene.device.read("ExposureTimeAbs"))
    assert exposures == [1000, 3000, 1000]
    assert [width for width, _ in seen] == [64, 32, 64]
    assert records(tmp_path, "changes.jsonl")[2]["features"]["top"][1] == ["Width", 32]


def test_the_features_are_set_at_the_start_and_after_a_reconnection(tmp_path):
    with emulator(tmp_path, SCENE) as scene:
        station, seen = station_of(write_jobs(tmp_path, NARROW, "", cameras=scene.toml(USUAL)))
        with station:
            station.trigger().result(WAIT)
            scene.unplug()
            wait_until(lambda: not station.is_ready)
            scene.plug_in()
            wait_until(lambda: station.is_ready)
            station.trigger().result(WAIT)
            assert scene.device.read("ExposureTimeAbs") == 3000
    assert [width for width, _ in seen] == [32, 32]


@pytest.mark.parametrize(
    ("feature", "complaint"),
    [("Width = 1_000_000", "Width cannot be set"), ("Height = 31.5", "Height")],
)
def test_a_feature_that_is_refused_leaves_the_old_job_whole(scene, tmp_path, feature, complaint):
    job = f"features.top = {{ ExposureTimeAbs = 3000, {feature} }}"
    station, seen = station_of(write_jobs(tmp_path, "", job, cameras=scene.toml(USUAL)))
    with station:
        with pytest.raises(bw.BoxwrightError, match=complaint):
            station.change_job(2, by="test").result(WAIT)
        assert (station.job_number, alarm_codes(station)) == (1, {"job_failed"})
        assert station.trigger().result(WAIT).passed
        assert scene.device.read("ExposureTimeAbs") == 1000
    assert seen == [(64, 0)]


def test_a_job_whose_pixel_format_does_not_fit_its_recipe_is_refused(scene, tmp_path):
    job = 'features.top = { PixelFormat = "Mono12" }'
    station, _ = station_of(write_jobs(tmp_path, "", job, cameras=scene.toml()))
    with station:
        with pytest.raises(bw.BoxwrightError, match="gives 12 bits"):
            station.change_job(2, by="test").result(WAIT)
        assert station.trigger().result(WAIT).passed


def test_a_wired_camera_gives_its_next_frame_with_the_new_features(tmp_path):
    with emulator(tmp_path, SCENE) as scene:
        cameras = scene.toml(USUAL, trigger="hardware")
        station, seen = station_of(write_jobs(tmp_path, "", NARROW, cameras=cameras))
        with station:
            scene.pulse()
            wait_until(lambda: seen)
            station.change_job(2, by="test").result(WAIT)
            scene.pulse()
            wait_until(lambda: len(seen) == 2)
    assert [width for width, _ in seen] == [64, 32]


def test_the_check_tries_each_job_with_its_own_features(scene, tmp_path):
    wrong = "features.top = { Width = 1_000_000 }"
    station, seen = station_of(write_jobs(tmp_path, NARROW, wrong, "", cameras=scene.toml(USUAL)))
    errors = [finding for finding in check_station(station) if finding.level == "error"]
    assert [finding.subject for finding in errors] == ["job 2"]
    assert [width for width, _ in itertools.groupby(width for width, _ in seen)] == [32, 64]


class Lamp(HandCamera):
    """Its frames are as bright as its feature `Level` says. It refuses a level over its limit."""

    def __init__(self, name="top", limit=255):
        super().__init__(name)
        self.level, self.limit = None, limit
        self.may_capture = threading.Event()
        self.may_capture.set()

    def open(self):
        super().open()
        self.level = None

    def set_features(self, features):
        self.level = dict(features)["Level"]
        if self.level > self.limit:
            raise ValueError(f"{self.name} is too bright")

    def capture(self, timeout):
        self.check()
        assert self.may_capture.wait(WAIT)
        return np.full_like(GOOD, self.level)


def levels(*levels, cameras=("top",)):
    return ["\n".join(f"features.{name}.Level = {level}" for name in cameras) for level in levels]


def test_parts_in_hand_get_their_frames_before_the_features_change(tmp_path):
    lamp = Lamp()
    station, seen = station_of(write_jobs(tmp_path, *levels(10, 20)), lamp)
    with station:
        lamp.may_capture.clear()
        in_hand = [station.trigger() for _ in range(3)]
        change = station.change_job(2, by="test")
        lamp.may_capture.set()
        change.result(WAIT)
        results = [future.result(WAIT) for future in (*in_hand, station.trigger())]
    assert [(result.passed, result.tags["job"]) for result in results] == [
        *[(True, 1)] * 3,
        (True, 2),
    ]
    assert [level for _, level in seen] == [10, 10, 10, 20]


def test_if_one_camera_refuses_then_all_go_back(tmp_path):
    top, side = Lamp("top"), Lamp("side", limit=15)
    jobs = levels(10, 20, cameras=("top", "side"))
    station, seen = station_of(write_jobs(tmp_path, *jobs), top, side)
    with station:
        with pytest.raises(ValueError, match="side is too bright"):
            station.change_job(2, by="test").result(WAIT)
        assert station.trigger().result(WAIT).passed
    assert [level for _, level in seen] == [10, 10]


def test_a_camera_that_was_away_during_the_change_gets_the_new_features(tmp_path):
    lamp = Lamp()
    station, seen = station_of(write_jobs(tmp_path, *levels(10, 20)), lamp)
    with station:
        lamp.is_plugged_in = False
        wait_until(lambda: not station.is_ready)
        station.change_job(2, by="test").result(WAIT)
        lamp.is_plugged_in = True
        wait_until(lambda: station.is_ready)
        station.trigger().result(WAIT)
    assert [level for _, level in seen] == [20]


def test_a_frame_that_was_taken_for_another_job_is_an_error(tmp_path):
    station, _ = station_of(write_jobs(tmp_path, *levels(10, 20)), Lamp())
    with station:
        station._camera_workers[0].set_features((("Level", 20),))
        result = station.trigger().result(WAIT)
    assert (result.verdict, result.error) == ("ERROR", "camera top had the features of another job")


@pytest.mark.parametrize(
    ("job", "complaint"),
    [(levels(1)[0], "has no features that a job could set"), ("features.tpo.A = 1", "'top'")],
)
def test_features_that_no_camera_can_take_stop_the_start(tmp_path, job, complaint):
    station, _ = station_of(write_jobs(tmp_path, job), HandCamera())
    with pytest.raises(bw.BoxwrightError, match=complaint):
        station.start()


BASLER = '[[cameras]]\nname = "top"\nkind = "basler"\nfeatures = '
RED_GAIN = '{ GainSelector = "Red", Gain = 3 }'


@pytest.mark.parametrize(
    ("usual", "of_job", "is_put_back"),
    [
        ("{}", "{ Gain = 3 }", False),
        ("{ Gain = 0 }", "{ Gain = 3 }", True),
        ('{ GainSelector = "Blue", Gain = 0 }', RED_GAIN, False),
        ('[{ GainSelector = "Red", Gain = 0 }, { GainSelector = "Blue" }]', RED_GAIN, True),
        ('{ UserSetSelector = "Default", UserSetLoad = true }', RED_GAIN, True),
    ],
)
def test_a_feature_needs_a_value_to_go_back_to(tmp_path, usual, of_job, is_put_back):
    file = write_jobs(tmp_path, "", f"features.top = {of_job}", cameras=BASLER + usual)
    if is_put_back:
        assert Settings.read(file).jobs[1].features_of("top")[-1] == ("Gain", 3)
    else:
        with pytest.raises(bw.BoxwrightError, match="sets Gain, which would stay so for job 1"):
            Settings.read(file)


def test_the_manuals_example_is_a_sound_file(tmp_path):
    page = (Path(__file__).parents[2] / "docs/cameras.md").read_text()
    (tmp_path / "station.toml").write_text(page.partition("# station.toml")[2].partition("```")[0])
    assert Settings.read(tmp_path / "station.toml").jobs[1].features_of("top")


def test_a_shadow_with_other_features_is_refused(tmp_path):
    first, second = levels(10, 20)
    with pytest.raises(bw.BoxwrightError, match="other features"):
        Settings.read(write_jobs(tmp_path, f"shadow = 2\n{first}", second))
