"""Reading video, through PyAV. The rest of Boxwright imports what it needs for video from here."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import FileError
from boxwright.extras import require
from boxwright.media.file_bytes import file_bytes
from boxwright.media.video_frames import Fault, checked_frames
from boxwright.media.video_holes import find_holes
from boxwright.media.video_writer import USUAL_RATE, VideoWriter
from boxwright.storage.files import StrPath

__all__ = ["VIDEO_SUFFIXES", "VideoWriter", "decode_video", "video_facts"]

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv")

# Real containers only: a playlist under a video's name could point at other files or at hosts.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,asf"
_COPY_AGAIN = "Copy it again from its source"


def video_facts(path: StrPath) -> tuple[float, int | None]:
    """Frames per second, and the number of frames if the file states it."""
    with _open(path) as container:
        stream = _picture_stream(container, path)
        rate = stream.average_rate or stream.guessed_rate or USUAL_RATE
        return float(rate), stream.frames or None


def decode_video(path: StrPath, skip: int = 0) -> Iterator[tuple[float, Array | str]]:
    """Each frame's time and upright pixels, or in their place what is wrong with it.

    The first `skip` frames are decoded, since later ones depend on them, but not yielded.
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
            if isinstance(frame, Fault):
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
