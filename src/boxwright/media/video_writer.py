"""Writing video, through PyAV."""

from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.extras import require
from boxwright.media.pixels import checked_image, to_8bit
from boxwright.storage.files import StrPath, aside

USUAL_RATE = 25.0


class VideoWriter:
    """Writes a video that browsers can play, as H.264 in MP4. It needs the `detect` extra.

    Use it in a `with` block. The file appears only if the block ends without an exception and a
    frame was written. All frames must have one size, and an odd side gains a row or column, as
    H.264 needs.

    Args:
        path: the file to write.
        fps: the frames per second, from 0.01 to 10,000.

    Examples:
        >>> with bw.VideoWriter("monday.mp4", fps=2) as video:
        ...     for frame in bw.read_frames("project/monday"):
        ...         video.write(frame.image)
        >>> sum(1 for frame in bw.read_frames("monday.mp4"))
        8
    """

    def __init__(self, path: StrPath, fps: float = USUAL_RATE) -> None:
        self._av = require("av", "detect")
        self._path = Path(path)
        if not 0.01 <= fps <= 10_000:
            raise InputError(f"fps must be from 0.01 to 10,000, not {fps}")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = aside(self._path.resolve())
        self._container = self._av.open(
            f"file:{self._partial}", "w", format="mp4", container_options={"movflags": "+faststart"}
        )
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = self._container.add_stream(
            "libx264", rate, {"preset": "veryfast", "crf": "20"}
        )
        self._shape: tuple[int, ...] | None = None

    def write(self, image: Array, *, bgr: bool = False) -> None:
        """Add one RGB or grey frame. Pass `bgr=True` if it is in OpenCV's channel order."""
        pixels = to_8bit(checked_image(image))
        height, width = pixels.shape[:2]
        if self._shape is None:
            self._shape = height, width
            self._stream.width, self._stream.height = width + width % 2, height + height % 2
            self._stream.pix_fmt = "yuv420p"
        elif self._shape != (height, width):
            raise InputError(
                f"this frame has shape {(height, width)}, and the first {self._shape}. "
                "A video has one size: resize the frames, or run without drawing"
            )
        padding = [(0, height % 2), (0, width % 2), (0, 0)][: pixels.ndim]
        layout = "gray" if pixels.ndim == 2 else "bgr24" if bgr else "rgb24"
        frame = self._av.VideoFrame.from_ndarray(np.pad(pixels, padding, "edge"), layout)
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        is_whole = kind is None and self._shape is not None
        try:
            with self._container:
                if is_whole:
                    self._container.mux(self._stream.encode())
            if is_whole:
                self._partial.replace(self._path)
        finally:
            self._partial.unlink(missing_ok=True)
