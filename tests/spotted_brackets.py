"""The part of the line whose files are kept in `promises/stored_by_0_3`."""

import numpy as np
from PIL import Image, ImageDraw


def bracket(spot=None, *, shift=(0, 0), metal=140, belt=40, leg=50):
    """`spot` is the column and row of the spot finder's cell, and `leg` a width in pixels."""
    image = Image.new("L", (128, 128), belt)
    pen = ImageDraw.Draw(image)
    pen.rectangle((20, 20, 107, 66), metal)
    pen.rectangle((20, 20, 19 + leg, 107), metal)
    pen.ellipse((92, 24, 103, 35), belt)
    if spot:
        x, y = 32 * spot[0] + 13, 32 * spot[1] + 13
        pen.rectangle((x, y, x + 5, y + 5), 255)
    return np.asarray(image.rotate(0, translate=shift, fillcolor=belt))
