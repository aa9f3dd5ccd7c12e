"""Small models of maps and scores for 64x64 grey input. To all of them, bright is bad."""

import numpy as np
from models import write_graph
from onnx.helper import make_node

GREY = (1, 1, 64, 64)
_LIMITS = {"zero": np.float32(0), "one": np.float32(1)}


def write_anomaly_model(path, gain=1.0, is_clamped=True, has_map=True):
    """As anomalib's. The map is the image, and the score is its peak times `gain`."""
    last = ("Clip", ["zero", "one"]) if is_clamped else ("Identity", [])
    nodes = [
        make_node("Conv", ["images", "weight"], ["distances"]),
        make_node("ReduceMax", ["distances"], ["peak"], axes=[2, 3], keepdims=0),
        make_node("Mul", ["peak", "gain"], ["score"]),
        make_node(last[0], ["score", *last[1]], ["pred_score"]),
        make_node(last[0], ["distances", *last[1]], ["anomaly_map"]),
    ]
    constants = _LIMITS | {"weight": np.ones((1, 1, 1, 1), np.float32), "gain": np.float32(gain)}
    outputs = {"pred_score": (1, 1)} | ({"anomaly_map": GREY} if has_map else {})
    return write_graph(path, nodes, constants, outputs, shape=GREY)


def write_class_model(path, gains, biases, last=None, *, stride=1, crop=0, metadata=()):
    """Class i has the logit `gains[i] * pixel + biases[i]`, for the brightest pixel of each cell.

    With a stride of 64 it is a classifier. `last` names an operator to end with.
    """
    side = 64 - 2 * crop
    cell = [min(stride, side)] * 2
    is_classifier = stride == 64
    nodes = [
        make_node("Slice", ["images", "starts", "ends", "axes"], ["seen"]),
        make_node("MaxPool", ["seen"], ["cells"], kernel_shape=cell, strides=cell),
        make_node("Conv", ["cells", "gains", "biases"], ["planes"]),
        make_node("Flatten" if is_classifier else "Identity", ["planes"], ["logits"]),
        make_node(
            last or "Identity", ["logits"], ["scores"], **{"axis": 1} if _has_axis(last) else {}
        ),
        make_node("Cast", ["scores"], ["out"], to=1),
    ]
    constants = {
        "starts": [crop] * 2,
        "ends": [64 - crop] * 2,
        "axes": [2, 3],
        "gains": np.float32(gains).reshape(-1, 1, 1, 1),
        "biases": np.float32(biases),
    }
    sides = () if is_classifier else (side // stride,) * 2
    count = 1 if last == "ArgMax" else len(gains)
    return write_graph(path, nodes, constants, {"out": (1, count, *sides)}, metadata, GREY)


def _has_axis(operator):
    return operator in ("Softmax", "LogSoftmax", "ArgMax")
