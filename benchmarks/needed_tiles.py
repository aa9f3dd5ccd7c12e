"""A tiled 20-megapixel frame whose regions cover a quarter, against the whole frame."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks import plant_inputs
from benchmarks.resources import DATA, UNGUARDED
from benchmarks.timing import best_times, ratio_row

RECIPE = UNGUARDED + "threshold = 0.5\n[model]\ntile = [640, 640]\n"
WIDTH, HEIGHT = plant_inputs.FRAME_WH
QUARTERS = {
    "in the middle": [WIDTH // 4, HEIGHT // 4, WIDTH * 3 // 4, HEIGHT * 3 // 4],
    "in a corner": [0, 0, WIDTH // 2, HEIGHT // 2],
}


def rows():
    if not DATA.is_dir():
        return
    defective = plant_inputs.large_frame()
    for place, box in QUARTERS.items():
        x1, y1, x2, y2 = box
        part = np.full_like(defective, 255)
        part[y1:y2, x1:x2] = defective[y1:y2, x1:x2]
        yield row(f"A quarter {place}, on a plain ground", part, box)
    yield row(
        "A quarter in the middle, with defects all around it", defective, QUARTERS["in the middle"]
    )


def row(case, frame, box):
    model = DATA / "pcb-model/pcb.onnx"
    with tempfile.TemporaryDirectory() as folder:
        whole, quarter = Path(folder, "whole.toml"), Path(folder, "quarter.toml")
        whole.write_text(RECIPE)
        quarter.write_text(RECIPE + f'[[regions]]\nmode = "inspect"\nbox = {box}\n')
        recipe = bw.Recipe.load(quarter)
        with bw.Inspector(whole, model) as everywhere, bw.Inspector(quarter, model) as in_regions:
            expected = recipe.judge(recipe.load_model(model)(frame)).defects
            found = in_regions.inspect(frame).defects
            assert found
            assert [each.xyxy for each in found] == [each.xyxy for each in expected]
            ways = {"whole": everywhere, "quarter": in_regions}
            times = best_times({name: partial(way.inspect, frame) for name, way in ways.items()})
    return ratio_row(case, times["quarter"], "the whole frame", times["whole"], 0.45)
