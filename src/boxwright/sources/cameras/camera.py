"""`Camera`: what the station needs of any camera, ours or a user's."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from types import TracebackType
from typing import ClassVar, Literal, Self, TypeAlias, final

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, InputError
from boxwright.sources.files import given_view
from boxwright.sources.frame import Features, Frame

logger = logging.getLogger(__name__)

Trigger: TypeAlias = Literal["software", "hardware", "free"]


class CameraError(BoxwrightError, RuntimeError):
    """One frame failed or did not come. The next one may be good.

    Examples:
        >>> class Dazzled(bw.Camera):
        ...     def capture(self, timeout):
        ...         raise bw.CameraError("the frame came incomplete")
    """


class CameraLost(CameraError):
    """The camera is gone. It must be closed and opened again.

    Examples:
        >>> class Unplugged(bw.Camera):
        ...     def capture(self, timeout):
        ...         raise bw.CameraLost("its cable is out")
    """


@dataclass
class CameraCounts:
    """What a camera has done since it was made. Opening it again resets nothing.

    Attributes:
        triggers: frames that were asked for, or that came by themselves.
        frames: those that gave an image.
        failed: those that did not.
    """

    triggers: int = 0
    frames: int = 0
    failed: int = 0


class Camera(ABC):
    """A source of frames for the station. Implement `capture`, and the rest if you need it.

    The station calls `take` and `take_next`, which name, copy and count what `capture` and
    `next_frame` give. It calls a camera from one thread at a time.

    Attributes:
        name: the camera's name in records and on the page.
        trigger: "software" if the station asks for each frame with `capture`. With "hardware",
            `next_frame` gives one frame for each part, and with "free" a steady flow of them.
        bits: the depth of the pixels, if the open camera states one. Values are never scaled: 12
            bits come as uint16 from 0 to 4095, so the recipe's `bits` must be the same.
        gives_colour: whether the open camera is known to give RGB, as it does for a Bayer format.
        bayer: the pattern of the open camera's Bayer format, if it can leave its frames raw.
        leaves_raw: set by the station while its recipe has that pattern as `model.bayer`.
        plays_files: whether its frames are named after files, and not after the camera.
        overrun_seconds: how much longer than asked a call may take before the camera ends it.
        warning: something that the operator should know, though the camera works.
        Error: raise `bw.Camera.Error` when one frame fails. Its part gets an ERROR.
        Lost: raise `bw.Camera.Lost` when the camera is gone. The station is then not ready, and
            calls `close` and `open` until the camera is back.

    Notes:
        Implement `open`, `close` and `check` for a camera that can be lost, and `next_frame` and
        `flush` for frames that come by themselves. Jobs with `features` need `set_features`, and
        the live view needs `preview`. The station copies each image, so you may reuse a buffer.

        The live view takes frames of its own only from a camera that needs under a quarter of
        `trigger_window` for one. Of a slower camera it shows the latest part, until the line has
        stood for 30 s. After that, a part that comes while the live view is open may be an ERROR.

    Examples:
        >>> class GreyCard(Camera):
        ...     name = "top"
        ...
        ...     def capture(self, timeout):
        ...         return np.full((480, 640), 128, np.uint8)
        >>> with GreyCard() as camera:
        ...     frame = camera.take(timeout=1.0)
        >>> frame.name, frame.image.shape, camera.counts.frames
        ('top', (480, 640), 1)
    """

    Error: ClassVar[type[CameraError]] = CameraError
    Lost: ClassVar[type[CameraLost]] = CameraLost

    name: str = "camera"
    trigger: Trigger = "software"
    bits: int | None = None
    gives_colour = False
    bayer: str | None = None
    leaves_raw = False
    plays_files = False
    overrun_seconds = 0.0
    warning: str | None = None

    @property
    def counts(self) -> CameraCounts:
        """How many frames were asked for, came and failed."""
        # A subclass need not call an `__init__` of ours.
        return vars(self).setdefault("_camera_counts", CameraCounts())

    def open(self) -> None:  # noqa: B027
        """Connect to the camera, or raise `Camera.Lost` to say why that cannot be done yet."""

    def close(self) -> None:  # noqa: B027
        """Let go of the camera. It may be lost, or closed already."""

    def check(self) -> None:  # noqa: B027
        """Raise `Camera.Lost` if the camera is gone. It is called about once a second."""

    @abstractmethod
    def capture(self, timeout: float) -> Frame | Array:
        """Return an RGB or grey image that was taken after this call began.

        Never return an older image in its place, since that would show another part.

        Args:
            timeout: the seconds to wait for the image.

        Raises:
            Camera.Error: no image came in time.
            Camera.Lost: the camera is gone.
        """

    def next_frame(self, timeout: float) -> Frame | Array | None:
        """Return the next frame that came by itself, or None if none comes in `timeout` seconds.

        For each frame that failed or was lost, raise `Camera.Error` or return a frame with an
        `error`, so that no part vanishes.

        Args:
            timeout: the seconds to wait for a frame.
        """
        raise CameraLost(f"camera {self.name} has the trigger {self.trigger!r}, but no next_frame")

    def flush(self) -> None:  # noqa: B027
        """Drop every frame that a wire has triggered and that `next_frame` has yet to give.

        The station calls it when the line pauses after frames and parts were out of step.
        """

    def set_features(self, features: Features) -> None:
        """Set a job's features, and read them back. No frame from before may be given after it.

        The station calls it between parts: when the job changes, and after each `open`.

        Args:
            features: pairs of a name and a value, in order. They replace those of the last call.

        Raises:
            ValueError: one cannot be set. The station then calls it with the earlier ones.
        """
        if features:
            raise InputError(
                f"camera {self.name} has no features that a job could set. Those of the kinds "
                "genicam and basler have"
            )

    def preview(self) -> Frame | None:
        """Return an image for the live view, if one can be had without using up a part's."""
        return None

    @final
    def take(self, timeout: float) -> Frame:
        """Trigger the camera, and return the frame.

        If the frame fails, it is returned with an `error`. If the camera is gone, `Camera.Lost` is
        raised.

        Args:
            timeout: the seconds to wait for the frame.
        """
        try:
            frame = self._as_frame(self.capture(timeout))
        except CameraLost:
            self._counted_frame(self.failed_frame("the camera was lost"))
            raise
        except Exception as error:  # Whatever a camera's library raises, the part gets an ERROR.
            frame = self._frame_for(error)
        return self._counted_frame(frame)

    @final
    def take_next(self, timeout: float) -> Frame | None:
        """Wait for a frame that comes by itself. A failed one has an `error`, as in `take`.

        Args:
            timeout: the seconds to wait. After that the result is None.
        """
        try:
            image = self.next_frame(timeout)
        except CameraLost:
            raise
        except CameraError as error:
            return self._counted_frame(self._frame_for(error))
        except Exception as error:  # It may come again at once, and it stands for no part.
            raise CameraLost(f"camera {self.name}: {type(error).__name__}: {error}") from error
        return None if image is None else self._counted_frame(self._as_frame(image))

    def frame_of(self, pixels: Array) -> Frame:
        """Wrap an image in a frame without copying it, so nothing else may write to `pixels`."""
        return Frame(0, None, self.name, self.name, None, pixels)

    def failed_frame(self, error: str) -> Frame:
        """Make the frame that stands for a failed one, with the reason in words as its `error`."""
        return Frame(0, None, self.name, self.name, None, None, error)

    def _as_frame(self, image: Frame | Array) -> Frame:
        view = given_view(image, self.name)
        return replace(view if isinstance(view, Frame) else view.read(), clip=self.name)

    def _frame_for(self, error: Exception) -> Frame:
        if isinstance(error, CameraError):
            return self.failed_frame(str(error) or f"camera {self.name} gave no image")
        logger.debug("Camera %s failed", self.name, exc_info=True)
        return self.failed_frame(f"camera {self.name}: {type(error).__name__}: {error}")

    def _counted_frame(self, frame: Frame) -> Frame:
        numbered = replace(frame, index=self.counts.triggers)
        self.counts.triggers += 1
        if frame.image is None:
            self.counts.failed += 1
        else:
            self.counts.frames += 1
        return numbered

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()
