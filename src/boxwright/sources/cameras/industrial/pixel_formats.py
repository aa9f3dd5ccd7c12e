"""From a camera's buffer to grey or RGB pixels, at the depth that the sensor gave."""

from typing import Literal, NamedTuple

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.bayer import bayer_pattern, demosaic
from boxwright.media.pixels import copy_as_rgb
from boxwright.sources.cameras.industrial.device import RawFrame


class PixelFormat(NamedTuple):
    """A format by the parts of its name. `p` packs the lowest bit first, and `Packed` in pairs."""

    colours: str
    bits: int
    packing: Literal["", "p", "Packed"] = ""

    @property
    def name(self) -> str:
        """The name in GenICam's convention."""
        return f"{self.colours}{self.bits}{self.packing}"

    @property
    def bayer(self) -> str | None:
        """The pattern of a Bayer format, such as RGGB."""
        return bayer_pattern(self.colours) if self.colours.startswith("Bayer") else None


def _in_a_row(
    first_code: int, colours: str, bits: int, packing: Literal["", "Packed"] = ""
) -> dict[int, PixelFormat]:
    names = enumerate(colours.split(), first_code)
    return {code: PixelFormat(name, bits, packing) for code, name in names}


_BAYER = "BayerGR BayerRG BayerGB BayerBG"
FORMATS = {
    0x01080001: PixelFormat("Mono", 8),
    0x01100003: PixelFormat("Mono", 10),
    0x01100005: PixelFormat("Mono", 12),
    0x01100025: PixelFormat("Mono", 14),
    0x01100007: PixelFormat("Mono", 16),
    0x010A0046: PixelFormat("Mono", 10, "p"),
    0x010C0047: PixelFormat("Mono", 12, "p"),
    0x010C0004: PixelFormat("Mono", 10, "Packed"),
    0x010C0006: PixelFormat("Mono", 12, "Packed"),
    **_in_a_row(0x01080008, _BAYER, 8),
    **_in_a_row(0x0110000C, _BAYER, 10),
    **_in_a_row(0x01100010, _BAYER, 12),
    **_in_a_row(0x0110002E, _BAYER, 16),
    **_in_a_row(0x010C0026, _BAYER, 10, "Packed"),
    **_in_a_row(0x010C002A, _BAYER, 12, "Packed"),
    0x010A0052: PixelFormat("BayerBG", 10, "p"),
    0x010C0053: PixelFormat("BayerBG", 12, "p"),
    0x010A0054: PixelFormat("BayerGB", 10, "p"),
    0x010C0055: PixelFormat("BayerGB", 12, "p"),
    0x010A0056: PixelFormat("BayerGR", 10, "p"),
    0x010C0057: PixelFormat("BayerGR", 12, "p"),
    0x010A0058: PixelFormat("BayerRG", 10, "p"),
    0x010C0059: PixelFormat("BayerRG", 12, "p"),
    **_in_a_row(0x02180014, "RGB BGR", 8),
    **_in_a_row(0x02200016, "RGBa BGRa", 8),
    **_in_a_row(0x02300018, "RGB BGR", 10),
    **_in_a_row(0x0230001A, "RGB BGR", 12),
    0x02300033: PixelFormat("RGB", 16),
    0x0230004B: PixelFormat("BGR", 16),
}
_BY_NAME = {known.name.upper(): known for known in FORMATS.values()}
_CHANNELS = {"RGB": 3, "BGR": 3, "RGBa": 4, "BGRa": 4}


def format_named(name: str) -> PixelFormat | None:
    """Look a format up. In older names such as RGB8Packed, the last word means nothing.

    >>> format_named("BGRA8Packed").name, format_named("Mono12Packed").bits, format_named("YUV422")
    ('BGRa8', 12, None)
    """
    spelling = name.upper()
    if spelling.startswith(("RGB", "BGR")):
        spelling = spelling.removesuffix("PACKED")
    return _BY_NAME.get(spelling)


def pixels_of(raw: RawFrame, *, develop: bool = True) -> Array:
    """Return (H, W) grey or (H, W, 3) RGB, as uint8 or uint16. Values are never scaled.

    The array is new, since the buffer is only lent. Without `develop`, a Bayer frame stays raw.
    """
    if raw.pixel_format not in FORMATS:
        raise InputError(f"its pixel format, 0x{raw.pixel_format:08X}, cannot be read")
    if raw.width < 1 or raw.height < 1:
        raise InputError("it is empty")
    layout = FORMATS[raw.pixel_format]
    samples = _samples(raw, layout)
    if layout.bits not in (8, 16) and not layout.packing and samples.max() >= 2**layout.bits:
        raise InputError(f"it has values that are too high for {layout.name}")
    if layout.colours in _CHANNELS:
        colour = samples.reshape(raw.height, raw.width, -1)
        return copy_as_rgb(colour, bgr=layout.colours[0] == "B")
    if layout.bayer and develop:
        return demosaic(samples, layout.bayer)
    return samples if layout.packing else samples.copy()


def _samples(raw: RawFrame, layout: PixelFormat) -> Array:
    """Return the samples, with a row of the array for each row of the image. It may be a view."""
    per_row = raw.width * _CHANNELS.get(layout.colours, 1)
    # Without padding, packed pixels run on from one row into the next.
    rows, count = (raw.height, per_row) if raw.padding else (1, raw.height * per_row)
    stored_bits = {"p": layout.bits, "Packed": 12, "": 8 if layout.bits == 8 else 16}
    length = (count * stored_bits[layout.packing] + 7) // 8
    stride = length + raw.padding
    needed = stride * rows - raw.padding
    if len(raw.data) < needed:
        raise InputError(f"only {len(raw.data):,} of its {needed:,} bytes came")
    if len(raw.data) > stride * rows and not raw.is_known_image:
        surplus = len(raw.data) - stride * rows
        raise InputError(f"it has {surplus:,} bytes too many, and its driver does not say where")
    stored = np.ndarray((rows, length), np.uint8, raw.data, strides=(stride, 1))
    if layout.packing:
        samples = np.empty((rows, count), np.uint16)
        _native.unpack(stored, layout.bits, layout.packing == "Packed", samples)
    else:
        samples = stored if layout.bits == 8 else stored.view("<u2")
    return np.ascontiguousarray(samples).reshape(raw.height, per_row)
