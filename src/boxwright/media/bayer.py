"""Colour from the raw frames of a sensor with a Bayer filter."""

import re
from typing import Any, TypeAlias

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.pixels import checked_image

# Each names the colours of the top-left 2x2 pixels, row by row.
BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
_NOT_RAW = -1

# GenICam names a pattern by its first two pixels, and adds the depth and any packing.
_GENICAM_NAME = re.compile(r"BAYER[ _]?(RG|BG|GR|GB)(\d+(P|PACKED)?)?")


def bayer_pattern(name: str) -> str:
    """The one of `BAYER_PATTERNS` that a name stands for, in any letter case.

    >>> bayer_pattern("BayerRG8"), bayer_pattern("gbrg")
    ('RGGB', 'GBRG')
    """
    spelling = str(name).strip().upper()
    genicam = _GENICAM_NAME.fullmatch(spelling)
    for pattern in BAYER_PATTERNS:
        if spelling == pattern or (genicam and pattern.startswith(genicam[1])):
            return pattern
    raise InputError(
        f"{name!r} is not a Bayer pattern. Give the colours of the top-left 2x2 pixels "
        f"({', '.join(BAYER_PATTERNS)}), or the camera's pixel format, such as BayerRG8"
    )


def demosaic(pixels: Array, pattern: str) -> Array:
    """(H, W, 3) RGB from an (H, W) mosaic of uint8 or uint16, at the same depth.

    A pixel keeps the colour that it measured. Its other two are the means of its neighbours'.

    >>> mosaic = np.array([[200, 100], [100, 50]], np.uint8)
    >>> demosaic(mosaic, "RGGB")[0, 0].tolist()
    [200, 100, 50]
    """
    return Mosaic(pixels, pattern).developed()


def mosaic_of(colour: Array, pattern: str) -> Array:
    """Return the raw frame that a sensor with this pattern gives of an RGB image.

    >>> mosaic_of(np.full((2, 2, 3), (200, 100, 50), np.uint8), "RGGB").tolist()
    [[200, 100], [100, 50]]
    """
    raw = np.empty(colour.shape[:2], colour.dtype)
    for place, letter in enumerate(bayer_pattern(pattern)):
        row, column = divmod(place, 2)
        raw[row::2, column::2] = colour[row::2, column::2, "RGB".index(letter)]
    return raw


class Mosaic:
    """A raw Bayer frame that stands for its RGB image, whose `shape` and `dtype` it has.

    The kernels that sample or shrink an image develop only the pixels that they read, and give
    exactly what they would for `demosaic`'s result. NumPy's functions develop all of it.

    >>> mosaic = Mosaic(np.array([[200, 100], [100, 50]], np.uint8), "RGGB")
    >>> mosaic.shape, mosaic[:1, 1:].tolist()
    ((2, 2, 3), [[[200, 100, 50]]])
    """

    def __init__(self, pixels: Array, pattern: str) -> None:
        self.pattern = bayer_pattern(pattern)
        self.raw = raw = checked_image(pixels)
        if raw.ndim == 3:
            raise InputError(
                "a raw Bayer frame has one channel, and this image is in colour already"
            )
        if raw.dtype not in (np.uint8, np.uint16):
            raise InputError(f"a raw Bayer frame must be uint8 or uint16, not {raw.dtype}")
        if min(raw.shape) < 2:
            raise InputError(f"a raw Bayer frame has at least 2x2 pixels, not shape {raw.shape}")
        self.shape: tuple[int, ...] = (*raw.shape, 3)
        self.dtype = raw.dtype

    def developed(self) -> Array:
        """Return the whole RGB image."""
        colour = np.empty(self.shape, self.dtype)
        _native.demosaic(*for_kernel(self), colour)
        return colour

    def max(self) -> int:
        """Return the RGB image's highest value. No mean is higher than what was measured."""
        return int(self.raw.max())

    def __getitem__(self, window: tuple[slice, slice]) -> Array:
        """Develop a window. Its margin of two pixels starts where the pattern does."""
        top, bottom, _ = window[0].indices(self.shape[0])
        left, right, _ = window[1].indices(self.shape[1])
        y, x = max(top // 2 * 2 - 2, 0), max(left // 2 * 2 - 2, 0)
        colour = demosaic(self.raw[y : bottom + 2, x : right + 2], self.pattern)
        return colour[top - y : bottom - y, left - x : right - x]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.developed(), dtype)


# An image that a kernel can sample.
Pixels: TypeAlias = Array | Mosaic


def checked_pixels(image: Pixels) -> Pixels:
    """Do what `checked_image` does, but leave a `Mosaic` raw."""
    return image if isinstance(image, Mosaic) else checked_image(image)


def for_kernel(image: Pixels) -> tuple[Array, int]:
    """Return (H, W, channels) with each row in one piece, and the place of red in the pattern."""
    if isinstance(image, Mosaic):
        return for_kernel(image.raw)[0], image.pattern.index("R")
    is_usable = image[0].flags.c_contiguous and image.flags.aligned
    return np.atleast_3d(image if is_usable else np.array(image, order="C")), _NOT_RAW
