"""The smallest input size, or else tiling, at which a network loses no box.

A box is lost when its short side is under the finest stride, or when other boxes take every
prediction that could learn it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from boxwright.analysis.network_view import Assignments, NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.boxes.tile_grid import DEFAULT_OVERLAP, tile_flags, tile_spans
from boxwright.datasets.dataset import Dataset

# Past this side, one pass is rarely trained or run on a line's hardware, and tiles are.
LARGEST_INPUT = 1280
# Enlarging cannot save what the camera did not resolve.
SMALLEST_SOURCE_PIXELS = 4

_SHRINK_STEP = 1.1
# Labels are rounded decimals, so a box that ends on a seam may pass it by this many pixels.
_ROUNDING = 0.01

GEOMETRY_ALONE = "That is geometry alone: only training shows what a network finds."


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
class Recommendation:
    """An input size, with the `tiles` to cut from the images if one pass will not do.

    `beyond_help` counts the boxes that no size saves, and `lost_boxes` the others that are lost
    even if this advice is followed. `lost_by_size` has each size tried, with the number of those
    other boxes lost at it.
    """

    size_wh: tuple[int, int]
    tiles: TileFit | None
    beyond_help: int
    lost_boxes: int
    reason: str
    lost_by_size: list[tuple[tuple[int, int], int]]

    @property
    def tile_wh(self) -> tuple[int, int] | None:
        """The size of the tiles in image pixels, or None if one pass will do."""
        return self.tiles.tile_wh if self.tiles else None

    @property
    def overlap(self) -> int | None:
        """The pixels that neighbouring tiles should share."""
        return self.tiles.overlap if self.tiles else None

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "size": list(self.size_wh),
            "tile": self.tile_wh and list(self.tile_wh),
            "overlap": self.overlap,
            "beyond_help": self.beyond_help,
            "lost_boxes": self.lost_boxes,
            "cut_boxes": self.tiles.cut if self.tiles else 0,
            "inferences_per_frame": self.tiles.inferences if self.tiles else 1,
            "reason": self.reason,
            "lost_by_size": [{"size": list(size), "lost": n} for size, n in self.lost_by_size],
        }


def recommend_input(
    dataset: Dataset, source: PlacedBoxes, view: NetworkInput, assignments: Assignments
) -> Recommendation:
    """Try sizes of the present shape, then tiles. Anchors are taken to scale with the boxes."""
    stride, image_wh = view.strides[0], dataset.images.size_wh

    def at_size(size_wh: tuple[int, int]) -> PlacedBoxes:
        return source.in_input(replace(view, size_wh=size_wh), image_wh)

    def is_lost(boxes: PlacedBoxes) -> Array:
        return boxes.thinner_than(stride) | assignments.overwritten(boxes)

    top_zoom = stride / SMALLEST_SOURCE_PIXELS
    is_hopeless = is_lost(source.zoomed(top_zoom))
    hopeless = int(is_hopeless.sum())
    tried = [(size, int((is_lost(at_size(size)) & ~is_hopeless).sum())) for size in _sizes(view)]
    if is_hopeless.all():
        reason = "There is no box to size the input for." + _beyond_help(hopeless)
        return Recommendation(view.size_wh, None, hopeless, 0, reason, tried)

    size, lost = min(tried, key=lambda entry: entry[1])
    tiles = None
    if lost:
        tiles = _TileSearch(source, image_wh, view, assignments, is_hopeless).best(top_zoom)
        # A thin box is lost in every frame, and tiles are its only cure. Crowding is chance, and
        # not worth cutting more boxes than are saved.
        is_only_crowding = not (at_size(size).thinner_than(stride) & ~is_hopeless).any()
        if tiles and is_only_crowding and tiles.lost + tiles.cut >= lost:
            tiles = None

    if tiles:
        largest, lost_at_largest = tried[-1]
        advice = f"Even {_text(largest)} loses {lost_at_largest:,}. {_tile_advice(tiles, view)}"
        size, lost = view.size_wh, tiles.lost
    elif lost:
        advice = f"{_text(size)} loses the fewest, {lost:,}, and tiles would do no better."
    else:
        advice = f"{_text(size)} is the smallest size of that shape that loses none."
    now = _present_losses(at_size(view.size_wh), stride, assignments)
    reason = f"At {_text(view.size_wh)}, {now}. {advice}{_beyond_help(hopeless)} {GEOMETRY_ALONE}"
    return Recommendation(size, tiles, hopeless, lost, reason, tried)


def _present_losses(boxes: PlacedBoxes, stride: int, assignments: Assignments) -> str:
    """These are the counts of the grid's table and of the findings, so a box can be in both."""
    counts = {
        f"thinner than the finest stride ({stride} px)": int(boxes.thinner_than(stride).sum()),
        "crowded out of a cell by another box": int(assignments.overwritten(boxes).sum()),
    }
    causes = [
        f"{count:,} {'box is' if count == 1 else 'boxes are'} {cause}"
        for cause, count in counts.items()
        if count
    ]
    return " and ".join(causes) or "no box is lost"


def _tile_advice(tiles: TileFit, view: NetworkInput) -> str:
    lost = f"{tiles.lost:,}" if tiles.lost else "none"
    outcome = f"lose {lost} and cut none"
    if tiles.cut:
        outcome = f"lose {tiles.lost:,} but cut {tiles.cut:,} that no tile holds whole"
    return (
        f"Tiles of {_text(tiles.tile_wh)} image pixels ({tiles.flags}), each run at "
        f"{_text(view.size_wh)}, {outcome}, at up to {tiles.inferences:,} inferences per frame."
    )


def _sizes(view: NetworkInput) -> list[tuple[int, int]]:
    """Rising sizes that the strides divide, in about the present shape, and the present size."""
    step, longest = math.lcm(32, view.strides[-1]), max(view.size_wh)
    sizes = {view.size_wh}
    for side in range(step, LARGEST_INPUT + 1, step):
        width, height = (max(round(side * n / longest / step), 1) * step for n in view.size_wh)
        sizes.add((width, height))
    return sorted(sizes, key=lambda size: (max(size), min(size)))


def _text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"


def _beyond_help(count: int) -> str:
    if not count:
        return ""
    return (
        f" This advice leaves out {count:,} that no size can save, being under "
        f"{SMALLEST_SOURCE_PIXELS} pixels in the image itself or on top of another box: "
        "check those labels, or the optics."
    )


@dataclass(frozen=True)
class _TileSearch:
    """The boxes in their images' pixels, the network, and which boxes no size can save."""

    boxes: PlacedBoxes
    image_wh: Array
    view: NetworkInput
    assignments: Assignments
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
        is_lost = seen.thinner_than(self.view.strides[0]) | self.assignments.overwritten(seen)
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
