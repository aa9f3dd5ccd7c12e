"""Masks from the `segmentation` of COCO annotations, which may mix polygons and RLE."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.masks.compact_mask import CompactMask


def from_segmentations(
    segmentations: Sequence[Any], xyxy: Array, image_shape: tuple[int, int]
) -> CompactMask:
    """One mask per row. A row without a segmentation has its box filled."""
    kinds = np.array(
        [0 if isinstance(s, Mapping) else 1 if has_shape(s) else 2 for s in segmentations]
    )
    rles, polygons, boxes = (np.flatnonzero(kinds == kind).tolist() for kind in range(3))
    parts = [
        CompactMask.from_coco_rle([segmentations[i] for i in rles], None, image_shape),
        CompactMask.from_polygons([segmentations[i] for i in polygons], image_shape),
        CompactMask.from_boxes(xyxy[boxes], image_shape),
    ]
    for part in parts:
        if len(part) == len(kinds):
            return part
    return CompactMask.merge(parts)[np.argsort(rles + polygons + boxes)]


def has_shape(segmentation: Any) -> bool:
    """Tools without masks write None, `[]` or `[[]]`."""
    if isinstance(segmentation, list):
        return any(part != [] if isinstance(part, list) else True for part in segmentation)
    return segmentation is not None
