"""The JSON of Roboflow's inference API."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright.boxes.formats import convert_boxes
from boxwright.detections.adapters.reading import Columns, member, named, optional
from boxwright.errors import InputError
from boxwright.masks.coco_segmentation import from_segmentations, has_shape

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
    xyxy, masks = convert_boxes(boxes, "cxcywh", "xyxy"), None
    shapes = [_segmentation(found) for found in predictions]
    if any(map(has_shape, shapes)):
        image = member(result, "image", _EXPECTED)
        height, width = (int(member(image, side, _EXPECTED)) for side in ("height", "width"))
        masks = from_segmentations(shapes, xyxy, (height, width))
    return {
        "xyxy": xyxy,
        "mask": masks,
        "class_id": class_id,
        "confidence": [member(found, "confidence", _EXPECTED) for found in predictions],
        "data": named(class_id, list(class_list)),
    }


def _segmentation(found: Any) -> Any:
    """A prediction's `rle` or `points`, in COCO's form."""
    points = optional(found, "points") or []
    ring = [member(point, axis, _EXPECTED) for point in points for axis in "xy"]
    return optional(found, "rle") or [ring]
