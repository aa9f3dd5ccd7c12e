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
from boxwright.media.file_bytes import file_bytes
from boxwright.media.pixels import checked_image, to_8bit
from boxwright.media.video_frames import LostFrame, checked_frames
from boxwright.media.video_holes import find_holes
from boxwright.storage.files import StrPath, aside

__all__ = ["VIDEO_SUFFIXES", "VideoWriter", "decode_video", "video_facts"]

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv")

# Real containers only: a playlist under a video's name could point at other files or at hosts.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,asf"
_COPY_AGAIN = "Copy it again from its source"

USUAL_RATE = 25.0


def video_facts(path: StrPath) -> tuple[float, int | None]:
    """Frames per second, and the number of frames if the file states it."""
    with _open(path) as container:
        stream = _picture_stream(container, path)
        rate = stream.average_rate or stream.guessed_rate or USUAL_RATE
        return float(rate), stream.frames or None


def decode_video(path: StrPath, skip: int = 0) -> Iterator[tuple[float, Array | str]]:
    """Each frame's time and upright pixels, or in their place what is wrong with it.

    The first `skip` frames are decoded, since later ones depend on them, but not yielded.

    A file with two video tracks of full size is refused. A few sound frames just before damage may
    be reported as damaged too.
    """
    av = require("av", "detect")
    with _open(path) as container:
        stream = _picture_stream(container, path)
        with file_bytes(path) as content:
            holes = find_holes(content, container.format.name)
        time = 0.0
        for index, frame in enumerate(checked_frames(container, stream, holes)):
            if frame.time is not None:
                time = frame.time
            if index < skip:
                continue
            if isinstance(frame, LostFrame):
                yield time, f"{path}: {frame.cause}"
                continue
            try:
                pixels = frame_pixels(frame)
            except (av.FFmpegError, ValueError) as error:
                yield time, f"{path}: a frame cannot be converted ({error})"
            else:
                yield time, pixels


def _open(path: StrPath) -> Any:
    av = require("av", "detect")
    try:
        return av.open(
            f"file:{Path(path).resolve()}",
            container_options={"format_whitelist": _CONTAINERS},
            metadata_errors="replace",  # We use no title, so one that is not UTF-8 does no harm.
        )
    except Exception as error:
        detail = getattr(error, "strerror", error)
        raise FileError(path, f"cannot be read as a video ({detail})", _COPY_AGAIN) from error


def _picture_stream(container: Any, path: StrPath) -> Any:
    """The largest video track. Cover art and smaller previews may be beside it, but no equal."""
    cover_art = require("av", "detect").stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    if not streams:
        raise FileError(path, "has no video in it", "Check that it is the right file")
    if any(stream.codec_context is None for stream in streams):
        raise FileError(path, "uses a codec that cannot be decoded", "Save it as H.264 in MP4")
    areas = [stream.codec_context.width * stream.codec_context.height for stream in streams]
    if areas.count(max(areas)) > 1:
        raise FileError(path, "has several video tracks", "Save one track per file")
    return streams[areas.index(max(areas))]


def frame_bits(frame: Any) -> int:
    """The depth of the pixels that `frame_pixels` gives for one of PyAV's frames."""
    name = frame.format.name
    if name.startswith("bayer"):  # Here the components share one pixel's bits.
        return 16 if "16" in name else 8
    return min(max(8, *(component.bits for component in frame.format.components)), 16)


def frame_pixels(frame: Any) -> Array:
    """Upright grey or RGB. More than 8 bits come as uint16, with the values of that depth."""
    is_grey = frame.format.name.startswith("gray")
    bits = frame_bits(frame)
    if bits <= 8:
        pixels = frame.to_ndarray(format="gray" if is_grey else "rgb24")
    else:
        # FFmpeg fills all 16 bits.
        pixels = frame.to_ndarray(format="gray16le" if is_grey else "rgb48le") >> (16 - bits)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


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
