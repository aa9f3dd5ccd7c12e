"""Pixels in memory: checking them, and making them fit for a screen."""

import io

import numpy as np
from PIL import Image

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.decoding import pixels_of

_SENSOR_BITS = (8, 10, 12, 14, 16)
_LONGEST_JPEG_SIDE = 65500
# How Pillow names the stored form of 16-bit samples, in each byte order.
_DEEP_SAMPLES = (";16B", ";16L", ";16N")


def checked_image(image: Array | Image.Image) -> Array:
    """Give an array or a PIL image as (H, W) grey or (H, W, 3) RGB.

    A PIL image is taken as its file would be: a palette is looked up, alpha is dropped, and one bit
    becomes 0 or 255. It is not turned, so that boxes refer to the image that was given.

    >>> checked_image(Image.new("RGBA", (1, 1), (10, 20, 30, 0))).tolist()
    [[[10, 20, 30]]]
    """
    pixels = _from_pillow(image) if isinstance(image, Image.Image) else np.asarray(image)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(f"an image must have shape (H, W) or (H, W, 3), not {pixels.shape}")
    if not pixels.dtype.isnative:
        return pixels.astype(pixels.dtype.newbyteorder("="))
    return pixels


def copy_as_rgb(colour: Array, *, bgr: bool) -> Array:
    """Copy an image of three channels, or four with alpha, into a new RGB array.

    >>> copy_as_rgb(np.array([[[10, 20, 30, 255]]], np.uint8), bgr=True).tolist()
    [[[30, 20, 10]]]
    """
    is_plain = colour.flags.c_contiguous and colour.flags.aligned
    if (
        not is_plain
        or colour.dtype not in (np.uint8, np.uint16)
        or (colour.shape[2] == 3 and not bgr)
    ):
        return np.array(colour[:, :, 2::-1] if bgr else colour[:, :, :3], order="C")
    rgb = np.empty((*colour.shape[:2], 3), colour.dtype)
    _native.copy_as_rgb(colour, bgr, rgb)
    return rgb


def _from_pillow(image: Image.Image) -> Array:
    if _would_lose_depth(image):
        raise InputError(
            "Pillow keeps only 8 of this image's bits per channel. Read it with read_image instead"
        )
    try:
        return pixels_of(image)
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"the PIL image cannot be read: {error}") from error


def _would_lose_depth(image: Image.Image) -> bool:
    """Whether it is colour of more than 8 bits. That shows only until Pillow has loaded it."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.mode not in ("RGB", "RGBA", "CMYK"):
        return False
    decoder, _, _, arguments = tiles[0]
    if decoder in ("ppm", "ppm_plain"):
        return bool(arguments[-1] > 255)
    return any(name in str(arguments) for name in _DEEP_SAMPLES)


def full_scale(pixels: Array) -> int:
    """Guess the value that stands for white: that of the least sensor depth which holds the pixels.

    One hot pixel changes it, so no verdict may hang on the guess for a single frame.
    """
    if pixels.dtype == np.uint8:
        return 255
    brightest = int(pixels.max(initial=0))
    bits = next((bits for bits in _SENSOR_BITS if brightest < 2**bits), brightest.bit_length())
    return 2**bits - 1


def to_8bit(pixels: Array, bits: int | None = None) -> Array:
    """Scale pixels for a screen: 16-bit by `bits` or else `full_scale`, others by their range."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        white = full_scale(pixels) if bits is None else 2**bits - 1
        levels = np.round(np.arange(white + 1) * (255 / white)).astype(np.uint8)
        return levels[pixels if bits is None else np.minimum(pixels, white)]
    # Depth sensors mark what they could not measure as infinite or as not a number.
    finite = pixels[np.isfinite(pixels)]
    if not finite.size:
        return np.zeros(pixels.shape, np.uint8)
    darkest, brightest = float(finite.min()), float(finite.max())
    with np.errstate(all="ignore"):
        shares = (pixels.astype(np.float64) - darkest) / (brightest - darkest or 1)
    return np.round(np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)


def encode_picture(picture: Array | Image.Image, quality: int = 90) -> tuple[bytes, str]:
    """Give a picture's bytes and file suffix: JPEG, or PNG for sides too long for JPEG."""
    if isinstance(picture, Image.Image) and picture.mode in ("L", "RGB"):
        image = picture
    else:
        image = Image.fromarray(to_8bit(checked_image(picture)))
    buffer = io.BytesIO()
    if max(image.size) > _LONGEST_JPEG_SIDE:
        image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue(), ".png"
    # Full colour resolution keeps thin coloured lines crisp.
    image.save(buffer, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2)
    return buffer.getvalue(), ".jpg"
