"""A claim that a true failure rate is within a goal: what supports it, and what more would."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from boxwright.analysis.tuning.likeness import Likeness
from boxwright.arrays import Array

# Past this many more parts or clips, the answer is that no number would do.
_MOST_ADDED = 10**7


@dataclass(frozen=True)
class Shortfall:
    """Either of these would support the claim. None means that no number would."""

    more_parts: int | None
    more_clips: int | None


class Claim:
    """The claim that at most `goal` of all such parts score under a threshold.

    It is an exact binomial test, made on the number of independent parts that the sample is worth.

    Args:
        scores: each bad part's or defect's best score, or -inf where nothing was detected.
        groupings: ways in which they belong together, such as by clip. The least favourable counts.
        goal: the share that may fail.
        confidence: how sure the claim must be, such as 0.95.
    """

    def __init__(
        self, scores: Array, groupings: Sequence[Array], goal: float, confidence: float
    ) -> None:
        self.goal, self.confidence, self.total = goal, confidence, len(scores)
        self.undetected = int(np.isneginf(scores).sum())
        measured = [Likeness.measure(scores, groups, goal) for groups in groupings]
        self._groups, self.likeness = min(
            ((groups, groups.at_most(confidence)) for groups in measured),
            key=lambda pair: pair[0].worth(pair[1], goal),
        )
        self.worth = self._groups.worth(self.likeness, goal)
        self._first_grouping = measured[0]
        self.clips = len(measured[0].sizes)

    def allowed_failures(self) -> int:
        """The most failures in this sample that support the claim; -1 if not even none would."""
        first_too_many = bisect.bisect_left(
            range(self.total),
            True,
            key=lambda failures: self._bound(failures / self.total, self.worth) > self.goal,
        )
        return first_too_many - 1

    def upper_bound(self, failures: int) -> float:
        """The lowest goal that this many failures support."""
        from scipy.optimize import brentq

        def excess(goal: float) -> float:
            worth = self._groups.worth(self.likeness, goal)
            return self._bound(failures / self.total, worth) - goal

        # The search stays on the goal's own side, so that the bound never contradicts the test.
        least = 1e-12
        ends = (least, self.goal) if excess(self.goal) <= 0 else (max(self.goal, least), 1.0)
        return float(brentq(excess, *ends))

    def shortfall(self) -> Shortfall:
        """How much more data it takes, if that has the same share of undetected parts."""
        share, clips = self.undetected / self.total, self._first_grouping
        likeness_in_clips = clips.at_most(self.confidence)

        def enough_parts(more: int) -> bool:
            factor = 1 + more / self.total
            in_larger_clips = clips.worth(likeness_in_clips, self.goal, factor)
            return self._bound(share, min(in_larger_clips, self.worth * factor)) <= self.goal

        def enough_clips(more: int) -> bool:
            factor = 1 + more / self.clips
            likeness = self._groups.at_most(self.confidence, factor)
            return self._bound(share, factor * self._groups.worth(likeness, self.goal)) <= self.goal

        has_clips_of_one = self.clips == self.total
        more_clips = _fewest(enough_clips)
        return Shortfall(more_clips if has_clips_of_one else _fewest(enough_parts), more_clips)

    def _bound(self, share: float, worth: float) -> float:
        """The one-sided Clopper-Pearson bound, for counts that need not be whole."""
        from scipy.special import betaincinv

        if share >= 1:
            return 1.0
        bound = float(betaincinv(share * worth + 1, (1 - share) * worth, self.confidence))
        return 1.0 if math.isnan(bound) else bound


def _fewest(is_enough: Callable[[int], bool]) -> int | None:
    more = bisect.bisect_left(range(_MOST_ADDED), True, key=is_enough)
    return more if more < _MOST_ADDED else None
