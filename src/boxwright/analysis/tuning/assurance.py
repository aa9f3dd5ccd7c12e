"""Thresholds at which the true rates, and not only the sample's, are within their goals.

Thresholds rise together and stop before the first claim fails its test. That errs only if the first
untrue claim on the way passes, so many thresholds and many claims carry no more risk than one.

A search that moves each class's threshold on its own is different: it fits the very parts that it
sees. It is therefore given a third of the clips, and its result is tested on the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwright.analysis.tuning.claims import Claim
from boxwright.analysis.tuning.evidence import NO_CLASS, Cases
from boxwright.analysis.tuning.search import FEWEST_FALSE_REJECTS, choose, highest_cut
from boxwright.arrays import Array

# Chooses a threshold for each column from cases and their defects, without assurance.
Search = Callable[[Cases, Cases | None, float], Array]

_SEARCHED_ONE_IN = 3
# Keeps a score at its threshold after subtracting and adding again.
_ROUNDING = 1e-12


class Tested(NamedTuple):
    """A claim about one class's defects, or about escapes, with its failures in the sample."""

    class_id: int
    claim: Claim
    failures: int

    @property
    def holds(self) -> bool:
        """Whether the sample supports it."""
        return self.failures <= self.claim.allowed_failures


class Assured(NamedTuple):
    """The thresholds, and the test of every claim at them."""

    thresholds: Array
    tests: list[Tested]

    @property
    def holds(self) -> bool:
        """Whether the sample supports every claim."""
        return all(test.holds for test in self.tests)


class _Subject(NamedTuple):
    """What a claim is about."""

    class_id: int
    bad: Cases
    goal: float


@dataclass(frozen=True)
class Assurance:
    """The goals for escapes and for each class's misses, and how sure both must be."""

    confidence: float
    max_escape: float | None
    max_miss: float | None = None
    independent_parts: bool = False

    def choose(self, cases: Cases, defects: Cases | None, top: float, search: Search) -> Assured:
        """The fewest false rejects that the claims allow.

        Where a claim cannot be supported, everything that it is about and was detected is caught.
        """
        subjects = self._subjects(cases, defects)
        searched = self._groups_to_search(cases)

        def is_searched(some: Cases) -> Array:
            return np.isin(self._groups(some), searched)

        unseen = [
            subject._replace(bad=subject.bad[~is_searched(subject.bad)]) for subject in subjects
        ]
        can_search = len(searched) > 0 and all(len(subject.bad) for subject in unseen)
        if cases.scores.shape[1] == 1 or not can_search:
            return self._same_for_all(cases, subjects, top, self.confidence)

        # Taking the better of two results is two chances to be wrong, so each gets half the risk.
        confidence = (1 + self.confidence) / 2
        common = self._same_for_all(cases, subjects, top, confidence)
        seen_defects = None if defects is None else defects[is_searched(defects)]
        start = search(cases[is_searched(cases)], seen_defects, top)
        claims, shift = self._highest_shift(unseen, start, confidence)
        own = _tested(unseen, claims, np.clip(start + shift - _ROUNDING, 0, top))
        good = cases[~cases.is_bad]
        is_cheaper = (
            good.rejected_at(own.thresholds).sum() < good.rejected_at(common.thresholds).sum()
        )
        return own if own.holds and (is_cheaper or not common.holds) else common

    def _subjects(self, cases: Cases, defects: Cases | None) -> list[_Subject]:
        subjects = []
        if self.max_escape is not None:
            subjects.append(_Subject(NO_CLASS, cases[cases.is_bad], self.max_escape))
        if self.max_miss is not None and defects is not None:
            for class_id in np.unique(defects.class_id).tolist():
                own = defects[defects.class_id == class_id]
                subjects.append(_Subject(class_id, own, self.max_miss))
        return subjects

    def _groups(self, cases: Cases) -> Array:
        return cases.part if self.independent_parts else cases.clip

    def _groups_to_search(self, cases: Cases) -> Array:
        """Every third clip, by its number of bad parts and then of good ones, never by score."""
        groups, place, sizes = np.unique(
            self._groups(cases), return_inverse=True, return_counts=True
        )
        largest_first: Array = groups[np.lexsort((-sizes, -np.bincount(place, cases.is_bad)))]
        return largest_first[1::_SEARCHED_ONE_IN]

    def _same_for_all(
        self, cases: Cases, subjects: list[_Subject], top: float, confidence: float
    ) -> Assured:
        columns = cases.scores.shape[1]
        claims, highest = self._highest_shift(subjects, np.zeros(columns), confidence)
        best = cases.scores.max(axis=1, keepdims=True)
        common = choose(best, cases.is_bad, FEWEST_FALSE_REJECTS, min(highest, top))
        return _tested(subjects, claims, np.repeat(common, columns))

    def _highest_shift(
        self, subjects: list[_Subject], start: Array, confidence: float
    ) -> tuple[list[Claim], float]:
        """The claims, and the most that they allow to be added to all the thresholds in `start`."""
        claims, highest = [], np.inf
        for _, bad, goal in subjects:
            leads = (bad.scores - start).max(axis=1)
            groupings = [self._groups(bad)]
            if not self.independent_parts and len(np.unique(bad.part)) < len(bad):
                groupings.append(bad.part)
            claims.append(Claim(leads, groupings, goal, confidence))
            highest = min(highest, highest_cut(leads, max(claims[-1].allowed_failures, 0)))
        return claims, highest


def _tested(subjects: list[_Subject], claims: list[Claim], thresholds: Array) -> Assured:
    tests = [
        Tested(subject.class_id, claim, int((~subject.bad.rejected_at(thresholds)).sum()))
        for subject, claim in zip(subjects, claims, strict=True)
    ]
    return Assured(thresholds, tests)
