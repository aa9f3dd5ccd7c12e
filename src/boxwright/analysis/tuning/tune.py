"""`tune`: the threshold for a plant's goal, and an honest account of what it will do."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from boxwright.analysis.evaluation.match import crowds_of, match, scores_of
from boxwright.analysis.evaluation.pairs import Predictions, has_no_scores, paired
from boxwright.analysis.tuning.bounds import LEVEL, rate, samples_needed
from boxwright.analysis.tuning.search import Goal, choose, curve, mistakes
from boxwright.analysis.tuning.sentences import tuning_sentences
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.groups import numbered, part_names
from boxwright.errors import InputError
from boxwright.inspection.recipe.tables import Parts
from boxwright.inspection.recipe.text import TunedOn, recipe_text
from boxwright.models.run_settings import RunSettings
from boxwright.storage.files import StrPath, refuse_to_replace, write_file

_MAX_FOLDS = 12
_MAX_TUNED_CLASSES = 200


@dataclass(frozen=True)
class Tuning:
    """The choice, and its mistakes on the parts that it was chosen on.

    `threshold` is the best single one. `thresholds` has each class's by name; they all equal it
    unless they were tuned per class. `curve` holds thresholds, escapes and false rejects.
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

    @property
    def held_out(self) -> dict[str, Any] | None:
        """Both rates, with each clip judged by thresholds chosen without it; None if too few."""
        return self._details["held_out"]

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        keys = ("threshold", "thresholds", "escapes", "false_rejects", "goal_met")
        own = {key: getattr(self, key) for key in keys}
        return own | self._details | {"warnings": self.warnings}

    def save_recipe(self, path: StrPath, *, force: bool = False) -> None:
        """Write a recipe for `Recipe.load` and `boxwright inspect`, headed by these figures."""
        refuse_to_replace(Path(path), force)
        notes = [*tuning_sentences(self.as_json()), *self.warnings]
        write_file(Path(path), recipe_text(self.threshold, self.thresholds, self._tuned_on, notes))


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
    """
    goal = _checked(Goal(max_escape, max_false_reject, escape_cost, false_reject_cost))
    truth, found, warnings = paired(truth, predictions, split)
    if has_no_scores(found):
        raise InputError("the predictions have no scores: save them with their confidences")
    truth, found, part = _judgeable(truth, found, by, pattern, warnings)
    count, class_ids = part.max(initial=-1) + 1, np.array(list(found.classes), int)
    is_bad = np.bincount(part, truth.batch.counts, count) > 0
    if is_bad.all() or not is_bad.any():
        kind = "bad" if count and not is_bad.any() else "good"
        raise InputError(
            f"the truth has no {kind} parts, and a threshold weighs one kind against the other"
        )
    if per_class and len(class_ids) > _MAX_TUNED_CLASSES:
        raise InputError(f"thresholds are tuned per class for up to {_MAX_TUNED_CLASSES} classes")

    column_of = np.zeros(len(found.class_names), int)
    column_of[class_ids] = np.arange(len(class_ids)) * per_class
    scores, confidence = np.full((count, column_of.max() + 1), -np.inf), scores_of(found)
    np.maximum.at(
        scores.ravel(),
        part[found.batch.frame_index] * scores.shape[1] + column_of[found.class_id],
        confidence,
    )
    top = max(float(np.nextafter(confidence.max(initial=0), np.inf)), 1.0)
    best = scores.max(axis=1, keepdims=True)
    common = choose(best, is_bad, goal, top)
    chosen = choose(scores, is_bad, goal, top) if per_class else common
    escaped, rejected = mistakes(scores, is_bad, chosen)
    escapes, false_rejects, bad = int(escaped.sum()), int(rejected.sum()), int(is_bad.sum())

    clip = np.zeros(count, int)
    clip[part] = numbered(truth.images.clip)
    classes, caught = _defects(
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
        "held_out": _held_out(scores, is_bad, clip, goal, top),
        "more_bad_parts_needed": None
        if max_escape is None
        else samples_needed(escapes, bad, max_escape),
        "caught_by_false_alarm_only": int((is_bad & ~escaped & ~caught).sum()),
        "defects": sum(entry["defects"] for entry in classes),
        "missed_defects": sum(entry["missed"] for entry in classes),
        "classes": classes,
        "clips": _by_clip(truth, clip, is_bad, escaped, rejected),
    }
    goal_met = not goal.ranking(escapes, false_rejects, bad, int(count) - bad)[0]
    ids = {name: class_id for class_id, name in found.classes.items()}
    tuned_on = TunedOn(
        ids, Parts(by=by, pattern=pattern), RunSettings.beside(Path(found.images.label_path[0]))
    )
    if tuned_on.run:
        tuned_on.run.warn_if_under_cut(min(*tuned_on.run.confidence.values(), float(chosen.min())))
    return Tuning(
        float(common[0]),
        {name: float(chosen[column_of[class_id]]) for name, class_id in ids.items()},
        escapes,
        false_rejects,
        goal_met,
        [*warnings, *_cautions(details, goal_met, tuned_on)],
        curve(best[:, 0], is_bad, top),
        details,
        tuned_on,
    )


def _by_clip(
    truth: Dataset, clip: Array, is_bad: Array, escaped: Array, rejected: Array
) -> list[dict[str, Any]]:
    flags = {
        "bad_parts": is_bad,
        "good_parts": ~is_bad,
        "escapes": escaped,
        "false_rejects": rejected,
    }
    counts = {key: np.bincount(clip, column) for key, column in flags.items()}
    return [
        {"name": name} | {key: int(column[number]) for key, column in counts.items()}
        for number, name in enumerate(dict.fromkeys(truth.images.clip.tolist()))
    ]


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


def _defects(truth: Dataset, kept: Dataset, part: Array) -> tuple[list[dict[str, Any]], Array]:
    """Misses by class, and which parts have a detection on a defect. Any class rejects a part."""
    matches = match(truth, kept, any_class=True)
    missed = ~crowds_of(truth)
    totals = np.bincount(truth.class_id[missed], minlength=len(kept.class_names))
    missed[matches.truth[matches.is_hit]] = False
    misses = np.bincount(truth.class_id[missed], minlength=len(totals))
    caught = np.bincount(part[kept.batch.frame_index], matches.truth >= 0, part.max() + 1) > 0
    return [
        {"name": name, "defects": int(totals[i]), "missed": int(misses[i])}
        for i, name in kept.classes.items()
    ], caught


def _held_out(
    scores: Array, is_bad: Array, clip: Array, goal: Goal, top: float
) -> dict[str, Any] | None:
    """Every clip judged by thresholds that were chosen without it."""
    fold = clip % _MAX_FOLDS
    if len(np.unique(fold[is_bad])) < 2:
        return None
    escapes = false_rejects = 0
    for held in (fold == number for number in range(fold.max() + 1)):
        escaped, rejected = mistakes(
            scores[held], is_bad[held], choose(scores[~held], is_bad[~held], goal, top)
        )
        escapes, false_rejects = escapes + int(escaped.sum()), false_rejects + int(rejected.sum())
    return {
        "folds": int(fold.max()) + 1,
        "escape_rate": rate(escapes, int(is_bad.sum())),
        "false_reject_rate": rate(false_rejects, int((~is_bad).sum())),
    }
