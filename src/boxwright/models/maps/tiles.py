"""Regions on tiles. They are joined where their pixels touch, before any is dropped for its score.

So a defect that a seam cuts has one outline, whatever confidence the model is run at.
"""

from collections.abc import Iterable

import numpy as np

from boxwright.arrays import Array
from boxwright.masks.regions import Regions, joined_where_touching
from boxwright.masks.runs import Runs
from boxwright.models.maps.reader import NO_LEVEL


def join_regions(found_in_tiles: Iterable[Regions], tiles: Array) -> Regions:
    """Bring the regions of each tile into the frame. A score for a whole tile stays apart."""
    parts = []
    for part, (x1, y1, _, _) in zip(found_in_tiles, tiles.tolist(), strict=True):
        moved = part.runs.rows + np.array([x1, y1, y1], np.int32)
        parts.append(part._replace(runs=Runs(moved, part.runs.starts)))
    found = Regions.merge(parts)
    is_whole_tile = found.level == NO_LEVEL
    outlined = joined_where_touching(found.take(np.flatnonzero(~is_whole_tile)))
    return Regions.merge([outlined, found.take(np.flatnonzero(is_whole_tile))])
