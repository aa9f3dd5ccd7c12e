"""Providers, tried with OpenVINO's: it is the one that needs no graphics card."""

import importlib.util
from pathlib import Path

import numpy as np
import onnx
import pytest
from lines import write_recipe
from models import spot_image, write_graph, write_spot_finder
from onnx.helper import make_node, make_opsetid
from onnx.numpy_helper import from_array
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail
from skipping import skip_outside_ci

import boxwright as bw
from boxwright.models.providers import Provider, providers_for

YOLOV5 = {"stride": "32", "names": "['spot']"}


@pytest.fixture
def openvino():
    if not importlib.util.find_spec("onnxruntime_ep_openvino"):
        skip_outside_ci("onnxruntime-ep-openvino is not installed")
    pytest.importorskip("onnxruntime", "1.24")  # From then on it says what a provider has taken.


@pytest.fixture
def spots(tmp_path):
    return write_spot_finder(tmp_path)


def write_scaled_model(path, gain):
    """A `yolov5` model with one box, whose score is the brightest pixel times `gain`."""
    nodes = [
        make_node("Conv", ["images", "gain"], ["scaled"]),
        make_node("ReduceMax", ["scaled"], ["score"], axes=[2], keepdims=0),
        make_node("ReduceMax", ["score"], ["peak"], axes=[2]),
        make_node("Concat", ["box", "peak"], ["output0"], axis=2),
    ]
    constants = {"box": np.float32([[[32, 32, 20, 20, 1]]]), "gain": np.float32([[[[gain]]]])}
    return write_graph(path, nodes, constants, {"output0": (1, 1, 6)}, YOLOV5, (1, 1, 64, 64))


def test_options_follow_the_name():
    provider = Provider.parse("TensorRT, Device=1,half=TRUE,cache=a,b,trt_max_workspace_size=9")
    assert provider == Provider("tensorrt", "1", True, Path("a,b"), {"trt_max_workspace_size": "9"})
    assert Provider.parse(str(provider)) == provider


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cuda:1", "a name and any options"),
        ("cpu,device=1", "takes no options"),
        ("cuda,half=true", "Export the model in half precision"),
        ("cuda,cache=engines", "has no option cache"),
        ("tensorrt,half=yes", "true or false"),
        ("tensorrt,device=0,device=1", "needs one value"),
        ("tensorrt,cache=a,trt_engine_cache_path=b", "needs one value"),
        ("openvino,device_type=GPU", "has no option device_type"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(spots, text, cause):
    with pytest.raises(bw.InputError, match=cause):
        bw.load_model(spots, provider=text)


def test_a_missing_provider_is_refused_with_what_to_install(spots):
    with pytest.raises(bw.InputError, match="no provider 'cuda'.*onnxruntime-gpu"):
        bw.load_model(spots, provider="cuda,device=1")


def test_tensorrt_gets_its_options_under_their_own_names_and_cuda_behind_it(tmp_path):
    provider = Provider.parse(f"tensorrt,device=1,half=true,cache={tmp_path}")
    (_, options), behind = providers_for("TensorrtExecutionProvider", provider, b"model")
    assert Path(options.pop("trt_engine_cache_path")).parent == tmp_path
    assert options == {
        "device_id": "1",
        "trt_fp16_enable": "True",
        "trt_engine_cache_enable": "True",
    }
    assert behind == ("CUDAExecutionProvider", {"device_id": "1"})


def test_a_cache_is_not_shared_by_other_weights_or_another_precision(tmp_path):
    full, half = (Provider.parse(f"tensorrt,cache={tmp_path},half={x}") for x in ("false", "true"))
    folders = [full.cache_for(b"old"), full.cache_for(b"new"), half.cache_for(b"old")]
    assert len(set(folders)) == 3
    assert full.cache_for(b"old") == folders[0]


def test_openvino_finds_what_the_cpu_finds(openvino, spots):
    image = spot_image((1, 1), (3, 2))
    model = bw.load_model(spots, provider="openvino,device=cpu")
    found, expected = model(image), bw.load_model(spots)(image)
    assert model.session.cores is None
    assert len(found) == 2
    np.testing.assert_allclose(np.sort(found.xyxy, 0), np.sort(expected.xyxy, 0), atol=0.01)


def test_a_model_that_was_trained_again_is_not_served_from_the_cache(openvino, tmp_path):
    provider, scores = f"openvino,cache={tmp_path / 'cache'}", []
    for gain in (0.9, 0.6, 0.9):
        model = bw.load_model(write_scaled_model(tmp_path / "m.onnx", gain), provider=provider)
        scores += model(spot_image((1, 1))).confidence.tolist()
    assert scores == pytest.approx([0.9, 0.6, 0.9])
    assert len({blob.parent for blob in (tmp_path / "cache").glob("*/*")}) == 2


def test_a_device_that_is_not_there_is_refused(openvino, spots):
    with pytest.raises(bw.InputError, match="device GPU.7"):
        bw.load_model(spots, provider="openvino,device=GPU.7")


def test_a_value_that_openvino_cannot_take_is_refused(openvino, spots):
    with pytest.raises(bw.FileError, match="cannot be loaded on openvino"):
        bw.load_model(spots, provider="openvino,NUM_STREAMS=many")


def test_a_network_that_would_be_left_to_the_cpu_is_refused(openvino, tmp_path):
    model = onnx.load(write_scaled_model(tmp_path / "m.onnx", 0.9))
    convolution = model.graph.node[0]  # It becomes one that only ONNX Runtime itself knows.
    convolution.op_type, convolution.domain = "ConvTransposeWithDynamicPads", "com.microsoft"
    convolution.input.append("pads")
    model.graph.initializer.append(from_array(np.zeros(4, np.int64), "pads"))
    model.opset_import.append(make_opsetid("com.microsoft", 1))
    onnx.save(model, tmp_path / "m.onnx")
    assert len(bw.load_model(tmp_path / "m.onnx")(spot_image((1, 1)))) == 1
    with pytest.raises(bw.InputError, match="cannot run the network's ConvTranspose"):
        bw.load_model(tmp_path / "m.onnx", provider="openvino")


def test_a_provider_that_fails_in_a_run_makes_an_error_and_the_cpu_does_not_take_over(
    openvino, spots, tmp_path, monkeypatch
):
    class LostDevice:
        def run(self, *_):
            raise EPFail("the device was lost")

    model = bw.load_model(spots, provider="openvino")
    with bw.Inspector(write_recipe(tmp_path), model) as inspector:
        monkeypatch.setattr(model.session._runtime, "_sess", LostDevice())
        results = [inspector.inspect(spot_image()) for _ in range(2)]
    assert [(each.verdict, each.cause) for each in results] == [("ERROR", "detector_failed")] * 2
