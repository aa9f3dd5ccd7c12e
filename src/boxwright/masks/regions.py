"""The connected regions of a map of scores or labels, as runs. No mask is ever dense.

A region's outline never depends on the confidence that was asked for. So a run at a low confidence,
cut at a threshold afterwards, gives exactly what a run at that threshold gives.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, gather_ranges
from boxwright.masks.measure import components
from boxwright.masks.runs import MAX_SIDE, Runs, concatenate, no_runs, united

DEFAULT_LEVEL = 0.5
# Approximate sigmoids and half-precision networks overshoot 0 and 1 by this much.
SCORE_SLACK = 0.001
# Under this, levels are not halved any further.
_LOWEST_LEVEL = 0.001


class Regions(NamedTuple):
    """One row for each region. `level` is the score at which its outline was drawn."""

    runs: Runs
    score: Array
    class_id: Array
    level: Array

    @classmethod
    def of(cls, runs: Runs, score: Array | float, class_id: Array | int, level: float) -> Self:
        """Make the columns. One number stands for all rows."""
        count = runs.mask_count
        class_ids = np.full(count, class_id, np.int64)
        return cls(runs, np.full(count, score, float), class_ids, np.full(count, level, float))

    @classmethod
    def merge(cls, parts: Sequence["Regions"]) -> Self:
        """All rows of all parts."""
        parts = parts or [cls.of(no_runs(), 0, 0, 0)]
        runs, *columns = zip(*parts, strict=True)
        return cls(concatenate(runs), *map(np.concatenate, columns))

    def take(self, rows: Array) -> "Regions":
        """The given rows."""
        picked, starts = gather_ranges(self.runs.starts, rows)
        runs = Runs(self.runs.rows.take(picked, axis=0), starts)
        return Regions(runs, self.score[rows], self.class_id[rows], self.level[rows])

    def best_first(self, least: Array | float = 0) -> "Regions":
        """The rows that score `least` or more, from the highest score down."""
        rows = np.flatnonzero(self.score >= least)
        return self.take(rows[np.argsort(-self.score[rows], kind="stable")])


def regions_over(scores: Array, level: float) -> tuple[Runs, Array]:
    """Find the regions of an (H, W) map at or over `level`, and the peak of each.

    It raises if any score is NaN or outside 0 to 1.
    """
    dtype = np.float64 if scores.dtype == np.float64 else np.float32
    runs, peaks = _native.regions_over(np.ascontiguousarray(scores, dtype), level, SCORE_SLACK)
    return Runs(*runs), peaks.clip(0, 1)


def scored_regions(scores: Array, class_id: int, level: float, least: float) -> Regions:
    """Find the regions at `level`, and fainter ones too if scores as low as `least` are wanted.

    A faint region is outlined at the first of level / 2, level / 4 and so on that its peak reaches,
    unless it runs into a higher peak there. The map's highest score is always that of a region.
    Some rows may score under `least`.
    """
    parts: list[Regions] = []
    level_above = np.inf
    for own_level in _halving_from(level):
        runs, peaks = regions_over(scores, own_level)
        found = Regions.of(runs, peaks, class_id, own_level)
        parts.append(found.take(np.flatnonzero(peaks < level_above)) if parts else found)
        if own_level <= least:
            break
        level_above = own_level
    return Regions.merge(parts) if len(parts) > 1 else parts[0]


def _halving_from(level: float) -> Iterator[float]:
    while level >= _LOWEST_LEVEL:
        yield level
        level /= 2
    yield -1  # Every pixel is over this.


def labelled_regions(labels: Array, background: Sequence[int]) -> Regions:
    """Find the regions of equal whole numbers in an (H, W) map. Each scores 1."""
    dtype = labels.dtype if labels.dtype in (np.uint8, np.int32) else np.dtype(np.int64)
    pixels = np.ascontiguousarray(labels, dtype)
    skipped = background[0] if background else np.iinfo(np.int64).min
    runs, class_id = _native.labelled_regions(pixels, skipped)
    found = Regions.of(Runs(*runs), 1, class_id, 1)
    if len(background) > 1:
        return found.take(np.flatnonzero(~np.isin(class_id, background)))
    return found


def joined_where_touching(found: Regions) -> Regions:
    """Unite the regions of one class and level that overlap or touch. The best score is kept."""
    if not len(found.score):
        return found
    kinds, kind = np.unique(
        np.column_stack([found.class_id, found.level]), axis=0, return_inverse=True
    )
    kind = kind.ravel()
    pieces, kind_of_piece = components(united(found.runs, kind, len(kinds)), diagonal=True)
    # A region belongs to the piece that holds its first pixel.
    piece_of_run = pieces.owners()
    places = _places(pieces.rows, kind_of_piece[piece_of_run])
    order = np.argsort(places)
    firsts = _places(found.runs.rows[found.runs.starts[:-1]], kind)
    piece = piece_of_run[order[places[order].searchsorted(firsts, "right") - 1]]
    score = np.zeros(pieces.mask_count)
    np.maximum.at(score, piece, found.score)
    class_id, level = kinds[kind_of_piece].T
    return Regions(pieces, score, class_id.astype(np.int64), level)


def _places(rows: Array, kind: Array) -> Array:
    """Number the runs' first pixels, so that they sort by kind, then column, then row."""
    return (kind.astype(np.int64) * MAX_SIDE + rows[:, 0]) * MAX_SIDE + rows[:, 1]
