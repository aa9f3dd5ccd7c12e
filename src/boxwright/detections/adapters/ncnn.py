"""The `Detect_Object`s that the detectors of ncnn's model zoo return."""

from typing import Any

from boxwright.boxes.formats import convert_boxes
from boxwright.detections.adapters.reading import Columns, Names, member, named, records_of, to_ids

_EXPECTED = "the list of objects with label, prob and rect that an ncnn detector returns"


def columns(result: Any, class_names: Names | None) -> Columns:
    """A `rect` is the upper-left corner and the size, in pixels."""
    objects = records_of(result, _EXPECTED)
    rects = [member(found, "rect", _EXPECTED) for found in objects]
    xywh = [[member(rect, side, _EXPECTED) for side in "xywh"] for rect in rects]
    class_id = to_ids([member(found, "label", _EXPECTED) for found in objects])
    return {
        "xyxy": convert_boxes(xywh, "xywh", "xyxy"),
        "class_id": class_id,
        "confidence": [member(found, "prob", _EXPECTED) for found in objects],
        "data": named(class_id, class_names),
    }
