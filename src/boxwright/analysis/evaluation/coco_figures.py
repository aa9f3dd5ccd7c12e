"""COCO's twelve figures, from the matches."""

from dataclasses import dataclass

import numpy as np

from boxwright import _native
from boxwright.analysis.evaluation.match import ALL_SIZES, Matches, crowds_of, scores_of, sizes_of
from boxwright.arrays import Array, offsets_of
from boxwright.datasets.dataset import Dataset
from boxwright.threads import map_ahead

# Spelt as pycocotools spells them: the rounding of these values decides borderline cases.
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
RANGES = (ALL_SIZES, (0.0, 32.0**2), (32.0**2, 96.0**2), (96.0**2, 1e10))
COCO_CAP = 100

_SIZES = ("small", "medium", "large")
_WORTH_THREADS = 50_000


@dataclass(frozen=True)
class CocoFigures:
    """For the classes that have truths: `precision` by class, size range, threshold and recall,
    and `recall` by class, cap, size range and threshold. NaN where a range has no truth."""

    class_ids: Array
    precision: Array
    recall: Array

    def summary(self) -> dict[str, float]:
        """The twelve, in pycocotools' order. As there, -1 means that there is no such truth."""
        precision, recall = self.precision, self.recall
        parts = {"ap": precision[:, 0], "ap50": precision[:, 0, 0], "ap75": precision[:, 0, 5]}
        parts |= {f"ap_{size}": precision[:, i] for i, size in enumerate(_SIZES, 1)}
        parts |= {name: recall[:, i, 0] for i, name in enumerate(("ar1", "ar10", "ar100"))}
        parts |= {f"ar_{size}": recall[:, -1, i] for i, size in enumerate(_SIZES, 1)}
        return {name: _known_mean(values) for name, values in parts.items()}


def _known_mean(values: Array) -> float:
    """A class has NaN in all its figures for a size range, or in none."""
    first = values
    while first.ndim > 1:
        first = first[..., 0]
    known = values[~np.isnan(first)]
    return float(known.mean()) if known.size else -1.0


def accumulate(truth: Dataset, found: Dataset, matches: Matches, cap: int) -> CocoFigures:
    """Rank each class's detections over all images, and trace its curves."""
    sizes, counted, classes = sizes_of(truth), ~crowds_of(truth), len(found.class_names)
    counts = np.column_stack(
        [
            np.bincount(
                truth.class_id[counted & (sizes >= low) & (sizes <= high)], minlength=classes
            )
            for low, high in RANGES
        ]
    )
    class_ids = np.flatnonzero(counts.any(axis=1))
    # The narrowest type lets NumPy use a radix sort.
    by_class = np.argsort(found.class_id.astype(np.min_scalar_type(classes)), kind="stable")
    starts = offsets_of(np.bincount(found.class_id, minlength=classes))
    scores, caps = scores_of(found), np.minimum([1, 10, cap], cap)
    precision = np.empty((len(class_ids), len(RANGES), len(THRESHOLDS), len(RECALLS)))
    hits = np.empty((len(class_ids), len(caps), len(RANGES), len(THRESHOLDS)), np.int64)

    def trace(place: int) -> None:
        number = class_ids[place]
        rows = by_class[starts[number] : starts[number + 1]]
        _native.accumulate(
            matches.outcomes,
            scores,
            rows,
            counts[number],
            RECALLS,
            caps,
            precision[place],
            hits[place],
        )

    places = range(len(class_ids))
    list(map_ahead(trace, places) if len(scores) > _WORTH_THREADS else map(trace, places))
    totals = np.where(counts > 0, counts, np.nan)[class_ids]
    precision[np.isnan(totals)] = np.nan
    return CocoFigures(class_ids, precision, hits / totals[:, None, :, None])
