"""`play_plc`: go through the handshake as a PLC would, to commission a station without one."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from boxwright.errors import InputError
from boxwright.inspection.causes import Cause
from boxwright.plc.blocks import TEXT_BYTES
from boxwright.plc.modbus import modbus_map
from boxwright.plc.playing.ends import MapEnd, PlcEnd, open_end
from boxwright.plc.signals import (
    MAX_JOB_NUMBER,
    MAX_PART_NUMBER,
    VERDICT_NUMBERS,
    Signals,
    measured,
)
from boxwright.station.service_tables import LAST_BIT
from boxwright.storage.files import StrPath

_MAX_PARTS = 1_000_000
_MAX_SECONDS = 3600


@dataclass(frozen=True)
class SeenResult:
    """A result as the PLC reads it.

    Attributes:
        part: the part number that came with the result.
        verdict: "PASS", "FAIL" or "ERROR".
        cause: the name of an ERROR's cause, such as "unreadable_image".
        job: the current job.
        latency_ms: from writing Trigger to reading Result valid, if this run wrote the Trigger.
        failed_bits: the numbers of the bits of the classes and checks that failed.
        values: the chosen checks' values, in their units. The Modbus map has none of these three.
        code: the code that was read.
    """

    part: int
    verdict: str
    cause: str | None
    job: int
    latency_ms: float | None
    failed_bits: tuple[int, ...] = ()
    values: tuple[float | None, ...] = ()
    code: str = ""

    @classmethod
    def shown_by(cls, signals: Signals, latency_ms: float | None = None) -> Self:
        """Read the result from the signals. A number that is not known here stays a number."""
        verdicts = {number: word for word, number in VERDICT_NUMBERS.items()}
        causes = {cause.number: cause.value for cause in Cause}
        return cls(
            part=signals.result_part_number,
            verdict=verdicts.get(signals.verdict, str(signals.verdict)),
            cause=causes.get(signals.cause, str(signals.cause)) if signals.cause else None,
            job=signals.current_job,
            latency_ms=latency_ms,
            failed_bits=tuple(bit for bit in range(LAST_BIT + 1) if signals.failed_bits >> bit & 1),
            values=tuple(measured(signals.values)),
            code=signals.code,
        )


class Latency(NamedTuple):
    """Milliseconds from Trigger to Result valid."""

    median: float
    p99: float
    longest: float


@dataclass(frozen=True)
class PlayReport:
    """One run of `play_plc`.

    Attributes:
        results: one for each part that was triggered and answered, in order.
        left_over: results that were already waiting, and were acknowledged first.
        problem: why the run ended early, if it did.

    Examples:
        >>> with bw.Station("with-plc.toml") as station:
        ...     address = station.status().sections["plc"]["links"][0]["address"]
        ...     bw.play_plc(address, parts=1).results[0].verdict
        'PASS'
    """

    results: tuple[SeenResult, ...]
    left_over: tuple[SeenResult, ...]
    problem: str | None

    @property
    def ok(self) -> bool:
        """Whether every part was judged. A FAIL is a sound answer, and an ERROR is not."""
        were_judged = all(result.verdict in ("PASS", "FAIL") for result in self.results)
        return were_judged and self.problem is None

    @property
    def counts(self) -> dict[str, int]:
        """The number of results with each verdict."""
        verdicts = [result.verdict for result in self.results]
        return {verdict: verdicts.count(verdict) for verdict in VERDICT_NUMBERS}

    @property
    def latency_ms(self) -> Latency | None:
        """The latency over all results, if there are any."""
        times = sorted(result.latency_ms or 0.0 for result in self.results)
        if not times:
            return None
        return Latency(statistics.median(times), times[math.ceil(0.99 * len(times)) - 1], times[-1])

    def as_json(self) -> dict[str, Any]:
        """Return the report as plain values, fit for JSON.

        Keys:
            - `ok`: whether every part got a PASS or a FAIL.
            - `problem`: why the run ended early, or null.
            - `counts`: the number of results with each verdict.
            - `latency_ms`: its `median`, `p99` and `longest`, from Trigger to Result valid.
            - `results`: each with `part`, `verdict`, `cause`, `job`, `latency_ms`, `failed_bits`,
              `values` and `code`.
            - `left_over`: results that were already waiting, in the same form.
        """
        latency = self.latency_ms
        return {
            "ok": self.ok,
            "problem": self.problem,
            "counts": self.counts,
            "latency_ms": None if latency is None else latency._asdict(),
            "results": [asdict(result) for result in self.results],
            "left_over": [asdict(result) for result in self.left_over],
        }


class _HandshakeError(Exception):
    """The station's answer is not the one that the PLC hoped for."""


