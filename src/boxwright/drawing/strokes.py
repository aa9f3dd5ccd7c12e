"""Drawing lines through points."""

import itertools

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.drawing.draw import draw_masks, pen_sizes
from boxwright.drawing.text import Color
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE


def stroke(canvas: Array, paths: list[Array], colors: list[Color], bgr: bool = False) -> None:
    """Draw each path in its colour. Each stretch is a thin rectangle, and each path one mask."""
    half_width = max(pen_sizes(canvas)[0] / 2, 1)
    outlines = []
    for path in paths:
        stretches = itertools.pairwise(path.clip(-MAX_SIDE, MAX_SIDE))
        outlines.append([_rectangle(start, end, half_width) for start, end in stretches])
    masks = CompactMask.from_polygons(outlines, (canvas.shape[0], canvas.shape[1]))
    strokes = Detections(masks.xyxy, data={"color": np.reshape(colors, (-1, 3))}, mask=masks)
    draw_masks(canvas, strokes, 1, bgr=bgr, out=canvas)


def _rectangle(start: Array, end: Array, half_width: float) -> Array:
    """It reaches a little past both ends, so that the corners of a path are filled."""
    along = (end - start) * half_width / (np.hypot(*(end - start)) or 1)
    across = np.array([along[1], -along[0]])
    before, after = start - along, end + along
    return np.array([before + across, before - across, after - across, after + across])
