"""`Judges`: the threads that take parts through their jobs' engines.

One judges part after part, each on all the cores. When parts pile up, helpers join in, and a small
network then gets a core for each part. Only the examining goes side by side. Parts are concluded in
their order, so that of two equal frames it is the later one that counts as repeated.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from boxwright.background import part_in_hand
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.guards import RepeatedFrames
from boxwright.station.line import Line
from boxwright.station.tickets import Ticket
from boxwright.threads import CORES
from boxwright.workers import Supervisor, Worker, current_worker

logger = logging.getLogger(__name__)

T = TypeVar("T")

# More would only wait for the GIL. Two overlap one part's preparation with another's network.
JUDGES = min(CORES, 4)


class Judges:
    """Judges a line's parts until it closes.

    Args:
        line: gives the parts, and takes their outcomes.
        of_cameras: the memory of frames for the cameras' parts, or None if those may repeat.
        of_callers: the one for parts whose images were handed in.
    """

    def __init__(
        self, line: Line, of_cameras: RepeatedFrames | None, of_callers: RepeatedFrames
    ) -> None:
        self._line, self._of_cameras, self._of_callers = line, of_cameras, of_callers
        self._workers: list[Worker] = []

    def start(self, supervisor: Supervisor) -> None:
        """Start the threads."""
        next_part = partial(self._line.next_to_judge, wait=True)
        self._workers.append(supervisor.start("the detector", partial(self._work, next_part)))
        helping = partial(self._work, partial(self._line.next_to_help_with, wait=True))
        for _ in range(JUDGES - 1):
            self._workers.append(supervisor.start("the detector's helper", helping))

    def join(self) -> None:
        """Wait for the threads to end. One that hangs holds up the others, which are left too."""
        while not any(worker.trouble for worker in self._workers):
            running = [worker for worker in self._workers if not worker.has_finished]
            if not running:
                return
            running[0].join(0.05)

    def _work(self, next_part: Callable[[], Ticket | None]) -> None:
        while ticket := next_part():
            with part_in_hand():
                self._judge(ticket)

    def _judge(self, ticket: Ticket) -> None:
        at_once = JUDGES if self._line.is_judging_several else 1
        began = time.perf_counter()
        examined = self._guarded(ticket, partial(ticket.examined, at_once))
        ticket.busy_seconds = (time.perf_counter() - began) / at_once
        self._line.wait_for_turn(ticket)
        if isinstance(examined, Fault):
            self._line.judged(ticket, examined)
            return
        repeats = self._of_cameras if ticket.cameras else self._of_callers
        outcome = self._guarded(ticket, partial(ticket.concluded, examined, repeats))
        self._line.judged(ticket, outcome)

    def _guarded(self, ticket: Ticket, step: Callable[[], T]) -> T | Fault:
        try:
            with current_worker().busy(self._line.timing.deadline):
                return step()
        except Exception as error:
            logger.exception("%s could not be judged", ticket.part)
            return Fault(Cause.INTERNAL_ERROR, f"{type(error).__name__}: {error}")
