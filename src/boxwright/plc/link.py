"""`Link` joins a handshake to a station. A protocol's adapter needs nothing else.

An adapter passes what the PLC wrote to `Link.write`, and sends back what `Link.read` returns. A
server also gives each connection a `Client` of its own, calls `Link.close` when that ends, and
answers `NotInCommandError` with its protocol's word for busy. `Link` is no promised name, so a
release may change it.

This adapter is for a card with digital inputs and outputs. It has no part numbers, so each result
must be acknowledged before the next trigger. Run it with `station.add_service(DigitalIo(station,
card))`.

```python
import threading

from boxwright.plc.link import Link
from boxwright.plc.signals import Client


class DigitalIo:
    def __init__(self, station, card):
        self.link = Link(station, "wires")
        self.supervisor, self.card = station.supervisor, card
        self.stopping = threading.Event()

    def start(self):
        self.link.start()
        self.worker = self.supervisor.start("the card", self.scan)

    def stop(self):
        self.stopping.set()
        self.worker.join()
        self.link.stop()
        self.card.set_outputs([False] * 5)  # No Pass is left standing.

    def scan(self):
        plc = Client("card")
        while not self.stopping.wait(0.002):
            trigger, result_ack = self.card.get_inputs()
            self.link.write(plc, {"trigger": trigger, "result_ack": result_ack})
            now = self.link.read(plc)
            self.card.set_outputs(
                [now.ready, now.trigger_ack, now.passed, now.result_valid, now.heartbeat]
            )
```
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from boxwright.errors import BoxwrightError
from boxwright.inspection.causes import Cause
from boxwright.inspection.result import PartResult
from boxwright.plc.clients import CyclicClientsFile
from boxwright.plc.handshake import ChangeJob, Handshake, InspectPart, ReportMissed, Request
from boxwright.plc.signals import Client, Commands, Signals, cause_number, label, measured
from boxwright.station.plc_details import Details
from boxwright.workers import Worker

if TYPE_CHECKING:
    from boxwright.station.jobs import Job
    from boxwright.station.station import StationCore

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.05
_RECENT_SECONDS = 5
# A queue that is full for a moment is only a PLC that is catching up.
_FULL_QUEUE_SECONDS = 2.0
# A part makes about twenty changes, so the page shows the last few parts.
_MAX_CHANGES = 100


class _PartInHand(NamedTuple):
    """A part's result to come, and the job that was in use just before its trigger and after."""

    future: Future[PartResult]
    job_before: "Job | None"
    job_after: "Job | None"

    def job_of(self, result: PartResult) -> "Job | None":
        """Return the job that judged the part."""
        job = self.job_before
        if job is None or job is self.job_after:
            return self.job_after
        is_its_job = result.tags["job"] == job.table.number
        return job if is_its_job and result.recipe_sha256 == job.rules.sha256 else self.job_after


