"""supervision's `Detections`."""

from types import ModuleType
from typing import Any

from boxwright.detections.adapters.reading import Columns, member, optional
from boxwright.detections.corner_column import DATA_KEY
from boxwright.masks.compact_mask import CompactMask


def columns(detections: Any) -> Columns:
    """Its `metadata` describes the frame, and is left behind. Corners come with its `data`."""
    fields = ("class_id", "confidence", "tracker_id", "data")
    mask = optional(detections, "mask")
    if hasattr(mask, "to_coco_rle"):
        mask = CompactMask.from_coco_rle(mask.to_coco_rle(), None, mask.image_shape)
    return {
        "mask": mask if mask is not None and len(mask) else None,
        "xyxy": member(detections, "xyxy", "a supervision.Detections"),
        **{name: optional(detections, name) for name in fields},
    }


def to_detections(found: Any, sv: ModuleType) -> Any:
    """The way back: the rows of our `Detections` as those of the module `sv`."""
    fields = {name: getattr(found, name) for name in ("class_id", "confidence", "tracker_id")}
    if found.mask is not None and len(found):
        mask = found.mask
        fields["mask"] = sv.CompactMask.from_coco_rle(
            mask.to_coco_rle(), mask.bbox_xyxy, mask.image_shape
        )
    corners = {} if found.corners is None else {DATA_KEY: found.corners}
    return sv.Detections(xyxy=found.xyxy, data=found.data | corners, **fields)
