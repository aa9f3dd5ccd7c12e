"""Shifts, and the counts of the current one. They are read back from the records at a start."""

import threading
import time as clocks
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

from boxwright.inspection.result import WITHDRAWS, PartResult
from boxwright.records.tally import Tally
from boxwright.station.settings import ShiftTable

# So many records may have waited for a full disk, and stand after later ones.
_MAX_OUT_OF_ORDER = 1000
# A clock that is put forward by less than this has been corrected, and a shift may end in between.
_LEAST_JUMP_SECONDS = 600
# A result that is older than the shift by less than this was judged just before it began.
_LATEST_RESULT = timedelta(minutes=1)


class Shift(NamedTuple):
    """A stretch of time. A station without shifts counts by the day, which has no name."""

    name: str | None
    since: datetime
    until: datetime


def shift_at(moment: datetime, shifts: Sequence[ShiftTable]) -> Shift:
    """Find the shift that a moment lies in, by this computer's local time.

    >>> shifts = [ShiftTable.checked(name="day", start="06:00")]
    >>> shifts.append(ShiftTable.checked(name="night", start="22:00"))
    >>> shift = shift_at(datetime(2026, 3, 3, 2, 30).astimezone(), shifts)
    >>> shift.name, f"{shift.since:%d %H:%M}", f"{shift.until:%d %H:%M}"
    ('night', '02 22:00', '03 06:00')
    """
    daily: list[tuple[time, str | None]] = [(shift.start, shift.name) for shift in shifts]
    today = moment.astimezone().date()
    starts = [
        (datetime.combine(today + timedelta(days), start).astimezone(), name)
        for days in (-1, 0, 1)
        for start, name in daily or [(time(0), None)]
    ]
    since, name = max((s for s in starts if s[0] <= moment), key=lambda start: start[0])
    return Shift(name, since, min(start for start, _ in starts if start > moment))


@dataclass(kw_only=True)
class ShiftTally(Tally):
    """The parts of one shift, with its name and its start."""

    shift: str | None
    since: datetime

    def as_json(self) -> dict[str, Any]:
        """Return the status's `counts`."""
        since = self.since.isoformat(timespec="seconds")
        return {"shift": self.shift, "since": since, **super().as_json()}


def read_clocks() -> tuple[datetime, float]:
    """Return the time of day, and the seconds by a clock that nobody can set."""
    # Unlike the monotonic clock, Linux's boot time goes on while the computer sleeps.
    boot_time = getattr(clocks, "CLOCK_BOOTTIME", None)
    steady = clocks.monotonic() if boot_time is None else clocks.clock_gettime(boot_time)
    return datetime.now().astimezone(), steady


class ShiftCounter:
    """Counts results, and starts from nothing when time runs into a new shift.

    A clock that jumps into another shift takes the counts with it.
    """

    def __init__(
        self,
        shifts: Sequence[ShiftTable],
        clock: Callable[[], tuple[datetime, float]] = read_clocks,
    ) -> None:
        self._shifts, self._clock = shifts, clock
        self._last_reading = clock()
        self._shift = self._begun_in = shift_at(self._last_reading[0], shifts)
        self._tally = ShiftTally(shift=self._shift.name, since=self._shift.since)
        self._lock = threading.Lock()

    def shift_of(self, moment: datetime) -> Shift:
        """Return the shift of a moment."""
        shift = self._shift
        return shift if shift.since <= moment < shift.until else shift_at(moment, self._shifts)

    def add(self, result: PartResult) -> None:
        """Count a new result, which is not that of a challenge part."""
        with self._lock:
            self._follow_clock()
            if not timedelta(0) < self._begun_in.since - result.time < _LATEST_RESULT:
                self._tally.add(result)

    def restore(self, newest_first: Iterable[PartResult]) -> None:
        """Count the records of this shift that an earlier run wrote."""
        with self._lock:
            self._follow_clock()
            shift, earlier, left_out = self._shift, 0, set[object]()
            for result in newest_first:
                earlier += result.time < shift.since
                if earlier > _MAX_OUT_OF_ORDER:
                    return
                is_counted = result.challenge is None and result.id not in left_out
                if is_counted and shift.since <= result.time < shift.until:
                    self._tally.add(result)
                    left_out.update((result.id, result.tags.get(WITHDRAWS)))

    def counts(self) -> ShiftTally:
        """Return the counts as they are now."""
        with self._lock:
            self._follow_clock()
            name, since, _ = self._shift
            return replace(self._tally, shift=name, since=since, reasons=self._tally.reasons.copy())

    def _follow_clock(self) -> None:
        (before, steady_before), (now, steady) = self._last_reading, self._clock()
        self._last_reading = now, steady
        shift = self.shift_of(now)
        jump = (now - before).total_seconds() - (steady - steady_before)
        has_run_on = shift.since > self._shift.since and jump < _LEAST_JUMP_SECONDS
        # After the clock was set back, it runs into the shift that is being counted once more.
        if has_run_on and shift != self._begun_in:
            self._begun_in, self._tally = shift, ShiftTally(shift=shift.name, since=shift.since)
        self._shift = shift
