"""The results of PaddleDetection, from its trainer and from its deployed predictors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.detections.adapters.reading import (
    Columns,
    Names,
    member,
    named,
    optional,
    refuse_error,
    stated_count,
    to_ids,
    to_masks,
    to_numpy,
    view_of,
)
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask

_EXPECTED = "one image's dict with bbox or boxes, as in trainer.predict([image])[0]"


def columns(result: Mapping[str, Any], class_names: Names | None) -> Columns:
    """A row is the class, the score, and two or four corners. One of class -1 is padding."""
    refuse_error(result, "PaddleDetection")
    is_deployed = optional(result, "boxes") is not None
    boxes_key, masks_key = ("boxes", "masks") if is_deployed else ("bbox", "mask")
    # NaN is refused here, since no row may be dropped as padding for it.
    rows = as_numbers(to_numpy(member(result, boxes_key, _EXPECTED)), boxes_key)
    if not rows.size:
        rows = np.empty((0, 6), np.float32)
    if rows.ndim != 2 or rows.shape[1] not in (6, 10):
        raise InputError(f"{boxes_key} must have shape (n, 6) or (n, 10), not {rows.shape}")
    count = stated_count(result, f"{boxes_key}_num", len(rows))

    # Where nothing was found, some models give one box of class 0 and score 0 at the origin.
    is_real = (rows[:, 0] >= 0) & rows[:, :4].any(axis=1) & (np.arange(len(rows)) < count)
    class_id = to_ids(rows[is_real, 0])
    return {
        "xyxy" if rows.shape[1] == 6 else "corners": rows[is_real, 2:],
        "class_id": class_id,
        "confidence": rows[is_real, 1],
        "data": named(class_id, class_names),
        "mask": _masks(optional(result, masks_key), is_real),
    }


def _masks(tensor: Any, is_real: Array) -> CompactMask | None:
    if tensor is None or not is_real.any():
        return None
    stack = view_of(tensor)
    if len(stack) != len(is_real):
        raise InputError(f"the result has {len(stack)} masks for {len(is_real)} boxes")
    # Pixels beyond the image are -1.
    return to_masks(np.maximum(stack[is_real], 0))
