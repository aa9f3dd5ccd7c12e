"""The thread that sends the journal's records and the station's state to the MQTT broker.

The journal is the queue, so an outage costs no memory. `mqtt-position.json` says how far the broker
has acknowledged it. Without a sound position, the whole journal is sent. The rest of a journal that
was renamed within the output folder is sent first. If it was moved elsewhere, that holds only until
a restart, and the log then names the unsent records. A damaged line is skipped. A record that the
broker refuses holds up all later ones, under an alarm.

MQTT 5 is tried first, and then 3.1.1. The offline state is also the last will, which the broker
publishes once the station has been silent for 15 seconds.
"""

import hashlib
import json
import logging
import socket
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from boxwright.inspection.result import PartResult
from boxwright.plc.mqtt.connection import DIALECTS, MAX_IN_FLIGHT, Broker, BrokerConnection
from boxwright.plc.rare_warning import RareWarning
from boxwright.records.journal import FILE_NAME
from boxwright.records.journal_tail import JournalTail, Unsent
from boxwright.station.service_tables import MqttTable
from boxwright.station.status import Status

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

logger = logging.getLogger(__name__)

ALARM = "mqtt_down"
POSITION_FILE = "mqtt-position.json"

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BETWEEN_SAVES = 1.0
# Where the broker retains nothing, a new subscriber learns the state within this time.
_SECONDS_BETWEEN_STATES = 10.0
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 4.0
# How long a station that stops goes on sending. The rest goes out after its next start.
_LAST_SECONDS = 2.0
_STATE_KEYS = ("ready", "why_not_ready", "job", "lot", "alarms")

STATE_VERSION = 1
OFFLINE = {"version": STATE_VERSION, "online": False, "ready": False}


class Publisher:
    """Publishes under a topic. A record counts as sent only once the broker has acknowledged it."""

    def __init__(self, connection: BrokerConnection, tail: JournalTail, topic: str) -> None:
        self._connection = connection
        self._tail = tail
        self._topic = topic
        self._in_flight: deque[tuple[int, Unsent]] = deque()
        self._state: dict[str, Any] | None = None
        self._state_in_flight: int | None = None
        self._repeat_at = 0.0

    def send_state(self, state: dict[str, Any]) -> bool:
        """Publish the state if it is new, and return whether the broker has it."""
        if self._state_in_flight is not None:
            if not self._connection.take_receipt(self._state_in_flight):
                return False
            self._state_in_flight = None
        is_due = not self._connection.retains and time.monotonic() >= self._repeat_at
        if state == self._state and not is_due:
            return True
        self._state, self._repeat_at = state, time.monotonic() + _SECONDS_BETWEEN_STATES
        self._state_in_flight = self._connection.publish(
            f"{self._topic}/state", json.dumps(state).encode(), retain=True
        )
        return False

    def take_receipts(self) -> int:
        """Move on past the records that the broker has acknowledged, and return their number."""
        count = 0
        while self._in_flight and self._connection.take_receipt(self._in_flight[0][0]):
            _, record = self._in_flight.popleft()
            self._tail.mark_sent(record)
            count += 1
        return count

    def send_records(self) -> bool:
        """Publish the next records once the last have arrived. Return whether none are left."""
        if not self._in_flight:
            for record in self._tail.unsent(MAX_IN_FLIGHT - 1):  # One place is for the state.
                message = self._connection.publish(f"{self._topic}/results", record.payload)
                self._in_flight.append((message, record))
        return not self._in_flight


