"""What thresholds are chosen from: the best scores of every part, and of every single defect."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from boxwright.analysis.evaluation.match import crowds_of, match, scores_of
from boxwright.analysis.tuning.rough_places import narrowed_to_labels
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.groups import numbered, part_names
from boxwright.errors import InputError

NO_CLASS = -1


@dataclass(frozen=True)
class Cases:
    """Parts or single defects, a row for each.

    `scores` has a column for each threshold, with -inf where nothing was detected. A defect has its
    label's `class_id` and its `label_row` in the truth; a whole part has -1 for both.
    """

    scores: Array
    is_bad: Array
    clip: Array
    part: Array
    class_id: Array
    label_row: Array

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    def rejected_at(self, thresholds: Array) -> Array:
        """Flags those with any score at or over its column's threshold."""
        flags: Array = np.any(self.scores >= thresholds, axis=1)
        return flags


def judgeable_parts(
    truth: Dataset, covered: Array, by: str, pattern: str | None, warnings: list[str]
) -> tuple[Array, Array]:
    """Flag the images of the parts whose state and scores are both known, and number their parts.

    `covered` flags the images that have predictions.
    """
    images = truth.images
    part = (
        np.arange(len(truth))
        if by == "image" and not pattern
        else numbered(part_names(images.path, images.clip, by, pattern))
    )
    is_bad, unlabelled, uncovered = (
        np.bincount(part, flags) > 0 for flags in (truth.batch.counts, ~images.labelled, ~covered)
    )
    unknown = uncovered | (unlabelled & ~is_bad)
    if is_bad[~unknown].all() or not is_bad[~unknown].any():
        kind = "bad" if not unknown.all() and not is_bad[~unknown].any() else "good"
        raise InputError(
            f"the truth has no {kind} parts, and a threshold weighs one kind against the other"
        )
    keep = ~unknown[part]
    if keep.all():
        return keep, part
    warnings.append(f"{unknown.sum():,} part(s) with such images count as neither good nor bad.")
    return keep, np.unique(part[keep], return_inverse=True)[1]


def unreachable_score(found: Dataset) -> float:
    """The threshold that no score reaches."""
    return max(float(np.nextafter(scores_of(found).max(initial=0), np.inf)), 1.0)


def whole_parts(truth: Dataset, found: Dataset, part: Array, column_of: Array) -> Cases:
    """Each part's best scores. `part` numbers each image's, and `column_of` each class's column."""
    count = int(part.max()) + 1
    scores = np.full((count, column_of.max(initial=0) + 1), -np.inf)
    cells = part[found.batch.frame_index] * scores.shape[1] + column_of[found.class_id]
    np.maximum.at(scores.ravel(), cells, scores_of(found))
    clip = np.zeros(count, int)
    clip[part] = numbered(truth.images.clip)
    is_bad = np.bincount(part, truth.batch.counts, count) > 0
    return Cases(scores, is_bad, clip, np.arange(count), *np.full((2, count), NO_CLASS))


def single_defects(truth: Dataset, found: Dataset, part: Array, column_of: Array) -> Cases:
    """Each label as if it were alone on its part: only detections that lie on it count."""
    scores = np.full((len(truth.class_id), column_of.max(initial=0) + 1), -np.inf)
    found = narrowed_to_labels(truth, found)
    columns = column_of[found.class_id]
    for column in np.unique(columns).tolist():
        own = found.keep_boxes(columns == column)
        matches = match(truth, own, any_class=True)
        scores[matches.truth[matches.is_hit], column] = scores_of(own)[matches.is_hit]
    image = truth.batch.frame_index
    clip = numbered(truth.images.clip)[image]
    rows = np.arange(len(scores))
    defects = Cases(scores, np.ones(len(rows), bool), clip, part[image], truth.class_id, rows)
    return defects[~crowds_of(truth)]
