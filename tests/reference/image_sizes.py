"""The plain twin of the kernel that reads sizes from JPEG and PNG headers."""

import struct

_JPEG_FRAME_MARKERS = frozenset({0xC0, 0xC1, 0xC2})
_JPEG_EXIF_MARKER = 0xE1


def plain_size(header):
    if header.startswith(b"\xff\xd8"):
        return _jpeg_size(header) or (0, 0)
    if header.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
        return _png_size(header) or (0, 0)
    return 0, 0


def _jpeg_size(header):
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


def _png_size(header):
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
