"""One image's raw outputs, and the steps of reading them that the families share."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.models.class_slots import ClassSlots
from boxwright.models.graph import GraphFacts

# Approximate sigmoids may overshoot 0 and 1 by this much.
_SCORE_SLACK = 0.001


class MaskParts(NamedTuple):
    """A model's mask `prototypes`, and for each candidate the `coefficients` that weigh them."""

    coefficients: Array
    prototypes: Array


class Candidates(NamedTuple):
    """The rows that score enough, before NMS, with boxes in the input's pixels."""

    xyxy: Array
    scores: Array
    class_id: Array
    masks: MaskParts | None = None
    corners: Array | None = None


class Raw(NamedTuple):
    """One image's outputs by name, whose shapes fit the layout, and what is wanted of them."""

    outputs: Mapping[str, Array]
    input_wh: tuple[int, int]
    least: float
    every_class: bool
    slots: ClassSlots
    metadata: Mapping[str, str]
    graph: GraphFacts

    def table(self) -> tuple[Array, Array | None]:
        """Take the first output, and the mask prototypes if there are any, for the one image."""
        main, *others = self.outputs.values()
        has_masks = len(others) == 1 and others[0].ndim == 4
        return main[0], others[0][0] if has_masks else None

    def named(self, *names: str) -> list[Array]:
        """Take the outputs of these names, for the one image."""
        return [self.outputs[name][0] for name in names]

    def confident_rows(self, scores: Array) -> Array:
        """Find the rows that score enough. NaN is under every threshold, and would pass a part."""
        if scores.size and not (scores.min() >= -_SCORE_SLACK and scores.max() <= 1 + _SCORE_SLACK):
            raise InputError(
                "the model gave scores that are NaN or outside 0 to 1: "
                "it is broken, or has another layout"
            )
        return (scores >= np.float64(self.least)).nonzero()[0]

    def pick_classes(self, per_slot: Array) -> tuple[Array, Array, Array]:
        """Choose each row's best class, or with `every_class` all that score enough.

        The result is the row, the score and the class id of each choice.
        """
        per_class = self.slots.class_scores(per_slot, self.least)
        if self.every_class:
            scores = per_class.ravel()
            pairs = self.confident_rows(scores)
            rows, class_id = np.divmod(pairs, per_class.shape[1])
            return rows, scores[pairs], class_id
        class_id = per_class.argmax(axis=1)
        scores = per_class[np.arange(len(per_class)), class_id]
        rows = self.confident_rows(scores)
        return rows, scores[rows], class_id[rows]

    def pick_given_classes(self, scores: Array, slots: Array) -> tuple[Array, Array, Array]:
        """As `pick_classes`, for a model that gives one score and one class id for each row."""
        rows = self.confident_rows(scores)
        kept, class_id = self.slots.class_ids(slots[rows], scores[rows])
        return rows[kept], scores[rows[kept]], class_id

    def in_pixels(self, boxes: Array) -> Array:
        """Turn shares of the input into its pixels."""
        return boxes * np.array(self.input_wh * 2, float)


def corners(rows: Array) -> Array:
    """Turn rows that start with a centre and a size into x1, y1, x2, y2."""
    centre = rows[:, :2]
    half = rows[:, 2:4] / 2
    return np.concatenate([centre - half, centre + half], axis=1)
