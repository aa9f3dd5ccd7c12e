"""Real boards and a real network, through Basler's emulator. BOXWRIGHT_BOARDS=1000 takes all."""

import os
import random

import numpy as np
import pytest
from lines import UNGUARDED
from pylon_emulator import emulator
from station_bench import records
from waiting import WAIT, wait_until

import boxwright as bw

SETTINGS = """version = 1
trigger_window = 60
output = "out"
deadline = {deadline}
jobs = [{{ number = 1, recipe = "r.toml", model = '{model}' }}]
{cameras}
"""


@pytest.fixture(scope="module")
def boards(data, tmp_path_factory):
    """Each board's file, with the result that `inspect` gives it."""
    files = sorted((data / "pcb").rglob("*.jpg"))
    files = random.Random(0).sample(files, int(os.environ.get("BOXWRIGHT_BOARDS", 12)))
    recipe = tmp_path_factory.mktemp("boards") / "r.toml"
    recipe.write_text(UNGUARDED + "threshold = 0.8227")
    with bw.Inspector(recipe, data / "pcb-model/pcb.onnx") as inspector:
        return {file: inspector.inspect(file) for file in files}


def station_at(scene, folder, data, deadline=WAIT):
    (folder / "r.toml").write_text(UNGUARDED + "threshold = 0.8227")
    model = data / "pcb-model/pcb.onnx"
    text = SETTINGS.format(deadline=deadline, model=model, cameras=scene.toml())
    (folder / "station.toml").write_text(text)
    return bw.Station(folder / "station.toml")


def in_colour(file):
    """A few of the boards are in colour, so the camera is a colour one."""
    image = bw.read_image(file)
    return np.dstack([image] * 3) if image.ndim == 2 else image


def findings(result):
    return result.verdict, [(defect.class_name, defect.xyxy) for defect in result.defects]


def test_the_emulator_gives_the_verdicts_of_inspect_or_an_error(boards, data, tmp_path):
    results, faults = [], 0
    with (
        emulator(tmp_path, in_colour(next(iter(boards)))) as scene,
        station_at(scene, tmp_path, data) as station,
    ):
        for number, (file, expected) in enumerate(boards.items()):
            scene.show(in_colour(file))
            if number % 50 in (3, 20):
                scene.fail_frames(1)
                results.append(station.trigger(file.name).result(WAIT))
                assert results[-1].cause == "camera_failed"
                faults += 1
            if number % 50 == 7:
                scene.unplug()
                wait_until(lambda: not station.is_ready)
                scene.plug_in()
                wait_until(lambda: station.is_ready)
            results.append(station.trigger(file.name).result(WAIT))
            assert findings(results[-1]) == findings(expected), file
        (camera,) = station.status().cameras
    assert (camera.frames, camera.failed) == (len(boards), faults)
    assert {result.verdict for result in results} == {"PASS", "FAIL", "ERROR"}
    assert records(tmp_path) == [result.as_json() for result in results]


def test_a_lost_trigger_does_not_shift_the_frames_that_follow(boards, data, tmp_path):
    good, bad = (next(f for f in boards if boards[f].verdict == v) for v in ("PASS", "FAIL"))
    with (
        emulator(tmp_path, in_colour(good)) as scene,
        station_at(scene, tmp_path, data, 3) as station,
    ):
        scene.lose_triggers(1)
        assert station.trigger().result(WAIT).cause == "camera_failed"
        scene.show(in_colour(bad))
        wait_until(lambda: station.is_ready)
        assert not station.trigger().result(WAIT).passed


RAW = '[model]\nbayer = "RGGB"'


def one_job(scene, folder, recipe, features=None):
    (folder / "r.toml").write_text(UNGUARDED + f"threshold = 0.5\n{recipe}")
    text = SETTINGS.format(deadline=WAIT, model="", cameras=scene.toml(features))
    (folder / "station.toml").write_text(text.replace(", model = ''", ""))
    return bw.Station(folder / "station.toml", models={1: lambda image: bw.Detections.empty()})


def test_a_recipe_for_another_pattern_keeps_a_bayer_camera_from_being_ready(tmp_path):
    with (
        emulator(tmp_path, np.zeros((64, 64, 3), np.uint8)) as scene,
        one_job(scene, tmp_path, '[model]\nbayer = "BGGR"', {"PixelFormat": "BayerRG8"}) as station,
    ):
        wait_until(lambda: "change the recipe's model.bayer" in str(station.status().alarms))
        assert "raw BGGR frames, and camera top gives RGGB" in station.status().why_not_ready


@pytest.mark.parametrize(("recipe", "shape"), [("", (64, 64, 3)), (RAW, (64, 64))])
def test_bayer_frames_stay_raw_for_a_recipe_that_develops_them(tmp_path, recipe, shape):
    with (
        emulator(tmp_path, np.full((64, 64, 3), (200, 100, 50), np.uint8)) as scene,
        one_job(scene, tmp_path, recipe, {"PixelFormat": "BayerRG8"}) as station,
    ):
        result = station.trigger().result(20)
        assert result.passed
        assert station.recent.frames(result.id)[0].image.shape == shape
        assert station.live_view().image[9, 9].tolist() == [200, 100, 50]


def test_the_check_times_a_job_on_the_raw_frames_that_it_would_get(tmp_path):
    with emulator(tmp_path, np.full((64, 64, 3), (200, 100, 50), np.uint8)) as scene:
        findings = one_job(scene, tmp_path, RAW, {"PixelFormat": "BayerRG8"}).check()
    assert "What is in view would be a PASS" in [each.message for each in findings]
    assert [each.rate.frames_from for each in findings if each.rate] == ["cameras"]


def test_a_region_for_a_camera_that_the_station_lacks_is_refused(tmp_path):
    region = '[[regions]]\nmode = "ignore"\nbox = [0, 0, 9, 9]\nviews = "tpo"'
    with (
        emulator(tmp_path, np.zeros((64, 64), np.uint8)) as scene,
        pytest.raises(bw.BoxwrightError, match="none of the cameras"),
        one_job(scene, tmp_path, region),
    ):
        pass
