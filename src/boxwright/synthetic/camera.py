"""A simulated camera over a belt of synthetic plates. It is written as a user's own would be."""

from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.sources.cameras.camera import Camera
from boxwright.synthetic.plates import CLASS_NAMES, plate

_BAD_SHARE = 0.2
_CLASS_ODDS = (0.5, 0.3, 0.2)
_LIGHT = np.array([1.0, 1.0, 1.02])
_FLICKER = 0.03


class Shot(NamedTuple):
    """An image of a plate, and the class of each defect that the plate really has."""

    image: Array
    defects: list[int]


def shoot(seed: int, number: int, lamp: float = 1.0) -> Shot:
    """Photograph one plate of a seed's endless series. The lamp changes nothing but the light."""
    rng = np.random.default_rng([seed, number])
    count = 1 + rng.poisson(0.5) if rng.random() < _BAD_SHARE else 0
    defects = rng.choice(len(CLASS_NAMES), count, p=_CLASS_ODDS).tolist()
    light = _LIGHT * lamp * rng.uniform(1 - _FLICKER, 1 + _FLICKER)
    return Shot(plate(rng, light, defects)[0], defects)


class PlateCamera(Camera):
    """Sees the next plate at every trigger. About one in five is bad.

    Attributes:
        lamp: the lamp's brightness, from 0 for off to 1 for full.
    """

    name = "top"

    def __init__(self, seed: int) -> None:
        self.lamp = 1.0
        self._seed = seed
        self._plates = 0

    def set_lamp(self, brightness: float) -> None:
        """Dim or raise the lamp for the plates that follow."""
        self.lamp = brightness

    def capture(self, timeout: float) -> Array:
        """Make the image of the next plate."""
        self._plates += 1
        return shoot(self._seed, self._plates, self.lamp).image
