"""How much boxes overlap."""

from typing import Any, Literal

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, as_boxes
from boxwright.errors import InputError

Over = Literal["union", "smaller"]


def box_iou(a: Any, b: Any, *, over: Over = "union") -> Array:
    """Measure how much each box of one set overlaps each box of another.

    Args:
        a: (n, 4) boxes `x1, y1, x2, y2`. A box without area overlaps nothing.
        b: (m, 4) boxes in the same form.
        over: what the intersection is divided by. With "union" the result is the usual IoU. With
            "smaller" it is the smaller box's area, so a box inside another scores 1.

    Returns:
        An (n, m) float64 array of overlaps from 0 to 1.

    Examples:
        >>> bw.box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]])
        array([[0.5, 0. ]])
        >>> bw.box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5]], over="smaller")
        array([[1.]])
        >>> bw.box_iou([], [[0, 0, 1, 1]]).shape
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
