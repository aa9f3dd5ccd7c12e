"""The JSON of Roboflow's inference API."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright.boxes.formats import convert_boxes
from boxwright.detections.adapters.reading import Columns, member, named
from boxwright.errors import InputError

_EXPECTED = "the JSON of a Roboflow detection or segmentation model"


def columns(result: Mapping[str, Any], class_list: Sequence[str]) -> Columns:
    """Each prediction's `x, y` is its centre."""
    predictions = member(result, "predictions", _EXPECTED)
    ids = {name: number for number, name in reversed(list(enumerate(class_list)))}
    names = [member(found, "class", _EXPECTED) for found in predictions]
    for name in names:
        if name not in ids:
            raise InputError(f"the predicted class {name!r} is not in class_list: add it")
    class_id = np.array([ids[name] for name in names], np.int64)
    boxes = [
        [member(found, key, _EXPECTED) for key in ("x", "y", "width", "height")]
        for found in predictions
    ]
    return {
        "xyxy": convert_boxes(boxes, "cxcywh", "xyxy"),
        "class_id": class_id,
        "confidence": [member(found, "confidence", _EXPECTED) for found in predictions],
        "data": named(class_id, list(class_list)),
    }
