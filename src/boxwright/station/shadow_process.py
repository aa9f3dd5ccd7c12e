"""The shadow's process: the station's end of its pipes, and what runs at the other end.

Unlike a thread, a process can be ended when it hangs.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from boxwright.errors import BoxwrightError, InputError
from boxwright.frozen_mapping import FrozenMapping
from boxwright.inspection.engine import Outcome
from boxwright.inspection.parts import Part
from boxwright.inspection.result import TagValue
from boxwright.processes import ignore_stop_signals, start_python
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import Parts
from boxwright.records.keeping import Keeping
from boxwright.records.recorder import Recorder
from boxwright.sources.frame import Frame
from boxwright.station.jobs import Job
from boxwright.station.releases.catalogue import JobSource
from boxwright.station.tickets import ImageFile

_PROGRAM = "from boxwright.station.shadow_process import main; main()"
_LOWEST_PRIORITY = 19


class Order(NamedTuple):
    """The first message: the job to load, what it must fit, and where and how to record."""

    source: JobSource
    live_parts: Parts
    live_bits: set[int]
    output: Path
    budget: int


class LivePart(NamedTuple):
    """Each later message: a part that has had its verdict."""

    id: str
    name: str
    verdict: str
    tags: dict[str, TagValue]
    views: list[Frame | ImageFile]


class Answer(NamedTuple):
    """The shadow's verdict, or the problem that ends its process. An order gets neither."""

    verdict: str | None = None
    problem: str | None = None


class ShadowError(BoxwrightError):
    """The shadow's process is of no more use."""


class ShadowProcess:
    """The station's end of the pipes. One thread asks. Any thread may call `kill`."""

    def __init__(self) -> None:
        self._has_timed_out = False
        self._process = start_python(
            _PROGRAM,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
        )

    def ask(self, message: Order | LivePart, seconds: float) -> str | None:
        """Return the verdict on a part, or None for an order, or raise a `ShadowError`."""
        messages, answers = self._process.stdin, self._process.stdout
        assert messages is not None
        assert answers is not None
        timer = threading.Timer(seconds, self._time_out)
        timer.daemon = True
        timer.start()
        try:
            # This protocol writes an array from where it lies, and lets other threads run.
            pickle.dump(message, messages, protocol=5)
            messages.flush()
            answer: Answer = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            if self._has_timed_out:
                raise ShadowError(f"it gave no answer in {seconds:g} s") from None
            raise ShadowError("its process has died") from None
        finally:
            timer.cancel()
        if answer.problem is not None:
            raise ShadowError(answer.problem)
        return answer.verdict

    def kill(self) -> None:
        """End it at once."""
        self._process.kill()

    def close(self, seconds: float) -> None:
        """Give it so long to finish its pictures, and then end it."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self.kill()
        self._process.wait()
        self._process.stdout.close()

    def _time_out(self) -> None:
        self._has_timed_out = True
        self.kill()


# In the shadow's process


def main() -> None:
    """The messages are pickles, on pipes that only the station holds."""
    ignore_stop_signals()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a detector prints must not get among the answers.
    with contextlib.suppress(BrokenPipeError):
        try:
            _serve(sys.stdin.buffer, answers)
        except Exception as error:
            _send(answers, Answer(problem=str(error) or type(error).__name__))


def _serve(messages: IO[bytes], answers: IO[bytes]) -> None:
    order: Order = pickle.load(messages)
    job = _load(order)
    half = order.budget // 2
    keeping = Keeping(half, pass_share=1, keep_days=0) if half else None
    # Flushing each record would hold up the disk for the live ones.
    # The process may be killed at any moment, so no record may wait for its images.
    recorder = Recorder(order.output, keeping, half, durable=False, images_first=True)
    with contextlib.closing(recorder):
        recorder.recipes.expect(job.rules)
        _give_way()
        _send(answers, Answer())
        while messages.peek(1):  # type: ignore[attr-defined]
            _send(answers, Answer(_judge(job, recorder, pickle.load(messages))))


def _load(order: Order) -> Job:
    job = order.source.load(threads=1)
    check_can_shadow(job.rules, order.live_parts, order.live_bits)
    return job


def depths_of(rules: Rules) -> set[int]:
    """Give the bits of the frames that a recipe's views are for."""
    return {view.model.bits or 8 for view in rules.each_view.values()}


def check_can_shadow(rules: Rules, live_parts: Parts, live_bits: set[int]) -> None:
    """Raise unless a recipe can judge the images of a live one with these settings."""
    if rules.parts.track_class or live_parts.track_class:
        raise InputError("a job that tracks parts can neither have a shadow nor be one")
    if depths_of(rules) != live_bits:
        raise InputError(f"{rules.file.path.name} and the live recipe differ in model.bits")


def _judge(job: Job, recorder: Recorder, part: LivePart) -> str:
    """Only a part that the two jobs disagree on has its picture and its originals kept."""
    frames = [view.decoded() if isinstance(view, ImageFile) else view for view in part.views]
    result, images = job.engine.inspect(Part(part.name, frames))
    tags = dict(part.tags, job=job.table.number, live_id=part.id, live_verdict=part.verdict)
    result = replace(result, tags=FrozenMapping(tags), live=True)
    if result.verdict == part.verdict:
        recorder.record_alone(result)
    else:
        numbered = enumerate(part.views)
        files = {number: view.content for number, view in numbered if isinstance(view, ImageFile)}
        recorder.record(Outcome(result, images), files)
    return result.verdict


def _give_way() -> None:
    """Let the line have the processor first. On Linux, each thread has a priority of its own."""
    if sys.platform == "win32":  # The process was started with the lowest.
        return
    threads = [int(path.name) for path in Path("/proc/self/task").glob("*")]
    for thread in threads or [0]:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, _LOWEST_PRIORITY)
    with contextlib.suppress(OSError):  # If memory runs out, the system is to end this process.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _send(answers: IO[bytes], answer: Answer) -> None:
    pickle.dump(answer, answers)
    answers.flush()
