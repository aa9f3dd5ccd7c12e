"""COCO annotations and results."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boxwright.boxes.formats import convert_boxes
from boxwright.detections.adapters.reading import Columns, member, optional, shared_column
from boxwright.masks.coco_rle import shape_of
from boxwright.masks.coco_segmentation import from_segmentations, has_shape

_EXPECTED = "a list of COCO annotations, each with bbox and category_id"


def columns(
    annotations: Iterable[Mapping[str, Any]], image_shape: tuple[int, int] | None
) -> Columns:
    """`bbox` is x, y, width, height. Results also have a `score`, and may have only a mask."""
    records = list(annotations)
    shapes = [optional(record, "segmentation") for record in records]
    if image_shape is None:
        image_shape = next((shape_of(rle) for rle in shapes if isinstance(rle, Mapping)), None)
    masked = np.array([image_shape is not None and has_shape(shape) for shape in shapes], bool)
    boxless = masked & np.array([optional(record, "bbox") is None for record in records], bool)
    boxes = [
        [0] * 4 if from_mask else member(record, "bbox", _EXPECTED)
        for record, from_mask in zip(records, boxless, strict=True)
    ]
    xyxy, masks = convert_boxes(boxes, "xywh", "xyxy"), None
    if image_shape is not None and masked.any():
        masks = from_segmentations(shapes, xyxy, image_shape)
        xyxy[boxless] = masks.xyxy[boxless]
    return {
        "xyxy": xyxy,
        "class_id": [member(record, "category_id", _EXPECTED) for record in records],
        "confidence": shared_column([optional(record, "score") for record in records], "score"),
        "mask": masks,
    }
