"""Whether a running station does what `station --check` said, and loses no original meanwhile.

Each job is checked, and then run flat out, with every part bad, and at ten parts a second.
"""

import argparse
import logging
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks.line_frames import KINDS, BoardLine, HeldFrameCamera
from benchmarks.resources import DATA
from boxwright.station.errors import NotReadyError

HEADING = "| Frames | Figure | `--check` said | The station did | Ratio |\n|-|-|-|-|-|"

BAD_EVERY = 10
PARTS_IN_FLIGHT = 8


def rows(kinds=KINDS, seconds=20, keep=None):
    if not DATA.is_dir():
        return
    logging.getLogger("boxwright").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        for kind in kinds:
            yield from _rows_of(BoardLine(kind, keep or folder), seconds)


def _rows_of(line, seconds):
    def row(figure, said, did):
        return f"| {line.kind} | {figure} | {said:,.0f} | {did:,.0f} | {did / said:.2f} |"

    rate = _checked(line)
    with tempfile.TemporaryDirectory() as output, line.station(output, BAD_EVERY) as station:
        latencies = _paced(station, seconds)
        yield row("median ms, at ten a second", rate.median_ms, np.median(latencies))
        yield row("worst ms", rate.worst_ms, max(latencies))
        shown = station.headroom.read()
        yield row("parts a minute that the page shows then", rate.can_hold, shown.can_hold)
        yield row("the same, if all are bad", rate.can_hold_all_bad, shown.can_hold_all_bad)
    with tempfile.TemporaryDirectory() as output, line.station(output, 10**9) as station:
        yield row("parts a minute, flat out", rate.can_hold, _flat_out(station, seconds)[0])
        yield row("that the page shows then", rate.can_hold, station.headroom.read().can_hold)
    with tempfile.TemporaryDirectory() as output:
        with line.station(output, 1) as station:
            did, count = _flat_out(station, seconds)
        yield row("parts a minute, flat out and all bad", rate.can_hold_all_bad, did)
        assert bw.verify_records(output).originals == {"whole": count, "changed": 0, "gone": 0}


def _checked(line):
    with tempfile.TemporaryDirectory() as output:
        with line.station(Path(output), BAD_EVERY):  # This writes the station's file.
            pass
        camera = HeldFrameCamera(frame for frame, _ in line.parts(BAD_EVERY))
        findings = bw.Station(line.folder / "station.toml", cameras=[camera]).check()
    (rate,) = (finding.rate for finding in findings if finding.rate)
    return rate


def _paced(station, seconds):
    latencies = []
    for _ in range(round(seconds * 10)):
        started = time.perf_counter()
        assert station.trigger().result().verdict != "ERROR"
        latencies.append(time.perf_counter() - started)
        time.sleep(max(0.1 - latencies[-1], 0))
    return np.array(latencies[1:]) * 1000


def _flat_out(station, seconds):
    """Give the rate and the count. Time in which the station is not ready counts, as on a line."""
    (camera,), waiting = station.cameras, deque()
    started, count = time.perf_counter(), 0
    while time.perf_counter() < started + seconds:
        try:
            waiting.append(station.submit(camera.capture(0)))
            count += 1
        except NotReadyError:
            time.sleep(0.02)
        if len(waiting) == PARTS_IN_FLIGHT:
            assert waiting.popleft().result().verdict != "ERROR"
    assert all(future.result().verdict != "ERROR" for future in waiting)
    station._ledger.recorder.originals.wait_until_flushed()
    return 60 * count / (time.perf_counter() - started), count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seconds", type=float, default=20, help="how long each case runs")
    parser.add_argument("--keep", help="a folder that keeps the frames and recipes between runs")
    print(HEADING)
    for row in rows(**vars(parser.parse_args())):
        print(row, flush=True)
