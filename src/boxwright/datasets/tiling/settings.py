"""`Tiling`: how a training set is cut into tiles, and how its tiles are named."""

import os
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from boxwright.arrays import as_integers, as_size
from boxwright.boxes.tile_grid import DEFAULT_OVERLAP, most_overlap
from boxwright.errors import InputError

# Most tiles of a large frame show nothing, and all of them would drown out the defects.
DEFAULT_EMPTY_SHARE = 0.2

# Long names are shortened when they are written, and that must not cost a tile its position.
_LONGEST_STEM_BYTES = 90
_TILE_ENDING = re.compile(r"__tile_\d+_\d+.*")


@dataclass(frozen=True)
class Tiling:
    """The grid, the share of empty tiles to keep, and the seed that picks them."""

    tile_wh: tuple[int, int]
    overlap_xy: tuple[int, int]
    empty_share: float
    seed: int

    @classmethod
    def from_arguments(
        cls,
        tile: int | tuple[int, int] | None,
        overlap: int | tuple[int, int] | None,
        empty_tiles: float | None,
        seed: int,
    ) -> Self | None:
        """Check the arguments of `export_dataset`. Return None if they ask for no tiles."""
        if tile is None:
            if overlap is not None or empty_tiles is not None:
                raise InputError("--overlap and --empty-tiles are for tiles: add --tile")
            return None
        tile_wh = as_size(_as_pair(tile, "tile"), "tile")
        overlap_xy = _as_pair(_default_overlap(tile_wh) if overlap is None else overlap, "overlap")
        for shared, side in zip(overlap_xy, tile_wh, strict=True):
            if not 0 <= shared <= most_overlap(side):
                raise InputError(
                    f"the overlap must be from 0 to {most_overlap(side)}, "
                    "three quarters of the tile"
                )
        empty_share = DEFAULT_EMPTY_SHARE if empty_tiles is None else empty_tiles
        if not 0 <= empty_share <= 1:
            raise InputError(
                f"--empty-tiles is a share from 0 to 1, such as 0.2, not {empty_share}"
            )
        if seed < 0:
            raise InputError("a seed is 0 or more")
        return cls(tile_wh, overlap_xy, empty_share, seed)


def tile_path(image_path: str, x: int, y: int) -> str:
    """Name the tile whose top left corner is at x, y. There is no such file until it is exported.

    >>> tile_path("part_7.jpg", 576, 0)
    'part_7__tile_576_0.png'
    """
    folder, name = os.path.split(image_path)
    stem = os.fsencode(os.path.splitext(name)[0])[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    return os.path.join(folder, f"{stem}__tile_{x}_{y}.png")


def image_of_tile(path: str) -> str | None:
    """Return the stem of the image that a tile was cut from, or None for any other file.

    >>> image_of_tile("train/part_7__tile_576_0.png"), image_of_tile("part_7.png")
    ('part_7', None)
    """
    stem, endings = _TILE_ENDING.subn("", os.path.basename(path))
    return stem if endings else None


def _default_overlap(tile_wh: tuple[int, int]) -> int:
    """That of `detect`, or a quarter of a tile that is too small for it."""
    if most_overlap(min(tile_wh)) >= DEFAULT_OVERLAP:
        return DEFAULT_OVERLAP
    return min(tile_wh) // 4


def _as_pair(value: int | tuple[int, int], name: str) -> tuple[int, int]:
    numbers = as_integers([value, value] if np.isscalar(value) else value, name)
    if numbers.shape != (2,):
        raise InputError(f"{name} must be a number of pixels, or two: across and down")
    return int(numbers[0]), int(numbers[1])
