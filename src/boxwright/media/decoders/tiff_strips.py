"""A TIFF page's samples, put together from its strips or tiles. Each must be there, and whole."""

import itertools
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.media.decoders.header import DamagedError, UnsupportedError
from boxwright.media.decoders.pillow import pixels_of_samples
from boxwright.media.decoders.samples import packed_size, unpack_rows
from boxwright.media.decoders.tags import Directory, Tag
from boxwright.media.decoders.tiff_compression import (
    Compression,
    best_ratio,
    decode_jpeg_strip,
    expand,
    expand_with_libtiff,
    has_predictor,
    needs_libtiff,
)

_SAMPLE_KINDS = {1: "u", 2: "i", 3: "f", 4: "u"}
_NO_PREDICTOR, _DIFFERENCES, _BYTE_DIFFERENCES = 1, 2, 3
_SEPARATE_PLANES = 2
_LOW_BIT_FIRST = 2
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_MAX_CHANNELS = 8
# A tile may be larger than a small image, but no writer makes it larger than this.
_MAX_TILE_SIDE = 4096


class Photometric(IntEnum):
    """What the channels stand for."""

    WHITE_IS_ZERO = 0
    BLACK_IS_ZERO = 1
    RGB = 2
    PALETTE = 3
    CMYK = 5
    YCBCR = 6
    LAB = 8


class _Layout(NamedTuple):
    """How a page is cut up and stored. A strip is a tile as wide as the image."""

    shape: tuple[int, int, int]
    tile_shape: tuple[int, int, int]
    is_tiled: bool
    bits: int
    dtype: np.dtype[np.generic]
    compression: Compression
    predictor: int
    is_low_bit_first: bool
    fax_options: int

    @property
    def row_bytes(self) -> int:
        return packed_size(self.tile_shape[1] * self.tile_shape[2], self.bits)


def read_samples(content: bytes, page: Directory) -> Array:
    """(H, W, channels) in the machine's byte order. YCbCr comes as RGB."""
    layout = _read_layout(page)
    height, width, channels = layout.shape
    tile_height, tile_width, tile_channels = layout.tile_shape
    planes = range(0, channels, tile_channels)
    tops = range(0, height, tile_height)
    lefts = range(0, width, tile_width)
    places = _places(content, page, layout, len(planes) * len(tops) * len(lefts))

    is_ycbcr = page.number(Tag.PHOTOMETRIC) == Photometric.YCBCR
    if is_ycbcr and (layout.bits != 8 or tile_channels != 3):
        raise UnsupportedError("YCbCr that is not three interleaved channels of 8 bits")
    stays_ycbcr = is_ycbcr and layout.compression != Compression.JPEG
    if stays_ycbcr and page.numbers(Tag.CHROMA_SUBSAMPLING) != [1, 1]:
        raise UnsupportedError("subsampled YCbCr without JPEG compression")

    samples = np.empty(layout.shape, layout.dtype.newbyteorder("="))
    corners = itertools.product(planes, tops, lefts)
    for (plane, top, left), place in zip(corners, places, strict=True):
        part = samples[top:, left:, plane:][:tile_height, :tile_width, :tile_channels]
        if layout.compression == Compression.JPEG:
            tile = decode_jpeg_strip(
                content[place], page.raw(Tag.JPEG_TABLES), layout.tile_shape, is_ycbcr=is_ycbcr
            )
        else:
            tile = _decode_tile(content[place], layout, len(part))
        if len(tile) < len(part):
            raise DamagedError("a strip of its pixels is cut short")
        part[:] = tile[: part.shape[0], : part.shape[1]]
    return pixels_of_samples(samples, "YCbCr") if stays_ycbcr else samples


def _read_layout(page: Directory) -> _Layout:
    width, height = page.number(Tag.WIDTH), page.number(Tag.HEIGHT)
    channels = page.number(Tag.SAMPLES_PER_PIXEL, 1)
    if not 0 < channels <= _MAX_CHANNELS:
        raise UnsupportedError(f"an image with {channels} separate channels")
    is_planar = page.number(Tag.PLANAR_CONFIGURATION, 1) == _SEPARATE_PLANES
    is_tiled = Tag.TILE_WIDTH in page
    if is_tiled:
        tile_height, tile_width = page.number(Tag.TILE_HEIGHT), page.number(Tag.TILE_WIDTH)
    else:
        tile_height, tile_width = min(page.number(Tag.ROWS_PER_STRIP, height), height), width
    if not (
        0 < tile_height <= max(2 * height, _MAX_TILE_SIDE)
        and 0 < tile_width <= max(2 * width, _MAX_TILE_SIDE)
    ):
        raise DamagedError("its strips or tiles have an impossible size")

    compression_number = page.number(Tag.COMPRESSION, Compression.NONE)
    if compression_number not in list(Compression):
        raise UnsupportedError(f"TIFF compression {compression_number}")
    compression = Compression(compression_number)
    bits = page.number(Tag.BITS_PER_SAMPLE, 1)
    if compression == Compression.JPEG and bits != 8:
        raise UnsupportedError(f"JPEG of {bits} bits")
    predictor = page.number(Tag.PREDICTOR, _NO_PREDICTOR)
    if not has_predictor(compression):
        predictor = _NO_PREDICTOR
    if predictor != _NO_PREDICTOR and (
        predictor not in (_DIFFERENCES, _BYTE_DIFFERENCES) or bits % 8
    ):
        raise UnsupportedError(f"TIFF predictor {predictor} on {bits} bits")
    return _Layout(
        shape=(height, width, channels),
        tile_shape=(tile_height, tile_width, 1 if is_planar else channels),
        is_tiled=is_tiled,
        bits=bits,
        dtype=_sample_type(page, bits),
        compression=compression,
        predictor=predictor,
        is_low_bit_first=page.number(Tag.FILL_ORDER, 1) == _LOW_BIT_FIRST,
        fax_options=page.number(Tag.FAX_OPTIONS, 0),
    )


