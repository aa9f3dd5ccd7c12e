"""The grid of tiles over an image: the same for running a model, training it and giving advice."""

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError

DEFAULT_OVERLAP = 64
MAX_TILES = 100_000


def tile_spans(length: int, tile: int, overlap: int) -> list[tuple[int, int]]:
    """Return where each tile starts and ends along one side of an image.

    All tiles have the full size, so the last one is moved back to end at the edge. Only an image
    that is smaller than a tile gives a shorter one.

    >>> tile_spans(100, 40, 8)
    [(0, 40), (32, 72), (60, 100)]
    """
    starts = [*range(0, length - tile, tile - overlap), max(length - tile, 0)]
    return [(start, min(start + tile, length)) for start in starts]


def tile_windows(
    image_wh: tuple[int, int], tile_wh: tuple[int, int], overlap_xy: tuple[int, int]
) -> Array:
    """Return x1, y1, x2, y2 of every tile, row by row.

    >>> tile_windows((60, 30), (40, 40), (8, 8)).tolist()
    [[0, 0, 40, 30], [20, 0, 60, 30]]
    """
    columns = tile_spans(image_wh[0], tile_wh[0], overlap_xy[0])
    rows = tile_spans(image_wh[1], tile_wh[1], overlap_xy[1])
    if len(columns) * len(rows) > MAX_TILES:
        raise InputError(f"that would be over {MAX_TILES:,} tiles: use larger ones")
    return np.array([(x1, y1, x2, y2) for y1, y2 in rows for x1, x2 in columns])


def most_overlap(tile_side: int) -> int:
    """Return the most pixels that two tiles may share: three quarters of their side."""
    return tile_side * 3 // 4


def tile_flags(tile_wh: tuple[int, int], overlap_xy: tuple[int, int]) -> str:
    """Spell a grid as the flags of a command.

    >>> tile_flags((640, 480), (64, 64))
    '--tile 640x480 --overlap 64'
    """
    across, down = overlap_xy
    overlap = str(across) if across == down else f"{across}x{down}"
    return f"--tile {tile_wh[0]}x{tile_wh[1]} --overlap {overlap}"
