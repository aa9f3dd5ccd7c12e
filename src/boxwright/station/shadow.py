"""`Shadow`: hands parts to the shadow of the job in use, once they have had their verdicts.

No verdict of it raises an alarm or reaches a subscriber, so the PLC and MQTT never hear of it.
"""

import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from boxwright.inspection.result import PartResult
from boxwright.station.job_changer import JobChanger
from boxwright.station.jobs import Job
from boxwright.station.settings import Settings
from boxwright.station.shadow_process import LivePart, Order, ShadowError, ShadowProcess, depths_of
from boxwright.station.tickets import Ticket
from boxwright.storage.files import MB
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)

FOLDER_NAME = "shadow"

_MAX_WAITING = 4
_LOOK_SECONDS = 0.2
_LOAD_SECONDS = 600.0
_CLOSE_SECONDS = 3.0
# The pause before a shadow that failed is loaded again doubles from the first to the last.
_FIRST_PAUSE, _LAST_PAUSE = 2.0, 600.0


@dataclass
class ShadowCounts:
    """How a shadow has fared since its live job was loaded. Each part ends in one count.

    Attributes:
        job, name: the shadow's number and name.
        state: it is "failed" while it waits to be loaded again.
        problem: why it failed the last time. This stays once it runs again.
        agreed: parts with the same verdict from both.
        would_fail: parts that passed, and that the shadow failed.
        would_pass: parts that failed, and that the shadow passed.
        errors: parts that only the shadow could not judge.
        shed: parts that it was not given, or gave no answer on.
        skipped: the live job's ERRORs, whose images may be missing or another part's.
    """

    job: int
    name: str
    state: Literal["loading", "running", "failed"] = "loading"
    problem: str | None = None
    agreed: int = 0
    would_fail: int = 0
    would_pass: int = 0
    errors: int = 0
    shed: int = 0
    skipped: int = 0

    def add(self, live_verdict: str, verdict: str | None) -> None:
        """Count a part that the shadow has judged."""
        if verdict == live_verdict:
            self.agreed += 1
        elif verdict == "FAIL":
            self.would_fail += 1
        elif verdict == "PASS":
            self.would_pass += 1
        else:
            self.errors += 1

    def as_json(self) -> dict[str, Any]:
        """Return the status's section `shadow`.

        Keys:
            - `job`, `name`, `state`, `problem`, `agreed`, `would_fail`, `would_pass`, `errors`,
              `shed`, `skipped`: as the attributes.
            - `compared`, `disagreed`: the parts that it gave a verdict on, and those among them
              whose verdict was not the live job's.
        """
        stated = asdict(self)
        disagreed = stated["would_fail"] + stated["would_pass"] + stated["errors"]
        return stated | {"compared": stated["agreed"] + disagreed, "disagreed": disagreed}


