"""How alike the parts of one clip are.

Escapes are too rare to show by themselves how much clips differ, so this is read from the scores of
all the bad parts. On some scale, a score is its clip's level plus the part's own noise.
*Likeness* is the clips' share of that variation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array

# Clips can agree on clear defects and differ on faint ones, so these are also looked at alone.
_FAINT_SHARE = 0.2
_FAINTEST_SHARES = (0.05, 0.02, 0.005)
_FEWEST_FAINTEST = 10
_HALVINGS = 20


class _Spread(NamedTuple):
    """A measure's mean in each clip, and its variance within the clips."""

    means: Array
    within: float


@dataclass(frozen=True)
class Likeness:
    """What the scores show of the differences between clips.

    `sizes` counts each clip's parts. `of_ranks` is the spread of the scores' ranks. `of_faintest`
    has, for some shares, the spread of being among that faintest share of the parts.
    """

    sizes: Array
    of_ranks: _Spread
    of_faintest: dict[float, _Spread]

    @classmethod
    def measure(cls, scores: Array, clip: Array) -> "Likeness":
        """Only the order of the scores matters, so every detector is treated alike."""
        from scipy.special import ndtri

        _, clip, sizes = np.unique(clip, return_inverse=True, return_counts=True)
        _, place, ties = np.unique(scores, return_inverse=True, return_counts=True)
        share_under = (np.cumsum(ties) - ties)[place] / len(scores)
        ranks = ndtri(share_under + ties[place] / len(scores) / 2)

        def spread(values: Array) -> _Spread:
            means = np.bincount(clip, values) / sizes
            squares = float(((values - means[clip]) ** 2).sum())
            return _Spread(means, squares / max(len(values) - len(sizes), 1))

        faintest = {}
        for share in (_FAINT_SHARE, *_FAINTEST_SHARES):
            tail = share_under < share
            least = 2 if share == _FAINT_SHARE else _FEWEST_FAINTEST
            if least <= tail.sum() < len(tail):
                faintest[float(tail.mean())] = spread(tail)
        return cls(sizes, spread(ranks), faintest)

    def at_most(self, confidence: float, clip_factor: float = 1) -> float:
        """The highest likeness that the data leaves plausible, from 0 to 1.

        Few clips leave much plausible. `clip_factor` supposes that many times as many such clips.
        """
        found = self._correlation(self.of_ranks, confidence, clip_factor)
        for share, spread in self.of_faintest.items():
            # A handful of faint parts has no useful upper limit, so it is taken at face value.
            level = confidence if share >= _FAINT_SHARE else 0.5
            found = max(found, _likeness_for(self._correlation(spread, level, clip_factor), share))
        return found

    def _correlation(self, spread: _Spread, confidence: float, clip_factor: float) -> float:
        """Wald's upper limit for the correlation within clips, which allows for unequal sizes."""
        from scipy.optimize import brentq
        from scipy.special import fdtri

        clips, parts = len(self.sizes), int(self.sizes.sum())
        if clips < 2 or parts == clips or spread.within < 1e-12:
            return 1.0
        least = fdtri(clips * clip_factor - 1, (parts - clips) * clip_factor, 1 - confidence)

        def excess(correlation: float) -> float:
            weights = self.sizes / (1 + self.sizes * correlation / (1 - correlation))
            centre = weights @ spread.means / weights.sum()
            between = weights @ (spread.means - centre) ** 2 / (clips - 1)
            return float(between / spread.within - least)

        almost_one = 1 - 1e-9
        if excess(0) <= 0:
            return 0.0
        return 1.0 if excess(almost_one) >= 0 else float(brentq(excess, 0, almost_one, xtol=1e-6))


def _failure_correlation(likeness: float, rate: float) -> float:
    """The correlation between two parts of one clip failing, where `rate` of all parts fail."""
    from scipy.special import ndtri, owens_t

    only_first_fails = 2 * owens_t(ndtri(rate), np.sqrt((1 - likeness) / (1 + likeness)))
    return max(float(1 - only_first_fails / (rate * (1 - rate))), 0.0)


def _likeness_for(correlation: float, rate: float) -> float:
    """The inverse of `_failure_correlation`."""
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if _failure_correlation(middle, rate) < correlation:
            low = middle
        else:
            high = middle
    return high
