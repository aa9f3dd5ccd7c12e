"""An image's upright size, from its header alone.

Sizes are most of the time it takes to load a dataset, so plain JPEG and PNG headers take a
short cut here. Everything else, EXIF included, goes to the format's own header reader.
"""

import struct

from boxwright.media.decoding import MAX_PIXELS, read_header
from boxwright.media.file_bytes import file_bytes
from boxwright.storage.files import StrPath, read_start

_HEADER_BYTES = 2048
_JPEG_FRAME_MARKERS = frozenset({0xC0, 0xC1, 0xC2})
_JPEG_EXIF_MARKER = 0xE1


def image_size(path: StrPath) -> tuple[int, int]:
    """Width and height after any EXIF rotation."""
    header = read_start(path, _HEADER_BYTES)
    size = None
    if header.startswith(b"\xff\xd8"):
        size = _jpeg_size(header)
    elif header.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
        size = _png_size(header)
    if size and 0 < size[0] * size[1] <= MAX_PIXELS:
        return size
    with file_bytes(path) as content:
        return read_header(content, path).upright_wh


def _jpeg_size(header: bytes) -> tuple[int, int] | None:
    size, at = None, 2
    while at + 9 <= len(header) and header[at] == 0xFF:
        marker = header[at + 1]
        if marker in (_JPEG_EXIF_MARKER, 0xFF):
            return None
        if marker == 0xDA:  # The pixels start, so no EXIF can follow.
            return size
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", header, at + 5)
            size = width, height
        at += 2 + (header[at + 2] << 8 | header[at + 3])
    return None


def _png_size(header: bytes) -> tuple[int, int] | None:
    at = 8
    while at + 8 <= len(header):
        length, kind = struct.unpack_from(">I4s", header, at)
        if kind == b"eXIf":
            return None
        if kind == b"IDAT":
            width, height = struct.unpack_from(">II", header, 16)
            return width, height
        at += 12 + length
    return None
