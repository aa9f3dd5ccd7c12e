"""`CameraWorker`: the one thread that calls a camera, and reconnects it when it is lost."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import replace

from boxwright.background import part_in_hand
from boxwright.errors import BoxwrightError, InputError
from boxwright.media.bayer import demosaic, mosaic_of
from boxwright.sources.cameras.camera import Camera, CameraError, CameraLost
from boxwright.sources.cameras.folder import FolderCamera
from boxwright.sources.cameras.replay import ReplayCamera
from boxwright.sources.frame import Features, Frame
from boxwright.station.alarms import Alarms
from boxwright.station.jobs import Job
from boxwright.station.line import Line
from boxwright.station.pairing import Delivery, PairedCamera
from boxwright.station.status import CameraStatus
from boxwright.station.tickets import Ticket
from boxwright.station.tracking import PartTracker
from boxwright.workers import Supervisor, Worker, current_worker

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_POLL_SECONDS = 0.1
# Looking for a camera on the network takes a while.
_OPEN_SECONDS = 60.0
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 5.0
_PREVIEW_SECONDS = 0.5
# A trigger may have to wait for a preview, so that may use only this share of its window.
_PREVIEW_SHARE = 0.25
# A slower preview is taken only once the line has stood for this long.
_STANDSTILL_SECONDS = 30.0
# A camera holds no more frames than this, so a wire that goes on firing holds up no job.
_MOST_WAITING_FRAMES = 64


def paired_cameras(cameras: Sequence[Camera]) -> list[PairedCamera]:
    """Say how each camera delivers, or raise unless they can give the views of one part."""
    names = [camera.name for camera in cameras]
    if len(set(names)) < len(names):
        raise InputError(f"the cameras are named {', '.join(names)}. Give each its own name")
    triggers = {camera.trigger for camera in cameras}
    if len(triggers) > 1 or not triggers <= {"software", "hardware", "free"}:
        each = ", ".join(f"{camera.name} has {camera.trigger!r}" for camera in cameras)
        raise InputError(
            f'all cameras need the same trigger, "software", "hardware" or "free", but {each}'
        )
    if triggers == {"free"} and len(cameras) > 1:
        raise InputError("only one camera can run free. Give each a station, or trigger them")
    return [
        PairedCamera(camera.name, _delivery_of(camera), not isinstance(camera, ReplayCamera))
        for camera in cameras
    ]


def _delivery_of(camera: Camera) -> Delivery:
    if camera.trigger == "free":
        return Delivery.FREE
    if isinstance(camera, FolderCamera):
        return Delivery.WIRED_FILES if camera.trigger == "hardware" else Delivery.TRIGGERED_FILES
    return Delivery.WIRED if camera.trigger == "hardware" else Delivery.ASKED


class CameraWorker:
    """Carries one camera's frames to the line, where they are the view with the number `view`.

    Args:
        camera: nothing else calls it while this runs.
        view: its position among the station's cameras.
        line: takes the frames of a camera that is triggered.
        alarms: told when the camera is lost.
        tracker: takes the frames of one that runs free.
        on_unjudged: called with each frame that no part will be judged on.
        job_in_use: returns the station's job.
    """

    def __init__(
        self,
        camera: Camera,
        view: int,
        line: Line,
        alarms: Alarms,
        tracker: PartTracker | None,
        on_unjudged: Callable[[Frame], None],
        job_in_use: Callable[[], Job | None],
    ) -> None:
        self.camera = camera
        self.is_connected = False
        self._view, self._line, self._alarms = view, line, alarms
        self._tracker, self._on_unjudged, self._job_in_use = tracker, on_unjudged, job_in_use
        self._is_asked = _delivery_of(camera) is Delivery.ASKED
        self._worker: Worker | None = None
        self._latest: Frame | None = None
        self._reconnections = 0
        self._checked_at = self._last_asked_at = self._last_served_at = self._preview_takes = 0.0
        self._refusal: Exception | None = None
        self._asked: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        self._features: Features = ()
        self._wanted_features: queue.SimpleQueue[tuple[Features, Future[None]]] = (
            queue.SimpleQueue()
        )
        self._has_tried, self._has_begun = threading.Event(), threading.Event()
        self._wants_preview, self._has_preview = threading.Event(), threading.Event()
        self._is_stopping = threading.Event()

    def connect(self, supervisor: Supervisor) -> None:
        """Wait for the first attempt to open the camera, and raise if its settings are wrong."""
        worker = self._worker = supervisor.start(f"camera {self.camera.name}", self._work)
        while not self._has_tried.wait(_POLL_SECONDS) and worker.trouble is None:
            pass
        if self._refusal is not None:
            raise self._refusal

    def begin(self) -> None:
        """Start taking frames."""
        self._has_begun.set()

    def stop(self) -> None:
        """Let the thread end, once it has taken the frames that have been asked for."""
        self._is_stopping.set()
        self._has_begun.set()
        self._asked.put(None)

    def join(self) -> None:
        """Wait for the thread to end, unless it hangs."""
        if self._worker is not None:
            self._worker.join()

    def ask(self, ticket: Ticket) -> None:
        """Have a frame taken for this part, unless something else fires the camera."""
        if self._is_asked:
            self._last_asked_at = time.monotonic()
            self._asked.put(ticket)

    def set_features(self, features: Features) -> None:
        """Give the camera a job's features, or raise and leave it those that it has.

        A camera that is not connected gets them when it is.
        """
        done: Future[None] = Future()
        self._wanted_features.put((features, done))
        if self._worker is None:
            return
        if self._is_asked:
            self._asked.put(None)
        try:
            done.result(2 * _OPEN_SECONDS)
        except TimeoutError:
            raise CameraLost(f"camera {self.camera.name} does not answer") from None

    def fresh_frame(self) -> Frame | None:
        """Return a preview if one can be had soon and at no part's cost, or the latest frame."""
        if time.monotonic() - self._last_served_at < _PREVIEW_SECONDS and self._latest is not None:
            return self._latest
        is_quick = self._preview_takes <= _PREVIEW_SHARE * self._line.timing.window
        stands_still = time.monotonic() - self._last_asked_at >= _STANDSTILL_SECONDS
        if self.is_connected and (is_quick or stands_still) and not self._wants_preview.is_set():
            self._has_preview.clear()
            self._wants_preview.set()
            if self._is_asked:
                self._asked.put(None)
            self._has_preview.wait(_PREVIEW_SECONDS)
        return self._latest if self.is_connected else None

    def status(self) -> CameraStatus:
        """Describe the camera as it is now."""
        camera, counts = self.camera, self.camera.counts
        numbers = counts.triggers, counts.frames, counts.failed, self._reconnections
        return CameraStatus(
            camera.name, camera.trigger, self.is_connected, *numbers, camera.warning
        )

    def _work(self) -> None:
        try:
            self._take_wanted_features()
            error = self._open()
            if isinstance(error, BoxwrightError) and not isinstance(error, CameraError):
                self._refusal = error
                return
            if error is not None:
                self._raise_lost(error)
            self._has_tried.set()
            self._has_begun.wait()
            while not self._is_stopping.is_set() or not self._asked.empty():
                self._turn()
        finally:
            self._has_tried.set()
            self._close()

    def _turn(self) -> None:
        if not self.is_connected:
            self._reconnect()
            return
        try:
            if self._is_asked:
                self._serve(self._next_asked(_CHECK_SECONDS))
            elif self._is_stopping.is_set():
                self._next_asked(0)
            else:
                self._pass_on_next_frame()
            self._take_wanted_features()
            if self._asked.empty():
                self._look_after_camera()
        except CameraLost as error:
            self._lose(error)

    def _busy(self, seconds: float) -> AbstractContextManager[None]:
        return current_worker().busy(seconds + self.camera.overrun_seconds)

    # Frames

    def _next_asked(self, seconds: float) -> Ticket | None:
        try:
            return self._asked.get(timeout=max(seconds, 0))
        except queue.Empty:
            return None

    def _serve(self, ticket: Ticket | None) -> None:
        if ticket is None or ticket.is_done:
            return
        frame = self.camera.failed_frame(f"camera {self.camera.name} is not connected")
        asked_at = time.monotonic()
        try:
            if self.is_connected:
                self._suit_job(ticket.job)
                with part_in_hand(), self._busy(self._line.timing.deadline):
                    frame = self.camera.take(max(ticket.due - asked_at, 0.001))
        except CameraLost as error:
            frame = self._lose(error)
        if frame.image is not None:
            self._latest, self._last_served_at = frame, time.monotonic()
            self._preview_takes = min(self._preview_takes, time.monotonic() - asked_at)
        frame = replace(frame, features=self._features)
        if not self._line.answer(self._view, ticket, frame, asked_at):
            self._on_unjudged(frame)

    def _pass_on_next_frame(self, seconds: float = _POLL_SECONDS) -> bool:
        """Return whether one came."""
        self._suit_job(self._job_in_use())
        with self._busy(seconds + self._line.timing.deadline):
            frame = self.camera.take_next(seconds)
        if frame is None:
            return False
        frame = replace(frame, features=self._features)
        if frame.image is not None:
            self._latest = frame
        if self._tracker is not None:
            self._tracker.add(frame)
        elif not self._line.arrive(self._view, frame):
            self._on_unjudged(frame)
        return True

    def _look_after_camera(self) -> None:
        if not self.is_connected:
            return
        try:
            with self._busy(self._line.timing.deadline):
                if time.monotonic() - self._checked_at >= _CHECK_SECONDS:
                    self._checked_at = time.monotonic()
                    self.camera.check()
                self._line.flush_if_needed(self._view, self.camera.flush)
                if self._wants_preview.is_set() and self._asked.empty():
                    self._preview()
        except CameraLost:
            raise
        except Exception as error:
            raise CameraLost(f"{type(error).__name__}: {error}") from error

    def _suit_job(self, job: Job | None) -> None:
        """Have Bayer frames left raw if the job develops them, which takes a third of the bytes."""
        pattern = self.camera.bayer
        if job is None or self.camera.leaves_raw == job.takes_raw(self._view, self.camera):
            return
        self.camera.leaves_raw = not self.camera.leaves_raw
        latest, self._latest = self._latest, None
        if pattern and latest is not None and latest.image is not None:
            # A frozen camera would now give the same frame in its other form.
            other = demosaic if latest.image.ndim == 2 else mosaic_of
            self._on_unjudged(replace(latest, image=other(latest.image, pattern)))

    def _preview(self) -> None:
        self._suit_job(self._job_in_use())
        began = time.monotonic()
        try:
            frame = None if self.camera.trigger == "free" else self.camera.preview()
            if frame is not None and frame.image is not None:
                self._latest = frame
        except CameraLost:
            raise
        except Exception:
            logger.debug("Camera %s gave no preview", self.camera.name, exc_info=True)
        finally:
            if self._is_asked and not isinstance(self.camera, ReplayCamera):
                self._preview_takes = time.monotonic() - began
            self._wants_preview.clear()
            self._has_preview.set()

    # A job's features

    def _take_wanted_features(self) -> None:
        while not self._wanted_features.empty():
            features, done = self._wanted_features.get()
            try:
                if self.is_connected and features != self._features:
                    self._change_features(features)
            except Exception as error:
                self._go_back_to_features()
                done.set_exception(error)
            else:
                self._features = features
                done.set_result(None)

    def _change_features(self, features: Features) -> None:
        """The frames that wait are passed on first, so that their parts have a record."""
        for _ in range(_MOST_WAITING_FRAMES if self.camera.trigger == "hardware" else 0):
            if not self._pass_on_next_frame(0):
                break
        self._apply(features)

    def _go_back_to_features(self) -> None:
        """Some of the new ones may have been set. A camera in an unknown state is a lost one."""
        try:
            self._apply(self._features)
        except Exception as error:
            self._lose(CameraLost(str(error)))

    def _apply(self, features: Features) -> None:
        with self._busy(_OPEN_SECONDS):
            self._latest = None
            self.camera.set_features(features)
            self.camera.flush()

    # The connection

    def _open(self) -> Exception | None:
        try:
            with self._busy(_OPEN_SECONDS):
                self.camera.open()
                if self._features:
                    self.camera.set_features(self._features)
                    self.camera.flush()
                if self._is_asked:  # Learn what a preview costs, while no trigger can wait for it.
                    self._preview()
        except Exception as error:
            return error
        self.is_connected = True
        self._checked_at = self._last_asked_at = time.monotonic()
        return None

    def _close(self) -> None:
        self.is_connected = False
        try:
            with self._busy(_OPEN_SECONDS):
                self.camera.close()
        except Exception:
            logger.debug("Camera %s could not be closed", self.camera.name, exc_info=True)

    def _lose(self, error: CameraLost) -> Frame:
        """Return the frame that stands for the loss."""
        self.is_connected, self._latest = False, None
        self._raise_lost(error)
        message = f"camera {self.camera.name} was lost: {error}"
        self._line.lose_camera(self._view, message)
        failed = self.camera.failed_frame(message)
        if self._tracker is not None:
            self._tracker.add(failed, is_lost=True)
        return failed

    def _reconnect(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._is_stopping.is_set():
            self._close()
            retry_at = time.monotonic() + pause
            while time.monotonic() < retry_at and not self._is_stopping.is_set():
                self._serve(self._next_asked(min(retry_at - time.monotonic(), _POLL_SECONDS)))
                self._take_wanted_features()
            if self._is_stopping.is_set():
                break
            error = self._open()
            if error is None:
                self._reconnections += 1
                self._alarms.clear(f"camera_lost:{self.camera.name}")
                return
            self._raise_lost(error)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        self._serve(self._next_asked(0))

    def _raise_lost(self, error: Exception) -> None:
        name = self.camera.name
        self._alarms.set(
            f"camera_lost:{name}",
            f"Camera {name} is not connected: {error}",
            "Check its cable and its power. The station reconnects by itself",
            stops_line=True,
        )
        if self.camera.trigger != "software":
            message = f"Parts that passed camera {name} while it was lost have no record"
            self._alarms.set(f"camera_gap:{name}", message, "Inspect them again", needs_reset=True)
