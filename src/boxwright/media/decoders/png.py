"""PNG of every depth, with every checksum checked."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.media.decoders.header import UPRIGHT, DamagedError, Header, SeveralPagesError
from boxwright.media.decoders.samples import (
    look_up_colours,
    packed_size,
    stretch_to_8bit,
    unpack_rows,
    without_alpha,
)
from boxwright.media.decoders.tags import exif_orientation
from boxwright.media.file_bytes import Content

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGB_ALPHA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGB_ALPHA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
# The first column, first row, column step and row step of each pass of an interlaced image.
_INTERLACED_PASSES = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
# Deflate cannot shrink anything further than this.
_BEST_COMPRESSION = 1032


class _Layout(NamedTuple):
    """The fields of the first chunk."""

    width: int
    height: int
    bits: int
    colour_type: int
    compression: int
    filter_method: int
    interlace: int


def read_header(content: Content) -> Header:
    """The size, and any orientation that is stated before the pixels."""
    layout = _read_layout(content)
    orientation = UPRIGHT
    for kind, start, end in _chunks(content):
        if kind == b"IDAT":
            break
        if kind == b"eXIf":
            orientation = exif_orientation(content[start:end])
    return Header(layout.width, layout.height, orientation)


def decode(content: bytes) -> Array:
    """The pixels as they are stored, without alpha."""
    layout = _read_layout(content)
    chunks = _checked_chunks(content)
    if b"fdAT" in chunks or int.from_bytes(chunks.get(b"acTL", b"")[:4]) > 1:
        raise SeveralPagesError

    pixels = without_alpha(_samples(chunks.get(b"IDAT", b""), layout))
    if layout.colour_type == _PALETTE:
        palette = np.frombuffer(chunks.get(b"PLTE", b""), np.uint8).reshape(-1, 3)
        return look_up_colours(pixels, palette)
    if layout.bits < 16:
        return stretch_to_8bit(pixels, 2**layout.bits - 1)
    colour_channels = 1 if pixels.ndim == 2 else 3
    return _sensor_values(pixels, max(chunks.get(b"sBIT", b"")[:colour_channels], default=16))


def _read_layout(content: Content) -> _Layout:
    if content[8:16] != b"\0\0\0\rIHDR" or len(content) < 29:
        raise DamagedError("its header is missing")
    layout = _Layout(*struct.unpack(">IIBBBBB", content[16:29]))
    if (
        layout.colour_type not in _CHANNELS
        or layout.bits not in _DEPTHS.get(layout.colour_type, (8, 16))
        or (layout.compression, layout.filter_method) != (0, 0)
        or layout.interlace > 1
    ):
        raise DamagedError("its header is broken")
    return layout


def _chunks(content: Content) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's kind, and where its data starts and ends, up to the closing chunk."""
    at, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        if at + 12 > len(content):
            raise DamagedError()
        length, kind = struct.unpack(">I4s", content[at : at + 8])
        if not kind.isalpha():
            raise DamagedError("a part of it is overwritten or missing")
        yield kind, at + 8, at + 8 + length
        at += 12 + length


def _checked_chunks(content: bytes) -> dict[bytes, bytes]:
    """The data of all chunks of each kind, joined."""
    view = memoryview(content)
    pieces: dict[bytes, list[memoryview]] = {}
    for kind, start, end in _chunks(content):
        if end + 4 > len(content):
            raise DamagedError()
        if zlib.crc32(view[start - 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise DamagedError("a checksum does not match")
        pieces.setdefault(kind, []).append(view[start:end])
    if content.startswith(SIGNATURE, end + 4):
        raise SeveralPagesError
    return {kind: b"".join(data) for kind, data in pieces.items()}


def _samples(compressed: bytes, layout: _Layout) -> Array:
    """(H, W, channels), put together from the passes if the image is interlaced."""
    channels = _CHANNELS[layout.colour_type]
    size = packed_size(layout.width * channels, layout.bits) * layout.height
    if size > len(compressed) * _BEST_COMPRESSION:
        raise DamagedError("it has too little data for its size")

    stream = _Inflater(compressed)
    if layout.interlace:
        dtype = np.uint16 if layout.bits == 16 else np.uint8
        samples = np.empty((layout.height, layout.width, channels), dtype)
        for left, top, column_step, row_step in _INTERLACED_PASSES:
            part = samples[top::row_step, left::column_step]
            if part.size:
                part[:] = _read_pass(stream, part.shape[0], part.shape[1], layout)
    else:
        samples = _read_pass(stream, layout.height, layout.width, layout)
    stream.finish()
    return samples


class _Inflater:
    """Gives the inflated bytes in pieces of exactly the size that is asked for."""

    def __init__(self, compressed: bytes) -> None:
        self._stream = zlib.decompressobj()
        self._rest = compressed

    def read(self, size: int) -> Array:
        piece = self._stream.decompress(self._rest, size)
        self._rest = self._stream.unconsumed_tail
        if len(piece) < size:
            raise DamagedError("its last rows are missing")
        return np.frombuffer(piece, np.uint8)

    def finish(self) -> None:
        if self._stream.decompress(self._rest, 1):
            raise DamagedError("it has more pixels than its header says")


def _read_pass(stream: _Inflater, height: int, width: int, layout: _Layout) -> Array:
    channels = _CHANNELS[layout.colour_type]
    row_bytes = packed_size(width * channels, layout.bits)
    filtered = stream.read(height * (row_bytes + 1)).reshape(height, row_bytes + 1)
    rows = np.empty((height, row_bytes), np.uint8)
    if not _native.unfilter_png(filtered, packed_size(channels, layout.bits), rows):
        raise DamagedError("a row is broken")
    return unpack_rows(rows, layout.bits, width * channels).reshape(height, width, channels)


def _sensor_values(pixels: Array, bits: int) -> Array:
    """Undo the scaling of a 16-bit image whose `sBIT` chunk says that the sensor had `bits`.

    A writer fills the low bits with zeros, or scales white to 65535. If they hold anything else,
    the values were never scaled, and they are kept.
    """
    if not 8 < bits < 16:
        return pixels
    spare = 16 - bits
    values = pixels >> spare
    low_bits = (pixels & (2**spare - 1)).view(np.int16)
    repeated_high_bits = (values >> (bits - spare)).view(np.int16)
    is_scaled = not low_bits.any() or np.abs(low_bits - repeated_high_bits).max() <= 1
    return values if is_scaled else pixels
