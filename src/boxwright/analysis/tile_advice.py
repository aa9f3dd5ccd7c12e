"""Which tiles to cut when no input size holds every box, and what those tiles cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwright.analysis.assignment import Claims
from boxwright.analysis.network_view import NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.boxes.tile_grid import DEFAULT_OVERLAP, tile_flags, tile_spans

_SHRINK_STEP = 1.1
# Labels are rounded decimals, so a box that ends on a seam may pass it by this many pixels.
_ROUNDING = 0.01


@dataclass(frozen=True)
class TileFit:
    """One grid of tiles, measured on the grid that `detect` and `convert` would use.

    Attributes:
        lost: the boxes that are still too thin or crowded out, though some size could save them.
        cut: the boxes that are whole in no tile.
        inferences: the tiles of the largest image, each of which is one run of the network.
    """

    tile_wh: tuple[int, int]
    overlap: int
    lost: int
    cut: int
    inferences: int

    @property
    def flags(self) -> str:
        """The flags that give this grid."""
        return tile_flags(self.tile_wh, (self.overlap, self.overlap))


@dataclass(frozen=True)
class TileSearch:
    """The boxes in their images' pixels, the network, and which boxes no size can save."""

    boxes: PlacedBoxes
    image_wh: Array
    view: NetworkInput
    claims: Claims
    is_hopeless: Array

    def best(self, top_zoom: float) -> TileFit | None:
        """Of the tiles in which no box is too thin, those that lose and cut the fewest boxes.

        Of equals the largest wins, since it needs the fewest inferences. None means that such
        tiles would all hold the whole image.
        """
        best = None
        for tile_wh in self._falling_sizes(top_zoom):
            if (self.image_wh <= tile_wh).all():
                continue
            fit = self._measure(tile_wh, self._overlap_for(tile_wh))
            if best is None or fit.lost + fit.cut < best.lost + best.cut:
                best = fit
            if not fit.lost:  # Smaller tiles have nothing more to save.
                break
        return best

    def _falling_sizes(self, top_zoom: float) -> Iterator[tuple[int, int]]:
        """From the tile at which the thinnest box just spans the finest stride."""
        zoom = self.view.strides[0] / self.boxes.sizes[~self.is_hopeless].min()
        while True:
            width, height = (int(side / min(zoom, top_zoom)) for side in self.view.size_wh)
            yield max(width, 1), max(height, 1)
            if zoom >= top_zoom:
                return
            zoom *= _SHRINK_STEP

    def _overlap_for(self, tile_wh: tuple[int, int]) -> int:
        """A box no longer than the overlap is whole in some tile.

        At half a tile the inferences have already quadrupled, so longer boxes are left to be cut.
        """
        most = min(tile_wh) // 2
        longer_side = self.boxes.sizes.max(axis=1) - _ROUNDING
        needed = math.ceil(longer_side[longer_side <= most].max(initial=0))
        return min(max(needed, DEFAULT_OVERLAP), most)

    def _measure(self, tile_wh: tuple[int, int], overlap: int) -> TileFit:
        """Judge each box in the tile that it is most central in. If any holds it, that one does."""
        boxes = self.boxes
        across, down = (
            _nearest_tiles(
                boxes.centres[:, axis], boxes.image, self.image_wh[:, axis], tile_wh[axis], overlap
            )
            for axis in (0, 1)
        )
        corner = np.column_stack([across.start, down.start])
        window_wh = np.minimum(self.image_wh, tile_wh)[boxes.image]
        centres = boxes.centres - corner
        room = np.minimum(centres, window_wh - centres)
        is_cut = (boxes.sizes / 2 > room + _ROUNDING).any(axis=1)

        tiles_per_image = across.tiles * down.tiles
        tile_in_image = down.number * across.tiles[boxes.image] + across.number
        tile = boxes.image * tiles_per_image.max() + tile_in_image
        scale, offset = self.view.placement(window_wh)
        seen = PlacedBoxes(centres * scale + offset, boxes.sizes * scale, tile)
        is_lost = seen.thinner_than(self.view.strides[0]) | self.claims.overwritten(seen)
        return TileFit(
            tile_wh=tile_wh,
            overlap=overlap,
            lost=int((is_lost & ~self.is_hopeless).sum()),
            cut=int(is_cut.sum()),
            inferences=int(tiles_per_image.max()),
        )


class _Along(NamedTuple):
    """Along one axis: the number and start of each box's tile, and each image's count of tiles."""

    number: Array
    start: Array
    tiles: Array


def _nearest_tiles(centre: Array, image: Array, lengths: Array, tile: int, overlap: int) -> _Along:
    number = np.zeros(len(centre), np.int64)
    start = np.zeros(len(centre))
    count = np.zeros(len(lengths), np.int64)
    length_of_box = lengths[image]
    for length in np.unique(lengths).tolist():
        spans = np.array(tile_spans(length, tile, overlap))
        middles = spans.mean(axis=1)
        borders = (middles[:-1] + middles[1:]) / 2
        rows = np.flatnonzero(length_of_box == length)
        number[rows] = np.searchsorted(borders, centre[rows])
        start[rows] = spans[number[rows], 0]
        count[lengths == length] = len(spans)
    return _Along(number, start, count)
