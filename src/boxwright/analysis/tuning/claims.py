"""A claim that a true failure rate is within a goal: what supports it, and what more would."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from boxwright.analysis.tuning.likeness import Likeness
from boxwright.analysis.tuning.luck import chance_of_at_most
from boxwright.arrays import Array

# Past this many more parts, the answer is that no number would do.
_MOST_ADDED = 2**20


@dataclass(frozen=True)
class Shortfall:
    """Either of these would support the claim. None means that no number would."""

    more_parts: int | None
    more_clips: int | None


class Claim:
    """The claim that at most `goal` of all such parts score under a threshold.

    A count of failures supports it if a line that is right at the goal would seldom show so few.
    With every part in a clip of its own, that is the exact binomial test.

    Args:
        scores: each bad part's or defect's best score, or -inf where nothing was detected.
        groupings: ways in which they belong together, by clip first. The least favourable counts.
        goal: the share that may fail.
        confidence: how sure the claim must be, such as 0.95.
    """

    def __init__(
        self, scores: Array, groupings: Sequence[Array], goal: float, confidence: float
    ) -> None:
        self.goal, self.confidence, self.total = goal, confidence, len(scores)
        self.undetected = int(np.isneginf(scores).sum())
        self._groupings = [Likeness.measure(scores, groups) for groups in groupings]
        self._likenesses = [groups.at_most(confidence) for groups in self._groupings]
        self.clips = len(self._groupings[0].sizes)
        chances = self._chances(math.floor(goal * self.total), goal)
        # The most failures that support the claim, or -1 if not even a clean sample would.
        self.allowed_failures = int((chances <= 1 - confidence).sum()) - 1

    def upper_bound(self, failures: int) -> float:
        """The lowest goal that this many failures support."""
        from scipy.optimize import brentq

        def excess(rate: float) -> float:
            return float(self._chances(failures, rate)[-1] - (1 - self.confidence))

        almost_one = 1 - 1e-9
        return 1.0 if excess(almost_one) > 0 else float(brentq(excess, 0, almost_one, xtol=1e-8))

    def worth(self, failures: int) -> int:
        """How many independent parts, with the same share failing, would prove as much."""
        from scipy.special import betaincinv

        share, bound = failures / self.total, self.upper_bound(failures)
        if failures == self.total:
            return self.clips

        def proves_as_much(parts: int) -> bool:
            theirs = betaincinv(share * parts + 1, (1 - share) * parts, self.confidence)
            return bool(theirs <= bound + 1e-7)

        return bisect.bisect_left(range(self.total), True, lo=1, key=proves_as_much)

    def shortfall(self) -> Shortfall:
        """How much more data it takes, if that has the same share of undetected parts."""
        if self.undetected >= self.goal * self.total:
            return Shortfall(None, None)
        more_clips = _fewest(self._is_enough_clips, _MOST_ADDED * self.clips // self.total)
        if self.clips == self.total:
            return Shortfall(more_clips, more_clips)
        return Shortfall(_fewest(self._is_enough_parts, _MOST_ADDED), more_clips)

    def _chances(self, failures: int, rate: float) -> Array:
        each = [
            chance_of_at_most(failures, groups.sizes, likeness, rate)
            for groups, likeness in zip(self._groupings, self._likenesses, strict=True)
        ]
        highest: Array = np.max(each, axis=0)
        return highest

    def _is_enough_clips(self, more: int) -> bool:
        factor = 1 + more / self.clips
        return all(self._holds_with_more(groups, factor) for groups in self._groupings)

    def _is_enough_parts(self, more: int) -> bool:
        factor = 1 + more / self.total
        clips, *others = self._groupings
        larger = np.round(clips.sizes * factor).astype(int)
        return self._holds(larger, self._likenesses[0], factor) and all(
            self._holds_with_more(groups, factor) for groups in others
        )

    def _holds_with_more(self, groups: Likeness, factor: float) -> bool:
        sizes = np.resize(groups.sizes, round(len(groups.sizes) * factor))
        return self._holds(sizes, groups.at_most(self.confidence, factor), factor)

    def _holds(self, sizes: Array, likeness: float, factor: float) -> bool:
        failures = round(self.undetected * factor)
        chance = chance_of_at_most(failures, sizes, likeness, self.goal)[-1]
        return bool(chance <= 1 - self.confidence)


def _fewest(is_enough: Callable[[int], bool], most: int) -> int | None:
    """Small numbers are tried first, because they are the quick ones to try."""
    enough = 1
    while not is_enough(enough):
        if enough > most:
            return None
        enough *= 2
    return bisect.bisect_left(range(enough), True, lo=enough // 2 + 1, key=is_enough)
