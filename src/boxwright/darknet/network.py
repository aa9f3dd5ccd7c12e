"""The geometry of a Darknet network: each layer's shape, and the heads that make boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.cfg import Cfg, Section, read_cfg
from boxwright.errors import FileError
from boxwright.storage.files import StrPath

MAX_ANCHORS = 64

_KEEP_SHAPE = frozenset({"shortcut", "dropout", "yolo", "sam", "batchnorm", "activation"})
# The rest of Darknet's layers, in all its forks. They are refused, but not as typing mistakes.
_UNSUPPORTED = frozenset(
    """conn connected contrastive conv_lstm cost crnn crop deconv deconvolutional detection empty
    gaussian_yolo gru history implicit implicit_add implicit_mul iseg l2norm local logistic lrn lstm
    normalization region reorg_old rnn silence soft softmax""".split()
)
# The exponent of the distance term in `nms_kind=greedynms`, and the default of `beta_nms`.
_GREEDY_EXPONENT = 0.6


class LayerShape(NamedTuple):
    """A layer's output."""

    width: int
    height: int
    channels: int


@dataclass(frozen=True)
class YoloHead:
    """One `[yolo]` layer. `mask` says which of `anchors`, in network pixels, it trains."""

    layer: int
    stride: int
    grid_wh: tuple[int, int]
    anchors: Array
    mask: tuple[int, ...]
    classes: int
    iou_thresh: float


@dataclass(frozen=True)
class Network:
    """A walked `.cfg`. Layer i is section i + 1, and `shapes[i]` is its output."""

    cfg: Cfg
    size_wh: tuple[int, int]
    channels: int
    letterbox: bool
    shapes: list[LayerShape]
    heads: list[YoloHead]

    @property
    def layers(self) -> list[Section]:
        """The sections after `[net]`."""
        return self.cfg.sections[1:]

    def nms_exponent(self) -> float | None:
        """The exponent of the distance term in the last head's NMS, or None for plain IoU."""
        layer = self.layers[self.heads[-1].layer]
        kind = layer.word("nms_kind", ("default", "greedynms", "diounms"), "default", "default")
        if kind == "default":
            return None
        if kind == "greedynms":
            return _GREEDY_EXPONENT
        exponent = layer.number("beta_nms", _GREEDY_EXPONENT)
        if exponent <= 0:
            raise layer.error("beta_nms is not over 0", "Correct it", "beta_nms")
        return exponent


def read_network(
    path: StrPath, size_wh: tuple[int, int] | None = None, content: bytes | None = None
) -> Network:
    """Walk a `.cfg`'s layers, at its own input size or at `size_wh`."""
    cfg = read_cfg(path, content)
    net, *layers = cfg.sections
    width, height = size_wh or (net.integer("width", least=1), net.integer("height", least=1))
    first = LayerShape(width, height, net.integer("channels", 3, least=1))
    shapes: list[LayerShape] = []
    heads = []
    for index, layer in enumerate(layers):
        shape = _output_shape(layer, shapes[-1] if shapes else first, shapes)
        if min(shape) < 1 or max(shape) > 10**7:
            raise layer.error(
                f"would give {shape.width}x{shape.height}x{shape.channels} values",
                "Check its size and stride, and the network's width and height",
            )
        shapes.append(shape)
        if layer.name == "yolo":
            heads.append(_head(layer, index, shape, first))
    if not heads:
        raise FileError(path, "has no [yolo] section", "Pass the .cfg of a YOLO detector")
    letterbox = bool(net.integer("letter_box", 0))
    return Network(cfg, (width, height), first.channels, letterbox, shapes, heads)


def sources(layer: Section, key: str, index: int) -> list[int]:
    """The layers that `key` of layer number `index` points at."""
    found = [n + index if n < 0 else n for n in layer.integers(key)]
    if not found or not all(0 <= source < index for source in found):
        raise layer.error(f"{key} must name earlier layers", "Correct the layer numbers", key)
    return found


def strides_xy(layer: Section) -> tuple[int, int]:
    """A convolution's or pool's step across and down."""
    stride = layer.integer("stride", 1, least=1)
    return layer.integer("stride_x", stride, least=1), layer.integer("stride_y", stride, least=1)


def window(layer: Section) -> tuple[int, int]:
    """A convolution's or pool's kernel size, and its padding on both sides together."""
    if layer.name == "convolutional":
        size = layer.integer("size", 1, least=1)
        return size, 2 * (size // 2 if layer.integer("pad", 0) else layer.integer("padding", 0))
    size = layer.integer("size", layer.integer("stride", 1, least=1), least=1)
    return size, layer.integer("padding", size - 1)


def _output_shape(layer: Section, shape: LayerShape, earlier: Sequence[LayerShape]) -> LayerShape:
    width, height, channels = shape
    if layer.name in ("convolutional", "maxpool", "local_avgpool"):
        (size, padding), (across, down) = window(layer), strides_xy(layer)
        if layer.name == "convolutional":
            channels = layer.integer("filters", 1, least=1)
        return LayerShape(
            (width + padding - size) // across + 1, (height + padding - size) // down + 1, channels
        )
    if layer.name == "upsample":
        stride = layer.integer("stride", 2, least=1)
        return LayerShape(width * stride, height * stride, channels)
    if layer.name in ("reorg", "reorg3d"):
        stride = layer.integer("stride", 1, least=1)
        return LayerShape(width // stride, height // stride, channels * stride**2)
    if layer.name == "route":
        parts = [earlier[source] for source in sources(layer, "layers", len(earlier))]
        if len({part[:2] for part in parts}) > 1:
            sizes = " and ".join(f"{part.width}x{part.height}" for part in parts[:4])
            raise layer.error(
                f"joins layers of {sizes}", "Make the network's width and height multiples of 32"
            )
        groups = layer.integer("groups", 1, least=1)
        return LayerShape(*parts[0][:2], sum(part.channels // groups for part in parts))
    if layer.name == "avgpool":
        return LayerShape(1, 1, channels)
    if layer.name == "scale_channels":
        return earlier[sources(layer, "from", len(earlier))[0]]
    if layer.name in _KEEP_SHAPE:
        return shape
    if layer.name in _UNSUPPORTED:
        raise layer.error(
            "is a Darknet layer that Boxwright does not support",
            "Use a network with [yolo] heads, such as YOLOv3 or later",
        )
    raise layer.error("is not a layer that Boxwright knows", "Check its spelling")


def _head(layer: Section, index: int, shape: LayerShape, first: LayerShape) -> YoloHead:
    values = layer.numbers("anchors")
    count = layer.integer("num", len(values) // 2)
    if not 0 < count <= MAX_ANCHORS or len(values) != 2 * count or min(values) <= 0:
        raise layer.error(
            f"has num={count} and {len(values)} anchor values",
            f"Give num (1 to {MAX_ANCHORS}) pairs of positive width,height",
            "anchors",
        )
    mask = tuple(layer.integers("mask") or range(count))
    if len(mask) > count or not all(0 <= anchor < count for anchor in mask):
        raise layer.error("mask does not fit the anchors", f"Use 0 to {count - 1}", "mask")
    return YoloHead(
        layer=index,
        stride=max(round(first.width / shape.width), 1),
        grid_wh=(shape.width, shape.height),
        anchors=np.reshape(values, (count, 2)),
        mask=mask,
        classes=layer.integer("classes", 20, least=1),
        iou_thresh=layer.number("iou_thresh", 1),
    )