class Shadow:
    """Runs the shadow of the job in use. While `must_shed` says so, it gets no part.

    Notes:
        It runs in a process of its own, on one thread, and once loaded at the lowest priority. It
        still shares the computer's memory, caches and graphics card. A part is shed while another
        waits behind the one in hand, while four wait for the shadow, and while the disk is filling.

        If it fails to load, dies or hangs, it is loaded again after 2 s, and after twice as long
        each time, up to ten minutes.

        Its records have the tags `live_id` and `live_verdict`. They are not flushed one by one, so
        a power cut can lose the last. Pictures and originals are kept only where the jobs disagree.

        Both jobs need the same `model.bits` and camera features, and neither may track parts. A
        callable must be one that another process can import.
    """

    def __init__(
        self,
        settings: Settings,
        jobs: JobChanger,
        must_shed: Callable[[], bool],
        supervisor: Supervisor,
    ) -> None:
        self._settings, self._jobs, self._must_shed = settings, jobs, must_shed
        self._job: Job | None = None
        self._agreement: ShadowCounts | None = None
        self._waiting: deque[LivePart] = deque()
        self._process: ShadowProcess | None = None
        self._is_closing = False
        self._changed = threading.Condition()
        self._worker = supervisor.start("the shadow", self._work, stops_line=False)

    def offer(self, ticket: Ticket, result: PartResult) -> None:
        """Queue a part or shed it. This waits for nothing."""
        with self._changed:
            self._follow_live_job()
            counts = self._agreement
            if counts is None or ticket.job is not self._job:
                return
            if result.verdict == "ERROR":
                counts.skipped += 1
            elif (
                counts.state == "failed" or len(self._waiting) >= _MAX_WAITING or self._must_shed()
            ):
                counts.shed += 1
            else:
                views = [view for view in ticket.views if view is not None]
                tags = dict(result.tags)
                self._waiting.append(
                    LivePart(result.id, result.arrived_as, result.verdict, tags, views)
                )
                self._changed.notify()

    def status(self) -> dict[str, Any] | None:
        """Return the status's section, which is None if the job in use has no shadow."""
        with self._changed:
            self._follow_live_job()
            return None if self._agreement is None else self._agreement.as_json()

    def close(self) -> None:
        """Give the parts that wait a moment, and end the process."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
            is_running = self._agreement is not None and self._agreement.state == "running"
        self._worker.join(_CLOSE_SECONDS if is_running else 0)
        with self._changed:
            self._waiting.clear()
            if self._process is not None:
                self._process.kill()
        self._worker.join(_CLOSE_SECONDS)

    def _follow_live_job(self) -> None:
        """Loading a job, even the same one, starts its shadow and the counts afresh."""
        job = self._jobs.job
        if job is self._job:
            return
        if self._process is not None and self._agreement and self._agreement.state == "loading":
            self._process.kill()
        table = None if job is None else self._settings.job(job.table.shadow)
        self._job, self._agreement = (
            job,
            None if table is None else ShadowCounts(table.number, table.name),
        )
        self._waiting.clear()
        self._changed.notify()

    def _work(self) -> None:
        pause, tried, next_try = _FIRST_PAUSE, None, 0.0
        while True:
            with self._changed:
                self._follow_live_job()
                job, counts = self._job, self._agreement
                if self._is_closing:
                    return
                if not job or not counts or (counts is tried and time.monotonic() < next_try):
                    self._changed.wait(_LOOK_SECONDS)
                    continue
            began = time.monotonic()
            try:
                self._run(job, counts)
            except Exception as error:
                self._note_failure(counts, error)
            is_new_trouble = counts is not tried or time.monotonic() - began > _LAST_PAUSE
            pause = _FIRST_PAUSE if is_new_trouble else min(2 * pause, _LAST_PAUSE)
            tried, next_try = counts, time.monotonic() + pause

    def _run(self, job: Job, counts: ShadowCounts) -> None:
        """Run one process, until the live job changes or the station closes."""
        order, process = self._order_for(job), ShadowProcess()
        try:
            with self._changed:
                if self._is_closing or counts is not self._agreement:
                    process.kill()
                self._process = process
            process.ask(order, _LOAD_SECONDS)
            counts.state = "running"
            while part := self._next_part(counts):
                try:
                    counts.add(part.verdict, process.ask(part, self._settings.shadow.timeout))
                except ShadowError:
                    with self._changed:
                        counts.shed += 1
                    raise
        finally:
            process.close(_CLOSE_SECONDS)

    def _order_for(self, job: Job) -> Order:
        settings, table = self._settings, self._settings.job(job.table.shadow)
        assert table is not None
        source = self._jobs.catalogue.source(table)
        try:
            pickle.dumps(source.detector)
        except Exception:
            raise ShadowError(
                "its detector cannot be sent to another process. Name a model's file in the job, "
                "or give a function that a module defines at its top level"
            ) from None
        output, budget = settings.output / FOLDER_NAME, round(settings.shadow.budget_mb * MB)
        live = job.rules.parts, depths_of(job.rules)
        return Order(source, *live, output, budget)

    def _next_part(self, counts: ShadowCounts) -> LivePart | None:
        with self._changed:
            while True:
                self._follow_live_job()
                if counts is not self._agreement or (self._is_closing and not self._waiting):
                    return None
                if self._waiting and self._must_shed():
                    self._shed_waiting(counts)
                elif self._waiting:
                    return self._waiting.popleft()
                else:
                    self._changed.wait(_LOOK_SECONDS)

    def _note_failure(self, counts: ShadowCounts, error: Exception) -> None:
        with self._changed:
            if self._is_closing or counts is not self._agreement:
                return
            is_news = counts.problem != str(error)
            counts.state, counts.problem = "failed", str(error)
            self._shed_waiting(counts)
        if is_news:
            logger.warning("The shadow, job %s, has failed: %s", counts.job, error)

    def _shed_waiting(self, counts: ShadowCounts) -> None:
        counts.shed += len(self._waiting)
        self._waiting.clear()
