"""The records of Segment Anything's automatic mask generator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwright.detections.adapters.reading import (
    Columns,
    member,
    optional,
    records_of,
    shared_column,
    to_masks,
    view_of,
)
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask

_EXPECTED = "the list that SamAutomaticMaskGenerator.generate(image) returns"


def columns(result: Any) -> Columns:
    """The largest mask comes first. Boxes are taken from the masks, as SAM's are a pixel short."""
    records = records_of(result, _EXPECTED)
    if not records:
        return {"xyxy": [], "confidence": []}
    masks = CompactMask.merge(_mask(member(found, "segmentation", _EXPECTED)) for found in records)
    scores = shared_column([optional(found, "predicted_iou") for found in records], "predicted_iou")
    order = np.argsort(-masks.area, kind="stable")
    return {
        "xyxy": masks.xyxy[order],
        "confidence": None if scores is None else np.array(scores)[order],
        "mask": masks[order],
    }


def _mask(segmentation: Any) -> CompactMask:
    if isinstance(segmentation, Mapping):
        return CompactMask.from_coco_rle([segmentation])
    pixels = view_of(segmentation)
    mask = to_masks(pixels[None]) if pixels.ndim == 2 else None
    if mask is None:
        raise InputError(f"a segmentation must be RLE or of shape (H, W), not {pixels.shape}")
    return mask
