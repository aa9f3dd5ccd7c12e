"""Reads Data Matrix, QR and bar codes. A wrong text is worse than none.

zxing-cpp decodes. It is shown the image, a copy with its contrast evened out, each dotted mark with
its dots grown, and each patch of bars as separate scan lines. Its readings are then compared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import zxingcpp
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from zxingcpp import BarcodeFormat

from boxwright.arrays import Array, as_numbers
from boxwright.errors import InputError, did_you_mean
from boxwright.media.pixels import checked_image
from boxwright.metrology.bars import BarPatch, bar_patches, on_white, shows_bars
from boxwright.metrology.dots import dot_grids

_MATRIX_FORMATS = {"Data Matrix": BarcodeFormat.DataMatrix, "QR Code": BarcodeFormat.QRCode}
_BAR_FORMATS = {
    "Code 128": BarcodeFormat.Code128,
    "Code 93": BarcodeFormat.Code93,
    "EAN-13": BarcodeFormat.EAN13,
    "EAN-8": BarcodeFormat.EAN8,
    "ITF-14": BarcodeFormat.ITF,
    # Left to guess the variant, the decoder turns "A+B" into "Ab", and some serial numbers into
    # the numbers of medicines.
    "Code 39": BarcodeFormat.Code39Std,
}
FORMATS = (*_MATRIX_FORMATS, *_BAR_FORMATS)
# Code 39 has no check character, so a crease or two streaks can make it another, flawless code.
DEFAULT_FORMATS = tuple(name for name in FORMATS if name != "Code 39")

# A bar code's text must come from so many scan lines, and outvote any other by this factor.
_MIN_SCAN_LINES = 3
_MIN_MAJORITY = 5

_RGB_TO_GREY = np.array([0.299, 0.587, 0.114], np.float32)
_MIN_SIDE = 8
# The evened copy of a small image is twice as large, and that of a large one is shrunk to a limit.
_MAX_ENLARGED_PIXELS = 100_000
_MAX_EVENED_PIXELS = 1_500_000
# Contrast is evened out over squares of this side, which hold several modules.
_EVENED_SIDE = 61


@dataclass(frozen=True, eq=False)
class Code:
    """A code that was read.

    Attributes:
        text: all that it holds, with any control characters. GS1 fields have no brackets.
        format: one of `FORMATS`, such as "Data Matrix" or "Code 128".
        corners: the (4, 2) x, y of its outline in the image.
    """

    text: str
    format: str
    corners: Array


def read_codes(
    image: Array | Image.Image,
    box: Sequence[float] | Array | None = None,
    *,
    formats: Sequence[str] = DEFAULT_FORMATS,
) -> list[Code]:
    """Read every code in an image: printed or dotted, dark or light, at any angle.

    Args:
        image: a grey or RGB array of any depth, or a PIL image.
        box: x1, y1, x2, y2 of the only part of the image to look in.
        formats: which of `FORMATS` to look for. The default is all but Code 39.

    Returns:
        One `Code` for each symbol, from top to bottom. A symbol whose text is in doubt is left out.

    Notes:
        A bar code counts only if three scan lines, from separate strips of the image, read the same
        text, and five times as many as read another. ITF is read only with 14 digits and the right
        check digit, since a piece of an ITF code reads as a shorter one.

        A dotted mark's dots are found at any size, a lattice is fitted to them, and each is grown
        into a square before decoding. Micro QR is read only if printed. Dots that are lit from one
        side and touch each other are often not read. In a box of more than 2.5 megapixels, dots are
        sought in a copy shrunk to that size, and bars past 6 megapixels.

        The whole box is always searched, so that a second code is seen.

    Examples:
        >>> symbol = zxingcpp.create_barcode("SN004217", BarcodeFormat.DataMatrix)
        >>> [code] = read_codes(np.asarray(symbol.to_image(scale=4)))
        >>> code.text, code.format
        ('SN004217', 'Data Matrix')
    """
    check_formats(formats)
    pixels, origin = _cropped(checked_image(image), box)
    if min(pixels.shape[:2]) < _MIN_SIDE:
        return []
    grey = _stretched_grey(pixels)
    readings: list[Code] = []
    if matrix := _Zxing.among(_MATRIX_FORMATS, formats):
        readings += _read_printed(grey, matrix)
        grey = _painted_over(grey, readings)
        readings += _read_dotted(grey, matrix)
    if linear := _Zxing.among(_BAR_FORMATS, formats):
        picture = Image.fromarray(grey)
        for patch in bar_patches(picture):
            readings += _read_bars(picture, patch, linear)
    codes = sorted(_undisputed(readings), key=lambda code: code.corners[:, 1].mean())
    return [Code(code.text, code.format, code.corners + origin) for code in codes]


def check_formats(formats: Sequence[str]) -> None:
    """Raise `InputError` unless these are one or more of `FORMATS`."""
    if isinstance(formats, str) or not formats:
        raise InputError(f"`formats` must be a list of one or more of: {', '.join(FORMATS)}")
    for name in formats:
        if name not in FORMATS:
            raise InputError(f"{name!r} is no format of code. {did_you_mean(name, list(FORMATS))}")


def _cropped(pixels: Array, box: Sequence[float] | Array | None) -> tuple[Array, Array]:
    """The pixels in the box, and the x, y at which they start."""
    if box is None:
        return pixels, np.zeros(2)
    numbers = as_numbers(box, "box")
    if numbers.shape != (4,) or (numbers[2:] <= numbers[:2]).any():
        raise InputError(f"box must be x1, y1, x2, y2, with x1 < x2 and y1 < y2, not {box!r}")
    height, width = pixels.shape[:2]
    left, top, right, bottom = np.rint(numbers.clip(0, [width, height] * 2)).astype(int)
    return pixels[top:bottom, left:right], np.array([left, top])


def _stretched_grey(pixels: Array) -> Array:
    """The brightness as float32 from 0 to 255. Lone hot or dead pixels do not set the range."""
    grey = pixels.astype(np.float32)
    if grey.ndim == 3:
        grey = np.einsum("yxc,c->yx", grey, _RGB_TO_GREY)
    if not np.isfinite(grey).all():
        raise InputError("the image holds values that are NaN or infinite")
    darkest = np.maximum(grey[1:], grey[:-1]).min()
    brightest = np.minimum(grey[1:], grey[:-1]).max()
    grey -= darkest
    grey *= 255 / (brightest - darkest) if brightest > darkest else 0
    return grey.clip(0, 255, out=grey)


@dataclass(frozen=True)
class _Zxing:
    """zxing-cpp, set to some formats."""

    names: dict[BarcodeFormat, str]

    @classmethod
    def among(cls, known: dict[str, BarcodeFormat], wanted: Sequence[str]) -> Self | None:
        names = {format: name for name, format in known.items() if name in wanted}
        return cls(names) if names else None

    def read(self, picture: Array, *, search: bool = False) -> Iterator[Code]:
        """Decode a picture with values from 0 to 255. Without `search`, it is upright and dark."""
        for found in zxingcpp.read_barcodes(
            picture.astype(np.uint8, order="C"),
            zxingcpp.BarcodeFormats(list(self.names)),
            try_rotate=search,
            try_downscale=search,
            try_invert=search,
            # The default mode adds brackets to GS1 fields, and spells out control characters.
            text_mode=zxingcpp.TextMode.Plain,
        ):
            variant = (
                BarcodeFormat.Code39Std if found.symbology == BarcodeFormat.Code39 else found.format
            )
            name = self.names.get(variant) or self.names.get(found.symbology)
            if name is None or (name == "ITF-14" and not _is_itf_14(found.text)):
                continue
            place = found.position
            points = (place.top_left, place.top_right, place.bottom_right, place.bottom_left)
            yield Code(found.text, name, np.array([(point.x, point.y) for point in points], float))


def _is_itf_14(text: str) -> bool:
    """Whether length and check digit are right. A piece of an ITF code reads as a shorter one."""
    digits = [int(digit) for digit in text]
    return len(digits) == 14 and (3 * sum(digits[::2]) + sum(digits[1::2])) % 10 == 0


def _read_printed(grey: Array, decoder: _Zxing) -> Iterator[Code]:
    yield from decoder.read(grey, search=True)
    is_small = grey.size <= _MAX_ENLARGED_PIXELS
    scale = 2 if is_small else min(np.sqrt(_MAX_EVENED_PIXELS / grey.size), 1)
    width, height = np.ceil(np.multiply(grey.shape[::-1], scale)).astype(int)
    copy = np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC))
    for code in decoder.read(_evened(copy), search=True):
        yield Code(code.text, code.format, code.corners / scale)


def _evened(grey: Array) -> Array:
    """A copy with less noise, in which a faint code in the shade is as clear as any other."""
    smooth = ndimage.uniform_filter(grey, 3)
    detail = smooth - ndimage.uniform_filter(smooth, _EVENED_SIDE)
    contrast = ndimage.uniform_filter(np.abs(detail), _EVENED_SIDE)
    # Bare noise must stay flat: the decoder would spend long tracing it.
    least_contrast = 12 * np.median(np.abs(grey - smooth)[::3, ::3]) + 1
    return (128 + 100 * detail / np.maximum(contrast, least_contrast)).clip(0, 255)


def _painted_over(grey: Array, codes: list[Code]) -> Array:
    """The image without these codes, whose modules would be tried at length as dots."""
    if not codes:
        return grey
    picture = Image.fromarray(grey).copy()
    for code in codes:
        ImageDraw.Draw(picture).polygon(code.corners.ravel().tolist(), 128)
    return np.asarray(picture)


def _read_dotted(grey: Array, decoder: _Zxing) -> Iterator[Code]:
    for grid in dot_grids(grey):
        squares = np.pad(grid.cells, 4).repeat(4, axis=0).repeat(4, axis=1)
        for code in decoder.read(255 * ~squares):
            yield Code(code.text, code.format, grid.corners)


@dataclass
class _Vote:
    """The scan lines of a patch that read one text between the same two places."""

    text: str
    format: str
    start: float
    end: float
    strips: list[int]

    def shares_bars_with(self, other: Self) -> bool:
        return self.start < other.end and other.start < self.end

    def is_outvoted(self, other: Self) -> bool:
        """Whether too many lines through the same bars read another text."""
        # The strip in which two texts meet reads as neither.
        touches = self.strips[0] <= other.strips[-1] + 2 and other.strips[0] <= self.strips[-1] + 2
        is_rival = touches and self.shares_bars_with(other) and other.text != self.text
        return is_rival and len(self.strips) < _MIN_MAJORITY * len(other.strips)


def _read_bars(grey: Image.Image, patch: BarPatch, decoder: _Zxing) -> Iterator[Code]:
    """Yield the codes on which the patch's scan lines agree."""
    votes: list[_Vote] = []
    for strip, line in enumerate(patch.scan_lines(grey)):
        for new in _read_line(line, strip, decoder):
            same = [vote for vote in votes if vote.text == new.text and vote.shares_bars_with(new)]
            if same:
                same[0].strips.append(strip)
            else:
                votes.append(new)
    for vote in votes:
        if len(vote.strips) >= _MIN_SCAN_LINES and not any(map(vote.is_outvoted, votes)):
            samples = np.array([vote.start, vote.end, vote.end, vote.start])
            strips = np.repeat([vote.strips[0], vote.strips[-1] + 1], 2)
            yield Code(vote.text, vote.format, patch.to_image(samples, strips))


