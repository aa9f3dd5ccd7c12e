"""`compare`: which of two models is the better on the same labelled parts, in figures and words."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from boxwright.analysis.evaluation.evaluate import Evaluation, evaluate
from boxwright.analysis.evaluation.pairs import Paired, Predictions, has_no_scores, paired
from boxwright.analysis.paired_test import FEWEST_CLIPS, Decision, Side, Standing, decide
from boxwright.analysis.tuning.cases import Cases, PartImages, check_both_kinds
from boxwright.analysis.tuning.figures import (
    ClassMisses,
    MistakeRates,
    misses_by_class,
    mistakes_by_clip,
)
from boxwright.analysis.tuning.search import allowed_count
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import as_dataset
from boxwright.errors import InputError
from boxwright.storage.files import StrPath

DEFAULT_MAX_ESCAPE = 0.01
_ENOUGH_OF_A_CLASS = 10

# A class is pointed out if one model misses this much more of it, and at least this many more.
_NOTABLE_SHARE = 0.1
_NOTABLE_COUNT = 5
_MAX_NAMED = 10


@dataclass(frozen=True)
class ComparedRun:
    """One model's predictions and figures. There is no `evaluation` if no part has a box."""

    images: PartImages
    parts: Cases
    standing: Standing
    evaluation: Evaluation | None
    classes: list[ClassMisses]

    @property
    def classes_by_name(self) -> dict[str, ClassMisses]:
        """The entries of `classes`, to look up beside those of the other model."""
        return {entry.name: entry for entry in self.classes}

    @property
    def rates(self) -> MistakeRates:
        """The escapes and false rejects at its threshold."""
        return MistakeRates.of(self.parts, self.standing.rejected)

    def ap_by_class(self) -> dict[str, float]:
        """Average precision over IoU 0.5 to 0.95, for the classes that have labels."""
        if self.evaluation is None:
            return {}
        figures, names = self.evaluation.figures, self.images.found.class_names
        curves = zip(figures.class_ids.tolist(), figures.precision[:, 0], strict=True)
        return {names[class_id]: float(curve.mean()) for class_id, curve in curves}

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "threshold": self.standing.threshold,
            **self.rates.as_json(),
            "undetected": self.standing.undetected,
            "ap": self.evaluation.ap if self.evaluation else None,
            "ap50": self.evaluation.ap50 if self.evaluation else None,
        }


@dataclass(frozen=True)
class ClassComparison:
    """One class's defects, with each model's average precision and misses."""

    name: str
    defects: int
    ap_a: float | None
    ap_b: float | None
    missed_a: int
    missed_b: int


def compare_classes(a: ComparedRun, b: ComparedRun) -> list[ClassComparison]:
    """Put both models' figures side by side, for the classes that have defects."""
    ap_a, ap_b, of_b = a.ap_by_class(), b.ap_by_class(), b.classes_by_name
    return [
        ClassComparison(
            name=entry.name,
            defects=entry.defects,
            ap_a=ap_a.get(entry.name),
            ap_b=ap_b.get(entry.name),
            missed_a=entry.missed,
            missed_b=of_b[entry.name].missed,
        )
        for entry in a.classes
        if entry.defects
    ]


@dataclass(frozen=True)
class Difference:
    """A part on which the model `wrong` makes the mistake `kind`, and the other is right.

    `image` is the file to look at. A score is None where nothing was detected.
    """

    kind: Literal["escape", "false_reject"]
    wrong: Side
    image: str
    score_a: float | None
    score_b: float | None
    image_index: int

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {key: getattr(self, key) for key in ("kind", "wrong", "image", "score_a", "score_b")}


