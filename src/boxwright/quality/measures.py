"""Measures of an image that follow the camera and the lamp, and not what the part looks like.

`native/kernels/quality.cpp` takes them from patches of 16 by 16 pixels: one for each 400 pixels and
at least 512, at places that depend only on the image's size. Grey is (R + 2G + B) / 4. Levels and
colours are read at the patches' corners. The darkest and the brightest 0.5% are passed over.

Noise comes from the second differences along each patch's quietest line, at the lower quartile of
the patches that are not cut off at black or white.

Sharpness is the steepest steps over the heights of each patch's middle row, middle column and
diagonals, each summed as fourth powers. So strong edges decide, and neither their number nor the
brightness matters. A median of three first removes stuck pixels, and what noise and rounding could
have made is taken off each step.

References:
    "The Unreasonable Effectiveness of Quasirandom Sequences", 2018, for the places of the patches.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.bayer import Mosaic, Pixels, for_kernel
from boxwright.media.pixels import checked_image

# The side of the patches that are sampled. Nothing smaller can be measured.
MIN_SIDE = 16
# The most patches that are sampled, unless a recipe states another number.
DEFAULT_PATCHES = 4096
# A few hot pixels over white are no sign of another pixel format. This share of the image is.
_MOST_OVER_WHITE = 0.005


@dataclass(frozen=True)
class ImageMeasures:
    """What one image, or one box in it, shows of the camera and the lamp. All are percentages.

    Attributes:
        brightness: the level of the bright areas, in % of white. 15% of the image is over it.
        black_level: the level of the darkest areas, in % of white. Haze and glare raise it.
        contrast: from the darkest areas to the brightest, in % of white.
        sharpness_horizontal: how much of a strong edge's height is climbed in one pixel, going
            along a row. A perfect edge has 100, and one that is spread over four pixels has 25.
        sharpness_vertical: the same, going down a column.
        sharpness_falling: the same, going down and to the right.
        sharpness_rising: the same, going up and to the right.
        noise: the standard deviation of the grain in even areas, in % of white.
        red: the red channel's share of all three. A grey image has 33.33.
        blue: the blue channel's share.
        saturation: how far a pixel's weakest channel is under its strongest. A grey image has 0.
    """

    brightness: float
    black_level: float
    contrast: float
    sharpness_horizontal: float
    sharpness_vertical: float
    sharpness_falling: float
    sharpness_rising: float
    noise: float
    red: float
    blue: float
    saturation: float

    def as_json(self) -> dict[str, float]:
        """Each measure by its name."""
        return dict(vars(self))


MEASURES = tuple(field.name for field in fields(ImageMeasures))


def measure_image(
    pixels: Pixels,
    *,
    bits: int | None = None,
    box: Sequence[float] | None = None,
    patches: int = DEFAULT_PATCHES,
) -> ImageMeasures:
    """Measure exposure, contrast, sharpness, noise and colour.

    Args:
        pixels: grey or RGB, of 8 or 16 bits.
        bits: the depth of 16-bit pixels, such as 12. Without it, white is 65535. It is never
            guessed from the image, since a dim lamp would then look like a smaller depth.
        box: `x1, y1, x2, y2` of the only part to measure. It must lie within the image.
        patches: the most patches to sample.

    >>> stripes = np.tile(np.repeat(np.uint8([51, 204]), 20), (64, 2))
    >>> measures = measure_image(stripes)
    >>> measures.brightness, measures.contrast, measures.sharpness_horizontal
    (80.0, 60.0, 100.0)
    """
    pixels = pixels if isinstance(pixels, Mosaic) else measurable(pixels)
    white = white_of(pixels, bits)
    if box is not None:
        pixels = _cropped(pixels, box)
    shares = np.empty(len(MEASURES) + 1)
    _native.measure_quality(*for_sampling(pixels), white, patches, shares)
    if shares[-1] > _MOST_OVER_WHITE:
        raise InputError(
            f"the image has values over {white}, so it has more than {bits} bits. "
            "Check the camera's pixel format"
        )
    return ImageMeasures(*(shares[:-1] * 100).round(2).tolist())


def for_sampling(pixels: Pixels) -> tuple[Array, int]:
    """Return the image as the kernels take it, or raise if it is tiny."""
    height, width = pixels.shape[:2]
    if min(width, height) < MIN_SIDE:
        raise InputError(
            f"{width}x{height} pixels are too few to measure. Each side needs {MIN_SIDE}"
        )
    return for_kernel(pixels)


def measurable(image: Array) -> Array:
    """Return the image as (H, W) or (H, W, 3), or raise if it is not of 8 or 16 bits."""
    pixels = checked_image(image)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"only uint8 and uint16 images can be measured, not {pixels.dtype}")
    return pixels


def white_of(pixels: Pixels, bits: int | None) -> int:
    """The value that stands for white. `bits` counts only for 16-bit pixels, as for a model."""
    if bits is not None and not 1 <= bits <= 16:
        raise InputError(f"bits is {bits}. Give a whole number from 1 to 16")
    if pixels.dtype == np.uint8:
        return 255
    return 2 ** (bits or 16) - 1


def _cropped(pixels: Pixels, box: Sequence[float]) -> Array:
    """Every pixel that the box touches."""
    x1, y1, x2, y2 = box
    height, width = pixels.shape[:2]
    if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
        raise InputError(
            f"the box [{x1:g}, {y1:g}, {x2:g}, {y2:g}] is not within the {width}x{height} image"
        )
    return pixels[math.floor(y1) : math.ceil(y2), math.floor(x1) : math.ceil(x2)]
