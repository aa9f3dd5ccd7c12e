"""Tiles that no region needs are not run, and no verdict or size changes by that."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lines import find_spots, write_recipe
from map_models import write_anomaly_model
from models import write_spot_finder

import boxwright as bw
from boxwright.models.session import Session

TILES = "[model]\ntile = [64, 64]\noverlap = 16\n"  # Seven across and seven down.
SIDE = 352
FOR_SPOTS = 'classes = ["spot"]\n[classes.spot]\n'


def region(box, mode="inspect", more=""):
    return f'[[regions]]\nmode = "{mode}"\nbox = {list(box)}\n{more}'


def frame_with(*boxes):
    image = np.zeros((SIDE, SIDE), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    return image


def tiles_run(tmp_path, regions, image):
    calls = []

    def detector(tile):
        calls.append(tile.shape)
        return find_spots(tile)

    with bw.Inspector(write_recipe(tmp_path, TILES + regions), detector) as inspector:
        calls.clear()
        return inspector.inspect(image), len(calls)


@pytest.mark.parametrize(
    ("regions", "count"),
    [
        ("", 49),
        (region([0, 0, 48, 48]), 1),
        (region([0, 0, 49, 48]), 2),
        (region([0, 0, SIDE, 112], "ignore"), 35),
        (region([0, 0, 48, 48], more=FOR_SPOTS), 49),
        (region([0, 0, 48, 48]) + region([310, 310, 350, 350], more=FOR_SPOTS), 2),
    ],
)
def test_only_tiles_in_which_something_could_count_are_run(tmp_path, regions, count):
    result, calls = tiles_run(tmp_path, regions, frame_with())
    assert (result.verdict, calls) == ("PASS", count)


def test_a_scratch_that_leaves_the_region_is_measured_to_its_end(tmp_path):
    rules = region([0, 0, 48, 48]) + "[classes.spot]\nmin_length_px = 250\n"
    result, calls = tiles_run(tmp_path, rules, frame_with([40, 10, 340, 14]))
    assert [defect.xyxy for defect in result.defects] == [(40, 10, 340, 14)]
    assert calls == 7


def test_a_model_of_ours_runs_only_the_needed_tiles(tmp_path, monkeypatch):
    recipe = write_recipe(tmp_path, TILES + region([0, 0, 49, 48]))
    runs, run = [], Session.run_together
    with bw.Inspector(recipe, write_spot_finder(tmp_path)) as inspector:
        monkeypatch.setattr(Session, "run_together", lambda *args: runs.append(1) or run(*args))
        assert inspector.inspect(frame_with()).verdict == "PASS"
    assert len(runs) == 2


places = st.tuples(*[st.integers(0, SIDE - 8)] * 2, *[st.sampled_from([2, 8, 40, 200])] * 2)


@pytest.mark.parametrize("gap", ["", "combine_gap = 30\n"])
@settings(max_examples=8, deadline=None)
@given(st.lists(places, min_size=1, max_size=6), places)
def test_what_counts_is_what_all_tiles_would_give(tmp_path_factory, gap, defects, place):
    folder = tmp_path_factory.mktemp("tiles")
    boxes = [(x, y, min(x + w, SIDE), min(y + h, SIDE)) for x, y, w, h in [place, *defects]]
    recipe = bw.Recipe.load(write_recipe(folder, TILES + gap + region(boxes[0])))
    model, image = write_anomaly_model(folder / "m.onnx"), frame_with(*boxes[1:])
    with bw.Inspector(recipe, model) as inspector:
        found = inspector.inspect(image).defects
    expected = recipe.judge(recipe.load_model(model)(image)).defects
    assert [(d.xyxy, d.area_px) for d in found] == [(d.xyxy, d.area_px) for d in expected]
