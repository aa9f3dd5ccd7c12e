"""Text as small tiles of pixels, kept for reuse, since labels repeat from frame to frame."""

import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from boxwright.arrays import Array
from boxwright.drawing.fonts import font_runs, printable

Color = tuple[int, int, int]

_LONGEST_LABEL = 60


@lru_cache(maxsize=8192)
def label_tile(text: str, size: int, background: Color, bgr: bool = False) -> Array:
    """`text`, `size` pixels high, in black or white on a colour. The array is read-only."""
    runs = [
        (piece, _font(file, size)) for piece, file in font_runs(printable(text, _LONGEST_LABEL))
    ]
    widths = [font.getlength(piece) for piece, font in runs]
    margin = max(size // 6, 2)
    tile = Image.new("RGB", (math.ceil(sum(widths)) + 2 * margin, round(size * 1.35)), background)
    is_light = np.dot(background, (0.299, 0.587, 0.114)) > 150
    pen, x = ImageDraw.Draw(tile), float(margin)
    for (piece, font), width in zip(runs, widths, strict=True):
        pen.text((x, round(size * 1.02)), piece, "black" if is_light else "white", font, "ls")
        x += width
    pixels = np.ascontiguousarray(np.asarray(tile)[:, :, :: -1 if bgr else 1])
    pixels.flags.writeable = False
    return pixels


@lru_cache(maxsize=64)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