@dataclass(frozen=True)
class Comparison:
    """Two models on the same parts, each at its best threshold for the same number of escapes.

    Examples:
        >>> bw.compare("project", "detections.jsonl", "detections.jsonl").winner is None
        True
    """

    max_escape: float
    warnings: list[str]
    a: ComparedRun = field(repr=False)
    b: ComparedRun = field(repr=False)
    decision: Decision = field(repr=False)

    @property
    def winner(self) -> Side | None:
        """The better model, "a" or "b", or None if the data cannot tell."""
        return self.decision.winner

    @property
    def p_value(self) -> float:
        """How often two equally good models would differ this much."""
        return self.decision.test.p_value

    @property
    def false_rejects(self) -> tuple[int, int]:
        """The good parts that A and B reject."""
        return self.a.standing.false_rejects, self.b.standing.false_rejects

    @cached_property
    def differences(self) -> list[Difference]:
        """The parts that only one model gets right: escapes first, the widest gap first."""
        a, b, is_bad = self.a, self.b, self.a.parts.is_bad
        scores = np.hstack([a.parts.scores, b.parts.scores])
        leads = np.maximum(scores, 0) - [a.standing.threshold, b.standing.threshold]
        order = np.lexsort((-np.abs(leads[:, 0] - leads[:, 1]), ~is_bad))
        differences = []
        for part in order[(a.standing.rejected != b.standing.rejected)[order]].tolist():
            images = (a if a.standing.rejected[part] else b).images
            image = int(images.telling_image[part])
            score_a, score_b = (s if s > -np.inf else None for s in scores[part].tolist())
            wrong: Side = "b" if a.standing.rejected[part] == is_bad[part] else "a"
            kind: Literal["escape", "false_reject"] = "escape" if is_bad[part] else "false_reject"
            name = images.name_of(image)
            differences.append(Difference(kind, wrong, name, score_a, score_b, image))
        return differences

    def as_json(self) -> dict[str, Any]:
        """Give the content of `comparison.json`.

        Keys:
            - `version`: 1.
            - `winner`: "a", "b" or null.
            - `max_escape`, `allowed_escapes`, `bad_parts`, `good_parts`: where the models were
              compared, and on what.
            - `a`, `b`: each model's `threshold`, `escape_rate`, `false_reject_rate`, `undetected`
              bad parts, `ap` and `ap50`. The last two are null if no part has a box.
            - `test`: `p_value`, `clips`, the `leader` that it favours, `escapes_up_to`,
              `mean_false_reject_rate_a` and `mean_false_reject_rate_b`.
            - `classes`: `name`, `defects`, `ap_a`, `ap_b`, `missed_a` and `missed_b`.
            - `clips`: `name`, `bad_parts`, `good_parts`, `escapes_a`, `escapes_b`,
              `false_rejects_a` and `false_rejects_b`.
            - `differences`: the `kind` of mistake, the model that is `wrong`, the `image`,
              `score_a` and `score_b`.
            - `warnings`: what weakens the result.
        """
        test, is_bad = self.decision.test, self.a.parts.is_bad
        return {
            "version": 1,
            "winner": self.winner,
            "max_escape": self.max_escape,
            "allowed_escapes": self.decision.allowed_escapes,
            "bad_parts": int(is_bad.sum()),
            "good_parts": int((~is_bad).sum()),
            "a": self.a.as_json(),
            "b": self.b.as_json(),
            "test": {
                "p_value": test.p_value,
                "clips": test.clips,
                "leader": self.decision.leader,
                "escapes_up_to": test.up_to,
                "mean_false_reject_rate_a": test.mean_false_reject_rates[0],
                "mean_false_reject_rate_b": test.mean_false_reject_rates[1],
            },
            "classes": [asdict(entry) for entry in compare_classes(self.a, self.b)],
            "clips": self._clips(),
            "differences": [difference.as_json() for difference in self.differences],
            "warnings": self.warnings,
        }

    def _clips(self) -> list[dict[str, Any]]:
        both = [
            mistakes_by_clip(run.images, run.parts, run.standing.rejected)
            for run in (self.a, self.b)
        ]
        return [
            {
                "name": a.name,
                "bad_parts": a.bad_parts,
                "good_parts": a.good_parts,
                "escapes_a": a.escapes,
                "escapes_b": b.escapes,
                "false_rejects_a": a.false_rejects,
                "false_rejects_b": b.false_rejects,
            }
            for a, b in zip(*both, strict=True)
        ]


