"""The outputs of TensorFlow's Object Detection API, and of its models on TensorFlow Hub."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_boxes, as_numbers, as_size
from boxwright.detections.adapters.reading import (
    Columns,
    Names,
    member,
    named,
    optional,
    refuse_error,
    stated_count,
    to_ids,
    to_numpy,
)
from boxwright.errors import InputError
from boxwright.masks.box_masks import pasted_into_boxes

_EXPECTED = "the dict that a TensorFlow detector returns for one image"
# Shares of the image may reach a little beyond it. Past this, they must be pixels.
_MAX_SHARE = 2


def columns(
    result: Mapping[str, Any], resolution_wh: tuple[int, int], class_names: Names | None
) -> Columns:
    """Boxes are y1, x1, y2, x2 as shares of the image. Rows past `num_detections` are padding."""
    refuse_error(result, "TensorFlow")
    width, height = as_size(resolution_wh, "resolution_wh")
    boxes = to_numpy(member(result, "detection_boxes", _EXPECTED))
    is_batch = boxes.ndim == 3 or boxes.shape == (1, 0)
    if is_batch and len(boxes) != 1:
        raise InputError(f"this result holds {len(boxes)} images: pass one image at a time")

    def column(name: str) -> Array:
        values = to_numpy(member(result, name, _EXPECTED))
        return values[0] if is_batch and values.ndim > 1 else values

    scores = as_numbers(column("detection_scores"), "detection_scores")
    shares = as_boxes(column("detection_boxes"), "detection_boxes")
    if scores.shape != (len(shares),):
        raise InputError(f"there are {scores.size} detection_scores for {len(shares)} boxes")
    count = stated_count(result, "num_detections", len(shares))
    shares = shares[:count]
    if count and np.abs(shares).max() > _MAX_SHARE:
        raise InputError(
            f"detection_boxes reach {np.abs(shares).max():g}, so they are not shares of the image. "
            "Divide y by the height and x by the width of the model's input"
        )
    xyxy = shares[:, [1, 0, 3, 2]] * np.array([width, height] * 2, np.float64)
    class_id = to_ids(column("detection_classes")[:count])
    masks = None
    if count and optional(result, "detection_masks") is not None:
        masks = pasted_into_boxes(column("detection_masks")[:count], xyxy, (height, width))
    return {
        "xyxy": xyxy,
        "class_id": class_id,
        "confidence": scores[:count],
        "data": named(class_id, _plain_names(class_names)),
        "mask": masks,
    }


def _plain_names(names: Names | None) -> Names | None:
    """The API's own `category_index` has a record with a `name` for each id."""
    if not isinstance(names, Mapping):
        return names
    return {class_id: optional(entry, "name") or entry for class_id, entry in names.items()}
