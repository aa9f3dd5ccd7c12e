"""Alarms: what is wrong in plain words, and what to do about it."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alarm:
    """One thing that needs a person.

    Attributes:
        code: for programs. What follows a colon names the camera or measure: "camera_lost:top".
        message: what is wrong.
        cure: what to do.
        since: when it began.
        stops_line: whether the station is not ready while it stands.
        needs_reset: whether "Reset faults" clears it. The others go when their cause does.
    """

    code: str
    message: str
    cure: str
    since: datetime
    stops_line: bool = False
    needs_reset: bool = False

    def as_json(self) -> dict[str, Any]:
        """Return the form that the status has."""
        return {**vars(self), "since": self.since.isoformat(timespec="seconds")}


class Alarms:
    """The alarms that stand. Reading them takes no lock. While `are_logged`, each new one is."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._by_code: dict[str, Alarm] = {}  # It is replaced whole, and never changed.
        self._lock = threading.Lock()
        self._on_change = on_change
        self.are_logged = True

    def __contains__(self, code: str) -> bool:
        return code in self._by_code

    @property
    def standing(self) -> tuple[Alarm, ...]:
        """Those that stop the line come first, and then the oldest."""
        return tuple(sorted(self._by_code.values(), key=lambda alarm: not alarm.stops_line))

    @property
    def stopping(self) -> Alarm | None:
        """The oldest alarm that stops the line."""
        for alarm in self._by_code.values():
            if alarm.stops_line:
                return alarm
        return None

    def set(
        self,
        code: str,
        message: str,
        cure: str,
        *,
        stops_line: bool = False,
        needs_reset: bool = False,
    ) -> None:
        """Raise an alarm. One that stands already gets the new words, and keeps its time."""
        with self._lock:
            before = self._by_code.get(code)
            since = before.since if before else datetime.now().astimezone()
            alarm = Alarm(code, message, cure, since, stops_line, needs_reset)
            self._by_code = {**self._by_code, code: alarm}
        if before is None and self.are_logged:
            logger.warning("%s. %s.", message.rstrip("."), cure.rstrip("."))
        if alarm != before:
            self._on_change()

    def keep(self, code: str, message: str | None, cure: str, *, stops_line: bool = False) -> None:
        """Have an alarm stand for as long as there is a message."""
        if message:
            self.set(code, message[0].upper() + message[1:], cure, stops_line=stops_line)
        else:
            self.clear(code)

    def clear(self, code: str) -> None:
        """Take an alarm away, if it stands."""
        if code in self._by_code:
            self.clear_where(lambda alarm: alarm.code == code)

    def clear_where(self, is_over: Callable[[Alarm], bool]) -> None:
        """Take away each alarm that the function picks."""
        with self._lock:
            self._by_code = {code: a for code, a in self._by_code.items() if not is_over(a)}
        self._on_change()
