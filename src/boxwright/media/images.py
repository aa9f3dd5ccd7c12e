"""Reading image files. The rest of Boxwright imports what it needs for images from here."""

from PIL import Image

from boxwright.arrays import Array
from boxwright.errors import FileError, InputError
from boxwright.media.bayer import bayer_pattern, demosaic
from boxwright.media.decoders.pillow import large_images_allowed
from boxwright.media.decoding import (
    MAX_PIXELS,
    TooManyPixelsError,
    decode_as_stored,
    read_header,
    upright,
)
from boxwright.media.file_bytes import file_bytes
from boxwright.media.pixels import checked_image, encode_picture, full_scale, to_8bit
from boxwright.storage.files import MB, StrPath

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


def read_image(path: StrPath, *, bayer: str | None = None) -> Array:
    """Read all of an image file's pixels, upright and at their true depth.

    Args:
        path: a JPEG, PNG, TIFF, BMP, WebP or PNM file.
        bayer: for a raw frame from a colour camera, its pattern, such as "RGGB" or "BayerRG8".

    Returns:
        An (H, W, 3) RGB or (H, W) grey array. It is uint8, or uint16 for 9 to 16 bits.

    Raises:
        BoxwrightError: the file is missing or damaged, or has several pages.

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
