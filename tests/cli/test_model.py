import hashlib

import numpy as np
import pytest
from models import spot_image, write_fixed_model, write_model_with_nms, write_spot_finder
from PIL import Image

import boxwright as bw


def test_it_says_what_was_recognised_and_why(cli, tmp_path):
    file = write_model_with_nms(tmp_path / "m.onnx", 0.2)
    told = cli("model", file, "--mean", "0.5", "--json").json
    assert (told["layout"], told["built_in_cut"], told["built_in_iou"]) == (
        "yolov7-end-to-end",
        0.2,
        0.45,
    )
    assert (told["input"]["mean"], told["input"]["stated"]) == ([0.5] * 3, ["mean"])
    assert told["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    text = cli("model", file).out
    assert "yolov7-end-to-end, because its one output" in text
    assert "scores under 0.2 are dropped" in text


def test_an_image_is_drawn_and_the_python_call_agrees(cli, tmp_path):
    cfg = write_spot_finder(tmp_path)
    Image.fromarray(spot_image((1, 1))).save(tmp_path / "part.png")
    told = cli("model", cfg, "part.png", "--json").json
    (written,) = told.pop("written")
    picture = bw.read_image(tmp_path / written).astype(int)
    assert np.ptp(picture, axis=2).max() > 100  # The grey frame has gained a coloured box.
    ours = bw.load_model(cfg).describe(spot_image((1, 1))).as_json()
    assert (ours.keys(), ours["detections"]) == (told.keys(), told["detections"])
    assert (told["detections"][0]["xyxy"], told["warnings"]) == ([16, 16, 32, 32], [])


@pytest.mark.parametrize(
    ("side", "flags", "warning"),
    [
        (128, [], None),
        (200, [], "can fall between the samples"),
        (200, ["--antialias"], None),
        (640, ["--antialias"], "at most 10% of its contrast"),
        (200, ["--tile", "64", "--overlap", "8"], None),
    ],
)
def test_it_warns_when_thin_defects_can_be_lost(cli, tmp_path, side, flags, warning):
    Image.new("L", (side, 64)).save(tmp_path / "part.png")
    told = cli("model", write_spot_finder(tmp_path), "part.png", "--json", *flags).json
    assert [warning in text for text in told["warnings"]] == ([True] if warning else [])


def test_a_file_that_does_not_say_gets_the_layouts_that_would_fit(cli, tmp_path):
    ran = cli("model", write_fixed_model(tmp_path / "m.onnx", {"output": np.ones((84, 6))}))
    assert ran.code == 2
    assert "--layout: yolov5, end-to-end, yolox" in ran.err
