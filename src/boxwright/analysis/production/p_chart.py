"""Parts in groups, and each group's yield against its control limits."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from boxwright.errors import InputError
from boxwright.inspection.result import PartResult

Grouping: TypeAlias = Literal["parts", "hour", "day", "shift", "lot"]

# The chance beyond three standard deviations, on each side.
_TAIL = 0.00135
_MOST_GROUPS = 40
_LEAST_PARTS = 20
# After so long a pause, a shift of the same name is the next day's.
_PAUSE_BETWEEN_SHIFTS = timedelta(hours=12)


@dataclass(frozen=True)
class Group:
    """One point of the chart. A steady line's yield lies from `lower` to `upper`."""

    label: str
    first: datetime
    last: datetime
    passed: int
    failed: int
    errors: int
    lower: float
    upper: float

    @property
    def parts(self) -> int:
        """The number of parts."""
        return self.passed + self.failed + self.errors

    @property
    def share_passed(self) -> float:
        """The yield. An ERROR is not a pass."""
        return self.passed / self.parts

    @property
    def signal(self) -> Literal["low", "high"] | None:
        """Too high a yield is a signal too, since a detector that is blind passes everything."""
        if self.share_passed < self.lower:
            return "low"
        return "high" if self.share_passed > self.upper else None

    def as_json(self) -> dict[str, Any]:
        """Return it as plain values."""
        return {
            "group": self.label,
            "first": self.first.isoformat(timespec="milliseconds"),
            "last": self.last.isoformat(timespec="milliseconds"),
            "parts": self.parts,
            "pass": self.passed,
            "fail": self.failed,
            "error": self.errors,
            "yield": self.share_passed,
            "lower_limit": self.lower,
            "upper_limit": self.upper,
            "signal": self.signal,
        }


@dataclass
class _Tally:
    label: str
    first: datetime
    last: datetime
    verdicts: Counter[str]


class Grouper:
    """Takes parts in the order of their time.

    Attributes:
        size: the parts in a group, if they are grouped by their number.
    """

    def __init__(self, by: Grouping, parts: int) -> None:
        if by not in get_args(Grouping):
            raise InputError(f"by is {by!r}. Choose from: {', '.join(get_args(Grouping))}")
        self.size = _round_size(parts)
        self._by = by
        self._tallies: list[_Tally] = []
        self._numbers: dict[object, int] = {}
        self._count = 0

    def add(self, result: PartResult) -> int:
        """Count a part, and return its group's number."""
        number = self._numbers.setdefault(self._key_of(result), len(self._tallies))
        if number == len(self._tallies):
            self._tallies.append(_Tally(self._label(result), result.time, result.time, Counter()))
        tally = self._tallies[number]
        tally.last = result.time
        tally.verdicts[result.verdict] += 1
        self._count += 1
        return number

    def groups(self) -> tuple[Group, ...]:
        """Return the groups, with limits around the yield of all of them together."""
        centre = sum(tally.verdicts["PASS"] for tally in self._tallies) / self._count
        groups = []
        for tally in self._tallies:
            counts = tally.verdicts["PASS"], tally.verdicts["FAIL"], tally.verdicts["ERROR"]
            limits = control_limits(sum(counts), centre)
            groups.append(Group(tally.label, tally.first, tally.last, *counts, *limits))
        return tuple(groups)

    def _key_of(self, result: PartResult) -> object:
        match self._by:
            case "parts":
                return self._count // self.size
            case "hour":  # The offset tells apart the two hours when summer time ends.
                return result.time.date(), result.time.hour, result.time.utcoffset()
            case "day":
                return result.time.date()
            case "lot":
                return _tag(result, "lot")
        if self._tallies:
            latest = self._tallies[-1]
            has_name = latest.label.partition(" ")[2] == _tag(result, "shift")
            if has_name and result.time - latest.last < _PAUSE_BETWEEN_SHIFTS:
                return len(self._tallies) - 1
        return len(self._tallies)

    def _label(self, result: PartResult) -> str:
        return {
            "parts": f"{result.time:%Y-%m-%d %H:%M:%S}",
            "hour": f"{result.time:%Y-%m-%d %H}:00",
            "day": f"{result.time:%Y-%m-%d}",
            "shift": f"{result.time:%Y-%m-%d} {_tag(result, 'shift')}",
            "lot": _tag(result, "lot"),
        }[self._by]


def control_limits(parts: int, centre: float) -> tuple[float, float]:
    """Return the least and the most yield that chance explains in a group of this size.

    They come from the binomial distribution itself. Three standard deviations would give several
    times too many false signals where few parts fail.

    >>> control_limits(100, 0.9)
    (0.8, 0.98)
    """
    if centre in (0, 1):
        return centre, centre
    passes = np.arange(parts)
    ratios = np.log((parts - passes) / (passes + 1) * centre / (1 - centre))
    chances = np.exp(parts * math.log1p(-centre) + np.concatenate([[0], np.cumsum(ratios)]))
    least, most = np.searchsorted(np.cumsum(chances), [_TAIL, 1 - _TAIL]).tolist()
    return least / parts, most / parts


def _round_size(parts: int) -> int:
    least = max(parts / _MOST_GROUPS, _LEAST_PARTS)
    power = 10 ** math.floor(math.log10(least))
    return next(round(step * power) for step in (1, 2, 2.5, 5, 10) if step * power >= least)


def _tag(result: PartResult, name: str) -> str:
    value = result.tags.get(name)
    return f"(no {name})" if value is None else str(value)