def play_plc(
    address: StrPath,
    *,
    parts: int = 10,
    first_part: int = 1,
    job: int | None = None,
    serial: str | None = None,
    interval: float = 0.0,
    timeout: float = 10.0,
    on_result: Callable[[SeenResult], None] | None = None,
) -> PlayReport:
    """Trigger parts as a PLC would, and return their results and latency.

    The parts are real ones to the station, which records and counts them. This needs the extra
    `plc`.

    Args:
        address: `HOST:PORT` of the station's Modbus server, to use its map, or
            `modbus-blocks://HOST:PORT` to use its two blocks. With `s7://HOST:PORT` or
            `logix://HOST:PORT`, this listens there for the station. The path of a station's file
            takes the first of its `[s7]`, `[logix]` and `[modbus]`, with the blocks that it names.
        parts: how many parts to trigger.
        first_part: the first part's number. The others count up from it.
        job: a job to change to first.
        serial: sends each part a serial number, which is this text and the part's number.
        interval: the seconds from one trigger to the next, at least.
        timeout: the seconds to wait for each signal.
        on_result: a function to call with each result as it comes.

    Returns:
        A report with the `results` in order, their `counts` by verdict and their `latency_ms`. Its
            `ok` is true if every part got a PASS or a FAIL.

    Examples:
        >>> with bw.Station("with-plc.toml") as station:
        ...     address = station.status().sections["plc"]["links"][0]["address"]
        ...     report = bw.play_plc(address, parts=3)
        >>> [result.verdict for result in report.results]
        ['PASS', 'FAIL', 'PASS']
    """
    _check_range("the number of parts", parts, 0, _MAX_PARTS)
    _check_range("the first part's number", first_part, 0, MAX_PART_NUMBER + 1 - max(parts, 1))
    _check_range("the job", job or 0, 0, MAX_JOB_NUMBER)
    _check_range("the interval", interval, 0, _MAX_SECONDS)
    _check_range("the timeout", timeout, 0.1, _MAX_SECONDS)
    longest = f"{serial or ''}{first_part + parts - 1}"
    if not longest.isprintable() or len(longest.encode()) > TEXT_BYTES:
        raise InputError(f"`serial` gives {longest!r}. Use plain text of up to {TEXT_BYTES} bytes")

    results: list[SeenResult] = []
    left_over: list[SeenResult] = []
    problem = None
    with closing(open_end(str(address), timeout)) as station:
        if serial is not None and isinstance(station, MapEnd):
            raise InputError("the Modbus map has no `serial`. Use modbus-blocks://HOST:PORT")
        station.find_station()
        try:
            _wait_for_heartbeat(station)
            station.write(**dict.fromkeys(modbus_map.COILS, False))
            while station.read().results_waiting:
                left_over.append(_take_result(station))
            if job is not None:
                _change_job(station, job)
            next_trigger_at = time.monotonic()
            for number in range(first_part, first_part + parts):
                time.sleep(max(next_trigger_at - time.monotonic(), 0))
                next_trigger_at = time.monotonic() + interval
                results.append(_inspect(station, number, serial))
                if on_result is not None:
                    on_result(results[-1])
        except (_HandshakeError, TimeoutError, ConnectionError) as error:
            problem = str(error)
    return PlayReport(tuple(results), tuple(left_over), problem)


def _wait_for_heartbeat(station: PlcEnd) -> None:
    before = station.read().heartbeat
    station.wait_for("A change of Heartbeat", lambda signals: signals.heartbeat != before)


def _change_job(station: PlcEnd, job: int) -> None:
    station.write(job_number=job, change_job=True)
    answer = station.wait_for("Job done", lambda signals: signals.job_done or signals.job_failed)
    station.write(change_job=False)
    if answer.job_failed:
        raise _HandshakeError(f"Job {job} failed to load, and job {answer.current_job} stays")


def _inspect(station: PlcEnd, number: int, serial: str | None) -> SeenResult:
    before = station.wait_for("Ready", lambda signals: signals.ready and not signals.trigger_ack)
    was_missed = before.missed_trigger
    station.write(part_number=number)
    if serial is not None:
        station.write(serial=f"{serial}{number}")
    triggered_at = time.perf_counter()
    station.write(trigger=True)
    try:
        answer = station.wait_for(
            f"Trigger ack for part {number}",
            lambda signals: signals.trigger_ack or (signals.missed_trigger and not was_missed),
        )
    finally:
        station.write(trigger=False)
    if not answer.trigger_ack:
        raise _HandshakeError(f"The trigger for part {number} was missed")
    result = _take_result(station, triggered_at)
    if result.part != number:
        raise _HandshakeError(f"Part {number} was triggered, but part {result.part} was answered")
    return result


def _take_result(station: PlcEnd, triggered_at: float | None = None) -> SeenResult:
    shown = station.wait_for("Result valid", lambda signals: signals.result_valid)
    latency_ms = None
    if triggered_at is not None:
        latency_ms = round(1000 * (time.perf_counter() - triggered_at), 3)
    station.write(result_ack=True)
    station.wait_for("The end of Result valid", lambda signals: not signals.result_valid)
    station.write(result_ack=False)
    return SeenResult.shown_by(shown, latency_ms)


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{name} is {value}. It must be from {least:,} to {most:,}")
