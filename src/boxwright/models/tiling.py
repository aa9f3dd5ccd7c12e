"""Laying tiles over a frame, with the sizes that a user gave."""

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.tile_grid import most_overlap, tile_windows
from boxwright.errors import InputError


def tiles_over(image: Array, tile_wh: tuple[int, int], overlap: int | tuple[int, int]) -> Array:
    """Give x1, y1, x2, y2 of each tile, row by row."""
    height, width = image.shape[:2]
    return tile_windows((width, height), tile_wh, checked_overlap(tile_wh, overlap))


def cut_into(image: Array, tiles: Array) -> list[Array]:
    """Give a view of the image for each tile."""
    return [image[y1:y2, x1:x2] for x1, y1, x2, y2 in tiles.tolist()]


def checked_overlap(tile_wh: tuple[int, int], overlap: int | tuple[int, int]) -> tuple[int, int]:
    """Give the overlap across and down. Raise unless tiles of this size can share so much."""
    across, down = across_and_down(overlap, "overlap").tolist()
    most_across, most_down = map(most_overlap, tile_wh)
    if not (0 <= across <= most_across and 0 <= down <= most_down):
        most = f"{most_across} across and {most_down} down"
        if across == down:
            most = str(min(most_across, most_down))
        raise InputError(f"the overlap must be from 0 to {most}, three quarters of the tile")
    return int(across), int(down)


def across_and_down(value: int | tuple[int, int], name: str) -> Array:
    """Give two numbers for a size that may have been given as one."""
    numbers = as_numbers(value, name)
    if numbers.shape not in ((), (1,), (2,)):
        raise InputError(f"{name} must be one number, or two for across and down, not {value!r}")
    return np.broadcast_to(numbers, 2)
