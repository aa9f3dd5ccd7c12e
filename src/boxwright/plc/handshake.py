"""The PLC handshake as one state machine. It does no I/O, has no threads, and is given its clock.

The PLC's side calls `read` and `write`. A write returns the requests that it makes of the station.
The station's side answers each of them, and calls `report` for as long as it is healthy.

>>> handshake = Handshake(clock=lambda: 0.0)
>>> handshake.report(is_ready=True, job=1)
>>> plc = Client("192.168.0.10")
>>> handshake.read(plc).ready
True
>>> (part,) = handshake.write(plc, {"part_number": 42, "trigger": True})
>>> handshake.part_accepted(part)
>>> handshake.part_judged(part, "PASS")
>>> signals = handshake.read(plc)
>>> signals.result_valid, signals.passed, signals.result_part_number
(True, True, 42)
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from boxwright.inspection.causes import Cause
from boxwright.inspection.result import VerdictWord
from boxwright.plc.clients import Commander, FirstTrigger
from boxwright.plc.signals import NO_VERDICT, VERDICT_NUMBERS, Client, Commands, Signals
from boxwright.station.plc_details import Details

# The heartbeat changes this often.
HEARTBEAT_SECONDS = 0.5
# A station that has not reported for this long has hung.
SILENCE_SECONDS = 1.5
RAISED_UNHEARD = "Trigger was already high when the PLC connected"

_NO_DETAILS = Details()


@dataclass(eq=False)
class InspectPart:
    """The request to judge a part. It also keeps the part's place in the queue, and its result."""

    number: int
    serial: str = ""
    is_challenge: bool = False
    verdict: VerdictWord | None = None
    cause: int = 0
    details: Details = _NO_DETAILS
    shown_to: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class ChangeJob:
    """The request to load a job."""

    number: int


@dataclass(frozen=True)
class ResetFaults:
    """The request to reset the station's faults."""


@dataclass(frozen=True)
class ReportMissed:
    """The request to tell people that a triggered part will have no result, and why."""

    number: int
    reason: str


Request: TypeAlias = InspectPart | ReportMissed | ChangeJob | ResetFaults

_NO_RESULT = InspectPart(0)


