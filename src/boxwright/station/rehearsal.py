"""`Rehearsal`: a station that runs one job on the same frames again and again, to be timed.

It is the running station's own code, from the queue to the flushed record and original. It has no
cameras and no services, and writes into a folder that is thrown away.
"""

import itertools
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomlkit

from boxwright.errors import InputError
from boxwright.inspection.engine import Engine, Outcome
from boxwright.inspection.result import PartResult
from boxwright.records.originals import FOLDER_NAME
from boxwright.sources.frame import Frame
from boxwright.station.headroom import Headroom
from boxwright.station.jobs import Job
from boxwright.station.line import Line, LineHooks
from boxwright.station.settings import VERSION, Settings
from boxwright.station.station import StationCore
from boxwright.storage.files import MB, PARTIAL_PREFIX

_BAD = "bad"
_FOLDER_PREFIX = f"{PARTIAL_PREFIX}rehearsal-"
_LEFT_OVER_SECONDS = 3600
# A run ends after so many parts, or else after so long once it has had the fewest.
_MOST_PARTS, _FEWEST_PARTS, _SECONDS = 100, 6, 1.5
_MOST_BYTES = 600 * MB
_PARTS_IN_HAND = 6
# Slow parts are to be timed, and not made ERRORs.
_DEADLINE_SECONDS = 600
_STAMPED_SAMPLES = 16


class _FailingEngine(Engine):
    """Makes a FAIL of each part that is named as bad and would pass."""

    def conclude(self, part: str, *args: Any, **options: Any) -> Outcome:
        result, images = super().conclude(part, *args, **options)
        if part == _BAD and result.passed:
            result = replace(result, verdict="FAIL", near_miss=None)
        return Outcome(result, images)


class Rehearsal(StationCore):
    """Times one job on one part's frames. Make it with `of`."""

    def __init__(self, file: Path, job: Job, frames: Sequence[Frame]) -> None:
        super().__init__(file)
        self._alarms.are_logged = False
        parts = {each.name: getattr(job.engine, each.name) for each in fields(Engine) if each.init}
        self._rehearsed = replace(job, engine=_FailingEngine(**parts))
        self._frames, self._numbers = frames, itertools.count()
        self.part_bytes = sum(frame.image.nbytes for frame in frames if frame.image is not None)

    @classmethod
    @contextmanager
    def of(cls, settings: Settings, job: Job, frames: Sequence[Frame]) -> Iterator[Self]:
        """Run in a hidden folder on the output's own disk, with the station's way of keeping."""
        tables = {
            "version": VERSION,
            "output": "out",
            "deadline": _DEADLINE_SECONDS,
            "originals": settings.originals.model_dump(),
            "disk": {"warn_mb": 0, "stop_mb": 0},
            "jobs": [{"number": job.table.number, "recipe": job.table.recipe}],
        }
        _remove_left_over(settings.output)
        with tempfile.TemporaryDirectory(
            prefix=_FOLDER_PREFIX, dir=settings.output, ignore_cleanup_errors=True
        ) as folder:
            file = Path(folder) / "station.toml"
            file.write_text(tomlkit.dumps(tables), "utf-8")
            with cls(file, job, frames) as rehearsal:
                yield rehearsal
                rehearsal.discard_originals()

    def one_at_a_time(self) -> Headroom:
        """Time parts that come with pauses between them, every other one bad."""
        self._wait_for(self._send(is_bad=True))  # The first of anything is slower than the rest.
        self._wait_for(self._send(is_bad=False))
        self._wait_until_flushed()
        self.headroom.forget()
        for number in self._run():
            started = time.monotonic()
            self._wait_for(self._send(is_bad=bool(number % 2)))
            time.sleep(min(time.monotonic() - started, 0.1))
        headroom = self.headroom.read()
        assert headroom is not None
        self.discard_originals()
        return headroom

    def seconds_each(self, *, is_bad: bool, queue_size: int) -> float:
        """Time parts that come as fast as they are taken, until the disk has all of them."""
        waiting: deque[Future[PartResult]] = deque()
        started, count = time.monotonic(), 0
        for _ in self._run(writes_all=is_bad):
            waiting.append(self._send(is_bad=is_bad))
            count += 1
            if len(waiting) >= min(_PARTS_IN_HAND, queue_size):
                self._wait_for(waiting.popleft())
        for future in waiting:
            self._wait_for(future)
        self._wait_until_flushed()
        seconds = (time.monotonic() - started) / count
        self.discard_originals()
        return seconds

    def discard_originals(self) -> None:
        """Give the room back, and leave nothing to be drawn or compressed during the next run."""
        self._wait_until_flushed()
        shutil.rmtree(self.settings.output / FOLDER_NAME, ignore_errors=True)
        assert self._ledger is not None
        self._ledger.recorder.pictures.wait_until_drawn()

    def _load_first_job(self) -> None:
        self._jobs.job = self._rehearsed

    def _join_cameras_to_line(self) -> None:
        """Its line takes every part, whatever the alarms and the recipe's challenges say."""
        super()._join_cameras_to_line()
        hooks = LineHooks(lambda: self.job, lambda: None, self._usual_tags, self._on_taken)
        self._line = Line(hooks, [], self._line.timing, self.settings.queue_size, self._alarms)

    def _run(self, *, writes_all: bool = True) -> Iterator[int]:
        room = min(_MOST_BYTES, shutil.disk_usage(self.settings.output).free // 4)
        most = min(_MOST_PARTS, room // self.part_bytes) if writes_all else _MOST_PARTS
        ends_at = time.monotonic() + _SECONDS
        for number in range(max(most, _FEWEST_PARTS)):
            if number >= _FEWEST_PARTS and time.monotonic() > ends_at:
                return
            yield number

    def _send(self, *, is_bad: bool) -> Future[PartResult]:
        number = next(self._numbers)
        frames = [_as_new(frame, number) for frame in self._frames]
        return self._line.submit(_BAD if is_bad else "as it is", None, [*frames]).future

    def _wait_for(self, future: Future[PartResult]) -> None:
        if error := future.result().error:
            raise InputError(f"a part of the rehearsal was an ERROR: {error}")

    def _wait_until_flushed(self) -> None:
        assert self._ledger is not None
        self._ledger.recorder.finish_part()
        originals = self._ledger.recorder.originals
        if originals is not None:
            originals.wait_until_flushed()


def _remove_left_over(output: Path) -> None:
    """A check that was killed leaves its originals. A young folder may be another check's."""
    for folder in output.glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _LEFT_OVER_SECONDS:
                shutil.rmtree(folder)


def _as_new(frame: Frame, number: int) -> Frame:
    """Copy a frame as a camera's is copied. A number in its first low bits makes it no repeat."""
    assert frame.image is not None
    pixels = frame.image.copy()
    low_bytes = pixels.reshape(-1).view(np.uint8)[:: pixels.itemsize][:_STAMPED_SAMPLES]
    low_bytes ^= (number >> np.arange(len(low_bytes)) & 1).astype(np.uint8)
    return replace(frame, image=pixels, path=None, sha256=None, read_ms=0.0)
