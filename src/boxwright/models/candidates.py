"""From a layout's candidates to the boxes in the image: checked, suppressed, and then clipped."""

from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.suppress import distance_nms_keep, nms_keep
from boxwright.errors import InputError
from boxwright.models.layouts.raw import Candidates
from boxwright.models.prepare import Placement

# Sound models give odd boxes at lower scores than this, where training asked nothing of them.
_CONFIDENT = 0.25
# Shares of the input, and offsets in a cell, end this near the origin if they are read as pixels.
_ORIGIN_PIXELS = 4


class Suppression(NamedTuple):
    """NMS at `iou`, or none. With an exponent, it is Darknet's, which also weighs distance."""

    iou: float | None
    distance_exponent: float | None = None


def boxes_in_image(
    found: Candidates, placement: Placement, suppression: Suppression
) -> tuple[Array, Array]:
    """Choose the rows to report, best first, and give their boxes in the image's pixels.

    Boxes are compared before they are clipped, as the frameworks do: at the image's edge, clipping
    can make two different boxes alike.
    """
    if not len(found.scores):
        return np.empty(0, np.intp), np.empty((0, 4))
    whole = placement.to_image(_checked_boxes(found, placement.input_wh))
    clipped = np.minimum(np.maximum(whole, 0), placement.image_wh * 2)
    # A box that lies in the padding shows nothing of the part, and must not suppress one that does.
    rows = np.flatnonzero((clipped[:, 2] > clipped[:, 0]) & (clipped[:, 3] > clipped[:, 1]))
    iou, exponent = suppression
    if iou is not None:
        scores = found.scores[rows].astype(float)
        if exponent is None:
            rows = rows[nms_keep(whole[rows], scores, found.class_id[rows], iou)]
        else:
            shares = whole[rows] / (placement.image_wh * 2)  # Darknet measures distance in these.
            rows = rows[distance_nms_keep(shares, scores, found.class_id[rows], iou, exponent)]
    rows = rows[np.argsort(-found.scores[rows], kind="stable")]
    return rows, clipped[rows]


def _checked_boxes(found: Candidates, input_wh: tuple[int, int]) -> Array:
    """Raise if a confident box makes no sense. Put the corners of doubtful ones in order."""
    xyxy = found.xyxy
    if not np.isfinite(xyxy).all():
        raise InputError("the model gave boxes that are NaN or infinite")
    x1, y1, x2, y2 = xyxy.T
    has_no_area = (x2 <= x1) | (y2 <= y1)
    is_outside = (x1 >= input_wh[0]) | (y1 >= input_wh[1]) | (x2 <= 0) | (y2 <= 0)
    is_at_origin = (x2 < _ORIGIN_PIXELS) & (y2 < _ORIGIN_PIXELS)
    if not (has_no_area | is_outside | is_at_origin).any():
        return xyxy

    faults = {"has no area": has_no_area, "lies outside its input": is_outside}
    is_confident = found.scores >= _CONFIDENT
    if is_at_origin[is_confident].all():  # Beside ordinary boxes, it is a speck in the corner.
        faults["is not in pixels"] = is_at_origin
    for fault, has_fault in faults.items():
        for row in np.flatnonzero(has_fault & is_confident):
            box = ", ".join(f"{value:.4g}" for value in xyxy[row])
            raise InputError(
                f"the model gave a box that {fault} ({box}, scoring {found.scores[row]:.2f}): "
                "it is broken, or has another layout. Check --layout"
            )
    return np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