class Handshake:
    """The state of one PLC's handshake. The caller keeps it to one thread at a time.

    Args:
        clock: returns seconds, and never goes back.
        queue_size: how many parts may lie between their trigger and their Result ack.
        takeover_seconds: how long the client in command may be silent; see `Commander`.
        cyclic_addresses: the clients that were cyclic in the last run; see `FirstTrigger`.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        *,
        queue_size: int = 16,
        takeover_seconds: float = 2.0,
        cyclic_addresses: Iterable[str] = (),
    ) -> None:
        self.commands = Commands()
        self._signals = Signals()
        self._clock = clock
        self._queue_size = queue_size
        self._commander = Commander(takeover_seconds)
        self._first_trigger = FirstTrigger(cyclic_addresses)
        self._parts: deque[InspectPart] = deque()
        self._last_writer: str | None = None
        self._trigger_ack = False
        self._missed_trigger = False
        self._job = JobChange()
        self._station_is_ready = False
        self._is_challenge_due = self._awaits_challenge = False
        self._current_job = 0
        self._reported_at: float | None = None
        self._heartbeat = False
        self._heartbeat_changed_at = clock()

    # The PLC's side

    def read(self, client: Client) -> Signals:
        """Return the signals to a client that has asked for them."""
        self._commander.note_read(client, self._clock())
        return self.show([client.address])

    def show(self, addresses: Iterable[str]) -> Signals:
        """Return the signals, which are about to be sent to the clients at these addresses."""
        signals = self.signals
        for address in addresses:
            if signals.ready or signals.challenge_due:
                self._first_trigger.note_begun(address)
            if signals.result_valid:
                self._parts[0].shown_to.add(address)
            self._job.note_shown(address)
        return signals

    def write(
        self, client: Client, values: Mapping[str, int | str], doubt: str | None = None
    ) -> list[Request]:
        """Set fields of `Commands` all at once, and return what their edges ask of the station.

        If another client is in command, this raises `NotInCommandError` and changes nothing.
        A `doubt` says why a Trigger that rises now may be for a part that has moved on.
        """
        self._commander.claim(client, self._clock())
        if client.address != self._last_writer:  # What a tool has left is not for the PLC's parts.
            self.commands = replace(self.commands, serial="", challenge=False)
            self._last_writer = client.address
        before = self.commands
        is_change = not values.items() <= vars(before).items()
        after = replace(before, **values) if is_change else before  # type: ignore[arg-type]
        self.commands = after

        requests: list[Request] = []
        if after.reset_faults and not before.reset_faults:
            self._missed_trigger = False
            self._job.forget_failure()
            requests.append(ResetFaults())
        if after.result_ack and not before.result_ack:
            self._acknowledge(client)
        # The job comes before the trigger, so that the old job never judges the new job's part.
        if after.change_job and not before.change_job:
            requests += self._job.ask(ChangeJob(after.job_number))
        if "change_job" in values and not after.change_job:
            self._job.withdraw(client.address)
        if after.trigger and not before.trigger:
            requests += self._trigger(client, after, doubt)
        if not after.trigger:
            self._trigger_ack = False
        if "trigger" in values:
            self._first_trigger.note_written(client, is_repeat=not (is_change or after.trigger))
        elif "part_number" in values:
            self._first_trigger.note_begun(client.address)
        return requests

    def close(self, client: Client) -> None:
        """The client's connection has ended. What it wrote stays, and so do its results."""
        self._commander.note_closed(client)
        self._first_trigger.note_closed(client)

    # The station's side

    def report(
        self,
        *,
        is_ready: bool,
        job: int,
        is_challenge_due: bool = False,
        awaits_challenge: bool = False,
    ) -> None:
        """The station is healthy, and this is its state. Only this drives the heartbeat.

        While it awaits a challenge part that has been announced, it takes a Trigger without Ready.
        """
        now = self._clock()
        self._station_is_ready = is_ready
        self._is_challenge_due, self._awaits_challenge = is_challenge_due, awaits_challenge
        self._current_job = job
        self._reported_at = now
        if now - self._heartbeat_changed_at >= HEARTBEAT_SECONDS:
            self._heartbeat = not self._heartbeat
            self._heartbeat_changed_at = now

    def report_down(self) -> None:
        """The station has stopped or hung. It is not ready and shows no result until it reports."""
        self._reported_at = None

    def part_accepted(self, part: InspectPart) -> None:
        """The station has taken the part, and will judge it."""
        is_latest = bool(self._parts) and self._parts[-1] is part
        self._trigger_ack = is_latest and self.commands.trigger

    def part_refused(self, part: InspectPart) -> None:
        """The station has not taken the part after all, so it will have no result."""
        self._parts.remove(part)
        self._missed_trigger = True

    def part_judged(
        self,
        part: InspectPart,
        verdict: VerdictWord,
        cause: int = 0,
        details: Details = _NO_DETAILS,
    ) -> None:
        """The part has its verdict. It is offered once those before it are acknowledged."""
        if part.verdict is None:  # Or its number was used again, which made it an ERROR.
            part.verdict, part.cause, part.details = verdict, cause, details

    def job_changed(self, *, was_loaded: bool) -> list[Request]:
        """A job change has ended. The PLC may have asked for another since."""
        return self._job.end(was_loaded=was_loaded)

    # What is shown

    @property
    def signals(self) -> Signals:
        """The signals now. Unlike `read`, this does not count as a client having seen them."""
        may_offer = self._parts and not self.commands.result_ack and self._is_station_alive()
        part = self._parts[0] if may_offer and self._parts[0].verdict else _NO_RESULT
        values: dict[str, Any] = {
            "ready": self._why_not_ready() is None,
            "trigger_ack": self._trigger_ack,
            "result_valid": part.verdict is not None,
            "passed": part.verdict == "PASS",
            "failed": part.verdict == "FAIL",
            "error": part.verdict == "ERROR",
            "missed_trigger": self._missed_trigger,
            "queue_full": self._is_queue_full(),
            "job_done": self._job.was_loaded is True,
            "job_failed": self._job.was_loaded is False,
            "heartbeat": self._heartbeat,
            "result_part_number": part.number,
            "verdict": NO_VERDICT if part.verdict is None else VERDICT_NUMBERS[part.verdict],
            "current_job": self._current_job,
            "cause": part.cause,
            "results_waiting": sum(part.verdict is not None for part in self._parts),
            "failed_bits": part.details.failed_bits,
            "values": part.details.values,
            "code": part.details.code,
            "challenge_due": self._is_challenge_due and self._is_station_alive(),
        }
        if values != vars(self._signals):  # A PLC polls far more often than anything changes.
            self._signals = Signals(**values)
        return self._signals

    @property
    def commander(self) -> Client | None:
        """The client that is in command, if one is."""
        return self._commander.at(self._clock())

    @property
    def cyclic_addresses(self) -> frozenset[str]:
        """The clients that write their outputs in every scan, for the next run to know."""
        return self._first_trigger.cyclic_addresses

    def _is_station_alive(self) -> bool:
        return self._reported_at is not None and self._clock() - self._reported_at < SILENCE_SECONDS

    def _is_queue_full(self) -> bool:
        return len(self._parts) >= self._queue_size

    def _why_not_ready(self, *, is_for_challenge: bool = False) -> str | None:
        if self._is_queue_full():
            return "the PLC has not acknowledged the earlier results"
        if self._job.is_under_way:
            return "the job was being changed"
        if not (self._station_is_ready or is_for_challenge) or not self._is_station_alive():
            return "the station was not ready"
        return None

    # The rising edges

    def _trigger(self, client: Client, commands: Commands, doubt: str | None) -> list[Request]:
        part = InspectPart(commands.part_number, commands.serial.strip(" "), commands.challenge)
        reason = self._why_not_ready(is_for_challenge=part.is_challenge or self._awaits_challenge)
        reason = reason or self._refuse_number_in_use(part.number) or doubt
        if reason is None and part.is_challenge and not self._is_challenge_due:
            reason = "it came as a challenge part, and none is due"
        if reason is None and not self._first_trigger.trusts(client):
            reason = RAISED_UNHEARD
        if reason is None and not part.serial.isprintable():
            reason = f"its serial number {part.serial!a} is no plain text. Send only the characters"
        if reason is not None:
            self._missed_trigger = True
            return [ReportMissed(part.number, reason)]
        self._commander.note_trigger()
        self._parts.append(part)
        return [part]

    def _refuse_number_in_use(self, number: int) -> str | None:
        """A PLC that has restarted would take the earlier part's result for this part's.

        So this part is missed, and that result becomes an ERROR: the PLC rejects both.
        """
        for earlier in self._parts:
            if earlier.number == number:
                earlier.verdict, earlier.cause = "ERROR", Cause.OUT_OF_STEP.number
                earlier.details = _NO_DETAILS
                return "an earlier part with that number has not been acknowledged"
        return None

    def _acknowledge(self, client: Client) -> None:
        """An ack that comes before the client has seen the result leaves it in the queue."""
        if self._parts and client.address in self._parts[0].shown_to:
            self._parts.popleft()


