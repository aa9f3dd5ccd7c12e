"""The one way from a file's bytes to its pixels: all of them, or an error that names the file."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from PIL import UnidentifiedImageError

from boxwright.arrays import Array
from boxwright.errors import FileError
from boxwright.media.decoders import bmp, jpeg, png, pnm, tiff, webp
from boxwright.media.decoders.header import FIRST_SIDEWAYS, DamagedError, Header, RefusedError
from boxwright.media.file_bytes import Content
from boxwright.storage.files import StrPath

# Five times a 16384 x 12000 line-scan frame.
MAX_PIXELS = 1_000_000_000


class _Decoder(Protocol):
    def read_header(self, content: Content) -> Header: ...
    def decode(self, content: bytes) -> Array: ...


# A file's first bytes choose its decoder, whatever the file is named.
_DECODERS: tuple[tuple[bytes | tuple[bytes, ...], _Decoder], ...] = (
    (jpeg.SIGNATURE, jpeg),
    (png.SIGNATURE, png),
    (tiff.SIGNATURES, tiff),
    (bmp.SIGNATURE, bmp),
    (pnm.SIGNATURES, pnm),
    (webp.SIGNATURE, webp),
)
# The EXIF orientations that reverse the rows, and the columns, after any swap of the two.
_ROWS_REVERSED = (3, 4, 7, 8)
_COLUMNS_REVERSED = (2, 3, 6, 7)


class TooManyPixelsError(FileError):
    """The header states a size over the limit."""


def read_header(content: Content, path: StrPath) -> Header:
    """The size and the orientation of an image that is within the limit."""
    with _errors_naming(path):
        header = _decoder_for(content).read_header(content)
        if header.width <= 0 or header.height <= 0:
            raise DamagedError(f"its size is {header.width}x{header.height}")
    if header.width * header.height > MAX_PIXELS:
        raise TooManyPixelsError(
            path,
            f"is {header.width}x{header.height}, over the limit of {MAX_PIXELS:,} pixels",
            "Cut it into parts",
        )
    return header


def decode_as_stored(
    content: bytes, path: StrPath, longest_side: int | None = None
) -> tuple[Array, int]:
    """The pixels and their orientation. With `longest_side`, a JPEG may come smaller but sooner."""
    header = read_header(content, path)
    with _errors_naming(path):
        decoder = _decoder_for(content)
        if longest_side and content.startswith(jpeg.SIGNATURE):
            pixels = jpeg.decode(content, longest_side)
        else:
            pixels = decoder.decode(content)
            if pixels.shape[:2] != (header.height, header.width):
                raise DamagedError("its pixels do not have the size that its header says")
    return pixels, header.orientation


def _decoder_for(content: Content) -> _Decoder:
    start = content[:8]
    for signature, decoder in _DECODERS:
        if start.startswith(signature):
            return decoder
    if not start:
        raise DamagedError("it is empty")
    raise RefusedError(
        "cannot be decoded (not an image in JPEG, PNG, TIFF, BMP, WebP or PNM format)",
        "Copy it again from its source, or save it as PNG",
    )


def upright(pixels: Array, orientation: int) -> Array:
    """The pixels turned as an EXIF orientation says, in a contiguous array that may be changed."""
    if orientation >= FIRST_SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _ROWS_REVERSED:
        pixels = pixels[::-1]
    if orientation in _COLUMNS_REVERSED:
        pixels = pixels[:, ::-1]
    return np.require(pixels, requirements=["C", "W"])


@contextmanager
def _errors_naming(path: StrPath) -> Iterator[None]:
    """Libraries raise errors of every kind on a broken file, and none of them may end a run."""
    try:
        yield
    except RefusedError as refusal:
        raise FileError(path, refusal.cause, refusal.cure) from None
    except MemoryError:
        raise FileError(path, "does not fit in memory", "Cut it into parts") from None
    except Exception as error:
        is_header = isinstance(error, struct.error | UnidentifiedImageError)
        damage = DamagedError("its header is broken" if is_header else str(error))
        raise FileError(path, damage.cause, damage.cure) from error
