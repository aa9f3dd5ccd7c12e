"""Reading and writing video, through PyAV."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import FileError, InputError
from boxwright.extras import require
from boxwright.media.images import checked_image, to_8bit
from boxwright.storage.files import StrPath, aside

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv")

# Real containers only: a playlist under a video's name could point at other files or at hosts.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,asf"
_USUAL_RATE = 25.0


def _open(path: StrPath) -> Any:
    av = require("av", "detect")
    try:
        container = av.open(
            f"file:{Path(path).resolve()}", options={"format_whitelist": _CONTAINERS}
        )
    except av.FFmpegError as error:
        raise FileError(
            path, f"cannot be read as a video ({error.strerror})", "Copy it again from its source"
        ) from error
    if not container.streams.video:
        container.close()
        raise FileError(path, "has no video in it", "Check that it is the right file")
    return container


def video_facts(path: StrPath) -> tuple[float, int | None]:
    """Frames per second, and the number of frames if the file states it."""
    with _open(path) as container:
        stream = container.streams.video[0]
        return float(
            stream.average_rate or stream.guessed_rate or _USUAL_RATE
        ), stream.frames or None


def decode_video(path: StrPath, skip: int = 0) -> Iterator[tuple[float, Array | str]]:
    """Each frame's time and upright pixels, or in their place what is wrong with it.

    The first `skip` frames are decoded, since later ones depend on them, but not yielded.
    """
    for index, (time, frame) in enumerate(_decoded(path)):
        if index >= skip:
            yield time, frame if isinstance(frame, str) else _pixels(frame)


def _decoded(path: StrPath) -> Iterator[tuple[float, Any]]:
    av, time, packets = require("av", "detect"), 0.0, 0
    with _open(path) as container:
        stream = container.streams.video[0]
        # Left to itself the decoder paints over damage, and a made-up patch can hide a defect.
        stream.codec_context.options = {"err_detect": "explode"}
        try:
            for packet in container.demux(stream):
                packets += packet.size > 0
                try:
                    frames = packet.decode()
                except av.FFmpegError as error:
                    frames = []
                    yield time, f"{path}: a frame cannot be decoded ({error.strerror})"
                for frame in frames:
                    time = time if frame.time is None else frame.time
                    yield time, f"{path}: a frame is damaged" if frame.is_corrupt else frame
        except av.FFmpegError as error:
            yield time, f"{path}: the rest of the video cannot be read ({error.strerror})"
        else:
            if _ends_early(container, stream, packets, time):
                yield (
                    time,
                    f"{path}: the video ends after {packets:,} frames, before it says it does",
                )


def _ends_early(container: Any, stream: Any, packets: int, last_time: float) -> bool:
    """MP4 lists every frame. AVI and Matroska only say how long they are."""
    name, rate = container.format.name, float(stream.average_rate or _USUAL_RATE)
    if "mov" in name:
        return packets < stream.frames
    seconds = stream.frames / rate if name == "avi" else 0
    if "matroska" in name and len(container.streams) == 1:  # Sound may outlast the pictures.
        seconds = (container.duration or 0) / 1e6
    return last_time + 3 / rate < seconds


def _pixels(frame: Any) -> Array:
    name = frame.format.name
    wanted = "rgb24" if not name.startswith("gray") else "gray" if name == "gray" else "gray16le"
    return np.ascontiguousarray(
        np.rot90(frame.to_ndarray(format=wanted), round(frame.rotation / 90))
    )


class VideoWriter:
    """Writes H.264 in MP4, which browsers play. The file appears when the `with` block ends well.

    Frames must all have one size. An odd side gains a row or column, as H.264 needs.
    """

    def __init__(self, path: StrPath, fps: float = _USUAL_RATE) -> None:
        self._av, self._path = require("av", "detect"), Path(path)
        if not 0.01 <= fps <= 10_000:
            raise InputError(f"fps must be from 0.01 to 10,000, not {fps}")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = aside(self._path.resolve())
        self._container = self._av.open(
            f"file:{self._partial}", "w", format="mp4", options={"movflags": "+faststart"}
        )
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = self._container.add_stream(
            "libx264", rate, {"preset": "veryfast", "crf": "20"}
        )
        self._shape: tuple[int, ...] | None = None

    def write(self, image: Array, *, bgr: bool = False) -> None:
        """Add one RGB or grey frame."""
        pixels = to_8bit(checked_image(image))
        height, width = pixels.shape[:2]
        if self._shape is None:
            self._shape = height, width
            self._stream.width, self._stream.height = width + width % 2, height + height % 2
            self._stream.pix_fmt = "yuv420p"
        elif self._shape != (height, width):
            raise InputError(
                f"this frame has shape {(height, width)}, and the first {self._shape}. "
                "A video has one size: pass --no-draw"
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
