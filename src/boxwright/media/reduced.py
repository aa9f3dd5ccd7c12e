"""Small pictures of large frames, at a small part of the cost of scaling them."""

from itertools import product

import numpy as np
import simplejpeg

from boxwright.arrays import Array
from boxwright.media.bayer import bayer_pattern, demosaic
from boxwright.media.pixels import to_8bit

_CELL = tuple(product((0, 1), (0, 1)))


def reduced(pixels: Array, side: int, bayer: str | None = None, *, smooth: bool = True) -> Array:
    """Give 8-bit grey or RGB pixels that are smaller by a whole factor, and about `side` long.

    Args:
        pixels: a frame, at any depth.
        side: the length that the longer side should come nearest to. A small frame keeps its size.
        bayer: the pattern, if the frame is a raw mosaic. Only what is shown gets its colour.
        smooth: each pixel is the mean of four. Without it, each is one of the frame's own.

    Examples:
        >>> reduced(np.zeros((2048, 2448), np.uint16), 1280, "RGGB").shape
        (1024, 1224, 3)
    """
    step = max(min(round(max(pixels.shape[:2]) / side), min(pixels.shape[:2]) // 2), 1)
    is_mosaic = pixels.ndim == 2 and pixels.dtype in (np.uint8, np.uint16) and min(pixels.shape) > 1
    if bayer is not None and is_mosaic:
        return to_8bit(demosaic(pixels, bayer) if step == 1 else _of_mosaic(pixels, step, bayer))
    if step == 1:
        return to_8bit(pixels)
    if pixels.ndim == 2:
        return to_8bit(_of_channel(pixels, step, smooth))
    # NumPy is several times as fast along rows as across three channels.
    channels = [_of_channel(pixels[:, :, channel], step, smooth) for channel in range(3)]
    return to_8bit(np.stack(channels, axis=2))


def as_jpeg(picture: Array, quality: int) -> bytes:
    """Encode 8-bit grey or RGB pixels without holding the GIL. No side may be over 65,500."""
    samples = np.ascontiguousarray(np.atleast_3d(picture))
    if picture.ndim == 2:
        return bytes(simplejpeg.encode_jpeg(samples, quality, "GRAY", "Gray"))
    # Full colour resolution keeps thin coloured lines crisp.
    return bytes(simplejpeg.encode_jpeg(samples, quality, "RGB", "444" if quality >= 90 else "420"))


def _of_mosaic(mosaic: Array, step: int, bayer: str) -> Array:
    cell = dict(zip(bayer_pattern(bayer), _CELL, strict=True))
    return np.stack([_every(mosaic, step + step % 2, *cell[colour]) for colour in "RGB"], axis=2)


def _of_channel(channel: Array, step: int, smooth: bool) -> Array:
    if not smooth or channel.dtype not in (np.uint8, np.uint16):
        return _every(channel, step, step // 2, step // 2)
    first, *others = (_every(channel, step, row, column) for row, column in _CELL)
    total: Array = first.astype(np.uint16 if channel.dtype == np.uint8 else np.uint32)
    for other in others:
        total += other
    return np.asarray(total >> 2, channel.dtype)


def _every(channel: Array, step: int, row: int, column: int) -> Array:
    """Take the pixel at one place in each whole square of `step` pixels."""
    height, width = (length - length % step for length in channel.shape)
    return channel[row:height:step, column:width:step]
