"""Reading image files: all of a file's pixels, or an error that names the file."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from PIL import Image, UnidentifiedImageError

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import FileError, InputError
from boxwright.media import bmp, jpeg, png, pnm, tiff, webp
from boxwright.media.bayer import bayer_pattern, demosaic
from boxwright.media.decoding import (
    FIRST_SIDEWAYS,
    DamagedError,
    Header,
    RefusedError,
    large_images_allowed,
)
from boxwright.media.file_bytes import Content, file_bytes
from boxwright.media.pixels import checked_image, encode_picture, full_scale, to_8bit
from boxwright.storage.files import MB, StrPath, read_start

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "UNREAD_IMAGE_SUFFIXES",
    "checked_image",
    "decode_image",
    "encode_picture",
    "full_scale",
    "large_images_allowed",
    "read_image",
    "read_image_bytes",
    "read_preview",
    "to_8bit",
]

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".jfif", ".jpe", ".pnm", ".pbm"),
)
# Pictures that we do not read. Sources report them, so that none is passed over in silence.
UNREAD_IMAGE_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".avif", ".jxl", ".jxr", ".wdp", ".jls", ".qoi"),
    *(".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".exr", ".hdr", ".pam", ".pfm", ".dcm", ".fits", ".tga", ".pcx", ".psd", ".ico"),
    *(".gif", ".apng", ".mpo", ".dib", ".jif", ".btf"),
)
MAX_FILE_BYTES = 4000 * MB
_LARGE_FILE_BYTES = 100 * MB

_HEADER_BYTES = 2048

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


def read_image(path: StrPath, *, bayer: str | None = None) -> Array:
    """Read all of an image file's pixels, upright and at their true depth.

    Args:
        path: a JPEG, PNG, TIFF, BMP, WebP or PNM file.
        bayer: for a raw frame from a colour camera, its pattern, such as "RGGB" or "BayerRG8".

    Returns:
        An (H, W, 3) RGB or (H, W) grey array. It is uint8, or uint16 for 9 to 16 bits.

    Raises:
        BoxwrightError: the file is missing or damaged, or has several pages.

    Notes:
        The file's first bytes decide how it is read, whatever its suffix. Alpha is dropped, a
        palette is looked up, and CMYK becomes RGB without a colour profile.

        - Fewer than 8 bits are stretched, so that white is 255.
        - 9 to 16 bits keep the file's values. A PNG that states fewer significant bits (`sBIT`)
          gives the sensor's values, as they were before the writer scaled them up.
        - Signed and wider integers become uint16 if every value fits. Otherwise they stay as they
          are, as floats do, and models refuse them.
        - A TIFF in which zero is white is inverted. One with a channel that is neither colour nor
          alpha is refused. TIFF may be uncompressed, or use LZW, Deflate, PackBits, LZMA, JPEG, fax
          or Zstandard.
        - Animations, stereo JPEG and images written one after another count as several pages. A
          photograph's own preview does not.
        - A small piece missing from a progressive JPEG may go unnoticed, and so may a changed TIFF
          tag. Padding of one repeated byte before a JPEG's end is accepted.
        - With `bayer`, each pixel's two missing colours are the means of its neighbours', without
          white balance. An image that is in colour already is refused.

        Pillow keeps only 8 bits of a 16-bit colour image, and does not apply EXIF rotation. So read
        files with this function, although models take PIL images too.

    Examples:
        >>> image = bw.read_image("good.jpg")
        >>> image.shape, image.dtype
        ((600, 960, 3), dtype('uint8'))
    """
    return decode_image(read_image_bytes(path), path, bayer=bayer)


def read_image_bytes(path: StrPath) -> bytes:
    """The whole file, to hash and to decode. An image over the limit is refused from its header."""
    with file_bytes(path) as content:
        try:
            read_header(content, path)
        except FileError as error:
            # A damaged file still gets a hash for its record, unless it is too large to bother.
            if isinstance(error, TooManyPixelsError) or len(content) > _LARGE_FILE_BYTES:
                raise
        if len(content) > MAX_FILE_BYTES:
            raise FileError(
                path, f"is over the limit of {MAX_FILE_BYTES // MB:,} MB", "Cut it into parts"
            )
        try:
            return content[:]
        except MemoryError:
            raise FileError(path, "does not fit in memory", "Cut it into parts") from None


def decode_image(content: bytes, path: StrPath, *, bayer: str | None = None) -> Array:
    """As `read_image`, from the bytes of the file at `path`, which only errors mention."""
    pattern = None if bayer is None else bayer_pattern(bayer)
    pixels, orientation = decode_as_stored(content, path)
    if pattern is not None:
        # The pattern is the sensor's, so it applies before the image is turned.
        try:
            pixels = demosaic(pixels, pattern)
        except InputError as error:
            cure = "Save the camera's raw frames, or state no Bayer pattern"
            raise FileError(path, str(error), cure) from None
    return upright(pixels, orientation)


def read_preview(path: StrPath, longest_side: int) -> Image.Image:
    """An upright 8-bit picture of at most that size. It refuses what `read_image` refuses."""
    pixels, orientation = decode_as_stored(read_image_bytes(path), path, longest_side)
    with large_images_allowed:
        preview = Image.fromarray(upright(to_8bit(pixels), orientation))
        preview.thumbnail((longest_side, longest_side))
    return preview


def image_size(path: StrPath) -> tuple[int, int]:
    """Read an image's width and height from its header, after any EXIF rotation.

    Sizes are most of the time that it takes to load a dataset, so a kernel reads those of plain
    JPEG and PNG files.
    """
    size = _native.plain_image_size(read_start(path, _HEADER_BYTES))
    if 0 < size[0] * size[1] <= MAX_PIXELS:
        return size
    with file_bytes(path) as content:
        return read_header(content, path).upright_wh


def plain_image_sizes(paths: list[str]) -> Array:
    """Rows of width and height, read on several threads.

    A file that is not a plain JPEG or PNG gets zeros: `image_size` reads it, or says what is wrong.
    """
    sizes = np.empty((len(paths), 2), np.int64)
    _native.plain_image_sizes(paths, sizes)
    pixels = sizes.prod(axis=1, dtype=float)
    sizes[(pixels == 0) | (pixels > MAX_PIXELS)] = 0
    return sizes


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
