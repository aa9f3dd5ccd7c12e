"""Every part bad, ten a second, on frames of 5 and 20 MP: no original may be lost.

The detector costs nothing, so the keeping is all the load. Parts that come while the station is not
ready are held back, as a PLC would hold them. A minute of 20 MP colour needs 36 GB of disk.
"""

import argparse
import logging
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks.resources import process_status
from boxwright.station.errors import BusyError, NotReadyError

HEADING = (
    "| Frames | Parts taken | Held back | Originals lost | Most memory | Time to stop |\n"
    "|-|-|-|-|-|-|"
)

SHAPES = {"5 MP": (2048, 2448), "20 MP": (3648, 5472)}
# Channels, bits, and the recipe's [model].
KINDS = {
    "grey": ((), 8, ""),
    "Bayer": ((), 8, 'bayer = "RGGB"'),
    "12-bit": ((), 12, "bits = 12"),
    "colour": ((3,), 8, ""),
}
SECONDS_BETWEEN_PARTS = 0.1

SETTINGS = 'version = 1\noutput = "out"\njobs = [{ number = 1, recipe = "r.toml" }]\n'
RECIPE = 'version = 1\nunguarded = ["image"]\nthreshold = 0.5\n[model]\n'


def find_defect(image):
    return bw.Detections([[60, 60, 160, 160]], [0], [0.9], data={"class_name": ["pit"]})


def rows(seconds=60):
    logging.getLogger("boxwright").setLevel(logging.ERROR)
    for size, shape in SHAPES.items():
        for kind, (channels, bits, model) in KINDS.items():
            dtype = np.uint8 if bits == 8 else np.uint16
            frame = np.random.default_rng(0).integers(0, 2 ** (bits - 5), shape + channels, dtype)
            with tempfile.TemporaryDirectory() as name:
                (Path(name) / "station.toml").write_text(SETTINGS)
                (Path(name) / "r.toml").write_text(RECIPE + model)
                yield f"| {size} {kind} | {_run(Path(name), frame, seconds)} |"


def _run(folder, frame, seconds):
    futures, memory, parts = [], 0, round(seconds / SECONDS_BETWEEN_PARTS)
    with bw.Station(folder / "station.toml", models={1: find_defect}) as station:
        started = time.monotonic()
        for number in range(parts):
            time.sleep(max(started + number * SECONDS_BETWEEN_PARTS - time.monotonic(), 0))
            frame.reshape(-1)[:2] = divmod(number, 256)
            with suppress(NotReadyError, BusyError):
                futures.append(station.submit(frame))
            memory = max(memory, process_status("VmRSS"))
        assert not any(future.result().passed for future in futures)
        stopped = time.monotonic()
    closing = time.monotonic() - stopped
    lost = len(futures) - bw.verify_records(folder / "out").originals["whole"]
    return (
        f"{len(futures)} | {parts - len(futures)} | {lost}{' **missed**' if lost else ''} "
        f"| {memory:,.0f} MB | {closing:.0f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60, help="how long each case runs")
    print(HEADING)
    for row in rows(**vars(parser.parse_args())):
        print(row, flush=True)