class Link:
    """One handshake, for any number of threads. It is a service: add it to its station.

    The station's threads never wait for a link. They only wake it, and it fetches the results.

    Args:
        station: the station that judges the parts.
        protocol: a word for logs and the station's page, such as "modbus".
        queue_size: how many parts may lie between their trigger and their Result ack.
        takeover_seconds: how long the client in command may be silent before another can write.
        is_server: whether clients connect to it, so that it must remember which are cyclic.
        clock: returns seconds, and never goes back.

    Attributes:
        address: where the adapter listens, for the station's status.
        on_change: is called after a signal has changed, on any thread. It must not block.
    """

    def __init__(
        self,
        station: "StationCore",
        protocol: str,
        *,
        queue_size: int = 16,
        takeover_seconds: float = 2.0,
        is_server: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.protocol = protocol
        self.address: str | None = None
        self.on_change: Callable[[], None] = lambda: None
        self._station, self._clock, self._is_server = station, clock, is_server
        self._file = CyclicClientsFile(station.settings.output / f"{protocol}-clients.json")
        self._handshake = Handshake(
            clock,
            queue_size=queue_size,
            takeover_seconds=takeover_seconds,
            cyclic_addresses=self._file.addresses,
        )
        self._lock = threading.RLock()
        self._log = SignalLog()
        self._last_read: tuple[str | None, float] = (None, 0.0)
        self._parts_in_hand: dict[InspectPart, _PartInHand] = {}
        self._job_change: Future[None] | None = None
        self._wake = threading.Event()
        self._had_room_at = clock()
        self._is_running = False
        self._worker: Worker | None = None

    def start(self) -> None:
        """Begin to follow the station."""
        self._is_running = True
        self._worker = self._station.supervisor.start(f"the {self.protocol} link", self._follow)

    def stop(self) -> None:
        """Withdraw Ready and the result, and stop the heartbeat."""
        self._is_running = False
        if self._worker is not None:
            self._wake.set()
            self._worker.join()
        self.look()

    def look(self) -> None:
        """Catch up with the station. The link's thread does so whether or not a client asks."""
        with self._lock:
            self._refresh()
            is_full = self._log.signals.queue_full
        if self._is_server:
            self._file.save(self._handshake.cyclic_addresses)
        code = f"plc_queue_full:{self.protocol}"
        if not is_full:
            self._had_room_at = self._clock()
            self._station.clear_alarm(code)
        elif self._clock() - self._had_room_at >= _FULL_QUEUE_SECONDS:
            message = f"The PLC has stopped acknowledging results, so {self.protocol} is not ready"
            self._station.raise_alarm(code, message, "Check that its program sets Result ack")

    def read(self, client: Client) -> Signals:
        """Return the signals of this moment to a client that has asked for them."""
        with self._lock:
            self._catch_up()
            self._last_read = (client.address, self._clock())
            signals = self._handshake.read(client)
            self._note_changes(signals)
            return signals

    def show(self, subscribers: Iterable[str], reader: Client | None = None) -> Signals:
        """Like `read`, for a protocol that also sends signals unasked, to these addresses."""
        with self._lock:
            if reader is None:
                self._refresh()
            else:
                self.read(reader)
            return self._handshake.show(subscribers)

    def write(
        self, client: Client, values: Mapping[str, int | str], doubt: str | None = None
    ) -> None:
        """Set fields of `Commands` all at once, or raise `NotInCommandError`.

        With a `doubt`, a Trigger that rises in this write is missed for that reason.
        """
        with self._lock:
            self._catch_up()
            self._carry_out(self._handshake.write(client, values, doubt))
            self._refresh()

    def close(self, client: Client) -> None:
        """The client's connection has ended."""
        with self._lock:
            self._handshake.close(client)

    @property
    def commands(self) -> Commands:
        """What the PLC has written."""
        return self._handshake.commands

    @property
    def commander(self) -> Client | None:
        """The client that is in command, if one is."""
        return self._handshake.commander

    def as_json(self) -> dict[str, Any]:
        """Return the link's part of the station's status. This never waits.

        Its `client` is the one in command, or else one that has just read the signals.
        """
        commander = self.commander
        address, read_at = self._last_read
        reader = address if self._clock() - read_at < _RECENT_SECONDS else None
        return {
            "protocol": self.protocol,
            "address": self.address,
            "client": reader if commander is None else commander.address,
            **self._log.as_json(),
        }

    def _follow(self) -> None:
        while self._is_running:
            self.look()
            self._wake.wait(_SECONDS_BETWEEN_LOOKS)
            self._wake.clear()

    def _refresh(self) -> None:
        self._catch_up()
        self._note_changes(self._handshake.signals)

    def _catch_up(self) -> None:
        """Tell the handshake what the station has done since the last look."""
        for part, in_hand in list(self._parts_in_hand.items()):
            if not in_hand.future.done():
                break
            del self._parts_in_hand[part]
            self._hand_over(part, in_hand)
        if self._job_change is not None and self._job_change.done():
            was_loaded = _has_succeeded(self._job_change)
            self._job_change = None
            self._carry_out(self._handshake.job_changed(was_loaded=was_loaded))
        station = self._station
        if self._is_running and station.is_alive:
            self._handshake.report(
                is_ready=station.is_ready,
                job=station.job_number,
                is_challenge_due=station.challenges.is_due,
                awaits_challenge=station.challenges.is_awaited,
            )
        else:
            self._handshake.report_down()

    def _note_changes(self, signals: Signals) -> None:
        if self._log.note(self._handshake.commands, signals):
            self.on_change()

    def _hand_over(self, part: InspectPart, in_hand: _PartInHand) -> None:
        if _has_succeeded(in_hand.future):
            result = in_hand.future.result()
            job = in_hand.job_of(result)
            details = Details() if job is None else job.detail_order.details_of(result)
            self._handshake.part_judged(part, result.verdict, cause_number(result), details)
        else:
            self._handshake.part_judged(part, "ERROR", Cause.INTERNAL_ERROR.number)

    def _carry_out(self, requests: list[Request]) -> None:
        for request in requests:
            if isinstance(request, InspectPart):
                self._inspect(request)
            elif isinstance(request, ChangeJob):
                self._change_job(request.number)
            elif isinstance(request, ReportMissed):
                self._station.report_missed_trigger(request.number, request.reason)
            else:
                self._reset_faults()

    def _inspect(self, part: InspectPart) -> None:
        """A serial number is the part's name. Its number then goes on record as a tag."""
        job_before = self._station.job
        tags = {"part_number": part.number} if part.serial else None
        try:
            name = part.serial or str(part.number)
            future = self._station.trigger(name, tags=tags, challenge=part.is_challenge)
        except Exception as error:  # Whatever went wrong, the part must not keep its place.
            self._handshake.part_refused(part)
            self._station.report_missed_trigger(part.number, str(error))
            return
        self._handshake.part_accepted(part)
        self._parts_in_hand[part] = _PartInHand(future, job_before, self._station.job)
        future.add_done_callback(lambda _: self._wake.set())

    def _change_job(self, number: int) -> None:
        try:
            self._job_change = self._station.change_job(number, by=self._who())
        except BoxwrightError as error:
            logger.warning("The PLC asked for job %d: %s", number, error)
            self._carry_out(self._handshake.job_changed(was_loaded=False))
        else:
            self._job_change.add_done_callback(lambda _: self._wake.set())

    def _reset_faults(self) -> None:
        try:
            self._station.reset_faults(by=self._who())
        except (BoxwrightError, OSError) as error:
            logger.warning("The PLC could not reset the faults: %s", error)

    def _who(self) -> str:
        commander = self.commander
        return self.protocol if commander is None else f"{self.protocol} {commander.address}"


class SignalLog:
    """The live signals and their recent changes, as the station's page shows them."""

    def __init__(self) -> None:
        self.commands, self.signals = Commands(), Signals()
        self._changes: deque[tuple[float, str, Any]] = deque(maxlen=_MAX_CHANGES)

    def note(self, commands: Commands, signals: Signals) -> bool:
        """Take the present values, and return whether any has changed."""
        has_changed = False
        for before, after in ((self.commands, commands), (self.signals, signals)):
            if before is not after and vars(before) != vars(after):
                has_changed = True
                self._note_fields(vars(before), vars(after))
        self.commands, self.signals = commands, signals
        return has_changed

    def as_json(self) -> dict[str, Any]:
        """Return the signals, and their changes from the oldest on. Any thread may ask."""
        values = vars(self.commands) | vars(self.signals)
        return {
            "signals": {label(field): _as_shown(value) for field, value in values.items()},
            "changes": [
                {"time": _as_text(moment), "signal": label(field), "value": _as_shown(value)}
                for moment, field, value in self._changes.copy()
            ],
        }

    def _note_fields(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        """The heartbeat is left out, as it would crowd out the others."""
        now = time.time()
        for field, value in after.items():
            if value != before[field] and field != "heartbeat":
                self._changes.append((now, field, value))


def _as_shown(value: Any) -> Any:
    """Values become one text, and a serial number's stray bytes become question marks."""
    if isinstance(value, tuple):
        return ", ".join("–" if number is None else str(number) for number in measured(value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _as_text(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="milliseconds")


def _has_succeeded(future: Future[Any]) -> bool:
    return not future.cancelled() and future.exception() is None
