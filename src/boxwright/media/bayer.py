"""Colour from the raw frames of a sensor with a Bayer filter."""

import re

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.pixels import checked_image

# Each names the colours of the top-left 2x2 pixels, row by row.
BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")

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
    red_row, red_column = divmod(bayer_pattern(pattern).index("R"), 2)
    mosaic = checked_image(pixels)
    if mosaic.ndim == 3:
        raise InputError("a raw Bayer frame has one channel, and this image is in colour already")
    if mosaic.dtype not in (np.uint8, np.uint16):
        raise InputError(f"a raw Bayer frame must be uint8 or uint16, not {mosaic.dtype}")
    if min(mosaic.shape) < 2:
        raise InputError(f"a raw Bayer frame has at least 2x2 pixels, not shape {mosaic.shape}")
    colour = np.empty((*mosaic.shape, 3), mosaic.dtype)
    _native.demosaic(np.require(mosaic, requirements=["C", "A"]), red_row, red_column, colour)
    return colour
