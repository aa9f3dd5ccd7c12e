"""What an upright window, such as an image or a tile, shows of an oriented box."""

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.oriented import in_ring_order, rectangle_at, rectangle_corners, rectangles_of


def cropped(corners: Array, window: Array) -> Array | None:
    """Four corners within the window x1, y1, x2, y2, or None if it shows nothing of the box.

    A visible part that has four corners is kept exactly. Around any other goes a rectangle at the
    box's own angle, and those of its corners that lie outside move to the window's edge.
    """
    if (corners >= window[:2]).all() and (corners <= window[2:]).all():
        return corners
    visible = in_ring_order(corners[None])[0]
    for axis in (0, 1):
        visible = _one_side(visible, axis, window[axis], 1)
        visible = _one_side(visible, axis, window[axis + 2], -1)
    if len(visible) < 3:
        return None
    if len(visible) != 4:
        angle = rectangles_of(corners[None])[0, 4]
        visible = rectangle_corners(np.array([rectangle_at(angle, visible)]))[0]
    return visible.clip(window[:2], window[2:])


def _one_side(ring: Array, axis: int, edge: float, side: int) -> Array:
    """The part of a convex ring that lies beyond `edge`, in the direction of `side`."""
    depths = (ring[:, axis] - edge) * side
    kept = []
    for here in range(len(ring)):
        following = (here + 1) % len(ring)
        if depths[here] >= 0:
            kept.append(ring[here])
        if depths[here] * depths[following] < 0:
            share = depths[here] / (depths[here] - depths[following])
            kept.append(ring[here] + share * (ring[following] - ring[here]))
    return np.reshape(kept, (-1, 2))


def cropped_to_images(corners: Array, size_wh: Array) -> Array:
    """Crop each box to its own image. One that lies wholly outside is left without area."""
    limits = size_wh[:, None]
    inside = corners.clip(0, limits)
    for row in np.flatnonzero((inside != corners).any(axis=(1, 2))).tolist():
        visible = cropped(corners[row], np.array([0, 0, *size_wh[row]]))
        inside[row] = inside[row, 0] if visible is None else visible
    return np.asarray(inside)
