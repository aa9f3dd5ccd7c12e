"""The groups of non-maximum merging, on arrays: each row goes to a better one that it overlaps."""

from collections.abc import Callable, Iterable

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, offsets_of
from boxwright.boxes.combine import Groups, linked
from boxwright.boxes.overlap import Over, is_over_smaller
from boxwright.boxes.suppress import native_classes
from boxwright.errors import InputError

# Given a group's rows and other rows, how much each of the others overlaps the group.
Overlaps = Callable[[Array, Array], Array]


def check_threshold(threshold: float) -> None:
    """Raise unless an overlap threshold is from 0 to 1."""
    if not 0 <= threshold <= 1:
        raise InputError(f"the overlap threshold must be from 0 to 1, not {threshold}")


def best_first(scores: Array) -> Array:
    """The rows by falling score. Of equal scores the later row comes first, as in NMS."""
    return np.argsort(scores, kind="stable")[::-1]


def as_groups(number: Array, order: Array) -> Groups:
    """The groups by rising `number`, which has no gaps. Members stay in the given order."""
    rows = order[np.argsort(number[order], kind="stable")]
    return Groups(rows, offsets_of(np.bincount(number)))


def touching_sets(xyxy: Array, scores: Array, class_id: Array | None) -> list[Array]:
    """The sets of two or more boxes of one class that touch in a chain, each best first."""
    _, number = np.unique(linked(xyxy, class_id, 0, None, 1), return_inverse=True)
    rows, offsets = as_groups(number, best_first(scores))
    return [rows[offsets[i] : offsets[i + 1]] for i in np.flatnonzero(np.diff(offsets) > 1)]


def meeting(edges: Array, box: Iterable[float]) -> Array:
    """Flag the boxes that share some area with `box`. `edges` has a row for each of their sides."""
    x1, y1, x2, y2 = box
    return (edges[0] < x2) & (edges[1] < y2) & (edges[2] > x1) & (edges[3] > y1)


def box_groups(
    xyxy: Array, scores: Array, class_id: Array | None, threshold: float, over: Over
) -> Array:
    """Number the groups of upright boxes. Their best rows have falling scores."""
    number = np.empty(len(xyxy), np.int64)
    classes = native_classes(class_id)
    _native.merge_boxes(xyxy, scores, classes, float(threshold), is_over_smaller(over), number)
    return number


def shape_groups(
    extents: Array,
    scores: Array,
    class_id: Array | None,
    threshold: float,
    overlaps: Overlaps,
    *,
    grows: bool,
) -> Array:
    """`box_groups` for any shapes that lie within `extents`.

    If a group `grows`, it is compared again after rows have joined it, until none does.
    """
    order = best_first(scores)
    rank = np.argsort(order)
    for rows in touching_sets(extents, scores, class_id):
        edges = extents[rows].T.copy()
        is_free = np.ones(len(rows), bool)
        for first in range(len(rows)):
            if not is_free[first]:
                continue
            is_free[first] = False
            members = joined = np.array([first])
            while len(joined):
                around = *edges[:2, members].min(axis=1), *edges[2:, members].max(axis=1)
                near = np.flatnonzero(is_free & meeting(edges, around))
                if not len(near):
                    break
                overlap = overlaps(rows[members], rows[near])
                joined = near[(overlap >= threshold) & (overlap > 0)]
                is_free[joined] = False
                members = np.append(members, joined)
                if not grows:
                    break
            rank[rows[members]] = rank[rows[first]]
    return np.unique(rank, return_inverse=True)[1]
