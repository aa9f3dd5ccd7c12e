"""A station whose toy model scores each spot by its brightness, for drafts and versions."""

import hashlib
import math
import struct
from contextlib import contextmanager

import numpy as np
from station_bench import write_station
from waiting import WAIT

import boxwright as bw
from boxwright.media.png import encode_png

KEEP_ALL = "[originals]\npass_share = 1\n[alarms]\nfails_in_a_row = 0\n"


def spots(*scored):
    """A frame in which the spot finder sees about this score in each (column, row, score)."""
    image = np.zeros((64, 64), np.uint8)
    for column, row, score in scored:
        level = round(255 * (15 + math.log(score / (1 - score))) / 20)
        image[16 * row + 4 : 16 * row + 12, 16 * column + 4 : 16 * column + 12] = level
    return image


def write_blind_weights(folder):
    """Overwrite the spot finder with one that finds nothing."""
    values = np.array([0, 0, 0, 0, -40, 9, 0, 0, 0, 0, 20, 0], "<f4")
    (folder / "spots.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + values.tobytes())


def bad_reference(folder, image, name="bad.png"):
    """Write an image, and return the recipe's table that makes it a bad reference part."""
    content = encode_png(image)
    (folder / name).write_bytes(content)
    sha256 = hashlib.sha256(content).hexdigest()
    images = f'images = [{{ file = "{name}", sha256 = "{sha256}" }}]'
    return f'\n[[reference_parts]]\nverdict = "FAIL"\n{images}\n'


@contextmanager
def running(folder, tables="", *, models=None, cameras=(), **options):
    """Start a station that keeps every image. Its files are written unless they are there."""
    file = folder / "station.toml"
    if not file.exists():
        write_station(folder, KEEP_ALL + tables, cameras="", **options)
    with bw.Station(file, models=models, cameras=cameras) as station:
        yield station


def judged(station, *scored):
    return station.submit(spots(*scored)).result(WAIT)
