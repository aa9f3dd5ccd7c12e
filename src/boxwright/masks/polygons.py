"""Polygons to runs and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, as_numbers, offsets_of
from boxwright.errors import InputError
from boxwright.masks.runs import Runs, from_columns, united

# Tracing takes about ten bytes for each column of a mask times each row where its outline turns.
MAX_TRACED_CELLS = 400_000_000


def from_polygons(polygons: Sequence[Any], image_shape: tuple[int, int]) -> Runs:
    """One mask per item: a ring, or a list of parts. A part is a ring, or `[outline, *holes]`."""
    masks = [[_listed(part) for part in _listed(item)] for item in polygons]
    parts = [part for mask in masks for part in mask]
    rings = [as_ring(ring) for part in parts for ring in part]
    filled = Runs(
        *_native.fill_polygons(
            np.concatenate([np.empty((0, 2)), *rings], dtype=np.float64),
            offsets_of([len(ring) for ring in rings]),
            offsets_of([len(part) for part in parts]),
            *image_shape,
        )
    )
    counts = [len(mask) for mask in masks]
    if all(count == 1 for count in counts):
        return filled
    return united(filled, np.repeat(np.arange(len(masks)), counts), len(masks))


def as_ring(ring: Any) -> Array:
    """(k, 2) points, from that or from a flat list x1, y1, x2, y2, ..."""
    points = as_numbers(ring, "a polygon")
    if points.shape[1:] not in ((), (2,), (1, 2)) or points.size % 2:
        raise InputError(f"a polygon must be pairs of x, y, not of shape {points.shape}")
    return points.reshape(-1, 2)


def _listed(item: Any) -> Sequence[Any]:
    """`[item]` if it is one ring, and otherwise the list that it is."""
    if not _is_list(item):
        raise InputError(f"a polygon must be a list of points, not {type(item).__name__}")
    if not len(item):
        return []
    first = item[0]
    is_ring = (
        not _is_list(first)
        or all(_is_list(point) and len(point) == 2 and not _is_list(point[0]) for point in item)
        or getattr(item, "shape", ())[1:] == (1, 2)  # One of OpenCV's contours.
    )
    return [item] if is_ring else item


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def to_polygons(rows: Array) -> list[list[Array]]:
    """One mask's 8-connected parts, each `[outline, *holes]`, running between the pixel centres."""
    import contourpy

    if not len(rows):
        return []
    # Only the rows and columns next to a change are traced; the others repeat their neighbours.
    x, top, bottom = rows.T
    xs, ys = (
        np.unique(np.concatenate(v))
        for v in ([x - 1, x, x + 1], [top - 1, top, bottom - 1, bottom])
    )
    if len(xs) * len(ys) > MAX_TRACED_CELLS:
        raise InputError(
            f"a mask's outline spans over {MAX_TRACED_CELLS:,} pixels: cut it in tiles"
        )
    small = from_columns(
        xs.searchsorted(x), ys.searchsorted(top), ys.searchsorted(bottom), 0 * x, 1
    )
    tracer = contourpy.contour_generator(
        z=small.dense(0, 0, len(xs), len(ys))[0], fill_type=contourpy.FillType.OuterOffset
    )
    # Just under a half, so that pixels which meet at a corner are one part.
    points, offsets = tracer.filled(0.499, 2)[:2]

    def in_image(ring: Array) -> Array:
        halves = np.round(ring[:-1] * 2) / 2
        axes = [np.interp(halves[:, i], np.arange(len(v)), v) for i, v in enumerate((xs, ys))]
        return _corners_only(np.column_stack(axes) + 0.5)

    return [
        [in_image(ring) for ring in np.split(np.asarray(part), np.asarray(starts)[1:-1])]
        for part, starts in zip(points, offsets, strict=True)
    ]


def _corners_only(ring: Array) -> Array:
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return ring[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]]
