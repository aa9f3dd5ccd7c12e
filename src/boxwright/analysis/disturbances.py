"""Worsening an image as a failing lamp, lens or camera would.

Each function takes grey or RGB pixels of 8 or 16 bits and returns a new image of the same shape
and type. A strength of 0 changes nothing. `bits` is the depth of 16-bit pixels, such as 12;
without it, white is 65535.

>>> import numpy as np
>>> dimmer(np.full((1, 2), 200, np.uint8), 0.25).tolist()
[[150, 150]]
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.inspection.fitness.measures import measurable, white_of

# Past this, no image shows anything, and blurring only takes longer.
_MAX_BLUR_PIXELS = 200
# A path of motion is drawn as this many points to a pixel.
_POINTS_PER_PIXEL = 16


def dimmer(pixels: Array, strength: float, *, bits: int | None = None) -> Array:
    """Take away a share of the light: 0.3 leaves the lamp at 70%."""
    _check_strength(strength, 1)
    return _rounded(_as_floats(pixels) * (1 - strength), pixels, bits)


def brighter(pixels: Array, strength: float, *, bits: int | None = None) -> Array:
    """Add a share of the light: 1 doubles it. What passes white is cut off."""
    _check_strength(strength, 1000)
    return _rounded(_as_floats(pixels) * (1 + strength), pixels, bits)


def haze(pixels: Array, strength: float, *, bits: int | None = None) -> Array:
    """Mix in a share of even light, as a misted lens does: at 1, nothing else is left.

    The veil is as bright as the image's own bright areas, so haze is not mere overexposure.
    """
    _check_strength(strength, 1)
    values = _as_floats(pixels)
    veil = float(np.percentile(values[::4, ::4], 90))
    return _rounded(values * (1 - strength) + veil * strength, pixels, bits)


def defocus(pixels: Array, strength: float, *, bits: int | None = None) -> Array:
    """Blur in all directions, by a Gaussian whose sigma is `strength` pixels."""
    _check_strength(strength, _MAX_BLUR_PIXELS)
    blurred = ndimage.gaussian_filter(_as_floats(pixels), strength, axes=(0, 1))
    return _rounded(blurred, pixels, bits)


def motion(pixels: Array, strength: float, *, angle: float = 0, bits: int | None = None) -> Array:
    """Smear as if the part moved `strength` pixels during the exposure.

    `angle` is in degrees, clockwise on the screen: 0 is along the rows, and 90 down the columns.
    """
    _check_strength(strength, _MAX_BLUR_PIXELS)
    values = _as_floats(pixels)
    kernel = _path_kernel(strength, angle)
    if values.ndim == 3:
        kernel = kernel[:, :, None]
    return _rounded(ndimage.correlate(values, kernel), pixels, bits)


def noise(pixels: Array, strength: float, *, seed: int = 0, bits: int | None = None) -> Array:
    """Add Gaussian noise to each channel, with a sigma of `strength` percent of white."""
    _check_strength(strength, 1000)
    values = _as_floats(pixels)
    sigma = strength / 100 * white_of(pixels, bits)
    grain = np.random.default_rng(seed).standard_normal(values.shape, np.float32)
    return _rounded(values + grain * sigma, pixels, bits)


@dataclass(frozen=True)
class Disturbance:
    """One way to worsen an image, with strengths from barely visible to ruinous."""

    function: Callable[..., Array]
    unit: str
    strengths: tuple[float, ...]

    def apply(
        self, pixels: Array, strength: float, *, seed: int = 0, bits: int | None = None
    ) -> Array:
        """Worsen the image. The seed chooses the noise, and the angle of the motion."""
        if self.function is noise:
            return noise(pixels, strength, seed=seed, bits=bits)
        if self.function is motion:
            angle = np.random.default_rng(seed).uniform(0, 180)
            return motion(pixels, strength, angle=angle, bits=bits)
        return self.function(pixels, strength, bits=bits)


_SHARES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9)
DISTURBANCES = {
    "dimmer": Disturbance(dimmer, "share of the light lost", _SHARES),
    "brighter": Disturbance(brighter, "share of light added", (0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 4)),
    "haze": Disturbance(haze, "share of even light", _SHARES),
    "defocus": Disturbance(defocus, "sigma in pixels", (0.3, 0.4, 0.5, 0.7, 1, 1.5, 2, 3, 5, 8)),
    "motion": Disturbance(motion, "pixels moved", (0.5, 1, 1.5, 2, 3, 5, 8, 12, 20)),
    "noise": Disturbance(noise, "sigma in % of white", (0.2, 0.5, 1, 1.5, 2, 3, 5, 10, 20)),
}


def _path_kernel(length: float, angle: float) -> Array:
    """The share of the exposure that a straight path spends on each pixel around its middle."""
    along = np.linspace(-length / 2, length / 2, math.ceil(length * _POINTS_PER_PIXEL) + 1)
    reach = math.ceil(length / 2)
    offsets = np.arange(-reach, reach + 1)[:, None]
    x = along * math.cos(math.radians(angle))
    y = along * math.sin(math.radians(angle))
    # Each point is shared among the four pixels around it.
    column_shares = np.maximum(1 - np.abs(offsets - x), 0)
    row_shares = np.maximum(1 - np.abs(offsets - y), 0)
    return row_shares @ column_shares.T / len(along)


def _check_strength(strength: float, most: float) -> None:
    if not 0 <= strength <= most:
        raise InputError(f"strength is {strength}. Give a number from 0 to {most}")


def _as_floats(pixels: Array) -> Array:
    return measurable(pixels).astype(np.float32)


def _rounded(values: Array, original: Array, bits: int | None) -> Array:
    whole = np.rint(values).clip(0, white_of(original, bits))
    return whole.astype(original.dtype).reshape(original.shape)
