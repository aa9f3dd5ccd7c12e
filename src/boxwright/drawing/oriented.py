"""The outlines of oriented boxes."""

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.oriented import in_ring_order
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE


def outline_masks(corners: Array, thickness: int, image_shape: tuple[int, int]) -> CompactMask:
    """The pixels of a line around each box. It lies outside, and so hides no thin defect."""
    starts = in_ring_order(corners.clip(-16 * MAX_SIDE, 16 * MAX_SIDE))
    ends = np.roll(starts, -1, axis=1)
    lengths = np.linalg.norm(ends - starts, axis=2, keepdims=True)
    # An edge without length gets a direction too, so that a box that is a point shows as a dot.
    along = np.where(lengths > 0, (ends - starts) / np.maximum(lengths, 1e-300), (1, 0)) * thickness
    outward = along[..., ::-1] * (1, -1)
    before, after = starts - along, ends  # Each strip also fills the corner that it starts at.
    strips = np.stack([before, before + outward, after + outward, after], axis=2)
    return CompactMask.from_polygons([list(edges) for edges in strips], image_shape)
