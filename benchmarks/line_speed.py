"""The headline: from a 5 MP frame in a camera's buffer to its verdict on record.

Each row is held against the network alone, which is timed just before the station starts and just
after it has closed. Every verdict is compared with that of a plain OpenCV script.

`python -m benchmarks.line_speed --help` shows how to run one row alone.
"""

import argparse
import itertools
import logging
import multiprocessing
import tempfile
import time
from collections import deque
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import line_folder
from benchmarks.line_frames import KINDS, BoardLine, PlainScript, network_alone, network_rate
from benchmarks.resources import DATA
from benchmarks.screens import show_two
from benchmarks.timing import duration, ratio_row
from boxwright.records.journal import FILE_NAME, read_results
from boxwright.records.originals import ImageFinder
from boxwright.threads import CORES

HEADING = "| Case | Boxwright | Compared with | Result | Target |\n|-|-|-|-|-|"

SECONDS_BETWEEN_PARTS = 0.1
BAD_EVERY = 10
WARM_UP_PARTS = 10
NETWORK_RUNS = 15
PARTS_IN_FLIGHT = 8


def rows(kinds=KINDS, cases=None, seconds=None, keep=None):
    if not DATA.is_dir():
        return
    logging.getLogger("boxwright").setLevel(logging.ERROR)
    cases = cases or [*CASES, "inspect"]
    with tempfile.TemporaryDirectory() as folder:
        for kind, name in itertools.product(kinds, [name for name in cases if name in CASES]):
            line, (case, usual_seconds) = BoardLine(kind, keep or folder), CASES[name]
            with tempfile.TemporaryDirectory() as output:
                yield from case(line, Path(output), seconds or usual_seconds)
        if "inspect" in cases:
            yield from line_folder.rows(Path(folder))


def paced(line, output, seconds):
    ours, network = _latencies(line, output, seconds, BAD_EVERY)
    yield from _latency_rows(f"{line.kind}, ten a second", ours, network)
    script, times = PlainScript(line.kind), []
    parts = itertools.islice(line.parts(BAD_EVERY), len(ours))
    for number, (frame, expected) in enumerate(parts):
        with _turn(times):
            assert script.verdict(frame, output / f"{number}.png") == expected
    median, worst = np.median(times), np.quantile(times, 0.99)
    yield (
        f"| {line.kind}: a plain loop that saves its rejects, without guards or records | "
        f"| median {duration(median)}, p99 {duration(worst)} "
        f"| {median / network:.2f}x, {worst / network:.2f}x | |"
    )


def watched(line, output, seconds):
    ours, network = _latencies(line, output, seconds, BAD_EVERY, _two_screens)
    yield from _latency_rows(f"{line.kind}, with two screens", ours, network)


def all_bad(line, output, seconds):
    ours, network = _latencies(line, output, seconds, bad_every=1)
    finder, results = ImageFinder(output), list(read_results(output / FILE_NAME))
    assert len(results) == WARM_UP_PARTS + len(ours)
    lost = sum(isinstance(finder.frames_of(result), str) for result in results)
    yield (
        f"| {line.kind}, every part bad for {seconds:g} s "
        f"| {lost} of {len(results)} originals lost "
        f"| network, {duration(network)} | median {np.median(ours) / network:.2f}x, "
        f"p99 {np.quantile(ours, 0.99) / network:.2f}x | none{' **missed**' if lost else ''} |"
    )


def flat_out(line, output, seconds):
    """Frames are handed in, since a camera's triggers may not come in a burst."""
    rate_alone = partial(network_rate, line.kind, line.good_frame, 5 * NETWORK_RUNS * CORES)
    before = rate_alone()
    expected = (verdict for _, verdict in line.parts(BAD_EVERY))
    with line.station(output, BAD_EVERY) as station:
        (camera,) = station.cameras
        for _ in range(WARM_UP_PARTS):
            _check(station.submit(camera.capture(0)).result(), next(expected))
        started, count = time.perf_counter(), 0
        waiting = deque(station.submit(camera.capture(0)) for _ in range(PARTS_IN_FLIGHT))
        while waiting:
            _check(waiting.popleft().result(), next(expected))
            count += 1
            if time.perf_counter() < started + seconds:
                waiting.append(station.submit(camera.capture(0)))
        ours = count / (time.perf_counter() - started)
    network = (before + rate_alone()) / 2
    yield (
        f"| {line.kind}, flat out | {ours:.0f} parts a second | network, {network:.0f} a second "
        f"| {ours / network:.2f} | at least 0.6{' **missed**' if ours < 0.6 * network else ''} |"
    )


CASES = {
    "paced": (paced, 30),
    "watched": (watched, 30),
    "all_bad": (all_bad, 60),
    "flat_out": (flat_out, 10),
}


def _latency_rows(case, ours, network):
    yield ratio_row(f"{case}: median", np.median(ours), "network", network, 2)
    yield ratio_row(f"{case}: p99", np.quantile(ours, 0.99), "network", network, 3)


def _latencies(line, output, seconds, bad_every, screens=nullcontext):
    """Give the seconds that each part took, and the network's median at the same pace."""
    network, ours = _network_times(line), []
    count = WARM_UP_PARTS + round(seconds / SECONDS_BETWEEN_PARTS)
    with line.station(output, bad_every) as station, screens(station):
        for _, expected in itertools.islice(line.parts(bad_every), count):
            with _turn(ours):
                result = station.trigger().result()
            _check(result, expected)
    return ours[WARM_UP_PARTS:], np.median(network + _network_times(line))


def _check(result, expected):
    assert result.verdict == expected, result
    assert result.chain is not None
    assert not result.unguarded


@contextmanager
def _turn(times):
    """Time one part, and wait until the next is due."""
    started = time.perf_counter()
    yield
    times.append(time.perf_counter() - started)
    time.sleep(max(SECONDS_BETWEEN_PARTS - times[-1], 0))


def _network_times(line):
    run, times = network_alone(line.kind, line.good_frame, CORES), []
    for _ in range(NETWORK_RUNS):
        with _turn(times):
            run()
    return times


@contextmanager
def _two_screens(station):
    """Screens are drawn by panels of their own, so another process only makes their requests."""
    context = multiprocessing.get_context("spawn")
    pictures = context.Value("i", 0)
    process = context.Process(target=show_two, args=(station.url, pictures))
    process.start()
    try:
        while process.is_alive() and not pictures.value:
            time.sleep(0.1)
        yield
        assert process.is_alive()
        assert pictures.value > 2
    finally:
        process.terminate()
        process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "inspect"])
    parser.add_argument("--seconds", type=float, help="how long each case runs")
    parser.add_argument("--keep", help="a folder that keeps the frames and recipes between runs")
    print(HEADING)
    for row in rows(**vars(parser.parse_args())):
        print(row, flush=True)