class MqttService:
    """Publishes a station's records and state. Nothing that happens here delays a verdict."""

    def __init__(self, station: "StationCore", table: MqttTable) -> None:
        self._station = station
        self._topic = table.topic
        self._broker = Broker.from_table(table, station.settings.folder)
        # With the same id at each start, the broker ends the old connection before the new begins.
        identity = repr((socket.gethostname(), station.settings.output.absolute(), table.topic))
        self._client_id = "boxwright" + hashlib.sha256(identity.encode()).hexdigest()[:14]
        self._dialects = [dialect for dialect in DIALECTS if table.retain or not dialect.retains]
        self._last_taken = self._dialects[0]
        self._cure = _cure_for(table)
        self._announced: deque[str] = deque(maxlen=16)
        self._is_connected = False
        self._sent = 0
        self._failure: str | None = None
        self._save_at = 0.0
        self._failed_saves = RareWarning(logger)
        self._stopping = threading.Event()
        self._has_ended = threading.Event()
        self._running = ExitStack()

    def start(self) -> None:
        """Begin to publish. A broker that is down raises an alarm, and the station runs on."""
        output = self._station.settings.output
        self._tail = JournalTail(
            output / FILE_NAME, output / POSITION_FILE, self._announced.__contains__
        )
        # A byte on this pair ends the thread's wait for the broker.
        self._news, self._bell = map(self._running.enter_context, socket.socketpair())
        self._bell.setblocking(False)
        self._news.setblocking(False)
        self._on_status(self._station.status())
        self._running.callback(self._station.subscribe(self._on_result, self._on_status))
        self._station.supervisor.start("the MQTT client", self._run, stops_line=False)
        self._running.callback(self._has_ended.wait, 3 * _LAST_SECONDS)
        self._running.callback(self._wake)

    def stop(self) -> None:
        """Send what can be sent in two seconds, and say that the station is offline."""
        self._stopping.set()
        self._running.close()

    def as_json(self) -> dict[str, Any]:
        """Return MQTT's part of the station's status. `sent` counts records since the start."""
        return {
            "broker": str(self._broker),
            "topic": self._topic,
            "connected": self._is_connected,
            "version": "5" if self._last_taken.is_version_5 else "3.1.1",
            "sent": self._sent,
            "error": self._failure,
        }

    def _on_result(self, result: PartResult) -> None:
        self._tail.follow_path()  # The journal may be moved away before the broker is back.
        self._announced.append(result.id)
        self._wake()

    def _on_status(self, status: Status) -> None:
        whole = status.as_json()
        state = {key: whole[key] for key in _STATE_KEYS}
        self._state = {"version": STATE_VERSION, "online": True, **state}
        self._wake()

    def _run(self) -> None:
        try:
            self._keep_connected()
        finally:
            self._tail.close()
            self._has_ended.set()

    def _keep_connected(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._stopping.is_set():
            try:
                failure = self._send_until_failure(self._connect())
                self._tail.follow_path()
            except Exception as error:  # The journal cannot be read, say. That may pass.
                failure = str(error)
            self._save()
            pause = _FIRST_RETRY_SECONDS if self._failure is None else 2 * pause
            pause = min(pause, _LONGEST_RETRY_SECONDS)
            if failure is not None:
                self._report(failure)
            self._stopping.wait(pause)

    def _connect(self) -> BrokerConnection:
        """Return a connection in the best dialect that the broker takes, or one that has failed.

        A broker that is starting hangs up on any dialect. So a lesser one is used only once the
        better ones have failed both before and after the broker took it.
        """
        connection = self._try_dialects()
        if connection.is_open and connection.dialect != self._dialects[0]:
            connection.close()
            connection = self._try_dialects()
        if connection.is_open:
            self._last_taken = connection.dialect
        return connection

    def _try_dialects(self) -> BrokerConnection:
        for dialect in self._dialects:
            connection = BrokerConnection(self._broker, self._client_id, dialect)
            connection.open(f"{self._topic}/state", json.dumps(OFFLINE).encode())
            if not connection.was_not_understood or self._stopping.is_set():
                break
            connection.close()
        return connection

    def _send_until_failure(self, connection: BrokerConnection) -> str | None:
        """Use one connection until it fails or the station stops, and return why it failed."""
        publisher = Publisher(connection, self._tail, self._topic)
        try:
            while connection.failure is None and not self._stopping.is_set():
                self._send(publisher)
                self._wait(connection)
            self._say_goodbye(connection, publisher)
            self._sent += publisher.take_receipts()
        finally:
            self._is_connected = False
            connection.close()
        return connection.failure

    def _send(self, publisher: Publisher) -> None:
        delivered = publisher.take_receipts()
        self._sent += delivered
        has_caught_up = publisher.send_records()
        has_state = publisher.send_state(self._state)
        # A broker may take the connection and refuse the messages, so only they end the alarm.
        if not self._is_connected and (delivered or (has_caught_up and has_state)):
            self._is_connected = True
            self._report(None)
        if time.monotonic() >= self._save_at:
            self._tail.follow_path()
            self._save()

    def _say_goodbye(self, connection: BrokerConnection, publisher: Publisher) -> None:
        deadline = time.monotonic() + _LAST_SECONDS
        while connection.is_open and connection.failure is None and time.monotonic() < deadline:
            self._sent += publisher.take_receipts()
            has_caught_up = publisher.send_records()
            if publisher.send_state(OFFLINE) and has_caught_up:
                return
            self._wait(connection)

    def _wait(self, connection: BrokerConnection) -> None:
        connection.exchange(_SECONDS_BETWEEN_LOOKS, [self._news])
        with suppress(BlockingIOError):
            self._news.recv(4096)

    def _wake(self) -> None:
        with suppress(OSError):  # Bytes are waiting already, or the service has stopped.
            self._bell.send(b"!")

    def _save(self) -> None:
        self._save_at = time.monotonic() + _SECONDS_BETWEEN_SAVES
        try:
            self._tail.save()
        except OSError as error:
            self._failed_saves.warn(f"MQTT cannot store its position, so may send twice: {error}")

    def _report(self, failure: str | None) -> None:
        if failure == self._failure:
            return
        self._failure = failure
        if failure is None:
            self._station.clear_alarm(ALARM)
            return
        message = f"Records are not reaching the MQTT broker at {self._broker}: {failure}"
        self._station.raise_alarm(ALARM, message, self._cure)


def _cure_for(table: MqttTable) -> str:
    """Name the keys that a broker may need, since it seldom says what it does not like."""
    cure = "The records are kept, and will be sent. Check the broker and the [mqtt] table"
    if table.tls and table.ca_certificate is None and table.certificate is None:
        cure += ": give its ca_certificate, or write tls = false if it has no TLS"
    if table.retain:
        cure += ". If it hangs up on retained messages, write retain = false"
    return cure
