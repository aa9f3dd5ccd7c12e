"""A control chart of the share of parts that fail, with limits on both sides.

Too few FAILs matter as much as too many, since a detector that has gone blind passes everything.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

# A steady line gives a false alarm in at most this share of the windows, on each side.
_FALSE_ALARM_SHARE = 1e-4
# The usual yield is learnt from so many windows' parts.
_WINDOWS_TO_LEARN = 5
# A second, longer window shows the lack of FAILs that are rare anyway.
_LONG_WINDOW = 10
# A yield that the file states is trusted as if so many parts had shown it.
_STATED_PARTS = 1e7


class Signal(NamedTuple):
    """A window that lies outside the limits."""

    parts: int
    observed_yield: float
    usual_yield: float


@dataclass
class _Window:
    size: int
    parts: int = 0
    failed: int = 0
    signal: Signal | None = None


class YieldChart:
    """Follows the PASSes and FAILs of one job.

    >>> chart = YieldChart.stated(0.9, window=200)
    >>> for _ in range(200):
    ...     chart.add(passed=True)
    >>> chart.signal
    Signal(parts=200, observed_yield=1.0, usual_yield=0.9)

    Attributes:
        usual: the parts that passed and that failed while the yield was learnt, or None so far.
    """

    def __init__(self, usual: tuple[float, float] | None, window: int) -> None:
        self.usual = usual
        self._learning = _Window(window * _WINDOWS_TO_LEARN)
        self._windows = (_Window(window), _Window(window * _LONG_WINDOW))

    @classmethod
    def stated(cls, usual_yield: float, window: int) -> "YieldChart":
        """Make a chart around a yield that is known."""
        passed = round(usual_yield * _STATED_PARTS)
        return cls((passed, _STATED_PARTS - passed), window)

    @property
    def signal(self) -> Signal | None:
        """The last whole window, if it was outside the limits."""
        return self._windows[0].signal or self._windows[1].signal

    def add(self, *, passed: bool) -> None:
        """Count one part."""
        for window in (self._learning,) if self.usual is None else self._windows:
            window.parts += 1
            window.failed += not passed
            if window.parts == window.size:
                self._end(window)

    def forget_signal(self) -> None:
        """Start new windows."""
        self._windows = (_Window(self._windows[0].size), _Window(self._windows[1].size))

    def _end(self, window: _Window) -> None:
        parts, failed = window.parts, window.failed
        window.parts = window.failed = 0
        if self.usual is None:
            self.usual = parts - failed, failed
            return
        usual_yield, observed_yield = self.usual[0] / sum(self.usual), 1 - failed / parts
        as_extreme = range(failed + 1) if observed_yield > usual_yield else range(failed, parts + 1)
        is_outside = _chance_of(as_extreme, parts, *self.usual) < _FALSE_ALARM_SHARE
        window.signal = Signal(parts, observed_yield, usual_yield) if is_outside else None


def _chance_of(fail_counts: Iterable[int], parts: int, passed: float, failed: float) -> float:
    """The beta-binomial distribution, which allows for the usual yield being only an estimate."""
    good, bad = passed + 0.5, failed + 0.5
    chance = 0.0
    for count in fail_counts:
        log_ways = -math.log(parts + 1) - _log_beta(count + 1, parts - count + 1)
        log_each = _log_beta(count + bad, parts - count + good) - _log_beta(bad, good)
        chance += math.exp(log_ways + log_each)
        if chance >= _FALSE_ALARM_SHARE:
            break
    return chance


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
