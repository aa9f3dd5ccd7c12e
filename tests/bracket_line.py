"""The part and the detector of the line whose files are kept in `promises/stored_by_0_2`."""

import numpy as np
from PIL import Image, ImageDraw

import boxwright as bw

BELT, METAL = 40, 190


def bracket(*, burr=0.0, shift=(0, 0)):
    """A burr is brighter than the metal, and `burr` is the score that it is found with."""
    image = Image.new("L", (160, 120), BELT)
    pen = ImageDraw.Draw(image)
    pen.polygon([(30, 25), (130, 25), (130, 60), (75, 60), (62, 95), (30, 95)], METAL)
    pen.ellipse((104, 34, 122, 52), BELT)
    if burr:
        pen.rectangle((90, 38, 95, 43), 200 + round(50 * burr))
    return np.asarray(image.rotate(0, translate=shift, fillcolor=BELT))


def find_burrs(image):
    rows, columns = np.nonzero(image > 200)
    if not len(rows):
        return bw.Detections.empty()
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    score = (int(image.max()) - 200) / 50
    return bw.Detections([box], [0], [score], data={"class_name": ["burr"]})
