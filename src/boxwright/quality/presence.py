"""Measures of whether the part is there and wholly in view, taken on a thumbnail of the image.

A thumbnail is a grid of small spots, and each three by three of them make a cell. A variation model
holds the values that ordinary images have in each cell.

A spot is 8 by 2 pixels. Its detail is the difference between its two rows, and between its two
halves. Noise counts for little in that, since a sensor adds noise behind a smear. The cells are
shifted to where their grey is most like the usual, and what all cells then share, as from a
slightly brighter lamp, is taken off.

References:
    MVTec, HALCON operator reference, `prepare_variation_model`: the same two threshold images,
    there for each pixel.
"""

import base64
import functools
import itertools
import textwrap
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.locating.pose import Pose
from boxwright.media.bayer import Pixels
from boxwright.quality.measures import for_sampling, white_of

SPOTS_PER_CELL = 3  # Each way.
_CELLS = 400

# The planes of a thumbnail. Each is a logarithm, since lamps and lenses change it by a factor.
GREY, DETAIL, RED, BLUE = range(4)
# How many of a plane's units make a factor of e. They let each plane fit in a byte.
UNITS = np.array([64, 32, 64, 64], np.float32)[:, None, None]
_ZEROS = np.array([224, 224, 128, 128], np.float32)[:, None, None]
# Added before the logarithm is taken, so that noise in black or even areas counts for little.
_OFFSETS = np.array([0.04, 0.002, 0.04, 0.04], np.float32)[:, None, None]
# A spot is not background if its grey or a colour differs from the border's by about a quarter.
_UNLIKE_BACKGROUND = 16
# A spot is dark if it has under about a third of the light of the brightest.
_DARK = 70

# The shares of the cells that lie outside a `VariationModel`, in each way that they can.
CELL_MEASURES = ("darker", "brighter", "smoother", "rougher", "off_colour")


