"""Decoding and encoding images."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.storage.files import MB, StrPath, read_bytes

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
# Pictures that we do not read. Sources report them, so that none is passed over in silence.
UNREAD_IMAGE_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".avif", ".jxl", ".jxr", ".wdp", ".jls", ".qoi"),
    *(".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".exr", ".hdr", ".pam", ".pfm", ".dcm", ".fits", ".tga", ".pcx", ".psd", ".ico"),
    *(".gif", ".jfif", ".jpe", ".pnm", ".pbm"),
)
MAX_FILE_BYTES = 4000 * MB
# Five times a 16384 x 12000 line-scan frame.
MAX_PIXELS = 1_000_000_000

# Only these decoders ever see a user's file, whatever it is named.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SENSOR_BITS = (8, 10, 12, 14, 16)


class _PillowLimitLifted:
    """Pillow's own size limit is a global, and under a line-scan frame. Ours applies instead."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._saved: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS = self._saved


large_images_allowed = _PillowLimitLifted()


@contextmanager
def opened(path: StrPath, content: bytes | None = None) -> Iterator[Image.Image]:
    """The image, not yet decoded. Whatever goes wrong with it becomes an error naming the file."""
    try:
        # Given a name instead of a file, Pillow maps raw TIFFs, and scrambles the rotated ones.
        with (
            large_images_allowed,
            open(path, "rb") if content is None else io.BytesIO(content) as file,
            Image.open(file, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise FileError(
                    path,
                    f"is {image.width}x{image.height}, over the limit of {MAX_PIXELS:,} pixels",
                    "Cut it into parts",
                )
            yield image
    except BoxwrightError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file") from None
    except (OSError, ValueError, SyntaxError) as error:
        detail = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise FileError(
            path, f"cannot be decoded ({detail})", "Copy it again from its source, or remove it"
        ) from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation still to be applied; 1 is upright. Pillow turns TIFFs itself."""
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    value = image.getexif().get(ExifTags.Base.Orientation)
    return int(value) if value in _TURNS else 1


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Width and height once the image is turned upright."""
    return (image.height, image.width) if orientation(image) >= 5 else image.size


def read_image(path: StrPath) -> Array:
    """Upright pixels: (H, W, 3) RGB or (H, W) grey. 16-bit grey keeps its values."""
    with opened(path) as image:
        return _pixels(image)


def read_image_bytes(path: StrPath) -> bytes:
    """The whole file, to hash and to decode. An image over the limit is refused from its header."""
    try:
        with opened(path):
            pass
    except FileError as error:
        if "over the limit" in error.cause:
            raise
    return read_bytes(path, MAX_FILE_BYTES)


def decode_image(content: bytes, path: StrPath) -> Array:
    """As `read_image`, from the bytes of `path`. Pages that would go unseen are an error."""
    with opened(path, content) as image:
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise FileError(path, "has several pages", "Save one image per file")
        return _pixels(image)


def read_preview(path: StrPath, longest_side: int) -> Image.Image:
    """An upright 8-bit picture of at most that size. JPEGs are decoded small, which is quicker."""
    with opened(path) as image:
        shrink = longest_side / max(image.size)
        image.draft(None, (max(int(image.width * shrink), 1), max(int(image.height * shrink), 1)))
        preview = Image.fromarray(to_8bit(_pixels(image)))
        preview.thumbnail((longest_side, longest_side))
        return preview


def _pixels(image: Image.Image) -> Array:
    turn = _TURNS.get(orientation(image))
    if turn is not None:
        image = image.transpose(turn)
    if image.mode.startswith("I") or image.mode == "F":
        pixels = np.array(image)
        fits = image.mode != "F" and pixels.min() >= 0 and pixels.max() <= 65535
        return pixels.astype(np.uint16, copy=False) if fits else pixels
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.mode == "P":
        image = image.convert("RGBA")
    return np.array(image if image.mode == mode else image.convert(mode))


def full_scale(pixels: Array) -> int:
    """The value that stands for white: that of the least sensor depth which holds the pixels."""
    if pixels.dtype == np.uint8:
        return 255
    brightest = int(pixels.max(initial=0))
    return next(2**bits - 1 for bits in _SENSOR_BITS if brightest < 2**bits)


def to_8bit(pixels: Array) -> Array:
    """Pixels for a screen. 16-bit is scaled by `full_scale`, other types by their own range."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        white = full_scale(pixels)
        return np.round(np.arange(white + 1) * (255 / white)).astype(np.uint8)[pixels]
    values = np.nan_to_num(pixels.astype(np.float32))
    values -= values.min()
    return np.round(values * (255 / (values.max() or 1))).astype(np.uint8)


def checked_image(image: Array) -> Array:
    """`image` as (H, W) or (H, W, 3)."""
    pixels = np.asarray(image)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(f"an image must have shape (H, W) or (H, W, 3), not {pixels.shape}")
    return pixels


def encode_picture(picture: Array | Image.Image, quality: int = 90) -> tuple[bytes, str]:
    """A picture's bytes and file suffix: JPEG, or PNG for sides too long for JPEG."""
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    buffer = io.BytesIO()
    if max(image.size) > 65500:
        image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue(), ".png"
    # Full colour resolution keeps thin coloured lines crisp.
    image.save(buffer, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2)
    return buffer.getvalue(), ".jpg"
