"""Telling a JPEG file with several pages from a photograph that carries its own preview."""

import struct

from boxwright.media.decoders.header import DamagedError
from boxwright.media.decoders.jpeg_segments import (
    PICTURE_INDEX,
    START_OF_IMAGE,
    Frame,
    Segment,
    header_segments,
    read_frame,
)
from boxwright.media.decoders.tags import Directory, Tag

# The classes of picture in a multi-picture index. Many writers state neither.
_PREVIEW, _VIEW = 1, 2
# Phones name this in a photograph whose second picture only says how to brighten the first.
_GAIN_MAP = b"hdrgm:Version"
_MAX_PADDING = 4096


def has_more_pages(content: bytes, segments: list[Segment], frame: Frame) -> bool:
    """Whether the first image is followed by another that is more than an aid to showing it."""
    end = segments[-1].end
    listed = _listed_pictures(content, segments)
    if not listed:
        # Frames may simply have been written one after another.
        return content[end : end + _MAX_PADDING].lstrip(b"\0\r\n").startswith(START_OF_IMAGE)
    if content.find(_GAIN_MAP, 0, end) >= 0:
        return False
    for picture_class, start in listed:
        if picture_class == _VIEW:
            return True
        if picture_class == _PREVIEW:
            continue
        if not content.startswith(START_OF_IMAGE, start):
            raise DamagedError("a second picture that it lists is missing")
        other = read_frame(content, list(header_segments(content, start)))
        if other.width * other.height >= frame.width * frame.height:
            return True
    return False


def _listed_pictures(content: bytes, segments: list[Segment]) -> list[tuple[int, int]]:
    """The class and the place of each picture after the first in a multi-picture index."""
    for marker, start, end in segments:
        if marker == PICTURE_INDEX and content.startswith(b"MPF\0", start):
            index = Directory(content[start + 4 : end])
            entries = struct.iter_unpack(index.byte_order + "III4x", index.raw(Tag.PICTURE_LIST))
            pictures = [(kind >> 16 & 0xFF, start + 4 + offset) for kind, _, offset in entries]
            return pictures[1:]
    return []
