"""The `corners` column of `Detections`, and its copy in `data`.

supervision keeps corners in `data["xyxyxyxy"]`, and so did release 0.1. Corners that come that way
become the column, and the copy in `data` then stays equal to it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from boxwright.arrays import Array, as_boxes
from boxwright.boxes.oriented import (
    as_corners,
    extent_of,
    in_ring_order,
    rectangles_of,
    upright_corners,
)
from boxwright.errors import InputError, MissingFieldError
from boxwright.masks.compact_mask import CompactMask

DATA_KEY = "xyxyxyxy"
# A box may have been rounded to whole pixels, while its corners were not.
_SLACK_PIXELS = 1.001


class HasCorners(Protocol):
    """The columns of `Detections` that this module reads."""

    xyxy: Array
    corners: Array | None
    data: dict[str, Array]


def boxes_given(xyxy: Any, corners: Any) -> Array:
    """The checked `xyxy` of new detections. If there is none, it is the extent of the corners."""
    if xyxy is not None:
        return as_boxes(xyxy)
    if corners is None:
        raise InputError("Detections need xyxy, or corners")
    return extent_of(as_corners(corners))


def settle(found: HasCorners) -> None:
    """Check the corners against the boxes, or take them from `data` if they fit there.

    `data` may hold anything, so what does not fit there is left alone. A recipe refuses it.
    """
    in_data = found.data.get(DATA_KEY)
    if in_data is None:
        if found.corners is not None:
            found.corners = checked(found.corners, found.xyxy)
        return
    for candidate in (found.corners, in_data):
        if candidate is not None and fits(candidate, found.xyxy):
            put(found, as_corners(candidate))
            return
    if found.corners is not None and found.corners is not in_data:
        checked(found.corners, found.xyxy)  # Raises, naming the fault.
    found.corners = None


def fits(values: Any, xyxy: Array) -> bool:
    """Whether the values could be the corners of these boxes."""
    try:
        checked(values, xyxy)
    except InputError:
        return False
    return True


def checked(values: Any, xyxy: Array, name: str = "corners") -> Array:
    """The corners, if each box lies within their extent. A clipped box is smaller than that."""
    corners = as_corners(values, name)
    if len(corners) != len(xyxy):
        raise InputError(f"{name} must have {len(xyxy)} rows, one per box, not {len(corners)}")
    extent = extent_of(corners)
    beyond = np.maximum(extent[:, :2] - xyxy[:, :2], xyxy[:, 2:] - extent[:, 2:])
    # A box that was clipped away lies on the image's edge, with no size across that edge.
    is_astray = (beyond > _SLACK_PIXELS) & (xyxy[:, 2:] != xyxy[:, :2])
    if is_astray.any():
        row = is_astray.any(axis=1).argmax()
        raise InputError(
            f"row {row} has the box {xyxy[row].round(2).tolist()}, but its {name} span "
            f"{extent[row].round(2).tolist()}. Give both in the same pixels, or only corners"
        )
    return corners


def put(found: HasCorners, corners: Array) -> None:
    """Set the column, and its copy in `data` if there is one."""
    found.corners = corners
    if DATA_KEY in found.data:
        found.data = found.data | {DATA_KEY: corners}


def corners_or_upright(found: HasCorners) -> Array:
    """The corners. Detections without any have those of their upright boxes."""
    return upright_corners(found.xyxy) if found.corners is None else as_corners(found.corners)


def required(found: HasCorners, purpose: str) -> Array:
    """The corners, for a `purpose` that cannot do without them unless there are no rows."""
    if found.corners is None and len(found.xyxy):
        raise MissingFieldError(f"{purpose} needs oriented boxes, and corners is None")
    return corners_or_upright(found)


def filled(found: HasCorners, image_shape: tuple[int, int]) -> CompactMask:
    """The pixels of each oriented box, or without corners of each upright one."""
    if found.corners is None:
        return CompactMask.from_boxes(found.xyxy, image_shape)
    return CompactMask.from_polygons(list(in_ring_order(found.corners)), image_shape)


def shown_data(found: HasCorners) -> dict[str, Array]:
    """The columns to print beside the boxes: `data`, and the size and angle of oriented boxes."""
    if found.corners is None:
        return found.data
    length, width, angle = rectangles_of(found.corners)[:, 2:].T
    return {"length": length, "width": width, "degrees": np.degrees(angle), **own_data(found)}


def own_data(found: HasCorners) -> Mapping[str, Array]:
    """`data`, without its copy of the corners."""
    if found.corners is None:
        return found.data
    return {name: column for name, column in found.data.items() if name != DATA_KEY}


def merged(parts: Sequence[HasCorners]) -> tuple[Array | None, dict[str, Array]]:
    """The corners of all parts if any part has some, and their copy for `data` if any has that."""
    oriented = [part for part in parts if part.corners is not None]
    if not oriented:
        return None, {}
    corners = np.concatenate([corners_or_upright(part) for part in parts])
    has_copy = any(DATA_KEY in part.data for part in oriented)
    return corners, {DATA_KEY: corners} if has_copy else {}
