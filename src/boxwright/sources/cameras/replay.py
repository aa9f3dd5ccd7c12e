"""`ReplayCamera`: a folder's images in name order, to try a station without a camera."""

import time
from dataclasses import replace
from pathlib import Path

from boxwright.errors import FileError, NotFoundError
from boxwright.sources.cameras.camera import Camera, CameraError, Trigger
from boxwright.sources.files import Still, stills_under
from boxwright.sources.frame import Frame


class ReplayCamera(Camera):
    """Gives one image for each trigger, or by itself one every `interval` seconds.

    After the last image it starts again if `loop` is set. Otherwise each trigger is an error,
    nothing more comes by itself, and `warning` says so. Opening it again keeps its place.
    """

    plays_files = True

    def __init__(
        self,
        name: str,
        path: Path,
        *,
        trigger: Trigger = "software",
        loop: bool = False,
        interval: float = 0.0,
    ) -> None:
        self.name = name
        self.trigger = trigger
        self._path = path
        self._loop = loop
        self._interval = interval
        self._stills: list[Still] = []
        self._played = 0
        self._due_at = 0.0

    def open(self) -> None:
        """List the images, once."""
        if not self._stills:
            if not self._path.is_dir():
                raise NotFoundError(f"{self._path}: no such folder")
            self._stills = stills_under(self._path)
        if not self._stills:
            raise FileError(self._path, "holds no images", f"Give camera {self.name} some")
        self._due_at = time.monotonic() + self._interval

    def capture(self, timeout: float) -> Frame:
        """Return the next image."""
        if self._has_ended():
            raise CameraError(self._end_message())
        return self._play()

    def next_frame(self, timeout: float) -> Frame | None:
        """Return the next image when it is due. A slow reader delays the rest, and loses none."""
        wait = max(self._due_at - time.monotonic(), 0)
        if self._has_ended() or wait > timeout:
            time.sleep(timeout)
            return None
        time.sleep(wait)
        self._due_at = max(self._due_at + self._interval, time.monotonic())
        return self._play()

    def preview(self) -> Frame | None:
        """Show the image that comes next, or the last one after the end."""
        if not self._stills:
            return None
        return self._read(self._played - 1 if self._has_ended() else self._played)

    def _play(self) -> Frame:
        frame = self._read(self._played)
        self._played += 1
        if self._has_ended():
            self.warning = self._end_message()
        return frame

    def _read(self, number: int) -> Frame:
        still = self._stills[number % len(self._stills)]
        return replace(still.read(number), name=f"{self.name}/{still.name}", clip=self.name)

    def _has_ended(self) -> bool:
        return not self._loop and self._played >= len(self._stills)

    def _end_message(self) -> str:
        return (
            f"camera {self.name} has played all of its {len(self._stills):,} images. "
            "Start the station again, or write loop = true"
        )
