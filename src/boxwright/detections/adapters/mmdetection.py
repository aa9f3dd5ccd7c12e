"""MMDetection's `DetDataSample`, and the dicts of its `DetInferencer`."""

from collections.abc import Mapping
from typing import Any

from boxwright.boxes.oriented import rectangle_corners
from boxwright.detections.adapters.reading import (
    Columns,
    Names,
    box_masks,
    member,
    named,
    optional,
    refuse_error,
    to_ids,
    to_numpy,
)
from boxwright.masks.compact_mask import CompactMask

_EXPECTED = 'inference_detector(model, image), or inferencer(image)["predictions"][0]'


def columns(result: Any, class_names: Names | None) -> Columns:
    """Models that give only masks, such as SOLO, have no boxes or boxes of zeros."""
    refuse_error(result, "MMDetection")
    is_flat = isinstance(result, Mapping) and "labels" in result
    instances = result if is_flat else member(result, "pred_instances", _EXPECTED)
    class_id = to_ids(member(instances, "labels", _EXPECTED))
    masks = _masks(optional(instances, "masks"), len(class_id))
    return {
        **_shapes(instances, masks, len(class_id)),
        "class_id": class_id,
        "confidence": to_numpy(member(instances, "scores", _EXPECTED)),
        "data": named(class_id, class_names),
        "mask": masks,
    }


def _shapes(instances: Any, masks: CompactMask | None, count: int) -> Columns:
    if optional(instances, "bboxes") is None and (masks or not count):
        return {"xyxy": masks.xyxy if masks else []}
    boxes = member(instances, "bboxes", _EXPECTED)
    rows = to_numpy(getattr(boxes, "tensor", boxes))
    if rows.shape[1:] == (5,):  # MMRotate: the centre, two sides, and radians clockwise.
        return {"corners": rectangle_corners(rows)}
    return {"xyxy": masks.xyxy if masks and not rows.any() else rows}


def _masks(masks: Any, count: int) -> CompactMask | None:
    if isinstance(masks, list) and masks and isinstance(masks[0], Mapping):
        return CompactMask.from_coco_rle(masks)
    return box_masks(masks, count)
