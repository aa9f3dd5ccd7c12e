"""PNG in two steps: written at once without compression, and compressed when there is time.

Both files are plain PNG with the same pixels, so any program reads either. The first takes little
longer than writing the pixels themselves. Both steps go strip by strip, and need little memory.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from boxwright.arrays import Array
from boxwright.media.decoding import DamagedError
from boxwright.media.png import SIGNATURE

# A strip stays in the processor's cache, and is compressed in a few milliseconds.
_STRIP_BYTES = 2**19
_LONGEST_STORED_BLOCK = 65535
_ZLIB_HEADER = b"\x78\x01"
_LAST_STORED_BLOCK = b"\x01\x00\x00\xff\xff"
_GREY, _RGB = 0, 2
_SUBTRACT_LEFT = 1
_HEADER = struct.Struct(">IIBB3x")
_CHUNK_START = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4
_NOTE_AT = len(SIGNATURE) + _CHUNK_START.size + _HEADER.size + _CHECKSUM_BYTES


def uncompressed_png(pixels: Array, name: str) -> Iterator[bytes]:
    """Yield the pieces of a file for grey or RGB pixels of type uint8 or uint16.

    The file notes its own `name`. So a copy of it under another name, which may be on record by the
    hash of its bytes, is never taken for one that awaits compression.

    >>> from boxwright.media.png import decode
    >>> decode(b"".join(uncompressed_png(np.array([[1, 4095]], np.uint16), "a.png"))).tolist()
    [[1, 4095]]
    """
    height, width = pixels.shape[:2]
    header = _HEADER.pack(width, height, 8 * pixels.itemsize, _GREY if pixels.ndim == 2 else _RGB)
    yield SIGNATURE + _chunk(b"IHDR", header) + _note(name) + _chunk(b"IDAT", _ZLIB_HEADER)

    row_bytes = pixels[0].nbytes
    rows_in_strip = min(max(_STRIP_BYTES // row_bytes, 1), height)
    lines = np.zeros((rows_in_strip, 1 + row_bytes), np.uint8)  # The first byte says "no filter".
    big_endian = pixels.dtype.newbyteorder(">")
    checksum = zlib.adler32(b"")
    for top in range(0, height, rows_in_strip):
        rows = np.ascontiguousarray(pixels[top : top + rows_in_strip], big_endian)
        lines[: len(rows), 1:] = rows.reshape(len(rows), -1).view(np.uint8)
        strip = lines[: len(rows)].reshape(-1).data
        checksum = imagecodecs.deflate_adler32(strip, checksum)  # type: ignore[arg-type]
        yield from _chunk_in_pieces(b"IDAT", *_stored_blocks(strip))
    yield _chunk(b"IDAT", _LAST_STORED_BLOCK, checksum.to_bytes(4)) + _chunk(b"IEND")


def awaits_compression(file: BinaryIO, name: str) -> bool:
    """Whether `uncompressed_png` wrote this file under this name."""
    note = _note(name)
    file.seek(_NOTE_AT)
    return file.read(len(note)) == note


def compressed_png(file: BinaryIO) -> Iterator[bytes]:
    """Yield the pieces of a smaller file, for one that awaits compression. Damage raises."""
    file.seek(len(SIGNATURE))
    chunks = _read_chunks(file)
    _, header = next(chunks)
    width, _, bits, colour = _HEADER.unpack(header)
    pixel_bytes = bits // 8 * (1 if colour == _GREY else 3)
    yield SIGNATURE + _chunk(b"IHDR", header)

    # In a sensor's noise, a search for repeats finds nothing and takes most of the time.
    reader, writer = zlib.decompressobj(), zlib.compressobj(1, strategy=zlib.Z_RLE)
    for kind, content in chunks:
        if kind == b"IDAT":
            strip = np.frombuffer(reader.decompress(content), np.uint8)
            lines = _filtered(strip.reshape(-1, 1 + width * pixel_bytes), pixel_bytes)
            packed = writer.compress(lines.data)
            yield _chunk(b"IDAT", packed) if packed else b""
    if not reader.eof:
        raise DamagedError()
    yield _chunk(b"IDAT", writer.flush()) + _chunk(b"IEND")


def _filtered(lines: Array, pixel_bytes: int) -> Array:
    """Give each byte as its difference from the same byte of the pixel to its left."""
    if lines[:, 0].any():
        raise DamagedError()
    filtered = lines.copy()
    filtered[:, 0] = _SUBTRACT_LEFT
    filtered[:, 1 + pixel_bytes :] -= lines[:, 1:-pixel_bytes]
    return filtered.reshape(-1)


def _stored_blocks(strip: memoryview) -> Iterator[bytes | memoryview]:
    for start in range(0, len(strip), _LONGEST_STORED_BLOCK):
        block = strip[start : start + _LONGEST_STORED_BLOCK]
        yield struct.pack("<xHH", len(block), len(block) ^ 0xFFFF)
        yield block


def _note(name: str) -> bytes:
    return _chunk(b"tEXt", b"Comment\0Not yet compressed: ", name.encode("ascii", "replace"))


def _chunk(kind: bytes, *content: bytes) -> bytes:
    return b"".join(_chunk_in_pieces(kind, *content))


def _chunk_in_pieces(kind: bytes, *content: bytes | memoryview) -> tuple[bytes, bytes, bytes]:
    checked = b"".join([kind, *content])
    length = len(checked) - len(kind)
    return length.to_bytes(4), checked, imagecodecs.deflate_crc32(checked).to_bytes(4)


def _read_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    kind = b""
    while kind != b"IEND":
        start = file.read(_CHUNK_START.size)
        if len(start) < _CHUNK_START.size:
            raise DamagedError()
        length, kind = _CHUNK_START.unpack(start)
        content = file.read(length)
        checksum = imagecodecs.deflate_crc32(content, zlib.crc32(kind))
        if file.read(_CHECKSUM_BYTES) != checksum.to_bytes(4):
            raise DamagedError("a checksum does not match")
        yield kind, content