def compare(
    truth: Dataset | StrPath,
    a: Predictions,
    b: Predictions,
    *,
    split: str | None = None,
    max_escape: float = DEFAULT_MAX_ESCAPE,
    by: Literal["image", "clip"] = "image",
    pattern: str | None = None,
    independent_parts: bool = False,
    columns: str | None = None,
) -> Comparison:
    """Say which of two models rejects fewer good parts at equal escapes, if the data can tell.

    For example, `bw.compare("training", "run", "new-run", split="val").winner` is "a", "b" or None.

    Args:
        truth: a dataset or its path, with good and bad parts that neither model was trained on.
        a: the predictions of the model in use, in any form that `evaluate` takes.
        b: the predictions of the model that might replace it.
        split: use only the images of this split, such as "val". By default the training images are
            left out.
        max_escape: the share of bad parts that may pass.
        by: whether a part is an image or a clip.
        pattern: a regular expression, in place of `by`. Images of one clip are one part if its
            first group finds the same text in their names.
        independent_parts: the parts of one clip are no more alike than any others, so the test may
            go by part and not by clip.
        columns: the fields of predictions in text files, as in `load_predictions`.

    Returns:
        The comparison. Its `winner` is "a", "b", or None if the data cannot tell them apart. It
            also has `p_value`, `false_rejects`, `differences` and `warnings`.

    Notes:
        The test is a paired permutation test. If the models are equally good, it makes no
        difference which model's results a clip is given. So the results are swapped in some clips,
        both thresholds are chosen again, and the difference is measured again: about 2,000 times,
        or in every possible way. The difference is real if at most 5% of the swaps differ as much.
        This takes at least 6 clips.

        At 1% escapes a threshold hangs on a handful of parts, whose luck would drown most
        differences. So the test uses the false rejects averaged over escape rates from 0 to 10%, or
        to twice `max_escape` if that is more. The model that it favours wins only if it is no worse
        at `max_escape` itself, and finds at least half as many defects of each class.

        If one model detects nothing on more bad parts than `max_escape` allows, both are allowed
        that many escapes, and it cannot win against a model that sees more. A part that either run
        does not cover is left out of both, with a warning.

    Examples:
        >>> truth = bw.load_dataset("project")
        >>> model = bw.load_model("plates.onnx", confidence=0.05)
        >>> new = [model(sample.read_image()) for sample in truth]
        >>> comparison = bw.compare(truth, "detections.jsonl", new)
        >>> comparison.winner is None  # These 24 parts cannot tell the two apart.
        True
    """
    if not 0 <= max_escape < 1:
        raise InputError(f"a limit is a share under 1, such as 0.01 for 1%, not {max_escape:g}")
    truth = as_dataset(truth)
    first, second = paired(truth, a, split, columns), paired(truth, b, split, columns)
    for name, run in (("A", first), ("B", second)):
        if has_no_scores(run.found):
            raise InputError(f"run {name} has no scores: save it with its confidences")
    if first.has_training_images and split is None:
        raise InputError(
            "these are training images, which favour the model that knows them by heart. "
            'Compare on others, or give `split="train"` if neither was trained on them'
        )
    warnings = _warnings(first, second)
    covered = first.found.images.labelled & second.found.images.labelled
    if not covered.any():
        raise InputError("the two runs have no image in common: run both models on the same images")
    images_a = PartImages.of(first, covered, by, pattern, warnings)
    images_b = PartImages.of(second, covered, by, pattern, [])
    parts_a, parts_b = (images.whole_parts(_one_column(images)) for images in (images_a, images_b))
    check_both_kinds(parts_a)
    decision = decide(
        parts_a.scores[:, 0],
        parts_b.scores[:, 0],
        parts_a.is_bad,
        parts_a.part if independent_parts else parts_a.clip,
        max_escape,
        max(images_a.unreachable_score, images_b.unreachable_score),
    )
    runs = _run(images_a, parts_a, decision.a), _run(images_b, parts_b, decision.b)
    winner, loser = runs if decision.winner == "a" else runs[::-1]
    if decision.winner and _gives_up_a_class(winner, loser):
        decision = replace(decision, winner=None)
    at_goal = allowed_count(max_escape, int(parts_a.is_bad.sum()))
    return Comparison(max_escape, [*cautions(*runs, at_goal), *warnings], *runs, decision)


