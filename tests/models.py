"""Small models on disk, for tests."""

import struct

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image
from projects import write

from boxwright.darknet.network import read_network, window


def write_random_weights(cfg, path):
    """Scaled so that the signal neither dies nor explodes, even in a deep network."""
    rng, network, parts = np.random.default_rng(0), read_network(cfg), []
    for index, layer in enumerate(network.layers):
        if layer.name == "convolutional":
            filters = network.shapes[index].channels
            channels = network.shapes[index - 1].channels if index else network.channels
            inputs = channels // layer.integer("groups", 1) * window(layer)[0] ** 2
            parts.append(rng.normal(0, 0.2, filters))
            if layer.integer("batch_normalize", 0):
                parts += [
                    rng.uniform(0.8, 1.2, filters),
                    rng.normal(0, 0.1, filters),
                    rng.uniform(0.8, 1.2, filters),
                ]
            parts.append(rng.standard_normal(filters * inputs, np.float32) * inputs**-0.5)
    path.write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + np.concatenate(parts, dtype="<f4").tobytes())
    return path


def write_fixed_model(path, outputs, metadata=(), shape=(1, 3, 64, 64), extra_input=None):
    """An ONNX file that gives the same outputs for every image."""
    arrays = {name: np.asarray(value, np.float32)[None] for name, value in outputs.items()}
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(a))
        for name, a in arrays.items()
    ]
    inputs = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape)]
    if extra_input:
        inputs.append(helper.make_tensor_value_info(extra_input, onnx.TensorProto.INT64, (1, 2)))
    results = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, a.shape)
        for name, a in arrays.items()
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "fixed", inputs, results),
        opset_imports=[helper.make_opsetid("", 13)],
        ir_version=7,
    )
    helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
    return path


def write_graph(path, nodes, constants, outputs, metadata=(), shape=(1, 3, 64, 64), **saving):
    """An ONNX file of these nodes. `outputs` has the shape of each, and the input is `images`."""
    floats = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "made",
        [helper.make_tensor_value_info("images", floats, shape)],
        [helper.make_tensor_value_info(name, floats, sides) for name, sides in outputs.items()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    helper.set_model_props(model, dict(metadata))
    onnx.save(model, path, **saving)
    return path


def write_model_with_nms(path, score_cut):
    """As YOLOv7's `--end2end`. Of two boxes, scoring 0.8 and 0.1, it gives those over the cut."""
    rows = np.float32([[0, 8, 8, 24, 24, 1, 0.8], [0, 40, 40, 60, 60, 0, 0.1]])
    constants = {
        "rows": rows,
        "boxes": rows[None, :, 1:5],
        "scores": rows[None, None, :, 6],
        "most": [100],
        "iou": np.float32([0.45]),
        "cut": np.float32([score_cut]),
        "box_column": 2,
    }
    nodes = [
        helper.make_node("NonMaxSuppression", ["boxes", "scores", "most", "iou", "cut"], ["kept"]),
        helper.make_node("Gather", ["kept", "box_column"], ["numbers"], axis=1),
        helper.make_node("Gather", ["rows", "numbers"], ["output"]),
    ]
    return write_graph(path, nodes, constants, {"output": ("found", 7)})


def write_colour_meter(path):
    """A `yolov5` model with one box, whose three class scores are its input planes' means."""
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Unsqueeze", ["means", "axis"], ["scores"]),
        helper.make_node("Concat", ["box", "scores"], ["output0"], axis=2),
    ]
    constants = {"box": np.float32([[[32, 32, 20, 20, 1]]]), "axis": [0]}
    metadata = {"stride": "32", "names": "['first', 'second', 'third']"}
    return write_graph(path, nodes, constants, {"output0": (1, 1, 8)}, metadata)


def write_spot_finder(folder):
    """A Darknet model for 64x64 grey input. It reports a 16x16 `spot` in each bright cell."""
    cfg = "[net]\nwidth=64\nheight=64\nchannels=1\n[maxpool]\nsize=16\nstride=16\npadding=0\n"
    cfg += (
        "[convolutional]\nfilters=6\nactivation=linear\n[yolo]\nanchors=16,16\nclasses=1\nnum=1\n"
    )
    (folder / "spots.cfg").write_text(cfg)
    (folder / "spots.names").write_text("spot\n")
    values = np.array([0, 0, 0, 0, -15, 9, 0, 0, 0, 0, 20, 0], "<f4")
    (folder / "spots.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + values.tobytes())
    return folder / "spots.cfg"


def spot_image(*cells):
    """A frame for the spot finder, bright in the given (column, row) cells."""
    image = np.zeros((64, 64), np.uint8)
    for column, row in cells:
        image[16 * row + 4 : 16 * row + 12, 16 * column + 4 : 16 * column + 12] = 255
    return image


SPOT = "0 0.375 0.375 0.25 0.25"  # The label of the spot in cell (1, 1).


def write_spot_project(folder, clips):
    """The spot finder, and in `p` a labelled project with a bad and a good part in each clip."""
    write_spot_finder(folder)
    write(folder, {"p/c.names": "spot"})
    for clip in (folder / "p" / name for name in clips):
        write(clip, {"bad.txt": SPOT, "good.txt": ""})
        Image.fromarray(spot_image((1, 1))).save(clip / "bad.png")
        Image.fromarray(spot_image()).save(clip / "good.png")
    return folder / "p"