def _sample_type(page: Directory, bits: int) -> np.dtype[np.generic]:
    sample_format = page.number(Tag.SAMPLE_FORMAT, 1)
    kind = _SAMPLE_KINDS.get(sample_format)
    if kind == "u" and 0 < bits < 16:
        return np.dtype(np.uint8 if bits <= 8 else np.uint16)
    if kind is None or bits not in (8, 16, 32, 64) or (kind, bits) == ("f", 8):
        raise UnsupportedError(f"TIFF sample format {sample_format} of {bits} bits")
    return np.dtype(f"{page.byte_order}{kind}{bits // 8}")


def _places(content: bytes, page: Directory, layout: _Layout, count: int) -> list[slice]:
    """Where each of the `count` strips or tiles lies in the file."""
    offsets = page.numbers(Tag.TILE_OFFSETS) or page.numbers(Tag.STRIP_OFFSETS)
    sizes = page.numbers(Tag.TILE_BYTE_COUNTS) or page.numbers(Tag.STRIP_BYTE_COUNTS)
    if not any(sizes) and count == 1 and layout.compression == Compression.NONE:
        sizes = [layout.tile_shape[0] * layout.row_bytes]  # Simple writers leave it out.
    if not len(offsets) == len(sizes) == count:
        raise DamagedError("its list of strips does not fit its size")
    if not all(offsets) or not all(sizes):
        raise DamagedError("a strip of its pixels was never written")
    places = [slice(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True)]
    if max(place.stop for place in places) > len(content):
        raise DamagedError()
    height, width, channels = layout.shape
    needed = packed_size(height * width * channels, layout.bits)
    if needed > min(sum(sizes), len(content)) * best_ratio(layout.compression):
        raise DamagedError("it has too little data for its size")
    if sum(sizes) > 2 * len(content):
        raise DamagedError("its strips overlap")
    return places


def _decode_tile(packed: bytes, layout: _Layout, rows_needed: int) -> Array:
    """(rows, columns, channels). The last strip may be short, or be padded to the others' size."""
    tile_height, tile_width, channels = layout.tile_shape
    if layout.is_low_bit_first:
        packed = packed.translate(_REVERSED_BITS)
    if needs_libtiff(layout.compression):
        stored_rows = tile_height if layout.is_tiled else rows_needed
        row_bits = tile_width * channels * layout.bits
        data = expand_with_libtiff(
            packed, layout.compression, stored_rows, row_bits, layout.fax_options
        )
    else:
        data = expand(packed, layout.compression, tile_height * layout.row_bytes)
    if len(data) not in (rows_needed * layout.row_bytes, tile_height * layout.row_bytes):
        raise DamagedError("a strip of its pixels has the wrong length")
    rows = data.reshape(-1, layout.row_bytes)
    shape = len(rows), tile_width, channels

    if layout.bits % 8:
        return unpack_rows(rows, layout.bits, tile_width * channels).reshape(shape)
    if layout.predictor == _BYTE_DIFFERENCES:
        # A row holds differences of all the first bytes of its samples, then of the second bytes.
        summed = rows.reshape(len(rows), -1, channels).cumsum(axis=1, dtype=np.uint8)
        by_sample = summed.reshape(len(rows), layout.dtype.itemsize, -1).transpose(0, 2, 1)
        return np.ascontiguousarray(by_sample).view(layout.dtype.newbyteorder(">")).reshape(shape)
    if layout.predictor == _DIFFERENCES:
        unsigned = np.dtype(f"u{layout.dtype.itemsize}")
        differences = rows.view(unsigned.newbyteorder(layout.dtype.byteorder)).reshape(shape)
        return differences.cumsum(axis=1, dtype=unsigned).view(layout.dtype.newbyteorder("="))
    return rows.view(layout.dtype).reshape(shape)