def _gives_up_a_class(run: ComparedRun, other: ComparedRun) -> bool:
    """Whether it finds under half as many defects of some class as the other model does.

    Parts with several defects hide that, so fewer false rejects could be bought with it.
    """
    own = run.classes_by_name
    return any(
        theirs.found >= _ENOUGH_OF_A_CLASS and 2 * own[theirs.name].found < theirs.found
        for theirs in other.classes
    )


def _warnings(a: Paired, b: Paired) -> list[str]:
    """What is said of only one run is led by its letter."""
    return [
        *(warning for warning in a.warnings if warning in b.warnings),
        *(f"A: {warning}" for warning in a.warnings if warning not in b.warnings),
        *(f"B: {warning}" for warning in b.warnings if warning not in a.warnings),
    ]


def _one_column(images: PartImages) -> Array:
    return np.zeros(len(images.found.class_names), int)


def _run(images: PartImages, parts: Cases, standing: Standing) -> ComparedRun:
    defects = images.single_defects(_one_column(images))
    classes = misses_by_class(images, defects, np.array([standing.threshold]))
    has_boxes = len(images.truth.class_id) > 0
    evaluation = evaluate(images.truth, images.found, split="all") if has_boxes else None
    return ComparedRun(images, parts, standing, evaluation, classes)


def headline(decision: Decision) -> str:
    """The answer in a few words."""
    if decision.winner:
        return f"{decision.winner.upper()} is better"
    return "Neither is better throughout" if decision.leader else "The data cannot tell"


def comparison_sentences(comparison: Comparison) -> list[str]:
    """The answer, and what it rests on."""
    decision = comparison.decision
    a, b = comparison.a.rates.false_rejects, comparison.b.rates.false_rejects
    bad_parts = comparison.a.rates.escapes.of
    mean_a, mean_b = decision.test.mean_false_reject_rates
    return [
        f"{headline(decision)}. {_reason(decision)}",
        f"With at most {decision.allowed_escapes:,} of {bad_parts:,} bad parts escaping, "
        f"A rejects {a.count:,} ({a.rate:.1%}) of the {a.of:,} good parts at threshold "
        f"{decision.a.threshold:.5g}, and B {b.count:,} ({b.rate:.1%}) at "
        f"{decision.b.threshold:.5g}.",
        f"Averaged over escape rates from 0 to {decision.test.up_to:.0%}, which is what is "
        f"tested, A rejects {mean_a:.1%} and B {mean_b:.1%}.",
        "A threshold belongs to its model: after a swap, run `boxwright tune` again.",
    ]


def cautions(a: ComparedRun, b: ComparedRun, allowed_at_goal: int) -> Iterator[str]:
    """What the count of false rejects hides."""
    for letter, run, other in (("A", a, b), ("B", b, a)):
        if (undetected := run.standing.undetected) > allowed_at_goal:
            yield (
                f"{letter} cannot meet the goal: it detects nothing on {undetected:,} bad "
                "part(s). Save its predictions with a lower confidence, if that was the cause."
            )
        theirs = other.classes_by_name
        worse = [
            f"{own.name} ({own.missed:,} against {theirs[own.name].missed:,})"
            for own in run.classes
            if own.defects and _misses_many_more(own, theirs[own.name])
        ]
        if worse:
            yield (
                f"{letter} misses many more defects of {', '.join(worse[:_MAX_NAMED])}, "
                "which matters where a part has only one."
            )


def _misses_many_more(own: ClassMisses, theirs: ClassMisses) -> bool:
    return own.missed - theirs.missed >= max(_NOTABLE_SHARE * own.defects, _NOTABLE_COUNT)


def _reason(decision: Decision) -> str:
    test = decision.test
    if test.clips < FEWEST_CLIPS:
        return (
            f"It takes at least {FEWEST_CLIPS} clips, and there are {test.clips}. Put each lot "
            "or day in a folder of its own, or pass `independent_parts=True` if these parts "
            "were drawn at random from all of production."
        )
    luck = f"Two equally good models would differ this much in {test.p_value:.1%} of such trials"
    if not decision.leader:
        return f"{luck}, and a winner needs 5% or less. More clips could settle it."
    if not decision.winner:
        return (
            f"{decision.leader.upper()} rejects fewer good parts on average, but is worse at the "
            "goal itself, or finds under half as many defects of some class."
        )
    return f"{luck}."
