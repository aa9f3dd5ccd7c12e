"""`HeadroomMeter`: how much faster a running line could go, judged by its latest parts."""

import math
import statistics
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from boxwright.inspection.causes import Cause
from boxwright.inspection.result import PartResult
from boxwright.station.tickets import Ticket

_PARTS = 200
_FEWEST_PARTS = 5
_RATE_SECONDS = 60.0
# Other ERRORs are cut short, or wait for a camera, and say nothing of what a part costs.
_CAUSES_OF_LOAD = (None, Cause.DEADLINE_MISSED)


@dataclass(frozen=True)
class Headroom:
    """The status's section `headroom`, from the last 200 parts of the job in use.

    Attributes:
        parts_per_minute: the line's rate in the last minute.
        can_hold: the parts a minute at which the station would never be without one. Parts that
            overlap cost less, so it is on the low side while the line is slow. It is None where
            parts are tracked.
        can_hold_all_bad: the same, or less if the disk could not take the originals of so many.
        median_ms, worst_ms: from taking a part to giving its verdict.
        deadline_ms: the most that this may take.
        stages_ms: where a part's time goes, on average. "record" is the writing of its record, and
            "other" is the wait for its frames and its turn, and the hashing of its frames.
    """

    parts_per_minute: float
    can_hold: int | None
    can_hold_all_bad: int | None
    median_ms: float
    worst_ms: float
    deadline_ms: float
    stages_ms: Mapping[str, float]


class _TimedPart(NamedTuple):
    busy_seconds: float
    latency_ms: float
    stages_ms: Mapping[str, float]
    disk_seconds: float


class HeadroomMeter:
    """Times each part against a `deadline` in seconds. One thread adds parts, and any may read."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._parts: deque[_TimedPart] = deque(maxlen=_PARTS)
        self._ends: deque[float] = deque(maxlen=_PARTS)
        self._job: str | None = None
        self._is_tracking = False

    def add(
        self,
        ticket: Ticket,
        result: PartResult,
        settled_at: float,
        told_at: float,
        disk_seconds: float,
    ) -> None:
        """Note a part on which all work has just ended.

        Args:
            ticket, result: the part.
            settled_at, told_at: the `time.monotonic()` before its record, and after its verdict.
            disk_seconds: how long the disk has lately taken over an original.
        """
        now, free_since = time.monotonic(), self._ends[-1] if self._ends else -math.inf
        self._ends.append(now)
        if ticket.job is None or result.cause not in _CAUSES_OF_LOAD:
            return
        if ticket.job.identity != self._job:
            self._job = ticket.job.identity
            self._is_tracking = bool(ticket.job.rules.parts.track_class)
            self._parts.clear()
        latency_ms = (told_at - ticket.taken_at) * 1000
        # A tracked part's frames were examined before its time began to run.
        stages = {} if self._is_tracking else dict(result.timings_ms)
        stages.pop("total", None)
        stages["record"] = (told_at - settled_at) * 1000
        stages["other"] = max(latency_ms - sum(stages.values()), 0)
        busy_seconds = now - max(ticket.taken_at, free_since)
        on_disk = disk_seconds * len(result.images)
        self._parts.append(_TimedPart(busy_seconds, latency_ms, stages, on_disk))

    def forget(self) -> None:
        """Begin anew."""
        self._parts.clear()

    def read(self) -> Headroom | None:
        """Work out the figures, or return None if too few parts have been judged."""
        parts = self._parts.copy()
        if len(parts) < _FEWEST_PARTS:
            return None
        latencies = [part.latency_ms for part in parts]
        seconds = statistics.fmean(part.busy_seconds for part in parts)
        on_disk = parts[-1].disk_seconds
        return Headroom(
            parts_per_minute=round(_rate_of(self._ends.copy()), 1),
            can_hold=None if self._is_tracking else per_minute(seconds),
            can_hold_all_bad=None if self._is_tracking else per_minute(max(seconds, on_disk)),
            median_ms=round(statistics.median(latencies), 1),
            worst_ms=round(max(latencies), 1),
            deadline_ms=self._deadline * 1000,
            stages_ms=_mean_stages(parts),
        )

    def as_json(self) -> dict[str, Any] | None:
        """Return the figures as the status has them."""
        headroom = self.read()
        return None if headroom is None else asdict(headroom)


def per_minute(seconds_each: float) -> int:
    """Give a rate, rounded down to the two digits that a measurement of it can support.

    >>> per_minute(0.0163), per_minute(7)
    (3600, 8)
    """
    rate = int(60 / max(seconds_each, 1e-6))
    return rate - rate % 10 ** max(len(str(rate)) - 2, 0)


def _rate_of(ends: Sequence[float]) -> float:
    now = time.monotonic()
    recent = [end for end in ends if now - end <= _RATE_SECONDS]
    if len(recent) < len(ends):
        return len(recent) * 60 / _RATE_SECONDS
    # A line that has stopped slows down by the same figure.
    usual_gap = (recent[-1] - recent[0]) / (len(recent) - 1)
    return (len(recent) - 1) * 60 / max(max(recent[-1], now - usual_gap) - recent[0], 1e-6)


def _mean_stages(parts: Sequence[_TimedPart]) -> dict[str, float]:
    """The longest comes first."""
    sums: Counter[str] = Counter()
    for part in parts:
        sums.update(part.stages_ms)
    means = {stage: round(spent / len(parts), 1) for stage, spent in sums.most_common()}
    return {stage: spent for stage, spent in means.items() if spent}
