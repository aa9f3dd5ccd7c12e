"""`Chores`: work on a line's images that follows its verdicts, on a thread of its own."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from boxwright.background import lower_priority
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 2.0
# A verdict gets this long to reach the PLC before work on its images competes for the cores.
_HEAD_START_SECONDS = 0.01


class Chore(NamedTuple):
    """Something to do, the words for its failure, and the bytes that wait for it."""

    do: Callable[[], None]
    failure: str
    size: int = 0


class Chores:
    """Does chores in the order in which they came. Whoever adds them keeps their number bounded.

    Args:
        title: what an alarm calls the thread.
        supervisor: starts the thread.
        when_idle: is called at the start, and every few seconds while there is nothing to do.
        is_urgent: evidence depends on it. So it keeps the usual priority, and a station is
            not ready without it.

    Attributes:
        failed: how many could not be done. Each is logged, and ends nothing.
        size: the sum of the sizes of those that are not yet done.
    """

    def __init__(
        self,
        title: str,
        supervisor: Supervisor,
        when_idle: Callable[[], None] = lambda: None,
        *,
        is_urgent: bool = False,
    ) -> None:
        self.failed = self.size = 0
        self._when_idle, self._is_urgent = when_idle, is_urgent
        self._waiting: deque[Chore] = deque()  # The first stays while it is being done.
        self._changed = threading.Condition()
        self._is_closing = self._has_ended = False
        self._out_of_time_at = math.inf
        self._worker = supervisor.start(title, self._work, stops_line=is_urgent)

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def is_out_of_time(self) -> bool:
        """Whether `close` has waited long enough. A chore that can be left undone then is."""
        return time.monotonic() >= self._out_of_time_at

    def add(self, chore: Chore) -> None:
        """Add a chore, without waiting."""
        with self._changed:
            if self._has_ended:
                self.failed += 1
                return
            self._waiting.append(chore)
            self.size += chore.size
            self._changed.notify_all()

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait until enough has been done for this to hold, or the thread has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended or condition())

    def wait_until_done(self) -> None:
        """Wait until nothing is left to do."""
        self.wait_until(lambda: not self._waiting)

    def close(self, seconds: float = math.inf) -> None:
        """Finish the chores, which are out of time after so many seconds, and end the thread."""
        with self._changed:
            self._is_closing, self._out_of_time_at = True, time.monotonic() + seconds
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._has_ended)
        self._worker.join()

    def _work(self) -> None:
        try:
            if not self._is_urgent:
                lower_priority()
            self._when_idle()
            while self._wait_for_work():
                if self._waiting:
                    self._do_first()
                else:
                    self._when_idle()
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _wait_for_work(self) -> bool:
        """Wait for a chore, or for a while without one. Return False when it is time to end."""
        with self._changed:
            if not self._waiting:
                self._changed.wait_for(lambda: self._waiting or self._is_closing, _IDLE_SECONDS)
                if not self._is_urgent:
                    self._changed.wait_for(lambda: self._is_closing, _HEAD_START_SECONDS)
            return bool(self._waiting) or not self._is_closing

    def _do_first(self) -> None:
        chore = self._waiting[0]
        try:
            chore.do()
        except Exception as error:
            self.failed += 1
            logger.error("%s: %s", chore.failure, error)
        with self._changed:
            self._waiting.popleft()
            self.size -= chore.size
            self._changed.notify_all()
