"""What `compare` returns."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from boxwright.analysis.comparison.decision import Decision, Side, Standing
from boxwright.analysis.evaluation.evaluate import Evaluation
from boxwright.analysis.tuning.breakdown import mistakes_by_clip, rates_of
from boxwright.analysis.tuning.evidence import Cases
from boxwright.analysis.tuning.figures import ClassMisses, MistakeRates
from boxwright.analysis.tuning.verdicts import PartImages


@dataclass(frozen=True)
class Run:
    """One model's predictions and figures. `classes` has each class's defects and misses."""

    images: PartImages
    parts: Cases
    standing: Standing
    evaluation: Evaluation
    classes: list[ClassMisses]

    @property
    def classes_by_name(self) -> dict[str, ClassMisses]:
        """The entries of `classes`, to look up beside those of the other model."""
        return {entry.name: entry for entry in self.classes}

    @property
    def rates(self) -> MistakeRates:
        """The escapes and false rejects at its threshold."""
        return rates_of(self.parts, self.standing.rejected)

    def ap_by_class(self) -> dict[str, float]:
        """Average precision over IoU 0.5 to 0.95, for the classes that have labels."""
        figures, names = self.evaluation.figures, self.images.found.class_names
        curves = zip(figures.class_ids.tolist(), figures.precision[:, 0], strict=True)
        return {names[class_id]: float(curve.mean()) for class_id, curve in curves}

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "threshold": self.standing.threshold,
            **self.rates.as_json(),
            "undetected": self.standing.undetected,
            "ap": self.evaluation.ap,
            "ap50": self.evaluation.ap50,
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


def compare_classes(a: Run, b: Run) -> list[ClassComparison]:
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
    """Two models on the same parts, each at its best threshold for the same number of escapes."""

    max_escape: float
    warnings: list[str]
    a: Run = field(repr=False)
    b: Run = field(repr=False)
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
        """Plain data."""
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
            mistakes_by_clip(run.images.truth, run.parts, run.standing.rejected)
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
