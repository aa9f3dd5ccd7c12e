"""Making one detection of each group of them, for the combiner and for tiles.

This module knows detections only by their columns, so that the container can import it.
"""

from typing import Protocol, Self, TypeVar

import numpy as np

from boxwright.arrays import Array, owners
from boxwright.boxes.combine import Groups, Pooling, enclosing, pooled, ranked_groups
from boxwright.boxes.geometry import box_area
from boxwright.boxes.oriented import enclosing_corners, extent_of
from boxwright.detections import corner_column
from boxwright.masks.compact_mask import CompactMask

# A data column breaks ties only if it has at most this many values a row, as a box does.
_MAX_TIE_BREAKING_WIDTH = 4


class Columns(Protocol):
    """The columns of `Detections`, and its way of taking rows."""

    xyxy: Array
    class_id: Array | None
    confidence: Array | None
    tracker_id: Array | None
    mask: CompactMask | None
    corners: Array | None
    data: dict[str, Array]

    def __getitem__(self, rows: Array, /) -> Self: ...


C = TypeVar("C", bound=Columns)


def rank_groups(found: Columns, leader: Array) -> Groups:
    """Group the rows that share a `leader`, and put the best row of each group first."""
    return ranked_groups(leader, found.xyxy, _sort_keys(found))


def _sort_keys(found: Columns) -> list[Array]:
    """What makes a row the best of its group: the weightiest key comes first, and lowest wins.

    Every column takes part, so that the result does not depend on the order of the rows.
    """
    keys = []
    if found.confidence is not None:
        keys.append(-found.confidence.astype(float))
    keys.append(-box_area(found.xyxy))
    if found.class_id is not None:
        keys.append(found.class_id)
    keys.extend(found.xyxy.T)
    if found.corners is not None:
        keys.extend(found.corners.reshape(-1, 8).T)
    for other in (found.tracker_id, *found.data.values()):
        if other is None:
            continue
        column = np.asarray(other)
        if column.dtype != object and 0 < column.size <= _MAX_TIE_BREAKING_WIDTH * len(column):
            keys.extend(column.reshape(len(column), -1).T)
    return keys


def join_groups(found: C, groups: Groups, pooling: Pooling = "max") -> C:
    """Make one row of each group: its best row, with the box, corners and mask of them all."""
    rows, offsets = groups
    result = found[rows[offsets[:-1]]]
    result.xyxy = enclosing(found.xyxy, groups)
    result.confidence = pooled(found.confidence, box_area(found.xyxy), groups, pooling)
    if found.mask is not None:
        result.mask = found.mask[rows].union_by(owners(offsets))
    if found.corners is not None:
        corners = enclosing_corners(found.corners[rows], offsets)
        corner_column.put(result, corners)
        # The box of a row that is alone stays as it is, since it may have been clipped.
        result.xyxy = np.where(np.diff(offsets)[:, None] > 1, extent_of(corners), result.xyxy)
    return result
