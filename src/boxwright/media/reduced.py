"""Small pictures of large frames, at a small part of the cost of scaling them."""

from itertools import product

import numpy as np
import simplejpeg

from boxwright.arrays import Array
from boxwright.media.bayer import bayer_pattern, demosaic
from boxwright.media.pixels import to_8bit


def reduced(pixels: Array, side: int, bayer: str | None = None, *, smooth: bool = True) -> Array:
    """Give 8-bit grey or RGB pixels that are smaller by a whole factor, and about `side` long.

    Args:
        pixels: a frame, at any depth.
        side: the length that the longer side should come nearest to. A small frame keeps its size.
        bayer: the pattern, if the frame is a raw mosaic. Only what is shown gets its colour.
        smooth: each pixel is the mean of two on a diagonal, so that thin lines show. Without it,
            each is one of the frame's own.

    Examples:
        >>> reduced(np.zeros((2048, 2448), np.uint16), 1280, "RGGB").shape
        (1024, 1224, 3)
    """
    step = max(min(round(max(pixels.shape[:2]) / side), min(pixels.shape[:2]) // 2), 1)
    is_mosaic = pixels.ndim == 2 and pixels.dtype in (np.uint8, np.uint16) and min(pixels.shape) > 1
    if bayer is not None and is_mosaic:
        if step == 1:
            return to_8bit(demosaic(pixels, bayer))
        return to_8bit(_of_mosaic(pixels, step + step % 2, bayer))
    if step == 1:
        return to_8bit(pixels)
    height, width = (length - length % step for length in pixels.shape[:2])
    middle = step // 2
    rows = pixels[middle:height:step, middle:width]
    if smooth and pixels.dtype in (np.uint8, np.uint16):
        rows = (rows >> 1) + (pixels[:height:step, : width - middle] >> 1)
    if pixels.ndim == 2:
        return to_8bit(rows[:, ::step])
    # NumPy is several times as fast along rows as across three channels.
    return to_8bit(np.stack([rows[:, ::step, channel] for channel in range(3)], axis=2))


def as_jpeg(picture: Array, quality: int) -> bytes:
    """Encode 8-bit grey or RGB pixels without holding the GIL. No side may be over 65,500."""
    samples = np.ascontiguousarray(np.atleast_3d(picture))
    if picture.ndim == 2:
        return bytes(simplejpeg.encode_jpeg(samples, quality, "GRAY", "Gray"))
    # Full colour resolution keeps thin coloured lines crisp.
    return bytes(simplejpeg.encode_jpeg(samples, quality, "RGB", "444" if quality >= 90 else "420"))


def _of_mosaic(mosaic: Array, step: int, bayer: str) -> Array:
    """Take the colours of one cell of the filter in each square of `step` pixels, which is even."""
    height, width = (length - length % step for length in mosaic.shape)
    cell = dict(zip(bayer_pattern(bayer), product((0, 1), (0, 1)), strict=True))
    places = (cell[colour] for colour in "RGB")
    return np.stack([mosaic[y:height:step, x:width:step] for y, x in places], axis=2)
