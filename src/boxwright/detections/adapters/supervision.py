"""supervision's `Detections`."""

from typing import Any

from boxwright.detections.adapters.reading import Columns, member, optional
from boxwright.masks.compact_mask import CompactMask


def columns(detections: Any) -> Columns:
    """Its `metadata` describes the frame, not the rows, and is left behind."""
    fields = ("class_id", "confidence", "tracker_id", "data")
    mask = optional(detections, "mask")
    if hasattr(mask, "to_coco_rle"):
        mask = CompactMask.from_coco_rle(mask.to_coco_rle(), None, mask.image_shape)
    return {
        "mask": mask if mask is not None and len(mask) else None,
        "xyxy": member(detections, "xyxy", "a supervision.Detections"),
        **{name: optional(detections, name) for name in fields},
    }
