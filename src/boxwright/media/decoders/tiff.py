"""TIFF: which of its directories is the image, and what that image's samples mean."""

import re

import numpy as np

from boxwright.arrays import Array
from boxwright.media.decoders.header import (
    DamagedError,
    Header,
    SeveralPagesError,
    UnsupportedError,
)
from boxwright.media.decoders.pillow import pixels_of_samples
from boxwright.media.decoders.samples import (
    look_up_colours,
    narrowed,
    rgb_from_cmyk,
    stretch_to_8bit,
    without_alpha,
)
from boxwright.media.decoders.tags import Directory, Tag
from boxwright.media.decoders.tiff_strips import Photometric, read_samples
from boxwright.media.file_bytes import Content

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_COLOUR_CHANNELS = {
    Photometric.WHITE_IS_ZERO: 1,
    Photometric.BLACK_IS_ZERO: 1,
    Photometric.RGB: 3,
    Photometric.PALETTE: 1,
    Photometric.CMYK: 4,
    Photometric.YCBCR: 3,
    Photometric.LAB: 3,
}
# The bits of a subfile type that mark a smaller copy and a mask, and the old tag's smaller copy.
_COPY_OR_MASK, _OLD_COPY = 0b101, 2
_UNSPECIFIED, _MULTIPLIED_ALPHA = 0, 1
# A pyramid of smaller copies, each with a mask, has a few dozen.
_MAX_DIRECTORIES = 100
# ImageJ and tifffile can write a stack as one directory, and say so only in its description.
_STACK = re.compile(rb'^ImageJ=.*\nimages=(?!1\n)\d|^\{.*"truncated": true', re.DOTALL)


def read_header(content: Content) -> Header:
    """The size and the orientation of the first page."""
    page = Directory(content)
    if not _is_page(page):
        page = _pages(content)[0]
    return Header(page.number(Tag.WIDTH), page.number(Tag.HEIGHT), page.orientation())


def decode(content: bytes) -> Array:
    """Grey or RGB pixels in which more light is a higher value, at the depth of the file."""
    page, *other_pages = _pages(content)
    if other_pages or _is_stack(page):
        raise SeveralPagesError
    if page.has_contradiction:
        raise DamagedError("its tags contradict each other")
    if Tag.DNG_VERSION in page:
        raise UnsupportedError("a camera's raw DNG file")
    photometric = page.number(Tag.PHOTOMETRIC)
    if photometric not in _COLOUR_CHANNELS or page.number(Tag.INK_SET, 1) != 1:
        raise UnsupportedError(f"TIFF with photometric interpretation {photometric}")

    samples = read_samples(content, page)
    colours = _colour_channels(samples, page, _COLOUR_CHANNELS[Photometric(photometric)])
    if photometric == Photometric.PALETTE:
        return look_up_colours(colours[:, :, 0], _palette(page))
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return _from_unsigned(colours, page)
    if photometric not in (Photometric.BLACK_IS_ZERO, Photometric.RGB):
        raise UnsupportedError("TIFF with signed or 32-bit samples that are not plain grey or RGB")
    pixels = without_alpha(colours)
    if pixels.dtype.kind == "f":
        return pixels.astype(np.promote_types(pixels.dtype, np.float32), copy=False)
    return narrowed(pixels)


def _pages(content: Content) -> list[Directory]:
    """The first two directories that are images in their own right, or the only one."""
    pages: list[Directory] = []
    waiting: list[int | None] = [None]
    for _ in range(_MAX_DIRECTORIES):
        directory = Directory(content, waiting.pop())
        if _is_page(directory):
            pages.append(directory)
        waiting += directory.numbers(Tag.SUB_DIRECTORIES)
        if directory.next_offset:
            waiting.append(directory.next_offset)
        if len(pages) > 1 or not waiting:
            return pages or _lone_copy(content)
    raise DamagedError("its list of pages has no end")


def _lone_copy(content: Content) -> list[Directory]:
    """A file may hold nothing but what was once another file's smaller copy."""
    first = Directory(content)
    if first.next_offset or Tag.SUB_DIRECTORIES in first:
        raise SeveralPagesError
    return [first]


def _is_page(directory: Directory) -> bool:
    if directory.number(Tag.SUBFILE_TYPE, 1) == _OLD_COPY:
        return False
    return not directory.number(Tag.NEW_SUBFILE_TYPE, 0) & _COPY_OR_MASK


def _is_stack(page: Directory) -> bool:
    if page.number(Tag.IMAGE_DEPTH, 1) > 1 or page.length(Tag.METAMORPH_PLANES) > 1:
        return True
    return _STACK.search(page.raw(Tag.DESCRIPTION)) is not None


def _colour_channels(samples: Array, page: Directory, count: int) -> Array:
    """The first `count` channels. Alpha may be dropped, but a channel of measurements may not."""
    if samples.shape[2] < count:
        raise DamagedError("it has too few channels for its kind of colour")
    colours, extras = samples[:, :, :count], samples[:, :, count:]
    if not extras.size:
        return colours
    meanings = page.numbers(Tag.EXTRA_SAMPLES)
    is_alpha = extras.shape[2] == 1 and meanings != [_UNSPECIFIED]
    is_filler = count > 1 and (extras == extras[0, 0]).all()
    if not is_alpha and not is_filler:
        raise UnsupportedError(f"an image with {samples.shape[2]} separate channels")
    if meanings == [_MULTIPLIED_ALPHA] and samples.dtype.kind == "u" and samples.itemsize <= 2:
        white = 2 ** page.number(Tag.BITS_PER_SAMPLE) - 1
        restored = colours.astype(np.uint32) * white // np.maximum(extras, 1)
        return np.minimum(restored, white).astype(samples.dtype)
    return colours


def _from_unsigned(colours: Array, page: Directory) -> Array:
    photometric = page.number(Tag.PHOTOMETRIC)
    white = 2 ** page.number(Tag.BITS_PER_SAMPLE, 1) - 1
    if photometric == Photometric.LAB:
        if white != 255:
            raise UnsupportedError("Lab colour of other than 8 bits")
        return pixels_of_samples(colours, "LAB")
    if photometric == Photometric.WHITE_IS_ZERO:
        colours = white - colours
    elif photometric == Photometric.CMYK:
        colours = rgb_from_cmyk(colours, white)
    pixels = without_alpha(colours)
    return stretch_to_8bit(pixels, white) if white < 255 else pixels


def _palette(page: Directory) -> Array:
    """A colour map has 16 bits, but most hold 8-bit colours, in one byte or in both."""
    palette = np.array(page.numbers(Tag.COLOUR_MAP), np.uint16).reshape(3, -1).T
    high_bytes, low_bytes = np.divmod(palette, 256)
    if not high_bytes.any():
        return np.ascontiguousarray(low_bytes, np.uint8)
    if not low_bytes.any() or (low_bytes == high_bytes).all():
        return np.ascontiguousarray(high_bytes, np.uint8)
    return np.ascontiguousarray(palette)