def grid_for(width: float, height: float) -> tuple[int, int]:
    """The columns and rows of nearly square cells that cover an area.

    >>> grid_for(960, 600)
    (25, 16)
    """
    columns = min(max(round((_CELLS * width / height) ** 0.5), 4), _CELLS // 4)
    return columns, round(_CELLS / columns)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """The grey, the detail and the colour of an image, at a grid of spots.

    Attributes:
        planes: (4, rows, columns) of spots, from 0 to 255.
        midtones: the share of the pixels that are neither nearly black nor nearly white.
        matrix: 2x3, from a spot's column, row and 1 to x, y in the image.
    """

    planes: Array
    midtones: float
    matrix: Array

    @classmethod
    def of(
        cls,
        pixels: Pixels,
        grid: tuple[int, int],
        bits: int | None = None,
        box: Sequence[float] | None = None,
        pose: Pose | None = None,
    ) -> Self:
        """Sample the whole image, or a box of a fixture's reference where the pose puts it."""
        columns, rows = SPOTS_PER_CELL * grid[0], SPOTS_PER_CELL * grid[1]
        x1, y1, x2, y2 = box or (0, 0, pixels.shape[1], pixels.shape[0])
        across, down = (x2 - x1) / columns, (y2 - y1) / rows
        matrix = np.array([[across, 0, x1 + across / 2], [0, down, y1 + down / 2]])
        if box and pose:
            matrix = pose.matrix @ np.vstack([matrix, [0, 0, 1]])
        spots = np.empty((5, rows, columns), np.float32)
        _native.read_spots(*for_sampling(pixels), white_of(pixels, bits), matrix, spots)
        planes = np.log(spots[:4] + _OFFSETS)
        planes[RED:] -= planes[GREY]
        planes *= UNITS
        planes += _ZEROS + 0.5
        return cls(planes.clip(0, 255).astype(np.uint8), float(spots[4].mean()), matrix)

    def view_measures(self) -> dict[str, float]:
        """The measures that hold wherever the part lies and whatever its pattern, in percent.

        The background is what most of the border shows.
        """
        tones = self.planes[[GREY, RED, BLUE]].astype(np.int16)
        background = _medians(_border_of(tones))[:, None, None]
        is_part = np.abs(tones - background).max(axis=0) > _UNLIKE_BACKGROUND
        return {
            "part_area": _percent(is_part),
            "border": _percent(_border_of(is_part)),
            "midtones": round(100 * self.midtones, 2),
        }

    def dark_patch(self) -> float:
        """The largest rectangle of cells that are dark all over, in percent of the view."""
        grey = self.planes[GREY]
        places = itertools.product(range(SPOTS_PER_CELL), repeat=2)
        spots = (grey[row::SPOTS_PER_CELL, column::SPOTS_PER_CELL] for row, column in places)
        brightest = functools.reduce(np.maximum, spots)
        is_dark = brightest < int(grey.max()) - _DARK
        return round(100 * _largest_rectangle(is_dark) / is_dark.size, 2)

    def cells(self, usual: Array | None = None, reach: int = 0) -> tuple[Array, tuple[int, int]]:
        """The (4, rows, columns) cells, and their shift in spots down and across.

        Of the shifts within `reach`, it is that under which the grey is most like the `usual`.
        """
        _, rows, columns = self.planes.shape
        cells = np.zeros((4, rows // SPOTS_PER_CELL, columns // SPOTS_PER_CELL), np.float32)
        grey = cells[GREY] if usual is None else usual[GREY]
        return cells, _native.align_cells(self.planes, grey, reach, cells)

    def centres_of_cells(self, shift: tuple[int, int]) -> Array:
        """The x, y in the image of each cell, under a shift of so many spots down and across."""
        rows, columns = np.indices(self.planes.shape[1:])[:, 1::SPOTS_PER_CELL, 1::SPOTS_PER_CELL]
        return np.dstack([columns + shift[1], rows + shift[0], np.ones_like(rows)]) @ self.matrix.T


@dataclass(frozen=True, eq=False)
class VariationModel:
    """The least and the most that each cell has in ordinary images, as (4, rows, columns).

    `reach` is by how many spots the part may have moved, each way.
    """

    low: Array
    high: Array
    reach: int

    @functools.cached_property
    def usual(self) -> Array:
        """The middle of each cell's range."""
        return (self.low.astype(np.float32) + self.high) / 2

    @functools.cached_property
    def steady_cells(self) -> Array:
        """The half of the cells whose grey varies least, by their places in a flat plane."""
        widths = (self.high[GREY] - self.low[GREY]).ravel()
        return np.flatnonzero(widths <= np.median(widths))

    def unusual(self, cells: Array) -> Array:
        """Flag the cells for each of `CELL_MEASURES`. What all of them share is taken off first."""
        shared = _medians((cells - self.usual).reshape(4, -1)[:, self.steady_cells])
        cells = (cells - shared[:, None, None]).clip(0, 255)
        under, over = cells < self.low, cells > self.high
        off_colour = (under[RED:] | over[RED:]).any(axis=0)
        return np.array([under[GREY], over[GREY], under[DETAIL], over[DETAIL], off_colour])

    def as_text(self) -> str:
        """`low` and `high` as bytes, compressed by zlib, in lines of Base64."""
        packed = zlib.compress(np.stack([self.low, self.high]).tobytes(), 9)
        return "\n".join(textwrap.wrap(base64.b64encode(packed).decode(), 100)) + "\n"


@functools.lru_cache(maxsize=256)
def variation_from_text(text: str, grid: tuple[int, int], reach: int) -> VariationModel:
    """Read what `VariationModel.as_text` gave, or raise a `ValueError`."""
    columns, rows = grid
    reader = zlib.decompressobj()
    try:
        content = reader.decompress(base64.b64decode(text), 8 * rows * columns + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    if not reader.eof:
        raise ValueError("the text is cut short")
    low, high = np.frombuffer(content, np.uint8).reshape(2, 4, rows, columns)
    return VariationModel(low, high, reach)


def cell_measures(flags: Array) -> dict[str, float]:
    """Each of `CELL_MEASURES` in percent, from what `VariationModel.unusual` gave."""
    return {name: _percent(some) for name, some in zip(CELL_MEASURES, flags, strict=True)}


def _largest_rectangle(flags: Array) -> int:
    """Count the cells of the largest rectangle of flags. Each is a bit of one number, for speed."""
    row_bits = flags.shape[1] + 1  # A gap ends each row.
    spaced = np.zeros((len(flags), row_bits), bool)
    spaced[:, :-1] = flags
    tops = int.from_bytes(np.packbits(spaced, bitorder="little").tobytes(), "little")
    height = largest = 0
    while tops:  # A bit of `tops` is the first of `height` flags, going down.
        height += 1
        lefts, width = tops, 0
        while lefts:
            lefts, width = lefts & (lefts >> 1), width + 1
        largest = max(largest, height * width)
        tops &= tops >> row_bits
    return largest


def _percent(flags: Array) -> float:
    return round(100 * int(np.count_nonzero(flags)) / flags.size, 2)


def _medians(rows: Array) -> Array:
    """The upper median of each row. `np.median` takes five times as long on so few values."""
    return np.sort(rows)[:, rows.shape[1] // 2]


def _border_of(planes: Array) -> Array:
    sides = planes[..., 0, :], planes[..., -1, :], planes[..., 1:-1, 0], planes[..., 1:-1, -1]
    return np.concatenate(sides, axis=-1)
