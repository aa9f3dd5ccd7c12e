"""`PartTracker`: one camera runs free, and each tracked part is judged as it leaves the view."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from boxwright.background import part_in_hand
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.guards import RepeatedFrames
from boxwright.inspection.stages import InspectedImage
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame
from boxwright.station.jobs import Job
from boxwright.station.line import Line
from boxwright.workers import current_worker

_POLL_SECONDS = 0.1


class _QueuedFrame(NamedTuple):
    """`cause` is that of the frame's fault, if it has no image."""

    came_at: float
    frame: Frame
    cause: Cause


class PartTracker:
    """Follows the parts through a camera's frames. The line's pairing says which were seen whole.

    Args:
        camera: the one that runs free.
        line: takes each part once it is judged.
        job_in_use: returns the station's job.
        repeats: the station's memory of frames, or None if they may repeat.
        queue_size: so many frames may wait. Any more are dropped, which is a gap.
    """

    def __init__(
        self,
        camera: Camera,
        line: Line,
        job_in_use: Callable[[], Job | None],
        repeats: RepeatedFrames | None,
        queue_size: int,
    ) -> None:
        self._camera, self._line, self._job_in_use = camera, line, job_in_use
        self._repeats, self._queue_size = repeats, queue_size
        self._frames: deque[_QueuedFrame] = deque()
        self._changed = threading.Condition()
        self._has_lost_camera = self._is_closing = False
        self._arrived_at = self._seen_at = time.monotonic()
        self._interruption = Fault(Cause.NOT_READY, "the station was started")

    @property
    def has_stalled(self) -> bool:
        """Whether no frame has come for as long as the deadline."""
        return time.monotonic() - self._arrived_at > self._line.timing.deadline

    def add(self, frame: Frame, *, is_lost: bool = False) -> None:
        """Take the camera's next frame, or the failed one that stands for its loss."""
        with self._changed:
            self._arrived_at = now = time.monotonic()
            self._has_lost_camera = is_lost
            if len(self._frames) < self._queue_size:
                self._frames.append(_QueuedFrame(now, frame, Cause.CAMERA_FAILED))
            elif self._frames[-1].cause != Cause.OVERLOADED:
                message = "frames came faster than they could be judged, and some were dropped"
                dropped = self._camera.failed_frame(message)
                self._frames.append(_QueuedFrame(now, dropped, Cause.OVERLOADED))
            self._changed.notify()

    def close(self) -> None:
        """Let `run` end, once it has looked at the frames that wait."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def run(self) -> None:
        """Track until the station closes. This is the work of one thread."""
        self._arrived_at = time.monotonic()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._frames or self._is_closing)
                if not self._frames:
                    return
                job = self._job_in_use()
                if job is None:
                    self._frames.clear()
                    continue
            self._track_with(job)

    def _track_with(self, job: Job) -> None:
        """Track until something interrupts. The time in the parts' names keeps them unique."""
        from boxwright.inspection.tracked_parts import follow_parts  # SciPy is slow to import.

        first_frame = self._line.note_gap(self._interruption)
        stretch = f"{self._camera.name}-{datetime.now():%Y%m%d-%H%M%S.%f}"[:-3]
        patience = job.rules.parts.patience
        for part in follow_parts(job.rules, stretch, self._examined(job)):
            doubt = self._line.doubt_of_track(first_frame + part.first_frame, patience)
            is_failed_frame = part.fault is None and any(image.fault for image in part.images)
            fault = None if is_failed_frame else doubt or part.fault
            outcome = job.engine.conclude(part.name, part.images, fault)
            self._line.add_tracked(job, outcome, self._seen_at)

    def _examined(self, job: Job) -> Iterator[InspectedImage]:
        while queued := self._next_frame(job):
            self._seen_at, frame, cause = queued
            frame = replace(frame, name=f"{frame.name}#{frame.index}")
            with part_in_hand(), current_worker().busy(self._line.timing.deadline):
                image = job.engine.examine(frame, 0, self._repeats)
            if frame.image is None:
                image = replace(image, fault=Fault(cause, frame.error or "there is no image"))
            elif fault := job.fault_of_frame(self._camera.name, frame):
                image = replace(image, fault=fault)
            self._line.track_frame(image.fault)
            yield image
        self._line.note_gap(self._interruption)

    def _next_frame(self, job: Job) -> _QueuedFrame | None:
        """Without a frame, `_interruption` says why."""
        with self._changed:
            while True:
                if self._job_in_use() is not job:
                    self._interruption = Fault(Cause.NOT_READY, "the job was changed")
                elif self._frames:
                    return self._frames.popleft()
                elif self._is_closing:
                    self._interruption = Fault(Cause.STATION_STOPPED, "the station was stopped")
                elif self.has_stalled or self._has_lost_camera:
                    message = f"camera {self._camera.name} stopped"
                    self._interruption = Fault(Cause.CAMERA_FAILED, message)
                else:
                    self._changed.wait(_POLL_SECONDS)
                    continue
                return None
