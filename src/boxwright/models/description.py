"""What was recognised in a model file and why, with a trial on an image."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.detections.plain import to_plain
from boxwright.media.images import checked_image
from boxwright.models.box_reader import BoxReader
from boxwright.models.layouts import LAYOUTS
from boxwright.models.layouts.detr import input_size_for
from boxwright.models.layouts.layout import Shapes
from boxwright.models.run_settings import MOST_SAMPLED_SHRINK, RunSettings
from boxwright.models.settings import INPUT_HANDLING

if TYPE_CHECKING:
    from boxwright.models.model import Model

_MOST_TIMED_RUNS = 5
_TIMING_SECONDS = 1.0
_MOST_NAMES_SHOWN = 20


class Recognition(NamedTuple):
    """What was found out about a model file at load.

    Attributes:
        reason: why it has its layout.
        shapes: those of its outputs.
        names_source: where its class names are from.
        stated_names: those that the caller gave, if any.
        inner_size_wh: the size that the graph itself brings its input to, if it does.
        blind_edge: the share of its map, at each edge, that is only padding.
    """

    reason: str
    shapes: Shapes
    names_source: str
    stated_names: list[str] | None = None
    inner_size_wh: tuple[int, int] | None = None
    blind_edge: tuple[float, float] | None = None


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
    milliseconds: float
    warnings: list[str]
    detections: Detections | None = None
    shrink: float | None = None

    def as_json(self) -> dict[str, Any]:
        """Give the description as plain data, as `boxwright model --json` prints it.

        Keys:
            - `layout`, `reason`, `caveat`: how the file is read, why, and what to check for that
              layout.
            - `input`: its `size`, how pixels are prepared, and which settings were `stated`.
            - `outputs`: the shape of each output, by name.
            - `class_names`, `class_slots`: the classes, and which score columns they are.
            - `maps`: the `activation`, `background` and `mask_level` in effect. Null for boxes.
            - `iou`, `nms_exponent`: the NMS that follows the model.
            - `built_in_cut`, `built_in_iou`: the score cut and the NMS inside the graph, or null.
            - `files`, `sha256`: the model's files, and their hash.
            - `milliseconds`, `shrink`, `detections`, `warnings`: as the attributes.
        """
        model, reader = self._model, self._model.reader
        boxes = reader if isinstance(reader, BoxReader) else None
        size = None if model.size_wh is None else list(model.size_wh)
        return {
            "layout": model.layout,
            "reason": model.recognition.reason,
            "caveat": LAYOUTS[model.layout].caveat,
            "input": {"size": size, **asdict(model.preparation), "stated": _stated(model)},
            "outputs": {
                name: list(sides) for name, sides in model.recognition.shapes.outputs.items()
            },
            "class_names": model.class_names,
            "class_slots": boxes.slots.rule if boxes else "all",
            "maps": None if isinstance(reader, BoxReader) else reader.as_json(),
            "iou": model.iou,
            "nms_exponent": boxes.nms_exponent if boxes else None,
            "built_in_cut": model.built_in_cut,
            "built_in_iou": boxes.graph.nms_iou if boxes else None,
            "files": [str(file) for file in model.session.files],
            "sha256": model.sha256,
            "milliseconds": self.milliseconds,
            "shrink": self.shrink,
            "detections": None if self.detections is None else to_plain(self.detections),
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        return "\n".join(f"{heading + ':':<12}{text}" for heading, text in self._lines())

    def _lines(self) -> Iterator[tuple[str, str]]:
        model, reader = self._model, self._model.reader
        yield "Layout", f"{model.layout}, because {model.recognition.reason}"
        yield "Input", _input_text(model)
        if model.session.batch:
            yield "Batch", _batch_text(model.session.batch.size, model.images_per_run())
        yield "Values", _values_text(model)
        if _stated(model):
            yield "Stated", ", ".join(_stated(model))
        yield "Outputs", str(model.recognition.shapes)
        yield "Classes", _classes_text(model)
        if isinstance(reader, BoxReader):
            yield "NMS", _nms_text(model.iou, reader.nms_exponent)
            yield "Built in", _cuts_text(model.built_in_cut, reader.graph.nms_iou)
        else:
            yield "Read as", str(reader)
        yield "Files", ", ".join(file.name for file in model.session.files)
        yield "SHA-256", model.sha256
        frame = "the network alone" if self.detections is None else "this image"
        yield "Time", f"{self.milliseconds:.1f} ms for {frame}"
        if self.detections is not None:
            yield "Found", f"{len(self.detections):,} detection(s)"
        if caveat := LAYOUTS[model.layout].caveat:
            yield "Check", caveat
        for warning in self.warnings:
            yield "Warning", warning


def describe(model: Model, image: Array | None) -> ModelDescription:
    """Describe a model. Time it on the image, or else time its network on a blank frame."""
    warnings = list(_model_warnings(model))
    if image is None:
        size_wh = model.size_wh or input_size_for((1, 1))
        planes, _ = model.preparation.apply(np.zeros(size_wh[::-1], np.uint8), size_wh)
        model.session.run(planes)
        return ModelDescription(model, _milliseconds(model.session.run, planes), warnings)
    pixels = checked_image(image)
    run = model.run_settings
    shrink = run.shrink_of(pixels.shape)
    if shrink > run.safe_shrink:
        warnings.append(_shrink_warning(shrink, run, model.size_wh or input_size_for(pixels.shape)))
    found = model(pixels)
    return ModelDescription(model, _milliseconds(model, pixels), warnings, found, shrink)


def _milliseconds(run: Callable[[Array], object], argument: Array) -> float:
    seconds: list[float] = []
    while len(seconds) < _MOST_TIMED_RUNS and sum(seconds) < _TIMING_SECONDS:
        start = time.perf_counter()
        run(argument)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def _shrink_warning(shrink: float, run: RunSettings, input_wh: tuple[int, int]) -> str:
    width, height = run.inner_size or input_wh
    cure = f"Run it on tiles, with `tile=({width}, {height})`, and train on tiles too."
    if run.safe_shrink == MOST_SAMPLED_SHRINK:
        return (
            f"The image is shrunk {shrink:.1f} times, and only {MOST_SAMPLED_SHRINK} of every "
            f"{shrink:.1f} pixels are read, so thin defects can fall between the samples. {cure}"
        )
    return (
        f"The image is shrunk {shrink:.1f} times, so thin defects fade: a line of one pixel "
        f"keeps at most {1 / shrink:.0%} of its contrast. {cure}"
    )


def _model_warnings(model: Model) -> Iterator[str]:
    run = model.run_settings
    if run.inner_size and run.inner_shrink > MOST_SAMPLED_SHRINK:
        size = "{}x{}".format(*run.inner_size)
        yield (
            f"The model itself shrinks its input {run.inner_shrink:.1f} times, to {size}. "
            "anomalib's exports do so without the antialiasing that they were fitted with, so "
            "scores differ and thin defects can fall between the samples. Export it for an input "
            f"of {size}."
        )
    if run.blind_edge:
        yield (
            f"The model pads its map, so it is blind to the outer {max(run.blind_edge):.1%} of the "
            "image at each edge. A recipe gives no verdict unless its regions leave that edge out."
        )


def _stated(model: Model) -> list[str]:
    return [key for key in INPUT_HANDLING if getattr(model.settings, key) is not None]


def _input_text(model: Model) -> str:
    preparation = model.preparation
    size = "follows the image" if model.size_wh is None else "{}x{}".format(*model.size_wh)
    colours = "grey" if preparation.channels == 1 else preparation.channel_order.upper()
    smoothing = "antialiased" if preparation.antialias else "not antialiased"
    return f"{size}, {colours}, {preparation.resize}, {smoothing}"


def _batch_text(size: int, images_per_run: int) -> str:
    if images_per_run > 1:
        return f"{size} images at once. Tiles, and the frames of detect, fill it"
    return f"{size} copies of each image, so a batch size of 1 would be up to {size} times as quick"


def _values_text(model: Model) -> str:
    preparation = model.preparation
    mean, deviation = (
        " ".join(f"{number:.4g}" for number in numbers[: preparation.channels])
        for numbers in (preparation.mean, preparation.deviation)
    )
    return f"0 to 1, less the mean {mean}, divided by the deviation {deviation}"


def _classes_text(model: Model) -> str:
    names = model.class_names
    text = "no names, so they are called class_0, class_1 and so on"
    if names:
        more = ", ..." if len(names) > _MOST_NAMES_SHOWN else ""
        listed = ", ".join(names[:_MOST_NAMES_SHOWN])
        text = f"{len(names)}, named by {model.recognition.names_source}: {listed}{more}"
    rule = model.settings.class_slots
    return text if rule in (None, "all") else f"{text} (slots: {rule})"


def _nms_text(iou: float | None, exponent: float | None) -> str:
    if iou is None:
        return "none after the model"
    if exponent is None:
        return f"IoU over {iou:g}"
    return f"IoU less Darknet's distance term (exponent {exponent:g}) over {iou:g}"


def _cuts_text(score_cut: float | None, nms_iou: float | None) -> str:
    cuts = []
    if score_cut is not None:
        cuts.append(f"scores under {score_cut:g} are dropped")
    if nms_iou is not None:
        cuts.append(f"NMS at IoU {nms_iou:g}")
    return "; ".join(cuts) or "no cut was found"