def _read_line(line: Array, strip: int, decoder: _Zxing) -> Iterator[_Vote]:
    in_view = np.flatnonzero(np.isfinite(line))
    if len(in_view) < _MIN_SIDE:
        return
    for shown in (on_white(line[in_view]), on_white(-line[in_view])):
        for code in decoder.read(shown[None]):
            start, end = int(code.corners[:, 0].min()), int(code.corners[:, 0].max())
            margin = 3 + (end - start) // 50
            if _is_confirmed(code, shown[max(start - margin, 0) : end + margin]):
                yield _Vote(code.text, code.format, start + in_view[0], end + in_view[0], [strip])


def _is_confirmed(code: Code, line: Array) -> bool:
    """Whether an EAN text, written out again, has the bars that are in the line.

    Spread ink makes the decoder misread several digits on every line alike, and one such text in
    ten has the right check digit.
    """
    if not code.format.startswith("EAN"):
        return True
    symbol = zxingcpp.create_barcode(code.text, _BAR_FORMATS[code.format])
    return shows_bars(line, np.asarray(symbol.to_image(add_quiet_zones=False))[0] < 128)


def _undisputed(readings: list[Code]) -> list[Code]:
    """The first reading of each symbol. If two readings of a symbol differ, neither is believed."""
    if not readings:
        return []
    outlines = np.array([reading.corners for reading in readings])
    # A point is inside an outline if it lies on the same side of every edge.
    x, y = np.moveaxis(outlines[:, None] - outlines.mean(axis=1)[:, None], -1, 0)
    sides = x * np.roll(y, 1, axis=2) - y * np.roll(x, 1, axis=2)
    holds_centre = (sides >= 0).all(axis=2) | (sides <= 0).all(axis=2)
    _, symbols = connected_components(holds_centre, directed=False)
    codes = []
    for symbol in np.unique(symbols):
        first, *others = (readings[index] for index in np.flatnonzero(symbols == symbol))
        if all(other.text == first.text for other in others):
            codes.append(first)
    return codes
