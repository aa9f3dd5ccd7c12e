"""`MapReader`: what the readers of maps and scores have in common."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from boxwright.arrays import Array
from boxwright.masks.encode import from_windows
from boxwright.masks.map_grid import MapGrid
from boxwright.masks.regions import Regions
from boxwright.models.prepare import Placement

# The level of a score that is about the whole frame, and has no outline of its own.
NO_LEVEL = np.inf


class MapReader(Protocol):
    """Turns one image's outputs into regions. How was settled at load, and no frame changes it."""

    @property
    def class_names(self) -> tuple[str, ...]:
        """By id, without the background."""

    def read(self, outputs: Mapping[str, Array], placement: Placement, least: float) -> Regions:
        """Find at least the regions that score `least`, in the image's pixels."""

    def as_json(self) -> dict[str, Any]:
        """The settings `activation`, `background` and `mask_level`, as they are in effect."""

    def __str__(self) -> str:
        """Say how the outputs are read."""


def grid_of(map_shape: tuple[int, ...], placement: Placement) -> MapGrid:
    """Lay the image on a map that covers the network's input. Padding is left out."""
    (left, top), (width, height) = placement.corner, placement.inner_wh
    cells = np.array(map_shape[-2:][::-1] * 2)
    window = np.array([left, top, left + width, top + height]) * cells / (placement.input_wh * 2)
    return MapGrid.of(tuple(window.tolist()), placement.image_wh[::-1])


def over_whole_frame(scores: Array, class_id: Array, placement: Placement) -> Regions:
    """Make a region of all the image's pixels for each score."""
    windows = np.tile([0, 0, *placement.image_wh], (len(scores), 1))
    return Regions.of(from_windows(windows), scores, class_id, NO_LEVEL)
