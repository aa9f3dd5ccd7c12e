"""COCO annotations and results."""

from collections.abc import Iterable, Mapping
from typing import Any

from boxwright.boxes.formats import convert_boxes
from boxwright.detections.adapters.reading import Columns, member, optional, shared_column

_EXPECTED = "a list of COCO annotations, each with bbox and category_id"


def columns(annotations: Iterable[Mapping[str, Any]]) -> Columns:
    """`bbox` is x, y, width, height. Results also have a `score`."""
    records = list(annotations)
    boxes = [member(record, "bbox", _EXPECTED) for record in records]
    return {
        "xyxy": convert_boxes(boxes, "xywh", "xyxy"),
        "class_id": [member(record, "category_id", _EXPECTED) for record in records],
        "confidence": shared_column([optional(record, "score") for record in records], "score"),
    }
