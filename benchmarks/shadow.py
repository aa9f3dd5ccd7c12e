"""From a trigger to its result on a station with a shadow, beside the same station without."""

import itertools
import logging
import random
import tempfile
import time
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks.line_frames import MODEL, THRESHOLD, HeldFrameCamera
from benchmarks.resources import DATA, UNGUARDED
from benchmarks.timing import duration

HEADING = "| Case | With a shadow | Without | Ratio | Shed |\n|-|-|-|-|-|"

BOARDS = 100
ROUNDS = 6
PARTS_IN_A_ROUND = 25

SETTINGS = f"""\
version = 1
output = "{{output}}"
[[jobs]]
number = 1
recipe = "r.toml"
model = '{MODEL}'
{{shadow}}
[[jobs]]
number = 2
recipe = "r.toml"
model = '{MODEL}'
"""


def rows():
    if not DATA.is_dir():
        return
    logging.getLogger("boxwright").setLevel(logging.ERROR)
    files = random.Random(0).sample(sorted((DATA / "pcb").rglob("*.jpg")), BOARDS)
    boards = [bw.read_image(file).copy() for file in files]
    for pace, seconds in (("10 parts a second", 0.1), ("flat out", 0)):
        with tempfile.TemporaryDirectory() as name:
            shadowed, plain, tally = _measure(Path(name), boards, seconds)
        assert tally["compared"]
        assert not tally["disagreed"]
        for figure, share in (("median", 0.5), ("p95", 0.95)):
            ours, base = np.quantile(shadowed, share), np.quantile(plain, share)
            cells = duration(ours), duration(base), f"{ours / base:.2f}x"
            yield f"| {pace}: {figure} | {' | '.join(cells)} | {tally['shed']} of {len(shadowed)} |"


def _measure(folder, boards, seconds_between_parts):
    """The stations take turns, so a busy spell hits both."""
    (folder / "r.toml").write_text(UNGUARDED + f"threshold = {THRESHOLD}\n")
    (folder / "a.toml").write_text(SETTINGS.format(output="a", shadow="shadow = 2"))
    (folder / "b.toml").write_text(SETTINGS.format(output="b", shadow=""))
    with (
        bw.Station(
            folder / "a.toml", cameras=[HeldFrameCamera(itertools.cycle(boards))]
        ) as shadowed,
        bw.Station(folder / "b.toml", cameras=[HeldFrameCamera(itertools.cycle(boards))]) as plain,
    ):
        while shadowed.status().sections["shadow"]["state"] == "loading":
            time.sleep(0.1)
        times = {shadowed: [], plain: []}
        for _ in range(ROUNDS):
            for station, spent in times.items():
                for _ in range(PARTS_IN_A_ROUND):
                    started = time.perf_counter()
                    station.trigger().result()
                    spent.append(time.perf_counter() - started)
                    time.sleep(max(seconds_between_parts - spent[-1], 0))
                time.sleep(0.5)  # The shadow finishes, and takes nothing from the other's turn.
        return times[shadowed], times[plain], shadowed.status().sections["shadow"]
