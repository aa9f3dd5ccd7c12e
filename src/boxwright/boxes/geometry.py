"""Areas of boxes, and points on them."""

from enum import Enum

import numpy as np

from boxwright.arrays import Array, widened
from boxwright.errors import InputError


class Position(Enum):
    """A point on a box: its centre, a corner, or the middle of a side.

    Zones and trails take one as their `anchor`.

    Examples:
        >>> found = bw.Detections([[0, 0, 10, 20]])
        >>> found.get_anchor_coordinates(bw.Position.BOTTOM_CENTER).tolist()
        [[5.0, 20.0]]
    """

    CENTER = "CENTER"
    CENTER_LEFT = "CENTER_LEFT"
    CENTER_RIGHT = "CENTER_RIGHT"
    TOP_CENTER = "TOP_CENTER"
    TOP_LEFT = "TOP_LEFT"
    TOP_RIGHT = "TOP_RIGHT"
    BOTTOM_LEFT = "BOTTOM_LEFT"
    BOTTOM_CENTER = "BOTTOM_CENTER"
    BOTTOM_RIGHT = "BOTTOM_RIGHT"


def box_area(xyxy: Array) -> Array:
    """Width times height: int64 for whole-pixel boxes, otherwise float64."""
    x1, y1, x2, y2 = widened(xyxy).T
    return (x2 - x1) * (y2 - y1)


def box_points(xyxy: Array, position: Position) -> Array:
    """The (n, 2) points x, y at `position` on each box."""
    if not isinstance(position, Position):
        raise InputError(f"{position!r} is not a position: pass one such as bw.Position.CENTER")
    x1, y1, x2, y2 = xyxy.astype(np.float64).T
    name = position.name
    x = x1 if name.endswith("LEFT") else x2 if name.endswith("RIGHT") else (x1 + x2) / 2
    y = y1 if name.startswith("TOP") else y2 if name.startswith("BOTTOM") else (y1 + y2) / 2
    return np.column_stack([x, y])
