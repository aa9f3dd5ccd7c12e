"""`tune`: the threshold for a plant's goal, and an honest account of what it will do."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from boxwright.analysis.evaluation.match import scores_of
from boxwright.analysis.evaluation.pairs import Predictions, has_no_scores, paired
from boxwright.analysis.teaching.recipe_edit import with_image_limits
from boxwright.analysis.teaching.result import Teaching
from boxwright.analysis.teaching.teach import learn_from_stills
from boxwright.analysis.tuning.bounds import LEVEL, rate, samples_needed
from boxwright.analysis.tuning.breakdown import held_out_rates, misses_by_class, mistakes_by_clip
from boxwright.analysis.tuning.search import Goal, choose, curve, mistakes
from boxwright.analysis.tuning.sentences import tuning_sentences
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.groups import numbered, part_names
from boxwright.errors import InputError
from boxwright.inspection.recipe.tables import Parts
from boxwright.inspection.recipe.text import TunedOn, recipe_text
from boxwright.models.run_settings import RunSettings
from boxwright.progress import Progress, silent
from boxwright.sources.files import Still
from boxwright.storage.files import StrPath, refuse_to_replace, write_file

_MAX_TUNED_CLASSES = 200
_NO_IMAGE_LIMITS = (
    "A recipe without [image] passes a bad part whose image is too dark or blurred for the model "
    "to see the defect. Tune with --image-limits, or run `boxwright teach` on the recipe."
)


@dataclass(frozen=True)
class Tuning:
    """The choice, and its mistakes on the parts that it was chosen on.

    `threshold` is the best single one. `thresholds` has each class's by name; they all equal it
    unless they were tuned per class. `curve` holds thresholds, escapes and false rejects.
    `image_limits` is what `teach` would return for the same images, if it was asked for.
    """

    threshold: float
    thresholds: dict[str, float]
    escapes: int
    false_rejects: int
    goal_met: bool
    warnings: list[str]
    curve: tuple[Array, Array, Array]
    _details: dict[str, Any]
    _tuned_on: TunedOn
    image_limits: Teaching | None = None

    @property
    def held_out(self) -> dict[str, Any] | None:
        """Both rates, with each clip judged by thresholds chosen without it; None if too few."""
        return self._details["held_out"]

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        keys = ("threshold", "thresholds", "escapes", "false_rejects", "goal_met")
        own = {key: getattr(self, key) for key in keys}
        image_limits = self.image_limits.as_json() if self.image_limits else None
        return own | self._details | {"image_limits": image_limits, "warnings": self.warnings}

    def save_recipe(self, path: StrPath, *, force: bool = False) -> None:
        """Write a recipe for `Recipe.load` and `boxwright inspect`, headed by these figures."""
        refuse_to_replace(Path(path), force)
        # What is said of image limits is left out, since `teach` would make it untrue.
        on_limits = self.image_limits.warnings if self.image_limits else [_NO_IMAGE_LIMITS]
        notes = tuning_sentences(self.as_json())
        notes += [warning for warning in self.warnings if warning not in on_limits]
        text = recipe_text(self.threshold, self.thresholds, self._tuned_on, notes)
        if self.image_limits:
            text = with_image_limits(text, self.image_limits.limits)
        write_file(Path(path), text)


def tune(
    truth: Dataset | StrPath,
    predictions: Predictions,
    *,
    split: str | None = None,
    max_escape: float | None = None,
    max_false_reject: float | None = None,
    escape_cost: float | None = None,
    false_reject_cost: float | None = None,
    per_class: bool = False,
    by: Literal["image", "clip"] = "image",
    pattern: str | None = None,
    columns: str | None = None,
    image_limits: bool = False,
    progress: Progress = silent,
) -> Tuning:
    """Choose the score at or over which a part is rejected. Give one limit, or both costs.

    Args:
        truth: a dataset or its path. A part is bad if it has a box, and good only if all its
            images are labelled and have none.
        predictions: a dataset, a path that `load_predictions` reads, or one `Detections` for each
            image of the truth.
        split: only the images of this split, such as "val".
        max_escape: the share of bad parts that may pass.
        max_false_reject: the share of good parts that may be rejected.
        escape_cost: what one escape costs, in the mix of good and bad parts that the data has.
        false_reject_cost: what one false reject costs.
        per_class: give each class its own threshold.
        by: whether a part is an image or a clip.
        pattern: in place of `by`: a part is the images of a clip whose names give the same first
            group of this regular expression.
        columns: the fields of predictions in text files, as in `load_predictions`.
        image_limits: also learn the recipe's `[image]` table from these images, as `teach` does.
        progress: wraps the images as they are read for that, as `rich.progress.track` would.
    """
    goal = _checked(Goal(max_escape, max_false_reject, escape_cost, false_reject_cost))
    truth, found, warnings = paired(truth, predictions, split, columns)
    if has_no_scores(found):
        raise InputError("the predictions have no scores: save them with their confidences")
    truth, found, part = _judgeable(truth, found, by, pattern, warnings)
    count = part.max(initial=-1) + 1
    class_ids = np.array(list(found.classes), int)
    is_bad = np.bincount(part, truth.batch.counts, count) > 0
    if is_bad.all() or not is_bad.any():
        kind = "bad" if count and not is_bad.any() else "good"
        raise InputError(
            f"the truth has no {kind} parts, and a threshold weighs one kind against the other"
        )
    if per_class and len(class_ids) > _MAX_TUNED_CLASSES:
        raise InputError(f"thresholds are tuned per class for up to {_MAX_TUNED_CLASSES} classes")

    # Each part's best score, in a column for each class, or in one column for all of them.
    column_of = np.zeros(len(found.class_names), int)
    column_of[class_ids] = np.arange(len(class_ids)) * per_class
    scores = np.full((count, column_of.max() + 1), -np.inf)
    confidence = scores_of(found)
    np.maximum.at(
        scores.ravel(),
        part[found.batch.frame_index] * scores.shape[1] + column_of[found.class_id],
        confidence,
    )
    # The threshold that no score reaches.
    top = max(float(np.nextafter(confidence.max(initial=0), np.inf)), 1.0)
    best = scores.max(axis=1, keepdims=True)
    common = choose(best, is_bad, goal, top)
    chosen = choose(scores, is_bad, goal, top) if per_class else common
    escaped, rejected = mistakes(scores, is_bad, chosen)
    escapes = int(escaped.sum())
    false_rejects = int(rejected.sum())
    bad = int(is_bad.sum())

    clip = np.zeros(count, int)
    clip[part] = numbered(truth.images.clip)
    classes, caught = misses_by_class(
        truth, found.keep_boxes(confidence >= chosen[column_of[found.class_id]]), part
    )
    details = {
        "goal": {key: value for key, value in asdict(goal).items() if value is not None},
        "per_class": per_class,
        "bad_parts": bad,
        "good_parts": int(count) - bad,
        "confidence_level": LEVEL,
        "escape_rate": rate(escapes, bad),
        "false_reject_rate": rate(false_rejects, int(count) - bad),
        "held_out": held_out_rates(scores, is_bad, clip, goal, top),
        "more_bad_parts_needed": None
        if max_escape is None
        else samples_needed(escapes, bad, max_escape),
        "caught_by_false_alarm_only": int((is_bad & ~escaped & ~caught).sum()),
        "defects": sum(entry["defects"] for entry in classes),
        "missed_defects": sum(entry["missed"] for entry in classes),
        "classes": classes,
        "clips": mistakes_by_clip(truth, clip, is_bad, escaped, rejected),
    }
    goal_met = not goal.ranking(escapes, false_rejects, bad, int(count) - bad)[0]
    ids = {name: class_id for class_id, name in found.classes.items()}
    tuned_on = TunedOn(
        ids, Parts(by=by, pattern=pattern), RunSettings.beside(Path(found.images.label_path[0]))
    )
    warnings += _cautions(details, goal_met, tuned_on)
    teaching = _learn_image_limits(truth, tuned_on, progress) if image_limits else None
    warnings += teaching.warnings if teaching else [_NO_IMAGE_LIMITS]
    if tuned_on.run:
        tuned_on.run.warn_if_under_cut(min(*tuned_on.run.confidence.values(), float(chosen.min())))
    return Tuning(
        float(common[0]),
        {name: float(chosen[column_of[class_id]]) for name, class_id in ids.items()},
        escapes,
        false_rejects,
        goal_met,
        warnings,
        curve(best[:, 0], is_bad, top),
        details,
        tuned_on,
        teaching,
    )


def _learn_image_limits(truth: Dataset, tuned_on: TunedOn, progress: Progress) -> Teaching:
    stills = [
        Still(path, truth.name_of(path), clip)
        for path, clip in zip(truth.images.path, truth.images.clip, strict=True)
    ]
    model = tuned_on.run.detector if tuned_on.run else None
    return learn_from_stills(stills, tuned_on.parts, model=model, progress=progress)


def _cautions(details: dict[str, Any], goal_met: bool, tuned_on: TunedOn) -> Iterator[str]:
    if not goal_met:
        yield (
            f"No threshold meets the goal: {details['escape_rate']['count']:,} bad part(s) have no "
            "detection at all. Save the predictions with a lower confidence, or improve the model."
        )
    if weak := [c["name"] for c in details["classes"] if 2 * c["missed"] > c["defects"]]:
        yield (
            f"Most defects of {', '.join(weak[:10])} are missed, so a part with only one "
            "of them will probably pass."
        )
    if details["held_out"] is None:
        yield "Too few clips have bad parts to hold any out, so these figures flatter."
    known = tuned_on.run and tuned_on.run.class_names
    if known and (unknown := [name for name in tuned_on.class_ids if name not in known]):
        yield (
            f"The model has no class {unknown[0]!r}, so `inspect` will refuse the recipe. "
            "Give the labels the model's class names with --names."
        )


def _checked(goal: Goal) -> Goal:
    given = {key: value for key, value in asdict(goal).items() if value is not None}
    if set(given) not in (
        {"max_escape"},
        {"max_false_reject"},
        {"escape_cost", "false_reject_cost"},
    ):
        raise InputError(
            "give --max-escape, or --max-false-reject, or --escape-cost with --false-reject-cost"
        )
    if not all(
        0 < value < np.inf if "cost" in key else 0 <= value < 1 for key, value in given.items()
    ):
        raise InputError("a limit is a share under 1, such as 0.01 for 1%, and a cost is over 0")
    return goal


def _judgeable(
    truth: Dataset, found: Dataset, by: str, pattern: str | None, warnings: list[str]
) -> tuple[Dataset, Dataset, Array]:
    """The images of the parts whose state and scores are both known, and each one's part."""
    images = truth.images
    part = (
        np.arange(len(truth))
        if by == "image" and not pattern
        else numbered(part_names(images.path, images.clip, by, pattern))
    )
    is_bad, unlabelled, uncovered = (
        np.bincount(part, flags) > 0
        for flags in (truth.batch.counts, ~images.labelled, ~found.images.labelled)
    )
    unknown = uncovered | (unlabelled & ~is_bad)
    if not unknown.any():
        return truth, found, part
    warnings.append(f"{unknown.sum():,} part(s) with such images count as neither good nor bad.")
    keep = ~unknown[part]
    return truth[keep], found[keep], np.unique(part[keep], return_inverse=True)[1]
