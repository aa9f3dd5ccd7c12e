"""What `tune` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from boxwright.analysis.teaching.limits import Teaching
from boxwright.analysis.tuning.cases import Cases, Explanation, PartImages
from boxwright.analysis.tuning.figures import TuningFigures
from boxwright.analysis.tuning.recipe_draft import RecipeDraft
from boxwright.analysis.tuning.sentences import missed_goals, tuning_sentences
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.recipes.job_file import refuse_to_edit_job
from boxwright.storage.files import StrPath, refuse_to_replace


@dataclass(frozen=True)
class WrongPart:
    """An escape or a false reject.

    `image` is the file to look at, and `score` the part's best, or None if no score decides it.
    It is wrong at the `chosen` thresholds, or at those chosen with its clip `held_out`, or both.
    `label_row` is the defect's row in the truth, where each defect counts as a part. Where a
    recipe's checks decide, `reason` says what the part fails or should fail for, and `box` where.
    """

    kind: Literal["escape", "false_reject"]
    image: str
    score: float | None
    chosen: bool
    held_out: bool
    image_index: int
    label_row: int | None
    reason: str | None = None
    box: tuple[float, ...] | None = None

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        keys = "kind", "image", "score", "chosen", "held_out", "reason"
        return {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class Tuning:
    """The thresholds that `tune` chose, and their mistakes on the parts that they were chosen on.

    Attributes:
        threshold: the best single threshold.
        thresholds: each class's, by name. They differ from it only if they were tuned per class.
        goal_met: whether the goal holds: on new parts with the assurance that was asked for, or
            without one on these parts.
        warnings: what weakens the result.
        curve: thresholds, and the escapes and false rejects at each.

    Examples:
        >>> choice = bw.tune("project", "detections.jsonl", max_escape=0.01)
        >>> choice.escapes, choice.goal_met  # None escapes, but 12 bad parts cannot prove 1%.
        (0, False)
    """

    threshold: float
    thresholds: dict[str, float]
    escapes: int
    false_rejects: int
    goal_met: bool
    warnings: list[str]
    curve: tuple[Array, Array, Array] = field(repr=False)
    figures: TuningFigures = field(repr=False)
    images: PartImages = field(repr=False)
    _cases: Cases = field(repr=False)
    _rejected: Array = field(repr=False)
    _draft: RecipeDraft = field(repr=False)
    _explain: Callable[[int, dict[str, float]], Explanation | None] | None = field(repr=False)

    @property
    def assurance(self) -> dict[str, Any] | None:
        """Each claim, what it rests on, and what more it would take. None without claims.

        Keys:
            It has `confidence`, `independent_parts` and `claims`. There is one claim for escapes or
            false rejects, and under `max_miss` one for each class that has labels. A claim has:

            - `limit`, `class`: `max_escape`, `max_false_reject` or `max_miss`, and the last one's
              class.
            - `goal`, `met`: the limit, and whether the data supports it.
            - `count`, `of`, `clips`: the failures, the parts or defects tested, and their clips.
            - `undetected`: how many fail at every threshold.
            - `worth`: the effective sample size, or how many independent parts would prove as much.
            - `upper`: the highest true rate that is still plausible, and so the lowest to claim.
            - `more_parts`, `more_clips`: either would support the claim, if new data is like the
              old. They are 0 if it is met, and null if no number would do.
        """
        return self.figures.assurance_as_json()

    @property
    def held_out(self) -> dict[str, Any] | None:
        """Both rates, with each clip judged by thresholds chosen without it; None if too few."""
        return self.figures.held_out.as_json() if self.figures.held_out else None

    @property
    def image_limits(self) -> Teaching | None:
        """What `teach` learns from the same images. They are read when this is first needed."""
        return self._draft.teaching

    @property
    def recipe_warnings(self) -> list[str]:
        """What weakens the recipe's guards, and which it lacks."""
        taught = self.image_limits.warnings if self.image_limits else []
        return taught + self._draft.missing_guards

    @property
    def on_reference_parts(self) -> list[str]:
        """Sentences on the reference parts that `save_recipe` kept, and what they leave untried."""
        return self._draft.on_reference_parts

    @property
    def misses_goal_on_its_data(self) -> bool:
        """Whether even the parts that it was tuned on break the goal."""
        return bool(missed_goals(self.figures))

    @property
    def is_proven_for_bad_parts(self) -> bool:
        """Whether the goal is met, or lacks only the assurance of a limit on false rejects."""
        unproven = [claim.limit for claim in self.figures.claims if not claim.met]
        return set(unproven) <= {"max_false_reject"} and not self.misses_goal_on_its_data

    @cached_property
    def wrong_parts(self) -> list[WrongPart]:
        """The escapes from the faintest, and then the false rejects from the most confident."""
        cases, images = self._cases, self.images
        chosen = self._rejected != cases.is_bad
        held_out = np.zeros(len(cases), bool)
        if self.figures.held_out is not None:
            held_out = self.figures.held_out.rejected != cases.is_bad
        best = cases.scores.max(axis=1)
        order = np.lexsort((np.where(cases.is_bad, best, -best), ~cases.is_bad))
        image_of = images.telling_image[cases.part]
        is_defect = cases.label_row >= 0
        image_of[is_defect] = images.truth.batch.frame_index[cases.label_row[is_defect]]
        parts = {
            row: WrongPart(
                "escape" if cases.is_bad[row] else "false_reject",
                images.name_of(image_of[row]),
                float(best[row]) if np.isfinite(best[row]) else None,
                bool(chosen[row]),
                bool(held_out[row]),
                int(image_of[row]),
                int(cases.label_row[row]) if is_defect[row] else None,
            )
            for row in order[(chosen | held_out)[order]].tolist()
        }
        return [self._explained(part, int(cases.part[row])) for row, part in parts.items()]

    def _explained(self, wrong: WrongPart, part: int) -> WrongPart:
        why = self._explain(part, self.thresholds) if self._explain else None
        if why is None or wrong.label_row is not None:
            return wrong
        image = wrong.image_index if why.image is None else why.image
        box = None if why.box is None else tuple(why.box.tolist())
        name = self.images.name_of(image)
        return replace(wrong, image=name, image_index=image, reason=why.reason, box=box)

    def as_json(self) -> dict[str, Any]:
        """Give the tuning as plain data, as `boxwright tune --json` prints it.

        Keys:
            - `threshold`, `thresholds`, `goal_met`, `assurance`: as the attributes.
            - `goal`, `per_class`, `each_defect`, `bad_parts`, `good_parts`: what was asked, and of
              which data. With `each_defect`, bad parts and escapes count defects.
            - `escapes`, `false_rejects`: on the parts that were tuned on, which flatter the
              thresholds.
            - `escape_rate`, `false_reject_rate`: `count`, `of`, `rate`, and the two-sided
              Clopper-Pearson bounds `lower` and `upper` at `confidence_level`. The bounds take the
              parts to be independent.
            - `one_defect_escape_rate`: the same for the labelled defects, each taken as the only
              one on its part. Null without boxes.
            - `held_out`: both rates by cross-validation, with the clips dealt into up to 12
              `folds`. Null if one fold has over three quarters of the good or of the bad parts.
            - `wrong_parts`: each escape and false reject, with its `kind`, `image`, best `score`
              and `reason`, and whether it is wrong at the `chosen` thresholds and when `held_out`.
            - `more_bad_parts_needed`: about how many more would prove `max_escape`. Null if no
              number would.
            - `defects`, `missed_defects`: the labelled defects, and how many were missed.
            - `caught_by_false_alarm_only`: bad parts that are rejected though all their defects are
              missed.
            - `classes`: `name`, `defects` and `missed`.
            - `clips`: `name`, `bad_parts`, `good_parts`, `escapes` and `false_rejects`.
            - `image_limits`: what `teach` gives, or null.
            - `reference_parts`: once the recipe is saved, sentences on the parts that were kept.
            - `warnings`: what weakens the result, and which guards the recipe lacks.
        """
        teaching = self.image_limits
        return {
            "threshold": self.threshold,
            "thresholds": self.thresholds,
            "escapes": self.escapes,
            "false_rejects": self.false_rejects,
            "goal_met": self.goal_met,
            **self.figures.as_json(),
            "wrong_parts": [part.as_json() for part in self.wrong_parts],
            "image_limits": teaching.as_json() if teaching else None,
            "reference_parts": self.on_reference_parts,
            "warnings": self.warnings + self.recipe_warnings,
        }

    def save_recipe(
        self, path: StrPath, *, force: bool = False, accept_missed_goal: bool = False
    ) -> None:
        """Write a recipe for `Inspector` and `boxwright inspect`, headed by these figures.

        Args:
            path: the recipe's file. Its reference parts are put beside it.
            force: replace that file if it exists. The recipe that was tuned under needs none.
            accept_missed_goal: write it even if it misses the goal on the parts it was tuned on.
        """
        if self.misses_goal_on_its_data and not accept_missed_goal:
            raise InputError(
                f"no recipe was written. {' '.join(missed_goals(self.figures))} "
                "To accept this rate, pass `accept_missed_goal=True`"
            )
        earlier = self._draft.earlier
        refuse_to_edit_job(path)
        if earlier is not None:
            refuse_to_edit_job(earlier.file.path)
        is_edit = earlier is not None and Path(path).resolve() == earlier.file.path.resolve()
        refuse_to_replace(Path(path), force or is_edit)
        notes = tuning_sentences(self.figures, self.threshold) + self.warnings
        self._draft.write(Path(path), self.threshold, self.thresholds, notes)
