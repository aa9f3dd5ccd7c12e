"""The rows of `line_speed` for `inspect` on 1,000 boards, beside the network and a bare loop."""

import json
import os
import subprocess
import sys
import time

import cv2

from benchmarks.line_frames import MODEL, THRESHOLD, PlainScript, network_rate
from benchmarks.resources import DATA, UNGUARDED
from benchmarks.timing import ratio_row

FAILING_BOARDS = 609
ROUNDS = 2


def rows(folder):
    boards = sorted((DATA / "pcb").rglob("*.jpg"))
    (folder / "recipe.toml").write_text(UNGUARDED + f"threshold = {THRESHOLD}\n")
    # An installed package has its bytecode, which a checkout may lack. This run writes that.
    _inspect(folder, boards[0], "first")
    frame = cv2.imread(str(boards[0]), cv2.IMREAD_GRAYSCALE)
    ours, network, loop = [], [], []
    for turn in range(ROUNDS):
        started = time.perf_counter()
        summary = _inspect(folder, DATA / "pcb", f"out{turn}")
        ours.append(time.perf_counter() - started)
        assert (
            summary["fail"] == len(list(folder.glob(f"out{turn}/failed/*.jpg"))) == FAILING_BOARDS
        )
        network.append(len(boards) / network_rate("grey", frame, len(boards) // 2))
        loop.append(_bare_loop(boards))
    case = "`inspect` on 1,000 boards, from its start, with records and pictures"
    yield ratio_row(case, min(ours), "network", min(network), 1.3)
    yield ratio_row(case, min(ours), "a bare OpenCV loop", min(loop), 1)


def _inspect(folder, source, output):
    command = [sys.executable, "-m", "boxwright", "inspect", source, "--json", "-o", output]
    command += ["--recipe", "recipe.toml", "--model", MODEL]
    bytecode = {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    ran = subprocess.run(command, capture_output=True, cwd=folder, env=os.environ | bytecode)
    return json.loads(ran.stdout)


def _bare_loop(boards):
    """It decides by the best score alone, and keeps nothing. Its imports are not timed."""
    started, script = time.perf_counter(), PlainScript("grey")
    frames = (cv2.imread(str(board), cv2.IMREAD_GRAYSCALE) for board in boards)
    assert sum(script.best_score(frame) >= THRESHOLD for frame in frames) == FAILING_BOARDS
    return time.perf_counter() - started
