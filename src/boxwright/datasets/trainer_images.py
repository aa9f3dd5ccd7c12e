"""Which image files Darknet and Ultralytics read as Boxwright does.

Both skip some types of file, and both keep only the high byte of a 16-bit value. They would
learn a 12-bit frame as nearly black, while Boxwright feeds it to the trained model at full
brightness.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, FileError
from boxwright.media.images import full_scale, read_image
from boxwright.progress import Progress
from boxwright.storage.files import read_start
from boxwright.threads import map_ahead

Trainer = Literal["darknet", "ultralytics"]

READABLE_SUFFIXES = {
    "darknet": (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".tiff"),
    "ultralytics": (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"),
}

_SUFFIX_BY_FIRST_BYTES = {
    b"\xff\xd8": ".jpg",
    b"\x89PNG": ".png",
    b"BM": ".bmp",
    b"II": ".tiff",
    b"MM": ".tiff",
    b"RIFF": ".webp",
    b"P6": ".ppm",
}
_ALWAYS_8_BITS = (".jpg", ".bmp", ".webp")
_HEADER_BYTES = 32
_PNG_DEPTH_AT = 24


@dataclass(frozen=True)
class Depths:
    """The images that have more than 8 bits, each with the least sensor depth that holds it."""

    bits_by_path: dict[str, int]

    @property
    def bits(self) -> int | None:
        """The one depth that holds them all. Judged alone, a dark frame would be brightened."""
        return max(self.bits_by_path.values(), default=None)


def readable_suffix(path: str, trainer: str) -> str | None:
    """Return a suffix under which the trainer reads the file, or None if it must be converted."""
    readable = READABLE_SUFFIXES[trainer]
    true_suffix = _true_suffix(read_start(path, _HEADER_BYTES))
    if true_suffix not in readable:
        return None
    own_suffix = os.path.splitext(path)[1].lower()
    return own_suffix if own_suffix in readable else true_suffix


def measure_depths(paths: Iterable[str], progress: Progress) -> Depths:
    """Decode the images that may have more than 8 bits. Those that cannot be read are skipped."""
    suspects = [path for path in dict.fromkeys(paths) if may_be_deep(path)]
    measured = progress(map_ahead(_least_bits, suspects), "Measuring depth", len(suspects))
    return Depths({path: bits for path, bits in zip(suspects, measured, strict=True) if bits})


def may_be_deep(path: str) -> bool:
    """Return False if the file's first bytes show that it has 8 bits, or it is not there."""
    try:
        header = read_start(path, _HEADER_BYTES)
    except BoxwrightError:
        return False
    suffix = _true_suffix(header)
    if suffix == ".png":
        return header[_PNG_DEPTH_AT : _PNG_DEPTH_AT + 1] == bytes([16])
    return suffix not in _ALWAYS_8_BITS


def scaled_to_8_bits(pixels: Array, bits: int, path: str) -> Array:
    """Scale 16-bit pixels as they are scaled for a model: `2**bits - 1` becomes white."""
    white = 2**bits - 1
    if pixels.max() > white:
        cause = f"has values up to {pixels.max()}, so it has more than {bits} bits"
        raise FileError(path, cause, "Give the camera's depth with --bits")
    levels = np.round(np.arange(white + 1) * (255 / white)).astype(np.uint8)
    return levels[pixels]


def _true_suffix(header: bytes) -> str:
    """The suffix that fits a file's content, or "" for a type that neither trainer reads."""
    for first_bytes, suffix in _SUFFIX_BY_FIRST_BYTES.items():
        if header.startswith(first_bytes):
            return suffix
    return ""


def _least_bits(path: str) -> int | None:
    try:
        pixels = read_image(path)
    except BoxwrightError:
        return None
    if pixels.dtype == np.uint8:
        return None
    if pixels.dtype != np.uint16:
        return 8 * pixels.dtype.itemsize
    return full_scale(pixels).bit_length()
