"""Pixels from Pillow, for the images that it reads in full."""

import io
import threading

import numpy as np
from PIL import Image

from boxwright.arrays import Array
from boxwright.media.decoders.samples import narrowed

_GREY_MODES = ("1", "L", "LA", "La")


class _PillowLimitLifted:
    """Pillow's own size limit is a global, and under a line-scan frame. Ours applies instead."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._saved: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved = Image.MAX_IMAGE_PIXELS
                Image.MAX_IMAGE_PIXELS = None
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS = self._saved


large_images_allowed = _PillowLimitLifted()


def decode_with_pillow(content: bytes, format_name: str) -> Array:
    """The pixels of a file, which only Pillow's decoder of that one format gets to see."""
    with large_images_allowed, Image.open(io.BytesIO(content), formats=[format_name]) as image:
        return pixels_of(image)


def pixels_of(image: Image.Image) -> Array:
    """(H, W) grey or (H, W, 3) RGB, without alpha. Grey of more than 8 bits keeps its values."""
    if image.mode == "F":
        return np.array(image)
    if image.mode.startswith("I"):
        return narrowed(np.asarray(image))
    # Pillow has no direct way from these modes, or warns about their transparency on it.
    if image.mode in ("P", "PA", "RGBa"):
        image = image.convert("RGBA")
    elif image.mode == "La":
        image = image.convert("LA")
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def pixels_of_samples(samples: Array, mode: str) -> Array:
    """RGB from (H, W, channels) bytes in another of Pillow's colour spaces."""
    return pixels_of(Image.frombytes(mode, (samples.shape[1], samples.shape[0]), samples.tobytes()))