class JobChange:
    """The part of the handshake between Change job and Job done or Job failed.

    One change runs at a time, and the answer is always to the latest that was asked for.

    Attributes:
        is_under_way: whether the station is loading a job.
        was_loaded: true for Job done, false for Job failed, and `None` for neither.
    """

    def __init__(self) -> None:
        self.is_under_way = False
        self.was_loaded: bool | None = None
        self._next: ChangeJob | None = None
        self._shown_to: set[str] = set()

    def ask(self, change: ChangeJob) -> list[Request]:
        """Change job has risen. Return the request, unless it must wait for another."""
        self.was_loaded = None
        if self.is_under_way:
            self._next = change
            return []
        self.is_under_way = True
        self._next = None
        return [change]

    def end(self, *, was_loaded: bool) -> list[Request]:
        """The station has answered. Return the request that was waiting, if one was."""
        self.is_under_way = False
        if self._next is not None:
            return self.ask(self._next)
        self.was_loaded = was_loaded
        self._shown_to.clear()
        return []

    def note_shown(self, address: str) -> None:
        """The client at this address has been shown the signals."""
        if self.was_loaded is not None:
            self._shown_to.add(address)

    def withdraw(self, address: str) -> None:
        """Change job is low. The answer goes too, unless the client has yet to see it."""
        if address in self._shown_to:
            self.was_loaded = None

    def forget_failure(self) -> None:
        """The faults have been reset."""
        if self.was_loaded is False:
            self.was_loaded = None
