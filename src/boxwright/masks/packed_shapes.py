"""The polygons and RLEs of a whole file in a few arrays, which the kernels read as they are."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, objects
from boxwright.errors import InputError

_NONE, _RINGS, _LETTERS, _COUNTS = range(4)


class PackedShapes(NamedTuple):
    """One segmentation, or none, for each row of `table`.

    A row is a kind, a start, an end, and the width and height that an RLE states. By the kind, the
    start and end count rings, the `letters` of RLE strings, or the `counts` of RLE lists.
    `ring_starts` says where in the `coordinates` each ring starts, and where the last one ends.
    """

    table: Array
    ring_starts: Array
    coordinates: Array
    letters: Array
    counts: Array

    @property
    def is_rle(self) -> Array:
        """One flag for each row."""
        return np.isin(self.table[:, 0], (_LETTERS, _COUNTS))

    def take(self, rows: Array) -> "PackedShapes":
        """Some rows, by number or by flag."""
        return self._replace(table=self.table[rows])

    def are_masks_of(self, size_wh: Array) -> bool:
        """Whether every row has polygons, or an RLE of the size that is given for that row."""
        kinds = self.table[:, 0]
        fits = (kinds == _RINGS) | (self.table[:, 3:] == size_wh).all(axis=1)
        return bool((fits & (kinds != _NONE)).all())

    def are_quadrilaterals(self) -> bool:
        """Whether every row that has a shape has one ring of four points."""
        kinds, starts, ends = self.table[self.table[:, 0] != _NONE, :3].T
        if (kinds != _RINGS).any() or (ends - starts != 1).any():
            return False
        return bool((self.ring_starts[ends] - self.ring_starts[starts] == 8).all())

    def measured(self, size_wh: Array) -> Array | None:
        """Rows of x, y, width, height and area; or None if a mask is unsound or of another size."""
        if not self.are_masks_of(size_wh):
            return None
        measures = np.empty((len(self.table), 5))
        try:
            _native.measure_segmentations(self, size_wh, measures)
        except InputError:
            return None
        return measures

    def unpacked(self) -> Array:
        """Each row in COCO's form: a list of flat rings, an RLE dict, or None."""
        return objects([self._segmentation(*row) for row in self.table.tolist()])

    def _segmentation(self, kind: int, start: int, end: int, width: int, height: int) -> Any:
        if kind == _RINGS:
            edges = self.ring_starts[start : end + 1].tolist()
            return [self.coordinates[first:last] for first, last in pairwise(edges)]
        if kind == _LETTERS:
            return {"size": [height, width], "counts": self.letters[start:end].tobytes().decode()}
        if kind == _COUNTS:
            return {"size": [height, width], "counts": self.counts[start:end].tolist()}
        return None
