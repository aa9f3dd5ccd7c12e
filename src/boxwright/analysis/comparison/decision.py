"""Two models at equal escapes, and which of them wins, from each part's best score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from boxwright.analysis.comparison.paired_test import SIGNIFICANCE, PairedTest, paired_test
from boxwright.analysis.tuning.search import (
    FEWEST_FALSE_REJECTS,
    allowed_count,
    choose,
    highest_cut,
)
from boxwright.arrays import Array

Side = Literal["a", "b"]


@dataclass(frozen=True)
class Standing:
    """One model at its best threshold. `undetected` bad parts escape at every threshold."""

    threshold: float
    rejected: Array
    escapes: int
    false_rejects: int
    undetected: int


@dataclass(frozen=True)
class Decision:
    """Both models with at most `allowed_escapes`. `leader` is the one that the test favours.

    It is the `winner` only if it is no worse at the goal itself.
    """

    a: Standing
    b: Standing
    allowed_escapes: int
    test: PairedTest
    leader: Side | None
    winner: Side | None


def decide(
    a: Array, b: Array, is_bad: Array, clip: Array, max_escape: float, top: float
) -> Decision:
    """`top` is a threshold that no score reaches."""
    at_goal = allowed_count(max_escape, int(is_bad.sum()))
    allowed = max(at_goal, *(int(np.isneginf(scores[is_bad]).sum()) for scores in (a, b)))
    first, second = (_standing(scores, is_bad, allowed, top) for scores in (a, b))
    test = paired_test(a, b, is_bad, clip, max_escape)
    if test.p_value > SIGNIFICANCE:
        return Decision(first, second, allowed, test, None, None)
    leader: Side = "a" if test.mean_false_reject_rates[0] < test.mean_false_reject_rates[1] else "b"
    ahead, behind = (first, second) if leader == "a" else (second, first)
    # Fewer false rejects must never buy a model that is blind to more bad parts than allowed.
    is_blinder = ahead.undetected > max(at_goal, behind.undetected)
    only_it_reaches_goal = ahead.undetected <= at_goal < behind.undetected
    wins = only_it_reaches_goal or (not is_blinder and ahead.false_rejects <= behind.false_rejects)
    return Decision(first, second, allowed, test, leader, leader if wins else None)


def _standing(scores: Array, is_bad: Array, allowed: int, top: float) -> Standing:
    highest = min(highest_cut(scores[is_bad], allowed), top)
    threshold = float(choose(scores[:, None], is_bad, FEWEST_FALSE_REJECTS, highest)[0])
    rejected = scores >= threshold
    return Standing(
        threshold,
        rejected,
        escapes=int((is_bad & ~rejected).sum()),
        false_rejects=int((~is_bad & rejected).sum()),
        undetected=int(np.isneginf(scores[is_bad]).sum()),
    )
