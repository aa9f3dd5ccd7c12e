"""The smallest input size, or else tiling, at which a network loses no box.

A box is lost when its short side is under the finest stride, or when other boxes take every
prediction that could learn it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxwright.analysis.assignment import Claims
from boxwright.analysis.network_view import NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset

# Past this side, one pass is rarely trained or run on a line's hardware, and tiles are.
LARGEST_INPUT = 1280
# Enlarging cannot save what the camera did not resolve.
SMALLEST_SOURCE_PIXELS = 4
_ZOOM_STEP = 1.1


@dataclass(frozen=True)
class Recommendation:
    """An input size, with the size of the tiles to cut from the images if one pass will not do.

    `beyond_help` counts the boxes that no size saves. `lost_by_size` has each size tried, with
    the number of other boxes lost at it.
    """

    size_wh: tuple[int, int]
    tile_wh: tuple[int, int] | None
    beyond_help: int
    reason: str
    lost_by_size: list[tuple[tuple[int, int], int]]

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "size": list(self.size_wh),
            "tile": self.tile_wh and list(self.tile_wh),
            "beyond_help": self.beyond_help,
            "reason": self.reason,
            "lost_by_size": [{"size": list(size), "lost": n} for size, n in self.lost_by_size],
        }


def recommend_input(
    dataset: Dataset, source: PlacedBoxes, view: NetworkInput, claims: Claims
) -> Recommendation:
    """Try sizes of the present shape, then tiles. Anchors are taken to scale with the boxes."""
    stride, image_wh = view.strides[0], dataset.images.size_wh

    def lost(boxes: PlacedBoxes) -> Array:
        return boxes.thinner_than(stride) | claims.overwritten(boxes)

    top_zoom = stride / SMALLEST_SOURCE_PIXELS
    hopeless = lost(source.zoomed(top_zoom))
    tried = []
    for size in _sizes(view):
        boxes = source.in_input(replace(view, size_wh=size), image_wh)
        tried.append((size, int((lost(boxes) & ~hopeless).sum())))
    beyond = int(hopeless.sum())
    if beyond == len(hopeless):
        reason = "There is no box to size the input for." + _beyond_help(beyond)
        return Recommendation(view.size_wh, None, beyond, reason, tried)

    def why_not(boxes: PlacedBoxes) -> str:
        thin = boxes.thinner_than(stride) & ~hopeless
        crowded = lost(boxes) & ~hopeless & ~thin
        causes = [
            f"{count:,} {'box is' if count == 1 else 'boxes are'} {cause}"
            for count, cause in (
                (int(thin.sum()), f"thinner than the finest stride ({stride} px)"),
                (int(crowded.sum()), "crowded out of a cell by another box"),
            )
            if count
        ]
        return " and ".join(causes)

    size = next((size for size, count in tried if not count), view.size_wh)
    now = why_not(source.in_input(view, image_wh))
    reason = f"At {_text(view.size_wh)}, {now or 'no box is lost'}. "
    tile = None
    if any(not count for _, count in tried):
        reason += f"{_text(size)} is the smallest size of that shape that loses none."
    else:
        zoom = stride / source.sizes[~hopeless].min()
        while zoom < top_zoom and (lost(source.zoomed(zoom)) & ~hopeless).any():
            zoom *= _ZOOM_STEP
        width, height = (max(int(side / min(zoom, top_zoom)), 1) for side in size)
        tile = (width, height)
        tiles = int(np.ceil(image_wh / tile).prod(axis=1).max())
        reason += (
            f"Even {_text(tried[-1][0])} loses {tried[-1][1]:,}. Tiles of {_text(tile)} image "
            f"pixels, each run at {_text(size)}, lose none: up to {tiles:,} per image."
        )
    return Recommendation(size, tile, beyond, reason + _beyond_help(beyond), tried)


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
        f" That leaves out {count:,} that no size can save, being under "
        f"{SMALLEST_SOURCE_PIXELS} pixels in the image itself or on top of another box: "
        "check those labels, or the optics."
    )
