"""From a layout's candidates to the boxes in the image: checked, suppressed, and then clipped."""

from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.gaussian_nms import gaussian_nms_keep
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
    if not np.isfinite(found.xyxy).all():
        raise InputError("the model gave boxes that are NaN or infinite")
    whole = placement.to_image(found.xyxy)
    clipped, keep = _clipped(whole, placement.image_wh)
    # Every box that makes no sense shows in one of these two ways, which are quick to test.
    if not keep.all() or max(found.xyxy[found.scores.argmax(), 2:].tolist()) < _ORIGIN_PIXELS:
        _check_confident_boxes(found, placement.input_wh)
        whole = np.sort(whole.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        clipped, keep = _clipped(whole, placement.image_wh)
    if suppression.iou is not None:
        # A box in the padding shows nothing of the part, and must not suppress one that does.
        rivals = slice(None) if keep.all() else keep.copy()
        columns = found.scores[rivals].astype(float), found.class_id[rivals], suppression.iou
        if found.corners is not None:
            keep[rivals] = gaussian_nms_keep(found.corners[rivals], *columns)
        elif suppression.distance_exponent is None:
            keep[rivals] = nms_keep(whole[rivals], *columns)
        else:
            shares = whole[rivals] / (placement.image_wh * 2)  # Darknet measures distance in these.
            keep[rivals] = distance_nms_keep(shares, *columns, suppression.distance_exponent)
    rows = keep.nonzero()[0]
    rows = rows[(-found.scores[rows]).argsort(kind="stable")]
    return rows, clipped[rows]


def _clipped(xyxy: Array, image_wh: tuple[int, int]) -> tuple[Array, Array]:
    """The boxes cut to the image, and which of them still have an area."""
    clipped = np.maximum(xyxy, 0)
    np.minimum(clipped, image_wh * 2, out=clipped)
    return clipped, (clipped[:, 2] > clipped[:, 0]) & (clipped[:, 3] > clipped[:, 1])


def _check_confident_boxes(found: Candidates, input_wh: tuple[int, int]) -> None:
    """Raise if a confident box makes no sense."""
    is_confident = found.scores >= _CONFIDENT
    xyxy = found.xyxy[is_confident]
    x1, y1, x2, y2 = xyxy.T
    is_at_origin = (x2 < _ORIGIN_PIXELS) & (y2 < _ORIGIN_PIXELS)
    faults = {
        "has no area": (x2 <= x1) | (y2 <= y1),
        "lies outside its input": (x1 >= input_wh[0]) | (y1 >= input_wh[1]) | (x2 <= 0) | (y2 <= 0),
        # Beside ordinary boxes, one at the origin is just a speck in the corner.
        "is not in pixels": is_at_origin & is_at_origin.all(),
    }
    for fault, has_fault in faults.items():
        if has_fault.any():
            row = has_fault.argmax()
            box = ", ".join(f"{value:.4g}" for value in xyxy[row])
            score = found.scores[is_confident][row]
            raise InputError(
                f"the model gave a box that {fault} ({box}, scoring {score:.2f}): "
                "it is broken, or has another layout. Check --layout"
            )
