"""`StreamCamera`: frames of a live stream, each known to be newer than its trigger."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field

from boxwright.errors import InputError
from boxwright.media.video import frame_bits, frame_pixels
from boxwright.media.video_frames import LostFrame
from boxwright.sources.cameras.camera import Camera, CameraError, CameraLost
from boxwright.sources.cameras.stream_reader import (
    MJPEG,
    OPEN_SECONDS,
    Received,
    StreamAddress,
    StreamReader,
)
from boxwright.sources.cameras.tables import CameraTable
from boxwright.sources.frame import Frame
from boxwright.workers import Supervisor

# A free-running camera keeps this many frames for a station that is busy.
_MOST_WAITING = 32


@dataclass
class _Inbox:
    """What one connection has brought. A reader that outlives its connection reaches no other."""

    waiting: deque[Received]
    changed: threading.Condition = field(default_factory=threading.Condition)
    latest: Received | None = None
    heard_at: float = 0.0
    dropped: int = 0
    bits: int | None = None
    end: str | None = None

    def add(self, received: Received) -> None:
        with self.changed:
            self.dropped += len(self.waiting) == self.waiting.maxlen
            self.waiting.append(received)
            self.latest, self.heard_at = received, time.monotonic()
            if self.bits is None and not isinstance(frame := received.decoded(), LostFrame):
                self.bits = frame_bits(frame)
            self.changed.notify_all()

    def finish(self, cause: str) -> None:
        with self.changed:
            self.end = cause
            self.changed.notify_all()


class StreamCamera(Camera):
    """A camera that sends video. A part gets the first frame that comes `delay` after its trigger.

    `delay` is the longest time from the lens to this computer when all is well. Any further
    lateness is measured by the frames' time stamps or their pace, and added.

    A stream that ends or stalls is a lost camera. A damaged frame fails, and so do the frames that
    are built on it, up to the next key frame. A frozen picture with new time stamps looks alive
    here, and is left to the recipe's guard against repeats.
    """

    def __init__(self, table: CameraTable, address: StreamAddress, supervisor: Supervisor) -> None:
        self.name = table.name
        self.trigger = table.trigger_in_use
        self._address = address
        self._supervisor = supervisor
        if table.options and address.format == MJPEG:
            self.warning = f"camera {self.name}: options are FFmpeg's, and MJPEG does not use them"
        self._delay = table.delay or 0.0
        self._stall = table.stall
        self._reader: StreamReader | None = None
        self._inbox = _Inbox(deque(), end="is not open")

    def open(self) -> None:
        """Connect, and wait for the first frame."""
        self.close()
        if self._address.exposes_password:
            raise InputError(
                f"camera {self.name}: its password would go to {self._address.shown} unencrypted. "
                "Use rtsps:// or https://, or allow it by writing tls = false in its table"
            )
        inbox = self._inbox = _Inbox(deque(maxlen=_MOST_WAITING if self.trigger == "free" else 0))
        self._reader = StreamReader(self._address, self._stall, inbox.add, inbox.finish)
        self._supervisor.start(f"the stream of camera {self.name}", self._reader.run)
        with inbox.changed:
            inbox.changed.wait_for(lambda: inbox.bits or inbox.end, 2 * OPEN_SECONDS)
            cause = inbox.end or ("sends no whole frame" if inbox.bits is None else None)
        if cause is not None:
            self.close()
            raise self._lost(cause)
        self.bits = inbox.bits

    def close(self) -> None:
        """Disconnect, and forget every frame."""
        reader, self._reader = self._reader, None
        self._inbox = _Inbox(deque(), end="is not open")
        if reader is not None:
            reader.close()

    def check(self) -> None:
        """A stream that has ended, stalled or fallen behind is a lost camera."""
        inbox = self._inbox
        with inbox.changed:
            if inbox.end is not None:
                raise self._lost(inbox.end)
            if time.monotonic() - inbox.heard_at > self._stall:
                raise self._lost("has stalled")
            if inbox.latest is not None and inbox.latest.late_by > self._stall:
                raise self._lost(f"has fallen {inbox.latest.late_by:.1f} s behind")

    def capture(self, timeout: float) -> Frame:
        """Return the first frame that the camera must have taken after this call."""
        began, inbox = time.monotonic(), self._inbox
        with inbox.changed:
            while True:
                self.check()
                received = inbox.latest
                if received is not None and received.due_at > began + self._delay:
                    break
                left = began + timeout - time.monotonic()
                if left <= 0:
                    raise CameraError(
                        f"camera {self.name}: no new frame came within {timeout:.3g} s, "
                        f"of which its delay takes {self._delay:g} s"
                    )
                inbox.changed.wait(min(left, self._stall))
        return self._frame_from(received)

    def next_frame(self, timeout: float) -> Frame | None:
        """Return every frame in turn, and a failed one for each that had no room to wait."""
        inbox = self._inbox
        with inbox.changed:
            inbox.changed.wait_for(lambda: inbox.waiting or inbox.end, timeout)
            self.check()
            if not inbox.waiting:
                return None
            if inbox.dropped:
                inbox.dropped -= 1
                raise CameraError(f"camera {self.name}: a frame was dropped, as it found no room")
            received = inbox.waiting.popleft()
        return self._frame_from(received)

    def preview(self) -> Frame | None:
        """Show the latest frame."""
        self.check()
        latest = self._inbox.latest
        return None if latest is None else self._frame_from(latest)

    def _frame_from(self, received: Received) -> Frame:
        frame = received.decoded()
        if isinstance(frame, LostFrame):
            return self.failed_frame(f"camera {self.name}: {frame.cause}")
        if frame_bits(frame) != self.bits:
            raise self._lost("has changed its bit depth")
        return self.frame_of(frame_pixels(frame))

    def _lost(self, cause: str) -> CameraLost:
        return CameraLost(f"camera {self.name}: the stream from {self._address.shown} {cause}")
