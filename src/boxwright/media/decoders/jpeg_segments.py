"""The segments of a JPEG file, and what they say about its size and its scans."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from boxwright.media.decoders.header import DamagedError
from boxwright.media.file_bytes import Content

START_OF_IMAGE = b"\xff\xd8"
END_OF_IMAGE = b"\xff\xd9"

HUFFMAN_TABLES, END, SCAN = 0xC4, 0xD9, 0xDA
JFIF, EXIF, PICTURE_INDEX, ADOBE = 0xE0, 0xE1, 0xE2, 0xEE
SEQUENTIAL_FRAMES = (0xC0, 0xC1, 0xC9)
PROGRESSIVE_FRAMES = (0xC2, 0xCA)
HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
FRAMES = frozenset(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}

# Inside a scan, 0xFF is followed by zero, by more 0xFF, or by one of eight restart markers.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
# Some cameras leave stray bytes between the segments of the header. More than this is a hole.
_MAX_STRAY_BYTES = 256
# A photograph has a few dozen. The limit keeps a file of nothing but segments quick to refuse.
_MAX_SEGMENTS = 10_000


class Segment(NamedTuple):
    """Its data lies from `start` to `end`, after four bytes of marker and length."""

    marker: int
    start: int
    end: int


class Frame(NamedTuple):
    """What the frame segment says. `components` has the id of each channel."""

    marker: int
    bits: int
    width: int
    height: int
    components: bytes


def header_segments(content: Content, start: int = 0) -> Iterator[Segment]:
    """The segments of the image at `start`, up to the header of its first scan."""
    at = start + len(START_OF_IMAGE)
    for _ in range(_MAX_SEGMENTS):
        found = _MARKER.search(content[at : at + _MAX_STRAY_BYTES])
        if found is None:
            raise DamagedError("its header is cut short or overwritten")
        segment = _segment_at(content, at + found.start())
        yield segment
        if segment.marker == SCAN:
            return
        at = segment.end
    raise DamagedError("its header has no end")


def all_segments(content: bytes) -> list[Segment]:
    """Every segment of the first image. The last is its end marker, which has no data."""
    segments = list(header_segments(content))
    while found := _MARKER.search(content, segments[-1].end):
        if found[0] == END_OF_IMAGE:
            return [*segments, Segment(END, found.end(), found.end())]
        if len(segments) > _MAX_SEGMENTS:
            raise DamagedError("it has too many segments")
        segments.append(_segment_at(content, found.start()))
    raise DamagedError()


def read_frame(content: Content, segments: list[Segment]) -> Frame:
    """The one frame among these segments."""
    frames = [segment for segment in segments if segment.marker in FRAMES]
    if len(frames) != 1:
        raise DamagedError("it does not state one size")
    marker, start, end = frames[0]
    data = content[start:end]
    bits, height, width = struct.unpack_from(">BHH", data)
    return Frame(marker, bits, width, height, data[6::3])


def _segment_at(content: Content, at: int) -> Segment:
    head = content[at : at + 4]
    end = at + 2 + int.from_bytes(head[2:])
    if len(head) < 4 or end > len(content):
        raise DamagedError()
    if end < at + 4 or head[:2] in (START_OF_IMAGE, END_OF_IMAGE):
        raise DamagedError("a part of it is overwritten or missing")
    return Segment(head[1], at + 4, end)
