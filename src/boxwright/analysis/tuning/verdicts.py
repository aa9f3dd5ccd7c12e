"""From the rows that thresholds were chosen on back to parts with names and images."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from boxwright.analysis.evaluation.match import scores_of
from boxwright.analysis.tuning.evidence import Cases
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset


@dataclass(frozen=True)
class PartImages:
    """A truth, a model's predictions on it, and the part that each image shows."""

    truth: Dataset
    found: Dataset
    part: Array

    @cached_property
    def telling_image(self) -> Array:
        """For each part, the image to look at: one with labels, and then with the best score."""
        best = np.full(len(self.part), -np.inf)
        np.maximum.at(best, self.found.batch.frame_index, scores_of(self.found))
        order = np.lexsort((-best, self.truth.batch.counts == 0, self.part))
        images: Array = order[np.unique(self.part[order], return_index=True)[1]]
        return images

    def name_of(self, image: int) -> str:
        """An image's path within the dataset."""
        return self.truth.name_of(self.truth.images.path[image])


@dataclass(frozen=True)
class WrongPart:
    """An escape or a false reject.

    `image` is the file to look at, and `score` the part's best, or None if nothing was detected.
    It is wrong at the `chosen` thresholds, or at those chosen with its clip `held_out`, or both.
    `label_row` is the defect's row in the truth, where each defect counts as a part.
    """

    kind: Literal["escape", "false_reject"]
    image: str
    score: float | None
    chosen: bool
    held_out: bool
    image_index: int
    label_row: int | None

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {key: getattr(self, key) for key in ("kind", "image", "score", "chosen", "held_out")}


@dataclass(frozen=True)
class Verdicts:
    """Which cases are rejected at the chosen thresholds, and which when their clip is held out."""

    images: PartImages
    cases: Cases
    rejected: Array
    rejected_held_out: Array | None

    def wrong_parts(self) -> list[WrongPart]:
        """Escapes from the faintest, and then false rejects from the most confident."""
        cases, images = self.cases, self.images
        chosen = self.rejected != cases.is_bad
        held_out = np.zeros(len(cases), bool)
        if self.rejected_held_out is not None:
            held_out = self.rejected_held_out != cases.is_bad
        best = cases.scores.max(axis=1)
        order = np.lexsort((np.where(cases.is_bad, best, -best), ~cases.is_bad))
        image_of = images.telling_image[cases.part]
        is_defect = cases.label_row >= 0
        image_of[is_defect] = images.truth.batch.frame_index[cases.label_row[is_defect]]
        return [
            WrongPart(
                "escape" if cases.is_bad[row] else "false_reject",
                images.name_of(image_of[row]),
                float(best[row]) if best[row] > -np.inf else None,
                bool(chosen[row]),
                bool(held_out[row]),
                int(image_of[row]),
                int(cases.label_row[row]) if is_defect[row] else None,
            )
            for row in order[(chosen | held_out)[order]].tolist()
        ]
