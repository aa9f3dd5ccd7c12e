"""The families of ONNX detectors, and telling which one a file is."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxwright.datasets.discovery.class_names import MAX_CLASSES
from boxwright.errors import FileError
from boxwright.models import decode
from boxwright.models.prepare import Resize

# The metadata key, in our own exports, for how images are brought to the input's size.
RESIZE_KEY = "boxwright_resize"


@dataclass(frozen=True)
class Layout:
    """How a family's input is prepared and its output read. Without `iou` it needs no NMS."""

    decode: Callable[[decode.Raw], decode.Candidates]
    resize: Resize
    iou: float | None = None
    imagenet: bool = False


LAYOUTS = {
    "yolov5": Layout(decode.yolov5, "letterbox", iou=0.45),
    "yolov8": Layout(decode.yolov8, "letterbox", iou=0.7),
    "end-to-end": Layout(decode.end_to_end, "letterbox"),
    "ultralytics-rtdetr": Layout(decode.ultralytics_rtdetr, "stretch"),
    "detr": Layout(decode.detr, "stretch", imagenet=True),
    "rt-detr": Layout(decode.rt_detr, "stretch"),
    "d-fine": Layout(decode.d_fine, "stretch"),
    "rf-detr": Layout(decode.rf_detr, "stretch", imagenet=True),
    "hank-darknet": Layout(decode.hank_darknet, "stretch", iou=0.45),
}
_BY_OUTPUTS = {
    frozenset({"labels", "boxes", "scores"}): "d-fine",
    frozenset({"dets", "labels"}): "rf-detr",
    frozenset({"confs", "boxes"}): "hank-darknet",
}


def literal(metadata: Mapping[str, str], key: str) -> Any:
    """Ultralytics writes values as Python's `str()` of them. They are parsed, never run."""
    try:
        return ast.literal_eval(metadata.get(key, "None")[:5_000_000])
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def names_in(metadata: Mapping[str, str]) -> list[str]:
    """The class names that a model carries, if any."""
    names = literal(metadata, "names")
    if isinstance(names, dict) and all(isinstance(i, int) and 0 <= i < MAX_CLASSES for i in names):
        names = [names.get(i, f"class_{i}") for i in range(max(names, default=-1) + 1)]
    return [str(name) for name in names] if isinstance(names, list) else []


def recognise(path: Path, metadata: Mapping[str, str], outputs: Mapping[str, list[Any]]) -> str:
    """The layout that metadata and output names prove. Shapes alone prove none."""
    task = metadata.get("task", "detect")
    if task not in ("detect", "segment"):
        raise FileError(
            path, f"is a model for the task {task!r}", "Use a detection or segmentation model"
        )
    if known := _BY_OUTPUTS.get(frozenset(outputs)):
        return known
    choices = list(LAYOUTS)
    if {"logits", "pred_boxes"} <= outputs.keys():
        choices = ["detr", "rt-detr"]
    elif "task" in metadata:
        arguments, shape = literal(metadata, "args"), next(iter(outputs.values()))
        if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace(
            "-", ""
        ):
            return "ultralytics-rtdetr"
        if literal(metadata, "end2end") or (isinstance(arguments, dict) and arguments.get("nms")):
            return "end-to-end"
        if "end2end" in metadata or shape[-1] not in (6, 38):  # Older exports do not say.
            return "yolov8"
        choices = ["end-to-end", "yolov8"]
    elif {"stride", "names"} <= metadata.keys():
        return "yolov5"
    raise FileError(
        path,
        "does not say how its output is laid out",
        f"Name that with --layout: {', '.join(choices)}",
    )
