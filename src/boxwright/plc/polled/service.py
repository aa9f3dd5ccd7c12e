"""`PollingService`: the station as a PLC's client, whichever library carries the blocks."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

from boxwright.plc.block_ends import PolledBlocks
from boxwright.plc.handshake import HEARTBEAT_SECONDS
from boxwright.plc.link import Link
from boxwright.plc.loop_thread import host_and_port
from boxwright.plc.polled.connection import PlcConnection, PlcError
from boxwright.plc.rare_warning import RareWarning
from boxwright.plc.signals import Client
from boxwright.station.service_tables import PolledTable
from boxwright.workers import Supervisor

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 0.5
_MODE_SECONDS = 1.0
_WATCH_SECONDS = 0.05
# A block that is torn for this long is not being written just now, but wrongly.
_TORN_SECONDS = 1.0
# A running station changes its block within this time.
_OTHER_WRITER_SECONDS = 1.5 * HEARTBEAT_SECONDS
# A write that was given up may land after many later ones. So this many are known as our own.
_OWN_BLOCKS = 256


class TimedConnection:
    """Makes calls on a connection, and cuts it from a second thread when one is overdue.

    The libraries' own timeouts do not reach the socket, or start again with every byte.
    """

    def __init__(self, connection: PlcConnection, table: PolledTable) -> None:
        self.connection = connection
        self._table = table
        self._due = math.inf
        self._has_ended = threading.Event()

    @contextmanager
    def opened(self, supervisor: Supervisor) -> Iterator[None]:
        """Connect, and check both blocks. This writes nothing."""
        connection = self.connection
        supervisor.start("the watch on the PLC's connection", self._watch, stops_line=False)
        try:
            self.call(connection.open)
            self.call(connection.check_length, "commands")
            self.call(connection.check_length, "signals")
            yield
            self.call(connection.close)
        finally:
            self._has_ended.set()
            connection.cut()

    def call(self, method: Callable[..., T], *arguments: object) -> T:
        """Return what a method of the connection returns in time, or raise `PlcError`."""
        due = self._due = time.monotonic() + self._table.timeout
        try:
            answer = method(*arguments)
        except PlcError:
            raise
        except Exception as error:  # An unsound reply can make a library raise anything.
            raise self._no_answer(None if time.monotonic() > due else error) from None
        finally:
            self._due = math.inf
        if time.monotonic() > due:
            raise self._no_answer(None)
        return answer

    def _no_answer(self, error: Exception | None) -> PlcError:
        table = self._table
        how = f"within {table.timeout:g} s" if error is None else f"({error})"
        cause = f"The PLC at {host_and_port(table.host, table.port)} does not answer {how}"
        return PlcError(cause, self.connection.cure_for_silence)

    def _watch(self) -> None:
        while not self._has_ended.wait(_WATCH_SECONDS):
            if time.monotonic() > self._due:
                # A socket is best not closed while another thread still waits on it.
                self.connection.wake()
                if not self._has_ended.wait(_WATCH_SECONDS):
                    self.connection.cut()


class PollingService:
    """Reads the Commands block in every poll, and writes the Signals block when it changes.

    The station starts without its PLC. An alarm says what is wrong for as long as it is.
    """

    def __init__(
        self,
        station: "StationCore",
        link: Link,
        table: PolledTable,
        new_connection: Callable[[], PlcConnection],
    ) -> None:
        self._station, self._link, self._table = station, link, table
        self._new_connection = new_connection
        self._alarm = f"plc_link:{link.protocol}"
        window = station.settings.trigger_window or math.inf
        self._late_seconds = table.poll_seconds + min(table.timeout, window)
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._own_blocks: deque[bytes] = deque(maxlen=_OWN_BLOCKS)
        self._failures = 0
        self._reconnects = RareWarning(logger)
        self._running = ExitStack()
        link.address = host_and_port(table.host, table.port)

    def check(self) -> str:
        """Try the PLC without writing to it. Return what was found, or raise `PlcError`."""
        plc = TimedConnection(self._new_connection(), self._table)
        with plc.opened(self._station.supervisor):
            stop = self._stop_of(plc)
        if stop is not None:
            raise stop
        blocks = f"{plc.connection.title('commands')} and {plc.connection.title('signals')}"
        return f"The PLC at {self._link.address} has {blocks}. Writing was not tried"

    def start(self) -> None:
        """Begin to poll."""
        self._link.on_change = self._wake.set
        self._link.start()
        worker = self._station.supervisor.start(f"the {self._link.protocol} client", self._run)
        self._running.callback(worker.join, 3 * self._table.timeout)
        self._running.callback(self._wake.set)
        self._running.callback(self._stopping.set)
        self._running.callback(self._link.stop)
        logger.info("The station polls the PLC at %s", self._link.address)

    def stop(self) -> None:
        """Withdraw Ready and the result from the PLC's memory, and disconnect."""
        self._running.close()

    def _run(self) -> None:
        """One failure is mended by connecting again at once. The second in a row is an alarm."""
        while not self._stopping.is_set():
            plc = TimedConnection(self._new_connection(), self._table)
            try:
                with plc.opened(self._station.supervisor):
                    self._poll(plc)
            except PlcError as error:
                self._failures += 1
                if self._failures == 1:
                    self._reconnects.warn(f"{error.cause}. Connecting again")
                else:
                    self._station.raise_alarm(self._alarm, error.cause, error.cure)
                    self._stopping.wait(_RETRY_SECONDS)

    def _poll(self, plc: TimedConnection) -> None:
        connection, found = plc.connection, self._unclaimed_signals(plc)
        client = Client(self._table.host)
        blocks = PolledBlocks(self._link, client, connection.order, found, self._late_seconds)
        taken_at, mode_due = time.monotonic(), 0.0
        while not self._stopping.is_set():
            asked_at = time.monotonic()
            commands = plc.call(connection.read, "commands")
            if was_taken := blocks.take(commands, time.monotonic() - taken_at):
                taken_at = asked_at
            self._wake.clear()
            self._write(plc, blocks)
            if asked_at - taken_at > max(_TORN_SECONDS, 3 * self._table.poll_seconds):
                cause = f"Words 0 and 31 of {connection.title('commands')} differ"
                cure = "Have the PLC count both up at every change, and copy the block in one go"
                self._station.raise_alarm(self._alarm, cause, cure)
            elif was_taken and asked_at >= mode_due:
                self._check_claim(plc)
                self._show_mode(plc)
                mode_due = asked_at + _MODE_SECONDS
            self._failures = 0
            self._wake.wait(asked_at + self._table.poll_seconds - time.monotonic())
        self._write(plc, blocks)

    def _unclaimed_signals(self, plc: TimedConnection) -> bytes:
        """Read the Signals block. Two stations on one block would answer for each other's parts."""
        found = plc.call(plc.connection.read, "signals")
        if self._is_foreign(found):
            time.sleep(_OTHER_WRITER_SECONDS)
            if plc.call(plc.connection.read, "signals") != found:
                raise _other_writer(plc.connection)
        return found

    def _check_claim(self, plc: TimedConnection) -> None:
        """Two stations that start together, or after a PLC's restart, both find the block free."""
        if self._is_foreign(plc.call(plc.connection.read, "signals")):
            raise _other_writer(plc.connection)

    def _is_foreign(self, block: bytes) -> bool:
        return any(block) and block not in self._own_blocks

    def _write(self, plc: TimedConnection, blocks: PolledBlocks) -> None:
        if block := blocks.next_signals():
            self._own_blocks.append(block)  # It may land even if the write seems to fail.
            plc.call(plc.connection.write_signals, block)

    def _show_mode(self, plc: TimedConnection) -> None:
        if stop := self._stop_of(plc):
            self._station.raise_alarm(self._alarm, stop.cause, stop.cure)
        else:
            self._station.clear_alarm(self._alarm)

    def _stop_of(self, plc: TimedConnection) -> PlcError | None:
        mode = plc.call(plc.connection.stopped_mode)
        if mode is None:
            return None
        cause = f"The PLC at {self._link.address} is in {mode}, so its program does not run"
        return PlcError(cause, plc.connection.cure_for_stop)


def _other_writer(connection: PlcConnection) -> PlcError:
    cause = f"Something else writes to {connection.title('signals')}"
    return PlcError(cause, "Stop the other station, or give each its own two blocks")
