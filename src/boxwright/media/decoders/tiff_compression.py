"""Expanding one strip or tile of a TIFF file, to no more than the size that it should have."""

import io
import lzma
import struct
import zlib
from enum import IntEnum

import numpy as np
from PIL import Image

from boxwright import _native
from boxwright.arrays import Array
from boxwright.media.decoders import jpeg
from boxwright.media.decoders.header import DamagedError, RefusedError
from boxwright.media.decoders.jpeg_segments import END_OF_IMAGE, START_OF_IMAGE
from boxwright.media.decoders.pillow import decode_with_pillow
from boxwright.media.decoders.tags import Directory, Tag

# An uncompressed strip may be padded to a multiple of up to eight bytes.
_MAX_PADDING = 7
_LZMA_MEMORY = 2**28
# No fax code has this many zeros, and the decoder would take them for white rows.
_HOLE_IN_FAX = bytes(8)
_FAX_END_BYTES = 4


class Compression(IntEnum):
    """The kinds that we read."""

    NONE = 1
    FAX_RUNS = 2
    FAX_3 = 3
    FAX_4 = 4
    LZW = 5
    JPEG = 7
    DEFLATE = 8
    PACKBITS = 32773
    OLD_DEFLATE = 32946
    LZMA = 34925
    ZSTANDARD = 50000


_FAXES = (Compression.FAX_RUNS, Compression.FAX_3, Compression.FAX_4)
_DEFLATES = (Compression.DEFLATE, Compression.OLD_DEFLATE)


def best_ratio(compression: Compression) -> int:
    """A little more than the most bytes of pixels that one stored byte can stand for."""
    if compression == Compression.NONE:
        return 1
    if compression == Compression.PACKBITS:
        return 64
    if compression in (Compression.LZW, Compression.JPEG, *_DEFLATES):
        return 2048
    return 65536


def has_predictor(compression: Compression) -> bool:
    """Whether the predictor tag applies. Some writers set it where it does not."""
    return compression in (Compression.LZW, Compression.LZMA, Compression.ZSTANDARD, *_DEFLATES)


def expand(packed: bytes, compression: Compression, capacity: int) -> Array:
    """The bytes of a strip that should have at most `capacity` of them."""
    if compression == Compression.NONE:
        is_padded = len(packed) - capacity <= _MAX_PADDING
        return np.frombuffer(packed[:capacity] if is_padded else packed, np.uint8)
    if compression in (Compression.LZW, Compression.PACKBITS):
        kernel = _native.expand_lzw if compression == Compression.LZW else _native.expand_packbits
        out = np.empty(capacity, np.uint8)
        size = kernel(np.frombuffer(packed, np.uint8), out)
        if size < 0:
            raise DamagedError("a strip of its pixels is broken")
        return out[:size]
    is_deflate = compression in _DEFLATES
    stream = zlib.decompressobj() if is_deflate else lzma.LZMADecompressor(memlimit=_LZMA_MEMORY)
    data = stream.decompress(packed, capacity + 1)
    if not stream.eof:  # The checksum comes at the end.
        raise DamagedError("a strip of its pixels has the wrong length")
    return np.frombuffer(data, np.uint8)


def needs_libtiff(compression: Compression) -> bool:
    """Whether a strip goes to `expand_with_libtiff`, and not to `expand`."""
    return compression in (Compression.ZSTANDARD, *_FAXES)


def expand_with_libtiff(
    packed: bytes, compression: Compression, rows: int, row_bits: int, fax_options: int
) -> Array:
    """The bytes of a strip, by way of Pillow's libtiff, which is shown a file of that strip alone.

    That file is plain grey, so Pillow has no depth to drop and no tags to stumble over.
    """
    is_fax = compression in _FAXES
    if is_fax and _HOLE_IN_FAX in packed:
        raise DamagedError("a part of it is overwritten with zeros")
    bits = 1 if is_fax else 8
    tags = {
        Tag.WIDTH: row_bits if is_fax else (row_bits + 7) // 8,
        Tag.HEIGHT: rows,
        Tag.BITS_PER_SAMPLE: bits,
        Tag.COMPRESSION: compression,
        Tag.PHOTOMETRIC: 1,
        Tag.STRIP_OFFSETS: 8,
        Tag.STRIP_BYTE_COUNTS: len(packed),
    }
    if compression == Compression.FAX_3:
        tags[Tag.FAX_OPTIONS] = fax_options
    entries = [struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items()]
    header = struct.pack("<4sI", b"II*\0", 8 + len(packed))
    file = b"".join([header, packed, struct.pack("<H", len(entries)), *entries, bytes(4)])
    try:
        pixels = decode_with_pillow(file, "TIFF")
    except OSError:
        if is_fax:
            raise DamagedError("a strip of its pixels is broken") from None
        raise RefusedError(
            "cannot be decoded (it is damaged, or this build of Pillow lacks Zstandard)",
            "Copy it again from its source, or upgrade Pillow",
        ) from None
    if compression == Compression.FAX_4 and not packed.startswith(_as_fax_4(pixels)):
        raise DamagedError("a strip of its pixels is broken")
    return (np.packbits(pixels, axis=1) if is_fax else pixels).ravel()


def _as_fax_4(pixels: Array) -> bytes:
    """The pixels' code, without its end mark.

    The decoder goes on after a bad code. But there is only one way to encode an image, so sound
    data is what its pixels encode to.
    """
    file = io.BytesIO()
    Image.fromarray(pixels > 0).save(file, "TIFF", compression="group4", strip_size=2**31)
    page = Directory(file.getvalue())
    start = page.number(Tag.STRIP_OFFSETS)
    end = start + page.number(Tag.STRIP_BYTE_COUNTS) - _FAX_END_BYTES
    return file.getvalue()[start:end]


def decode_jpeg_strip(
    packed: bytes, tables: bytes, shape: tuple[int, int, int], *, is_ycbcr: bool
) -> Array:
    """(rows, columns, channels) of a strip whose shape should be at most `shape`."""
    # Only the TIFF's tags say whether the channels are YCbCr. Adobe's segment tells the decoder.
    adobe = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0" + bytes([is_ycbcr])
    tables = tables.removeprefix(START_OF_IMAGE).removesuffix(END_OF_IMAGE)
    whole = START_OF_IMAGE + adobe + tables + packed.removeprefix(START_OF_IMAGE)
    header = jpeg.read_header(whole)
    if header.width != shape[1] or header.height > shape[0]:
        raise DamagedError("a strip of its pixels has the wrong size")
    samples = jpeg.decode_channels(whole)
    if samples.shape[2] != shape[2]:
        raise DamagedError("a strip of its pixels has the wrong number of channels")
    return samples
