"""Which of a model's class slots are classes.

A slot is a column of class scores, or a class id that the model gives. Some trainers leave the
first slot unused and others the last, and the file does not say which.
"""

import warnings
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightWarning, InputError

SlotRule: TypeAlias = Literal["all", "skip-first", "skip-last"]

HOW_TO_STATE_SLOTS = (
    "State class_slots (--class-slots): skip-first if the first slot is a placeholder, as after "
    "fine-tuning with RF-DETR 1.2 to 1.4, or skip-last if the last is background"
)
# A slot that was never trained does not get near this score.
_SURE = 0.5


@dataclass(frozen=True)
class ClassSlots:
    """A rule for the slots. `class_count` is None if the model's classes have no names."""

    rule: SlotRule = "all"
    class_count: int | None = None
    is_guess: bool = False

    def classes_among(self, slot_count: int) -> int:
        """Count the classes of a model with this many slots."""
        return slot_count if self.rule == "all" else slot_count - 1

    def fits(self, slot_count: int) -> bool:
        """Whether this many slots give some classes, and as many as there are names."""
        classes = self.classes_among(slot_count)
        return classes > 0 and self.class_count in (None, classes)

    def class_scores(self, per_slot: Array, least: float) -> Array:
        """Take the columns that are classes from rows of scores."""
        if self.rule == "all":
            return per_slot
        if self.rule == "skip-first":
            self._check_skipped(per_slot[:, 0], least)
            return per_slot[:, 1:]
        self._check_skipped(per_slot[:, -1], least)
        return per_slot[:, :-1]

    def class_ids(self, slots: Array, scores: Array) -> tuple[Array, Array]:
        """Turn the ids that a model gives into the rows that hold a class, and their class ids."""
        if not np.isfinite(slots).all() or (slots % 1).any() or (slots < 0).any():
            raise InputError(
                "the model gave a class that is not a class id: it has another layout. "
                "Check --layout"
            )
        class_id = slots.astype(np.int64)
        is_skipped = np.zeros(len(slots), bool)
        if self.rule == "skip-first":
            class_id -= 1
            is_skipped = class_id < 0
        elif self.rule == "skip-last":
            is_skipped = class_id == self.class_count
        self._check_skipped(scores[is_skipped], 0)
        rows = np.flatnonzero(~is_skipped)
        class_id = class_id[rows]
        if self.class_count and (class_id >= self.class_count).any():
            raise InputError(
                f"the model gave class {class_id.max()}, and there are {self.class_count} names. "
                "Check --names. If its ids count from 1, state --class-slots skip-first"
            )
        return rows, class_id

    def _check_skipped(self, scores: Array, least: float) -> None:
        if not len(scores) or scores.max() < least:
            return
        if self.is_guess:
            raise InputError(
                f"the model scores {scores.max():.2f} in its last class slot, which has no name. "
                f"{HOW_TO_STATE_SLOTS}"
            )
        if scores.max() >= _SURE:
            message = (
                f"The model is sure of boxes in the slot that class_slots = {self.rule} leaves "
                "out. If that slot is a class, its defects are lost."
            )
            warnings.warn(message, BoxwrightWarning, stacklevel=2)
