"""What was recognised in a model file and why, with a trial on an image."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.detections.plain import to_plain
from boxwright.media.images import checked_image
from boxwright.models.network import Network

if TYPE_CHECKING:
    from boxwright.models.model import Model

_MOST_TIMED_RUNS = 5
_TIMING_SECONDS = 1.0
# Bilinear sampling reads two neighbouring pixels for each that it makes, and skips the others.
_PIXELS_SAMPLED = 2
# Antialiasing loses no pixel, but past this a line of one pixel keeps under a quarter's contrast.
_MOST_SMOOTH_SHRINK = 4
_MOST_NAMES_SHOWN = 20


@dataclass(frozen=True)
class ModelDescription:
    """What `Model.describe` found. Print it, or take `as_json()`.

    Attributes:
        milliseconds: the median time for a frame, after one run to warm up.
        warnings: what could make the model miss defects.
        detections: those of the image, if one was given.
        shrink: the most pixels of that image that go into one pixel of the input.
    """

    _model: Model = field(repr=False)
    _network: Network = field(repr=False)
    milliseconds: float
    warnings: list[str]
    detections: Detections | None = None
    shrink: float | None = None

    def as_json(self) -> dict[str, Any]:
        """Give the description as plain data."""
        model, network = self._model, self._network
        size = None if model.size_wh is None else list(model.size_wh)
        return {
            "layout": model.layout,
            "reason": network.reason,
            "caveat": network.layout.caveat,
            "input": {"size": size, **asdict(network.preparation), "stated": list(network.stated)},
            "outputs": {name: list(shape) for name, shape in network.shapes.outputs.items()},
            "class_names": model.class_names,
            "class_slots": network.slots.rule,
            "maps": None if network.map_reader is None else network.map_reader.as_json(),
            "iou": model.iou,
            "nms_exponent": network.nms_exponent,
            "built_in_cut": network.built_in_cut,
            "built_in_iou": network.session.graph.nms_iou,
            "files": [str(file) for file in network.session.files],
            "sha256": model.sha256,
            "milliseconds": self.milliseconds,
            "shrink": self.shrink,
            "detections": None if self.detections is None else to_plain(self.detections),
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        return "\n".join(f"{heading + ':':<12}{text}" for heading, text in self._lines())

    def _lines(self) -> Iterator[tuple[str, str]]:
        model, network = self._model, self._network
        yield "Layout", f"{model.layout}, because {network.reason}"
        yield "Input", _input_text(network)
        if network.session.batch:
            yield "Batch", _batch_text(network.session.batch.size, network.images_per_run())
        yield "Values", _values_text(network)
        if network.stated:
            yield "Stated", ", ".join(network.stated)
        yield "Outputs", str(network.shapes)
        yield "Classes", _classes_text(network)
        if network.map_reader is None:
            yield "NMS", _nms_text(model.iou, network.nms_exponent)
            yield "Built in", _cuts_text(network)
        else:
            yield "Read as", str(network.map_reader)
        yield "Files", ", ".join(file.name for file in network.session.files)
        yield "SHA-256", model.sha256
        frame = "the network alone" if self.detections is None else "this image"
        yield "Time", f"{self.milliseconds:.1f} ms for {frame}"
        if self.detections is not None:
            yield "Found", f"{len(self.detections):,} detection(s)"
        if network.layout.caveat:
            yield "Check", network.layout.caveat
        for warning in self.warnings:
            yield "Warning", warning


def describe(model: Model, network: Network) -> ModelDescription:
    """Describe a model, and time its network on a blank frame."""
    width, height = network.input_size_for((1, 1))
    planes, _ = network.preparation.apply(np.zeros((height, width), np.uint8), (width, height))
    network.outputs_for(planes)
    milliseconds = _milliseconds(network.outputs_for, planes)
    return ModelDescription(model, network, milliseconds, list(_inner_resize_warnings(network)))


def tried_on(
    description: ModelDescription,
    image: Array,
    detector: Callable[[Array], Detections],
    tile_wh: tuple[int, int] | None = None,
) -> ModelDescription:
    """Add a trial on one image. `detector` runs the model, on tiles if `tile_wh` is given."""
    network = description._network
    pixels = checked_image(image)
    height, width = pixels.shape[:2]
    if tile_wh is not None:
        width, height = min(width, tile_wh[0]), min(height, tile_wh[1])
    input_wh = network.input_size_for((height, width))
    shrink = max(network.preparation.placement((width, height), input_wh).shrink_xy)
    warnings = _shrink_warnings(shrink, network.preparation.antialias, input_wh)
    return replace(
        description,
        detections=detector(pixels),
        milliseconds=_milliseconds(detector, pixels),
        shrink=shrink,
        warnings=[*description.warnings, *warnings],
    )


def _milliseconds(run: Callable[[Array], object], argument: Array) -> float:
    seconds: list[float] = []
    while len(seconds) < _MOST_TIMED_RUNS and sum(seconds) < _TIMING_SECONDS:
        start = time.perf_counter()
        run(argument)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def _shrink_warnings(shrink: float, antialias: bool, input_wh: tuple[int, int]) -> Iterator[str]:
    cure = f"Run it on tiles, with --tile {input_wh[0]}x{input_wh[1]}, and train on tiles too."
    if not antialias and shrink > _PIXELS_SAMPLED:
        yield (
            f"The image is shrunk {shrink:.1f} times, and only {_PIXELS_SAMPLED} of every "
            f"{shrink:.1f} pixels are read, so thin defects can fall between the samples. {cure}"
        )
    elif shrink > _MOST_SMOOTH_SHRINK:
        yield (
            f"The image is shrunk {shrink:.1f} times, so thin defects fade: a line of one pixel "
            f"keeps at most {1 / shrink:.0%} of its contrast. {cure}"
        )


def _inner_resize_warnings(network: Network) -> Iterator[str]:
    if network.inner_size_wh is None or network.size_wh is None:
        return
    width, height = network.inner_size_wh
    shrink = max(network.size_wh[0] / width, network.size_wh[1] / height)
    if shrink > _PIXELS_SAMPLED:
        yield (
            f"The model itself shrinks its input {shrink:.1f} times, to {width}x{height}. "
            "anomalib's exports do so without the antialiasing that they were fitted with, so "
            "scores differ and thin defects can fall between the samples. Export it for an input "
            f"of {width}x{height}."
        )


def _input_text(network: Network) -> str:
    preparation = network.preparation
    size = "follows the image" if network.size_wh is None else "{}x{}".format(*network.size_wh)
    colours = "grey" if preparation.channels == 1 else preparation.channel_order.upper()
    smoothing = "antialiased" if preparation.antialias else "not antialiased"
    return f"{size}, {colours}, {preparation.resize}, {smoothing}"


def _batch_text(size: int, images_per_run: int) -> str:
    if images_per_run > 1:
        return f"{size} images at once. Tiles, and the frames of detect, fill it"
    return f"{size} copies of each image, so a batch size of 1 would be up to {size} times as quick"


def _values_text(network: Network) -> str:
    preparation = network.preparation
    mean, deviation = (
        " ".join(f"{number:.4g}" for number in numbers[: preparation.channels])
        for numbers in (preparation.mean, preparation.deviation)
    )
    return f"0 to 1, less the mean {mean}, divided by the deviation {deviation}"


def _classes_text(network: Network) -> str:
    names = network.class_names
    text = "no names, so they are called class_0, class_1 and so on"
    if names:
        more = ", ..." if len(names) > _MOST_NAMES_SHOWN else ""
        listed = ", ".join(names[:_MOST_NAMES_SHOWN])
        text = f"{len(names)}, named by {network.names_source}: {listed}{more}"
    if network.slots.rule == "all":
        return text
    return f"{text} (slots: {network.slots.rule}{', a guess' if network.slots.is_guess else ''})"


def _nms_text(iou: float | None, exponent: float | None) -> str:
    if iou is None:
        return "none after the model"
    if exponent is None:
        return f"IoU over {iou:g}"
    return f"IoU less Darknet's distance term (exponent {exponent:g}) over {iou:g}"


def _cuts_text(network: Network) -> str:
    cuts = []
    if network.built_in_cut is not None:
        cuts.append(f"scores under {network.built_in_cut:g} are dropped")
    if network.session.graph.nms_iou is not None:
        cuts.append(f"NMS at IoU {network.session.graph.nms_iou:g}")
    return "; ".join(cuts) or "no cut was found"
