"""Measuring masks and cutting them into their connected parts, on the runs."""

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, offsets_of
from boxwright.boxes.oriented import rectangle_corners, smallest_rectangles
from boxwright.masks.runs import MAX_SIDE, Runs, spread


def centroids(runs: Runs) -> Array:
    """The mean of each mask's pixel centres, as x, y. NaN for an empty mask."""
    x, top, bottom = runs.rows.T.astype(np.float64)
    owner, length = runs.owners(), bottom - top
    area, *moments = (
        np.bincount(owner, length * weight, runs.mask_count)
        for weight in (1, x + 0.5, (top + bottom) / 2)
    )
    return np.column_stack(moments) / np.where(area > 0, area, np.nan)[:, None]


def perimeters(runs: Runs) -> Array:
    """The number of pixel edges between each mask and its background, holes included."""
    shifted = Runs(runs.rows + np.array([1, 0, 0], np.int32), runs.starts)
    exposed_left = Runs(*_native.intersect_masks(*runs, *shifted, True)).extents()[1]
    # Every row has as many right edges as left ones, and every run a top and a bottom.
    return 2 * (exposed_left + np.diff(runs.starts))


def rectangles(runs: Runs) -> Array:
    """The length and width of each mask's minimum-area rectangle."""
    out = np.empty((runs.mask_count, 2))
    _native.mask_rectangles(*runs, out)
    return out


def rectangle_corners_of(runs: Runs) -> Array:
    """The (n, 4, 2) corners of that rectangle. They are zeros for an empty mask."""
    x, top, bottom = runs.rows.T
    pixel_corners = np.column_stack([x, top, x + 1, top, x + 1, bottom, x, bottom])
    return rectangle_corners(smallest_rectangles(pixel_corners.reshape(-1, 2), 4 * runs.starts))


def components(runs: Runs, diagonal: bool) -> tuple[Runs, Array]:
    """The connected parts, in the order of their first runs, and the mask that each is from."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    x, top, bottom = runs.rows.T
    owner, count = runs.owners(), len(x)
    # One rising number line for all columns of all masks, on which each run is an interval.
    span = MAX_SIDE + 2
    step = np.diff(x, prepend=0).clip(0, 2) + 2 * (np.diff(owner, prepend=0) > 0)
    column = np.cumsum(step, dtype=np.int64) * span
    first = np.searchsorted(column + bottom, column + span + top - diagonal, "right")
    past = np.searchsorted(column + top, column + span + bottom + diagonal)
    right, left = spread(first, past - first)
    links = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    labels = connected_components(links, directed=False)[1]
    _, first_run, labels = np.unique(labels, return_index=True, return_inverse=True)
    leader = first_run[labels]
    leaders, sizes = np.unique(leader, return_counts=True)
    return Runs(runs.rows[np.argsort(leader, kind="stable")], offsets_of(sizes)), owner[leaders]
