"""How the cells of a map lie on the pixels of an image."""

from typing import NamedTuple, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.masks.regions import Regions
from boxwright.masks.runs import Runs, resampled


class _Axis(NamedTuple):
    """Along one axis: the cell under each pixel's centre, and the cells that the image covers."""

    cell_of_pixel: Array
    first: int
    past: int

    @classmethod
    def between(cls, start: float, stop: float, pixels: int) -> Self:
        centres = start + (np.arange(pixels) + 0.5) * ((stop - start) / pixels)
        cells = centres.astype(np.int64)
        return cls(cells, int(start), max(int(stop), int(cells[-1]) + 1))

    def pooled(self, scores: Array, axis: int) -> Array:
        """Keep the cells that a pixel shows. Each takes the highest score of those left out."""
        window = np.moveaxis(np.moveaxis(scores, axis, 0)[self.first : self.past], 0, axis)
        if not self.pools:
            return window
        shown = np.unique(self.cell_of_pixel) - self.first
        shown[0] = 0
        return np.maximum.reduceat(window, shown, axis=axis)

    @property
    def pools(self) -> bool:
        """Whether some cells are under no pixel's centre."""
        return bool(np.count_nonzero(np.diff(self.cell_of_pixel)) + 1 < self.past - self.first)

    @property
    def kept_cell_of_pixel(self) -> Array:
        """The same as `cell_of_pixel`, in the numbering that `pooled` leaves."""
        return np.cumsum(np.diff(self.cell_of_pixel, prepend=self.cell_of_pixel[0]) > 0)


class MapGrid(NamedTuple):
    """A map's window on an image. Regions are found on the map, and only their runs are enlarged.

    Where the map is the finer of the two, cells are pooled first, so that no peak is lost.
    """

    across: _Axis
    down: _Axis

    @classmethod
    def of(cls, window_xyxy: tuple[float, ...], image_shape: tuple[int, int]) -> Self:
        """Lay the image on this window of the map, whose corners are given in cells."""
        x1, y1, x2, y2 = window_xyxy
        return cls(_Axis.between(x1, x2, image_shape[1]), _Axis.between(y1, y2, image_shape[0]))

    @property
    def pools(self) -> bool:
        """Whether `shown` has to pool cells."""
        return self.across.pools or self.down.pools

    def shown(self, scores: Array) -> Array:
        """Cut an (H, W) map to what the image shows of it."""
        return self.down.pooled(self.across.pooled(scores, 1), 0)

    def on_image(self, found: Regions) -> Regions:
        """Turn regions of a map that `shown` gave into the image's pixels."""
        return found._replace(runs=self._enlarged(found.runs))

    def _enlarged(self, runs: Runs) -> Runs:
        columns, rows = self.across.kept_cell_of_pixel, self.down.kept_cell_of_pixel
        is_same_size = columns[-1] == len(columns) - 1 and rows[-1] == len(rows) - 1
        return runs if is_same_size else resampled(runs, columns, rows)
