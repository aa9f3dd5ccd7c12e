"""Thresholds at which the true rates, and not only the sample's, are within their goals.

A search that is free to move each class's threshold fits the very bad parts that it is then tested
on, and no test of those parts means anything afterwards. So the thresholds only move together,
along a *scale* that is fixed without looking at a bad part, and stop before the first claim fails.
That errs only if the first untrue claim on the way passes its test, however many claims there are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwright.analysis.tuning.claims import Claim
from boxwright.analysis.tuning.evidence import NO_CLASS, Cases
from boxwright.analysis.tuning.search import FEWEST_FALSE_REJECTS, choose, highest_cut
from boxwright.arrays import Array


class Tested(NamedTuple):
    """A claim about one class's defects, or about escapes, with its failures in the sample."""

    class_id: int
    claim: Claim
    failures: int

    @property
    def holds(self) -> bool:
        """Whether the sample supports it."""
        return self.failures <= self.claim.allowed_failures()


class Assured(NamedTuple):
    """The thresholds, and the test of every claim at them."""

    thresholds: Array
    tests: list[Tested]

    @property
    def holds(self) -> bool:
        """Whether the sample supports every claim."""
        return all(test.holds for test in self.tests)


class _SameScore:
    """The scale on which every class has the same threshold."""

    def __init__(self, cases: Cases, top: float) -> None:
        self._cases, self._top = cases, top

    def levels(self, scores: Array) -> Array:
        best: Array = scores.max(axis=1)
        return best

    def thresholds(self, highest: float) -> Array:
        best = self.levels(self._cases.scores)[:, None]
        common = choose(best, self._cases.is_bad, FEWEST_FALSE_REJECTS, min(highest, self._top))
        return np.repeat(common, self._cases.scores.shape[1])


class _SameFalseAlarms:
    """The scale on which every class rejects the same number of good parts.

    A score's level is minus the number of good parts that reach it in its class. One that none
    reaches has its lead over them as its level.
    """

    def __init__(self, cases: Cases, floor: float) -> None:
        self._good, self._floor = np.sort(cases.scores[~cases.is_bad], axis=0), floor

    def levels(self, scores: Array) -> Array:
        best = np.full(len(scores), -np.inf)
        for good, column in zip(self._good.T, scores.T, strict=True):
            reaching = len(good) - good.searchsorted(column)
            level = np.where(reaching > 0, -reaching, column - max(good[-1], 0))
            best = np.maximum(best, np.where(np.isneginf(column), -np.inf, level))
        return best

    def thresholds(self, highest: float) -> Array:
        rejected = int(max(-highest, 0))
        if rejected >= len(self._good):
            return np.full(self._good.shape[1], self._floor)
        cuts: Array = np.maximum(np.nextafter(self._good[-1 - rejected], np.inf), self._floor)
        return cuts


@dataclass(frozen=True)
class Assurance:
    """The goals for escapes and for each class's misses, and how sure both must be."""

    confidence: float
    max_escape: float | None
    max_miss: float | None = None
    independent_parts: bool = False

    def choose(self, cases: Cases, defects: Cases | None, top: float) -> Assured:
        """The fewest false rejects that the claims allow.

        Where a claim cannot be supported, everything that it is about and was detected is caught.
        """
        scales: list[_SameScore | _SameFalseAlarms] = [_SameScore(cases, top)]
        if cases.scores.shape[1] > 1 and not cases.is_bad.all():
            seen = [cases.scores] if defects is None else [cases.scores, defects.scores]
            floor = min(float(scores[scores > -np.inf].min(initial=top)) for scores in seen)
            scales.append(_SameFalseAlarms(cases, floor))
        # Taking the better of two scales is two chances to be wrong, so each gets half the risk.
        confidence = 1 - (1 - self.confidence) / len(scales)
        subjects = self._subjects(cases, defects)
        tried = [self._along(scale, subjects, confidence) for scale in scales]
        good = cases[~cases.is_bad]
        return min(tried, key=lambda one: (not one.holds, good.rejected_at(one.thresholds).sum()))

    def _subjects(self, cases: Cases, defects: Cases | None) -> list[tuple[int, Cases, float]]:
        """What each claim is about: its class, its cases and its goal."""
        subjects = []
        if self.max_escape is not None:
            subjects.append((NO_CLASS, cases[cases.is_bad], self.max_escape))
        if self.max_miss is not None and defects is not None:
            for class_id in np.unique(defects.class_id).tolist():
                subjects.append((class_id, defects[defects.class_id == class_id], self.max_miss))
        return subjects

    def _along(
        self,
        scale: _SameScore | _SameFalseAlarms,
        subjects: list[tuple[int, Cases, float]],
        confidence: float,
    ) -> Assured:
        claims, highest = [], np.inf
        for _, bad, goal in subjects:
            levels = scale.levels(bad.scores)
            groupings = [bad.part] if self.independent_parts else [bad.clip, bad.part]
            claims.append(Claim(levels, groupings, goal, confidence))
            highest = min(highest, highest_cut(levels, max(claims[-1].allowed_failures(), 0)))
        thresholds = scale.thresholds(highest)
        tests = [
            Tested(class_id, claim, int((~bad.rejected_at(thresholds)).sum()))
            for (class_id, bad, _), claim in zip(subjects, claims, strict=True)
        ]
        return Assured(thresholds, tests)
