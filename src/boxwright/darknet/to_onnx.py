"""Reads a Darknet network's `.weights`, and translates the two into an ONNX graph.

The graph decodes its heads itself, and gives `output0` in YOLOv5's layout: rows of centre and size
in input pixels, objectness and class probabilities.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.cfg import Section
from boxwright.darknet.network import Network, YoloHead, sources, strides_xy, window
from boxwright.errors import FileError
from boxwright.extras import require
from boxwright.storage.files import read_start

_BATCH_NORM_EPSILON = 1e-5

_OPSET, _IR_VERSION = 13, 7
_LAYERS = ("convolutional", "maxpool", "route", "shortcut", "upsample", "dropout", "yolo")
_DARKNET_ACTIVATIONS = frozenset(
    """elu gelu hard_mish hardtan leaky lhtan linear loggy logistic mish normalize_channels
    normalize_channels_softmax normalize_channels_softmax_maxval plse ramp relie relu relu6 revleaky
    selu stair swish tanh""".split()
)
# Options that change what a layer computes, with the values at which they do nothing.
_IDLE_OPTIONS = {
    **dict.fromkeys(
        ("antialiasing", "binary", "xnor", "maxpool_depth", "flipped", "coordconv"), "0"
    ),
    **dict.fromkeys(("dontload", "dontloadscales", "cbn", "sway", "rotate", "stretch"), "0"),
    "stretch_sway": "0",
    **dict.fromkeys(("dilation", "scale"), "1"),
    "weights_type": "none",
    "share_index": "",
}


def read_weights(
    path: Path, network: Network, content: bytes | None = None
) -> dict[int, tuple[Array, Array]]:
    """Each convolution's kernels and biases, by layer number, with batch norm folded in.

    Darknet accepts a file that is too short, and runs on whatever was in memory. We do not.
    """
    start = read_start(path, 12) if content is None else content[:12]
    major, minor, _ = struct.unpack("<3i", start.ljust(12, b"\0"))
    header = 20 if major * 10 + minor >= 2 else 16
    layout = {}
    for index, layer in enumerate(network.layers):
        if layer.name == "convolutional":
            channels = network.shapes[index - 1].channels if index else network.channels
            filters = network.shapes[index].channels
            groups = layer.integer("groups", 1, least=1)
            size = window(layer)[0]
            if channels % groups or filters % groups:
                raise layer.error("groups does not divide its channels", "Correct it", "groups")
            vectors = 4 if layer.integer("batch_normalize", 0) else 1
            layout[index] = (vectors, filters), (filters, channels // groups, size, size)
    counts = [int(np.prod(shape, dtype=object)) for shapes in layout.values() for shape in shapes]
    needed = header + 4 * sum(counts)
    present = path.stat().st_size if content is None else len(content)
    if needed != present:
        raise FileError(
            path,
            f"has {present:,} bytes, but {network.cfg.path.name} needs {needed:,}",
            "Use the cfg that these weights were trained with, or copy the file again",
        )
    values = np.frombuffer(path.read_bytes() if content is None else content, "<f4", offset=header)
    if not np.isfinite(values).all():
        raise FileError(
            path, "holds NaN or infinite weights", "Training diverged: use an earlier checkpoint"
        )
    pieces, folded = iter(np.split(values, np.cumsum(counts))), {}
    for index, shapes in layout.items():
        (biases, *batch_norm), kernels = (next(pieces).reshape(shape) for shape in shapes)
        if batch_norm:
            scales, means, variances = np.array(batch_norm, np.float64)
            gain = scales / np.sqrt(np.maximum(variances, 0) + _BATCH_NORM_EPSILON)
            kernels, biases = kernels * gain[:, None, None, None], biases - means * gain
        folded[index] = kernels.astype(np.float32), biases.astype(np.float32)
    return folded


def to_onnx(
    network: Network, weights: Mapping[int, tuple[Array, Array]], metadata: Mapping[str, str]
) -> bytes:
    """The serialised model. Its input `images` is (1, channels, H, W), RGB or grey, from 0 to 1."""
    graph = _Graph()
    outputs: list[str] = []
    for index, layer in enumerate(network.layers):
        previous = outputs[-1] if outputs else "images"
        outputs.append(_translated(graph, network, index, layer, previous, outputs, weights))
    rows = [_decoded(graph, network, head, outputs[head.layer]) for head in network.heads]
    graph.nodes.append(graph.helper.make_node("Concat", rows, ["output0"], axis=1))

    helper, (width, height), floats = graph.helper, network.size_wh, graph.onnx.TensorProto.FLOAT
    count = sum(len(head.mask) * head.grid_wh[0] * head.grid_wh[1] for head in network.heads)
    source = helper.make_tensor_value_info("images", floats, [1, network.channels, height, width])
    result = helper.make_tensor_value_info(
        "output0", floats, [1, count, 5 + network.heads[0].classes]
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "darknet", [source], [result], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="boxwright",
    )
    helper.set_model_props(model, dict(metadata))
    return bytes(model.SerializeToString())


def check_supported(network: Network) -> None:
    """Raises, by name, for a layer or an option that is not translated."""
    for layer in network.layers:
        if layer.name not in _LAYERS:
            raise layer.error(
                "is a layer that Boxwright cannot run", f"It runs: {', '.join(_LAYERS)}"
            )
        for key, written in layer.as_written.items():
            if not written.startswith(f"{key}="):
                layer.warn(
                    f"{written.partition('=')[0]} is read as {key}, but AlexeyAB's Darknet ignores "
                    "a key that has capitals",
                    "If that trained the weights, remove the line; if not, write it in lower case",
                    key,
                )
        for key, idle in _IDLE_OPTIONS.items():
            if layer.values.get(key, idle) != idle:
                raise layer.error(
                    f"{key} is an option that Boxwright cannot run", "Train without it", key
                )
    for head in network.heads:
        needed = len(head.mask) * (5 + head.classes)
        if (
            network.shapes[head.layer].channels != needed
            or head.classes != network.heads[0].classes
        ):
            raise network.layers[head.layer].error(
                f"needs filters={needed} before it, and the same classes as every other head",
                "Use the cfg that the weights were trained with",
            )


class _Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "detect")
        self.helper = self.onnx.helper
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.shares: dict[str, list[str]] = {}

    def __call__(
        self, operator: str, *inputs: str | Array | float | list[int], **attributes: Any
    ) -> str:
        """Adds a node, and returns its output's name. Lists become int64 constants."""
        name = f"{operator}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        # Older releases of ONNX Runtime cannot fuse nodes that have no names.
        self.nodes.append(self.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name


def _translated(
    graph: _Graph,
    network: Network,
    index: int,
    layer: Section,
    previous: str,
    outputs: list[str],
    weights: Mapping[int, tuple[Array, Array]],
) -> str:
    if layer.name in ("convolutional", "maxpool"):
        size, padding = window(layer)
        geometry = {
            "kernel_shape": [size, size],
            "strides": strides_xy(layer)[::-1],
            "pads": [padding // 2] * 2 + [padding - padding // 2] * 2,
        }
        if layer.name == "maxpool":
            return graph("MaxPool", previous, **geometry)
        groups, (kernels, biases) = layer.integer("groups", 1), weights[index]
        # Where a route takes a share of the channels, each share is computed by itself. Slicing
        # would make ONNX Runtime leave its fast memory layout and come back to it.
        count = _shares_taken(network, index) if groups == 1 else 1
        activation = _activation(layer, "logistic")
        shares = [
            _activated(
                graph, layer, graph("Conv", previous, *pair, group=groups, **geometry), activation
            )
            for pair in zip(np.split(kernels, count), np.split(biases, count), strict=True)
        ]
        whole = shares[0] if count == 1 else graph("Concat", *shares, axis=1)
        graph.shares[whole] = shares
        return whole
    if layer.name == "route":
        groups, group = layer.integer("groups", 1), layer.integer("group_id", 0)
        if group >= groups:
            raise layer.error("group_id is not under groups", "Correct it", "group_id")
        parts = []
        for source in sources(layer, "layers", index):
            share = network.shapes[source].channels // groups
            part = outputs[source]
            if len(shares := graph.shares.get(part, [part])) == groups:
                parts.append(shares[group])
            else:
                parts.append(
                    part
                    if groups == 1
                    else graph("Slice", part, [group * share], [(group + 1) * share], [1])
                )
        return parts[0] if len(parts) == 1 else graph("Concat", *parts, axis=1)
    if layer.name == "shortcut":
        for source in sources(layer, "from", index):
            if network.shapes[source] != network.shapes[index]:
                raise layer.error(
                    "adds layers of different shapes, which Boxwright cannot run",
                    "Train without it",
                )
            previous = graph("Add", previous, outputs[source])
        return _activated(graph, layer, previous, _activation(layer, "linear"))
    if layer.name == "upsample":
        scales = np.array([1, 1, *[layer.integer("stride", 2)] * 2])
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return graph("Resize", previous, "", scales, mode="nearest", **rule)
    return previous


def _shares_taken(network: Network, index: int) -> int:
    """Into how many equal shares the next layer, if it is a route, cuts this one's channels."""
    after = network.layers[index + 1 : index + 2]
    if not after or after[0].name != "route" or index not in sources(after[0], "layers", index + 1):
        return 1
    groups = after[0].integer("groups", 1)
    return 1 if network.shapes[index].channels % groups else groups


def _activation(layer: Section, default: str) -> str:
    return layer.word("activation", _DARKNET_ACTIVATIONS, default, otherwise="relu")


def _activated(graph: _Graph, layer: Section, x: str, activation: str) -> str:
    match activation:
        case "linear":
            return x
        case "leaky":
            return graph("LeakyRelu", x, alpha=0.1)
        case "relu":
            return graph("Relu", x)
        case "logistic":
            return graph("Sigmoid", x)
        case "swish":
            return graph("Mul", x, graph("Sigmoid", x))
        case "mish":
            # With r = sigmoid(-x), x * tanh(softplus(x)) is x / (r^2 / 2 + 1 / 2) - x. ONNX Runtime
            # has a vectorised sigmoid but no such softplus. HardSigmoid is one pass for a * v + b.
            negated = graph("Neg", x)
            r = graph("Sigmoid", negated)
            divisor = graph("HardSigmoid", graph("Mul", r, r), alpha=0.5, beta=0.5)
            return graph("Sub", graph("Div", x, divisor), x)
        case name:
            raise layer.error(
                f"activation={name} is one that Boxwright cannot run",
                "Train with leaky or mish",
                "activation",
            )


def _decoded(graph: _Graph, network: Network, head: YoloHead, raw: str) -> str:
    layer, (columns, rows) = network.layers[head.layer], head.grid_wh
    new_coords, scale = layer.integer("new_coords", 0), layer.number("scale_x_y", 1)
    cell = np.array(network.size_wh) / head.grid_wh
    corners = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1).reshape(-1, 1, 2)
    anchors, values = head.anchors[list(head.mask)], 5 + head.classes

    raw = graph(
        "Reshape",
        graph("Transpose", raw, perm=[0, 2, 3, 1]),
        [rows * columns, len(anchors), values],
    )
    squashed = raw if new_coords else graph("Sigmoid", raw)
    shift, size = graph("Slice", squashed, [0], [2], [2]), graph("Slice", raw, [2], [4], [2])
    centre = graph("Add", graph("Mul", shift, scale * cell), (corners - (scale - 1) / 2) * cell)
    size = (
        graph("Mul", graph("Mul", size, size), 4 * anchors)
        if new_coords
        else graph("Mul", graph("Exp", size), anchors)
    )
    scores = graph("Slice", squashed, [4], [values], [2])
    return graph("Reshape", graph("Concat", centre, size, scores, axis=2), [1, -1, values])
