"""What a PLC is told of a part besides its verdict: what failed, measured values, and the code."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from boxwright.errors import InputError, did_you_mean
from boxwright.inspection.result import CheckResult, PartResult
from boxwright.recipes.check_kinds import CodeCheck
from boxwright.recipes.rules import Rules
from boxwright.station.service_tables import LAST_BIT, VALUE_COUNT, JobPlcTable

# Values travel as thousandths, in 32 bits with a sign. The ends of that range are no measurements.
NO_VALUE = -(2**31)
TOO_LARGE = 2**31 - 1
NO_VALUES = (NO_VALUE,) * VALUE_COUNT


class Details(NamedTuple):
    """The details of one result.

    Attributes:
        failed_bits: a bit for each class and check that failed.
        values: in thousandths. One that does not fit is `TOO_LARGE`, with its sign.
        code: the text that was read, or else empty.
    """

    failed_bits: int = 0
    values: tuple[int, ...] = NO_VALUES
    code: str = ""


@dataclass(frozen=True)
class DetailOrder:
    """Which class or check each of a job's bits and values stands for, and which code is sent.

    Whatever has no bit of its own sets the last, so that a FAIL always has one.
    """

    bits: tuple[str, ...]
    values: tuple[str, ...]
    code: str | None

    @classmethod
    def of(cls, table: JobPlcTable, rules: Rules, model_classes: Sequence[str] = ()) -> Self:
        """Fill in what the job's table leaves open. Raise if it names what the recipe lacks."""
        views = rules.each_view.values()
        checks = [(check, view.view) for view in views for check in view.checks]
        numbers = [(c.name, view) for c, view in checks if not isinstance(c, CodeCheck)]
        codes = [check for check, _ in checks if isinstance(check, CodeCheck)]
        code_names = [check.name for check in sorted(codes, key=lambda code: not code.names_part)]
        stated_classes = [name for view in (rules, *views) for name in view.classes]
        classes = _once_each(stated_classes or model_classes)
        names = _once_each([*classes, *(check.name for check, _ in checks)])
        measured = _once_each(name for name, _ in numbers)
        titles = [f"{name} in {view}" for name, view in numbers if view]

        if classes:  # A function's classes are not known unless the recipe lists them.
            _require("bits", table.bits or (), names, "class or check")
        _require("values", table.values or (), [*measured, *titles], "check with a number")
        _require("code", filter(None, [table.code]), code_names, "code check")
        return cls(
            names[: LAST_BIT + 1] if table.bits is None else tuple(table.bits),
            measured[:VALUE_COUNT] if table.values is None else tuple(table.values),
            table.code or next(iter(code_names), None),
        )

    def details_of(self, result: PartResult) -> Details:
        """Return a result's details. An ERROR has none: its image may show another part."""
        if result.verdict == "ERROR":
            return Details()
        failed = {rule.class_name for rule in result.rules}
        failed.update(check.name for check in result.failed_checks)
        places = {self.bits.index(name) if name in self.bits else LAST_BIT for name in failed}
        values = tuple(_in_thousandths(_value_of(name, result.checks)) for name in self.values)
        code = _value_of(self.code, result.checks)
        return Details(
            sum(1 << place for place in places),
            values + NO_VALUES[len(values) :],
            code if isinstance(code, str) else "",
        )

    def in_words(self) -> list[str]:
        """Say what the bits, the values and the code are, in a sentence each."""
        bits = [f"{place} {name}" for place, name in enumerate(self.bits)]
        has_last = len(bits) > LAST_BIT
        rest = f"{bits.pop()} or anything else" if has_last else f"{LAST_BIT} anything else"
        values = ", ".join(f"{place} {name}" for place, name in enumerate(self.values))
        return [
            f"Failed bits: {', '.join([*bits, rest])}",
            *([f"Values: {values}"] if values else []),
            *([f"Code: {self.code}"] if self.code else []),
        ]


def _once_each(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name)


def _require(key: str, chosen: Iterable[str], known: Sequence[str], kind: str) -> None:
    for name in chosen:
        if name not in known:
            raise InputError(
                f"plc.{key} in the station's file has {name!r}, and the job has no such {kind}. "
                f"{did_you_mean(name, list(known))}"
            )


def _value_of(name: str | None, checks: Sequence[CheckResult]) -> int | float | str | None:
    """Of a check that ran on several images, it is the first that failed, or else the first."""
    named = [check for check in checks if name in (check.name, check.title)]
    return min(named, key=lambda check: check.passed).value if named else None


def _in_thousandths(value: int | float | str | None) -> int:
    if value is None or isinstance(value, str) or math.isnan(value):
        return NO_VALUE
    return round(max(-TOO_LARGE, min(1000 * value, TOO_LARGE)))
