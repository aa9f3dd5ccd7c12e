"""To and from the `BoundingBox` objects of Darknet runtimes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_boxes, as_integers, widened
from boxwright.detections.adapters.reading import Columns, member, optional, shared_column
from boxwright.detections.bounding_box import BoundingBox
from boxwright.detections.class_colors import class_color
from boxwright.errors import InputError

_EXPECTED = "objects or dicts with label_id, x, y, width and height"


def columns(objects: Iterable[Any]) -> Columns:
    """Names go to `data["class_name"]` and colours to `data["color"]`."""
    boxes = list(objects)
    sides = [
        [member(box, key, _EXPECTED) for key in ("x", "y", "width", "height")] for box in boxes
    ]
    xywh = widened(as_boxes(sides, "x, y, width and height"))

    data = {}
    names = shared_column([optional(box, "label_name") for box in boxes], "label_name")
    if names is not None:
        data["class_name"] = np.array(names, dtype=str)
    channels = [
        shared_column([optional(box, key) for box in boxes], key)
        for key in ("label_color_r", "label_color_g", "label_color_b")
    ]
    if any(channel is not None for channel in channels):
        if None in channels:
            raise InputError("a colour needs all of label_color_r, label_color_g and label_color_b")
        data["color"] = as_integers(channels, "label colours").T
    return {
        "xyxy": np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]),
        "class_id": [member(box, "label_id", _EXPECTED) for box in boxes],
        "confidence": shared_column([_confidence(box) for box in boxes], "confidence"),
        "data": data,
    }


def objects(
    xyxy: Array, class_id: Array, confidence: Array | None, data: Mapping[str, Array]
) -> list[BoundingBox]:
    """Corners are rounded half up, and a box with area keeps at least one pixel each way."""
    corners = np.floor(xyxy.astype(np.float64) + 0.5).astype(np.int64)
    sizes = corners[:, 2:] - corners[:, :2]
    sizes[(sizes == 0) & (xyxy[:, 2:] > xyxy[:, :2])] = 1
    ids = class_id.tolist()
    names = data.get("class_name", ids)
    colors = np.asarray(data["color"]).tolist() if "color" in data else map(class_color, ids)
    scores = [None] * len(ids) if confidence is None else confidence.tolist()
    rows = zip(ids, names, scores, corners[:, :2].tolist(), sizes.tolist(), colors, strict=True)
    return [
        BoundingBox(label_id, str(name), score, x, y, width, height, *color)
        for label_id, name, score, (x, y), (width, height), color in rows
    ]


def _confidence(box: Any) -> Any:
    confidence = optional(box, "confidence")
    return optional(box, "probability") if confidence is None else confidence
