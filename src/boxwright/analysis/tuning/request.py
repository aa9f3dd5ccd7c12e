"""What was asked of `tune`, checked, and the search that answers it."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from boxwright.analysis.tuning.assurance import Assurance, Assured
from boxwright.analysis.tuning.evidence import Cases
from boxwright.analysis.tuning.search import (
    FEWEST_FALSE_REJECTS,
    Goal,
    allowed_count,
    choose,
    highest_cut,
)
from boxwright.arrays import Array
from boxwright.errors import InputError

_GOALS = ({"max_escape"}, {"max_false_reject"}, {"escape_cost", "false_reject_cost"})


@dataclass(frozen=True)
class Request:
    """A goal for parts, a cap on each class's missed defects, and how sure they must be."""

    goal: Goal
    max_miss: float | None = None
    assurance: float | None = None
    independent_parts: bool = False

    def __post_init__(self) -> None:
        limits = self.limits()
        for_parts = set(limits) - {"max_miss"}
        if not limits or (for_parts and for_parts not in _GOALS):
            raise InputError(
                "give --max-escape, or --max-false-reject, or --escape-cost with "
                "--false-reject-cost. --max-miss can join any of them, or stand alone"
            )
        if not all(
            0 < value < np.inf if "cost" in key else 0 <= value < 1 for key, value in limits.items()
        ):
            raise InputError(
                "a limit is a share under 1, such as 0.01 for 1%, and a cost is over 0"
            )
        if self.assurance is None:
            if self.independent_parts:
                raise InputError("--independent-parts matters only with --assurance")
        elif not 0.5 <= self.assurance < 1:
            raise InputError(
                f"the assurance is from 0.5 to under 1, such as 0.95, not {self.assurance:g}"
            )
        elif for_parts - {"max_escape"}:
            raise InputError("--assurance goes with --max-escape and --max-miss, and no other goal")

    def limits(self) -> dict[str, float]:
        """The limits and costs that were given, by name."""
        given = asdict(self.goal) | {"max_miss": self.max_miss}
        return {key: value for key, value in given.items() if value is not None}

    def choose(self, cases: Cases, defects: Cases | None, top: float) -> Assured:
        """A threshold for each column of the scores. Only an assurance comes with tests."""
        if self.assurance is not None:
            goals = self.goal.max_escape, self.max_miss
            assurance = Assurance(self.assurance, *goals, self.independent_parts)
            return assurance.choose(cases, defects, top, self._search)
        return Assured(self._search(cases, defects, top), [])

    def _search(self, cases: Cases, defects: Cases | None, top: float) -> Array:
        if self.max_miss is None or defects is None:
            return choose(cases.scores, cases.is_bad, self.goal, top)
        cap = _MissCap(defects, self.max_miss, top)
        goal = FEWEST_FALSE_REJECTS if self.goal == Goal() else self.goal
        return choose(cases.scores, cases.is_bad, goal, cap.for_all(), cap.for_one)

    def choose_common(self, cases: Cases, defects: Cases | None, top: float) -> float:
        """The one threshold that would be chosen for all columns."""

        def merged(some: Cases) -> Cases:
            return replace(some, scores=some.scores.max(axis=1, keepdims=True))

        chosen = self.choose(merged(cases), None if defects is None else merged(defects), top)
        return float(chosen.thresholds[0])


class _MissCap:
    """How high thresholds may go before some class has too many of its defects missed."""

    def __init__(self, defects: Cases, max_miss: float, top: float) -> None:
        by_class = [defects.scores[defects.class_id == i] for i in np.unique(defects.class_id)]
        self._classes = [(scores, allowed_count(max_miss, len(scores))) for scores in by_class]
        self._top = top

    def for_all(self) -> float:
        cuts = [highest_cut(scores.max(axis=1), allowed) for scores, allowed in self._classes]
        return min([self._top, *cuts])

    def for_one(self, thresholds: Array, column: int) -> float:
        others = np.where(np.arange(len(thresholds)) == column, np.inf, thresholds)
        cuts = [
            highest_cut(scores[~(scores >= others).any(axis=1), column], allowed)
            for scores, allowed in self._classes
        ]
        return min([self._top, *cuts])
