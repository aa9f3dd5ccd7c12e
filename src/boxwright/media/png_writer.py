"""Encoding pixels as PNG, with every value kept."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from boxwright.arrays import Array

# Higher levels take several times as long on camera images, and save about a tenth.
_COMPRESSION = 1
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_RGB = 2


def encode_png(pixels: Array) -> bytes:
    """Encode grey or RGB pixels of type uint8 or uint16."""
    if pixels.dtype == np.uint16 and pixels.ndim == 3:
        return _encode_16_bit_colour(pixels)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=_COMPRESSION)
    return buffer.getvalue()


def _encode_16_bit_colour(pixels: Array) -> bytes:
    """Pillow has no mode for these. Each row starts with a zero, which stands for no filter."""
    height, width = pixels.shape[:2]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", width, height, 16, _RGB, 0, 0, 0)
    return (
        _SIGNATURE
        + _chunk(b"IHDR", header)
        + _chunk(b"IDAT", zlib.compress(rows, _COMPRESSION))
        + _chunk(b"IEND", b"")
    )


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)
