"""`outer_edges`: the first and the last strong edge along a line, to a fraction of a pixel."""

from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.pixels import checked_image

_KERNEL_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


def outer_edges(image: Array, start_xy: Any, end_xy: Any) -> Array | None:
    """Find where a line crosses its first and its last strong edge.

    Both points lie on the line. So their distance is the width along the line: one that crosses a
    gap 10 degrees off square measures 1.5% more than the gap.

    Args:
        image: grey or RGB, of any depth.
        start_xy: where the line starts, in continuous pixels.
        end_xy: where it ends.

    Returns:
        The two points as rows of x, y, in the line's order. None if there is no clear pair: the
            line leaves the image, ends on an edge or grazes one, or its edges are lost in noise,
            blurred into each other, or hard to tell from a fainter one further out.

    Notes:
        An edge lies where the brightness changes fastest. It is followed for up to 8 pixels on each
        side of the line, which averages noise away and allows for a bend. It is strong if it is 30%
        as steep as the steepest. There is no answer if an edge further out is 20% to 30% as steep,
        or if the line meets an edge at over 70 degrees off square. A gap needs about 5 pixels, and
        4.5 times the blur's standard deviation.

    Examples:
        >>> image = np.full((40, 100), 200, np.uint8)
        >>> image[:, 30:50], image[:, 50] = 40, 120
        >>> outer_edges(image, (10, 20), (90, 20)).round(1).tolist()
        [[30.0, 20.0], [50.5, 20.0]]
        >>> outer_edges(image, (10, 20), (40, 20)) is None
        True
    """
    pixels = checked_image(image)
    try:
        (x1, y1), (x2, y2) = map(float, start_xy), map(float, end_xy)
    except (TypeError, ValueError):
        raise InputError("`start_xy` and `end_xy` must each be two numbers") from None
    if pixels.dtype not in _KERNEL_TYPES:
        pixels = pixels.astype(np.float32)
    points = np.empty((2, 2))
    channels = pixels if pixels.ndim == 3 else pixels[:, :, None]
    return points if _native.outer_edges(channels, x1, y1, x2, y2, points) else None
