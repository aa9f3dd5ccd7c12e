"""`FolderCamera`: a camera that delivers its frames as files, as smart cameras do by FTP."""

import os
import time
from dataclasses import replace
from pathlib import Path

from boxwright.errors import InputError
from boxwright.sources import file_state
from boxwright.sources.cameras.camera import Camera, CameraError, CameraLost, Trigger
from boxwright.sources.files import Still, stills_under
from boxwright.sources.frame import Frame
from boxwright.sources.watched_folder import WatchedFolder


class FolderCamera(Camera):
    """Gives each image that is written into a folder while the camera is open.

    Images that were there before show parts that have gone by, so they are left alone.
    With a software trigger, something else triggers the camera, and a part takes the first file
    that is begun after the station's trigger.
    """

    plays_files = True

    def __init__(
        self, name: str, path: Path, *, trigger: Trigger = "hardware", poll: bool = False
    ) -> None:
        self.name = name
        self.trigger = trigger
        self._path = Path(os.path.abspath(path))
        self._poll = poll
        self._watched: WatchedFolder | None = None
        self._identity: tuple[int, int] | None = None
        self._old: dict[str, str | None] = {}
        self._is_file_owed = False
        self._latest: Frame | None = None

    def open(self) -> None:
        """Note the images that are there, and start watching for others."""
        self.close()
        self._identity = self._identity_now()
        self._old = self._signatures()
        self._watched = WatchedFolder(self._path, self._is_old, poll=self._poll)

    def close(self) -> None:
        """Stop watching."""
        watched, self._watched, self._latest = self._watched, None, None
        if watched is not None:
            watched.close()

    def check(self) -> None:
        """A folder that was made anew, or a share that has dropped, sends no more events."""
        if self._identity_now() != self._identity:
            raise CameraLost(f"camera {self.name}: {self._path} was replaced by another folder")

    def capture(self, timeout: float) -> Frame:
        """Wait for a file that is begun after this call."""
        deadline = time.monotonic() + timeout
        self.check()
        # The folder itself is listed, as events may lag and another machine's clock may differ.
        before = {still.path for still in stills_under(self._path)}
        cause = f"wrote no file with a new name within {timeout:.3g} s"
        is_file_owed, will_owe = self._is_file_owed, True
        while (frame := self._next_file(max(deadline - time.monotonic(), 0))) is not None:
            is_new = str(frame.path) not in before
            if is_new and not is_file_owed:
                self._is_file_owed = False
                return frame
            if is_new:  # Unless a second file follows, nobody knows which trigger it answers.
                cause = f"wrote {frame.name}, which may show the part before"
            will_owe, is_file_owed = will_owe and not is_new, False
        self._is_file_owed = will_owe
        raise CameraError(f"camera {self.name} {cause}")

    def next_frame(self, timeout: float) -> Frame | None:
        """Return the next file, once its writer has finished it."""
        return self._next_file(timeout)

    def preview(self) -> Frame | None:
        """Show the latest image."""
        return self._latest

    def _next_file(self, timeout: float) -> Frame | None:
        if self._watched is None:
            raise CameraLost(f"camera {self.name} is not open")
        try:
            arrival = self._watched.next_image(timeout)
        except (InputError, OSError) as error:
            raise CameraLost(f"camera {self.name}: {error}") from error
        if arrival is None:
            return None
        frame = replace(arrival.frame, name=f"{self.name}/{arrival.frame.name}", clip=self.name)
        if frame.image is not None:
            self._latest = frame
        return frame

    def _is_old(self, still: Still, signature: str) -> bool:
        return self._old.get(still.path) == signature

    def _signatures(self) -> dict[str, str | None]:
        return {s.path: file_state.signature_of(s.path) for s in stills_under(self._path)}

    def _identity_now(self) -> tuple[int, int]:
        if not self._path.is_dir():
            raise CameraLost(f"camera {self.name}: there is no folder {self._path}")
        status = self._path.stat()
        return status.st_dev, status.st_ino
