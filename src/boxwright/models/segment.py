"""YOLO's mask prototypes, straight into `CompactMask`. Only each box's own pixels are made."""

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask
from boxwright.models.prepare import Placement


def masks_from_prototypes(
    coefficients: Array, prototypes: Array, xyxy: Array, placement: Placement
) -> CompactMask:
    """Weigh the prototypes, enlarge them bilinearly to the image, and keep what is over 0."""
    if not (np.isfinite(coefficients).all() and np.isfinite(prototypes).all()):
        raise InputError("the model gave masks that are NaN or infinite")
    image_shape = placement.image_wh[::-1]
    pixels = CompactMask.from_boxes(xyxy, image_shape).bbox_xyxy
    crops = []
    for weights, (x1, y1, x2, y2) in zip(coefficients, pixels.tolist(), strict=True):
        left, right, across = _taps(x1, x2, placement, 0, prototypes.shape[2])
        upper, lower, down = _taps(y1, y2, placement, 1, prototypes.shape[1])
        window = prototypes[:, upper[0] : lower[-1] + 1, left[0] : right[-1] + 1]
        small = np.einsum("c,cyx->yx", weights, window, dtype=np.float32)
        wide = small[:, left - left[0]] * (1 - across) + small[:, right - left[0]] * across
        down = down[:, None]
        crops.append(wide[upper - upper[0]] * (1 - down) + wide[lower - upper[0]] * down > 0)
    return CompactMask.from_crops(crops, pixels[:, :2], image_shape)


def _taps(
    first: int, last: int, placement: Placement, axis: int, cells: int
) -> tuple[Array, Array, Array]:
    """For each image pixel: the prototype cells on either side, and the second one's share."""
    scale = placement.inner_wh[axis] / placement.image_wh[axis]
    in_input = (np.arange(first, last + 1) + 0.5) * scale + placement.corner[axis]
    at = np.clip(in_input * cells / placement.input_wh[axis] - 0.5, 0, cells - 1)
    before = at.astype(np.intp)
    return before, np.minimum(before + 1, cells - 1), (at - before).astype(np.float32)
