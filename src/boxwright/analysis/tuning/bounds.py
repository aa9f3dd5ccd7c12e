"""What a count of failures proves about a rate."""

import bisect

LEVEL = 0.95
_MOST_SAMPLES = 10**9


def exact_interval(failures: float, total: int) -> tuple[float, float]:
    """The two-sided Clopper-Pearson interval."""
    from scipy.special import betaincinv

    tail = (1 - LEVEL) / 2
    lower = betaincinv(failures, total - failures + 1, tail) if failures else 0
    upper = betaincinv(failures + 1, total - failures, 1 - tail) if failures < total else 1
    return float(lower), float(upper)


def samples_needed(failures: int, total: int, claim: float) -> int | None:
    """How many more samples, none failing, bring the upper bound to `claim`. None if none do."""
    more = bisect.bisect_left(
        range(_MOST_SAMPLES), True, key=lambda n: exact_interval(failures, total + n)[1] <= claim
    )
    return more if more < _MOST_SAMPLES else None
