"""What is read from a model's graph, and how ONNX Runtime is started."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from models import write_fixed_model, write_graph, write_model_with_nms, write_spot_finder
from onnx.helper import make_node

import boxwright as bw
from boxwright.errors import BoxwrightWarning

IMAGE = np.zeros((64, 64), np.uint8)
BOXES = np.random.default_rng(0).uniform(8, 56, (1, 4, 84)).astype(np.float32)


def quantised(name, step):
    return [
        make_node("QuantizeLinear", [name, step], [f"{name}_bytes"]),
        make_node("DequantizeLinear", [f"{name}_bytes", step], [f"{name}_again"]),
    ]


def write_int8_model(path, nodes):
    constants = {
        "boxes": BOXES,
        "logits": np.full((1, 1, 84), -9, np.float32),
        "table": np.concatenate([BOXES, np.full((1, 1, 84), 0.9, np.float32)], axis=1),
        "coarse": np.float32(2.5),
        "fine": np.float32(1 / 255),
    }
    return write_graph(path, nodes, constants, {"output0": (1, 5, 84)})


@pytest.mark.parametrize(
    "nodes",
    [
        [*quantised("table", "coarse"), make_node("Identity", ["table_again"], ["output0"])],
        [
            make_node("Sigmoid", ["logits"], ["scores"]),
            make_node("Concat", ["boxes", "scores"], ["both"], axis=1),
            *quantised("both", "coarse"),
            make_node("Relu", ["both_again"], ["output0"]),
        ],
    ],
)
def test_scores_that_share_the_boxes_scale_are_refused(tmp_path, nodes):
    with pytest.raises(ValueError, match="steps of 2.5. It would miss defects"):
        bw.load_model(write_int8_model(tmp_path / "m.onnx", nodes), layout="yolov8")


def test_scores_with_a_scale_of_their_own_may_all_be_zero(tmp_path):
    nodes = [
        make_node("Sigmoid", ["logits"], ["scores"]),
        *quantised("scores", "fine"),
        *quantised("boxes", "coarse"),
        make_node("Concat", ["boxes_again", "scores_again"], ["output0"], axis=1),
    ]
    assert (
        len(bw.load_model(write_int8_model(tmp_path / "m.onnx", nodes), layout="yolov8")(IMAGE))
        == 0
    )


def test_lost_scores_are_an_error_where_the_graph_does_not_show_why(tmp_path):
    table = np.vstack([np.round(BOXES[0] / 2.5) * 2.5, np.zeros(84)])
    model = bw.load_model(write_fixed_model(tmp_path / "m.onnx", {"out": table}), layout="yolov8")
    with pytest.raises(ValueError, match="every score is exactly 0"):
        model(IMAGE)


def test_a_built_in_cut_is_said_wherever_a_lower_threshold_is_asked_for(tmp_path):
    file = write_model_with_nms(tmp_path / "m.onnx", 0.2)
    said = "drops scores under 0.2 inside its graph, so a threshold of 0.05"
    with pytest.warns(BoxwrightWarning, match=said):
        bw.load_model(file, confidence=0.05)
    model = bw.load_model(file, confidence=0.2)
    with pytest.warns(BoxwrightWarning, match=said):
        model(IMAGE, confidence={1: 0.05})
    model.confidence = 0.05
    with pytest.warns(BoxwrightWarning, match=said):
        model(IMAGE)


def test_ultralytics_usual_cut_is_assumed_if_the_graph_shows_no_nms(tmp_path):
    said = {"task": "detect", "args": "{'nms': True}"}
    file = write_fixed_model(tmp_path / "m.onnx", {"output0": np.zeros((3, 6))}, said)
    assert bw.load_model(file).built_in_cut == 0.25


def test_the_hash_covers_weights_that_lie_beside_the_model(tmp_path):
    def write(name, score):
        (tmp_path / name).mkdir()
        return write_graph(
            tmp_path / name / "m.onnx",
            [make_node("Identity", ["rows"], ["output0"])],
            {"rows": np.full((1, 99, 6), score, np.float32)},
            {"output0": (1, 99, 6)},
            save_as_external_data=True,
            location="weights.bin",
        )

    files = write("a", 0.1), write("b", 0.2)
    assert files[0].read_bytes() == files[1].read_bytes()
    for file in files:
        content = file.read_bytes() + file.with_name("weights.bin").read_bytes()
        assert bw.load_model(file, layout="yolov5").sha256 == hashlib.sha256(content).hexdigest()


def test_onnx_runtime_leaves_no_device_id_behind(tmp_path):
    (home := tmp_path / "home").mkdir()
    unset = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    program = "import boxwright, os, sys; boxwright.load_model(sys.argv[1]); "
    program += "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    command = [sys.executable, "-c", program, write_spot_finder(tmp_path)]
    subprocess.run(command, env=environment | {"HOME": str(home)}, check=True)
    assert list(home.iterdir()) == []


def test_the_users_choice_of_telemetry_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # So that nothing is really switched on.
    with pytest.raises(ImportError):
        bw.load_model(write_spot_finder(tmp_path))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "0"
