"""Regions on tiles. They are joined where their pixels touch, before any is dropped for its score.

So a defect that a seam cuts has one outline, whatever confidence the model is run at.
"""

from collections.abc import Callable

import numpy as np

from boxwright.arrays import Array
from boxwright.masks.regions import Regions, joined_where_touching
from boxwright.masks.runs import Runs
from boxwright.models.maps.reader import NO_LEVEL


def regions_on_tiles(image: Array, find: Callable[[Array], Regions], tiles: Array) -> Regions:
    """Run `find` on each tile, given as x1, y1, x2, y2. A score for a whole tile stays apart."""
    parts = []
    for x1, y1, x2, y2 in tiles.tolist():
        part = find(image[y1:y2, x1:x2])
        moved = part.runs.rows + np.array([x1, y1, y1], np.int32)
        parts.append(part._replace(runs=Runs(moved, part.runs.starts)))
    found = Regions.merge(parts)
    is_whole_tile = found.level == NO_LEVEL
    outlined = joined_where_touching(found.take(np.flatnonzero(~is_whole_tile)))
    return Regions.merge([outlined, found.take(np.flatnonzero(is_whole_tile))])
