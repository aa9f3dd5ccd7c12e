"""How much boxes overlap."""

from typing import Any, Literal

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, as_boxes
from boxwright.errors import InputError

Over = Literal["union", "smaller"]


def box_iou(a: Any, b: Any, *, over: Over = "union") -> Array:
    """The (len(a), len(b)) float64 overlaps of two sets of `xyxy` boxes.

    With `over="smaller"` the intersection is divided by the smaller area, so a box inside another
    scores 1. A box without area overlaps nothing.

    >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]])
    array([[0.5, 0. ]])
    >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5]], over="smaller")
    array([[1.]])
    >>> box_iou([], [[0, 0, 1, 1]]).shape
    (0, 1)
    """
    a, b = as_boxes(a, "a").astype(np.float64), as_boxes(b, "b").astype(np.float64)
    out = np.empty((len(a), len(b)))
    _native.box_overlap(a, b, is_over_smaller(over), out)
    return out


def is_over_smaller(over: Over) -> bool:
    """Checks an `over` argument, and says whether it names the smaller area."""
    if over not in ("union", "smaller"):
        raise InputError(f"over must be 'union' or 'smaller', not {over!r}")
    return over == "smaller"


def shape_iou(a_wh: Array, b_wh: Array) -> Array:
    """The (len(a), len(b)) IoU of sizes whose centres are laid on each other."""
    shared = np.minimum(a_wh[:, :1], b_wh[:, 0])
    shared *= np.minimum(a_wh[:, 1:], b_wh[:, 1])
    return shared / (a_wh[:, :1] * a_wh[:, 1:] + b_wh[:, 0] * b_wh[:, 1] - shared)


def close_pairs(a: Array, b: Array, least: float) -> tuple[Array, Array, Array]:
    """The rows in `a`, the rows in `b` and the IoU of the pairs whose IoU is `least` or more."""
    pairs = _native.close_pairs(a, b, least).T
    return pairs[0].astype(np.intp), pairs[1].astype(np.intp), pairs[2]
