"""The time to open a recipe, the delay of `--watch`, and a folder with years of records.

Each row runs the command as a user would, in a process of its own.
"""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import boxwright as bw
from benchmarks.resources import DATA, UNGUARDED, process_status
from benchmarks.timing import duration, ratio_row

HEADING = "| Case | Boxwright | Compared with | Result | Target |\n|-|-|-|-|-|"

MODEL = DATA / "pcb-model/pcb.onnx"
THRESHOLD = 0.8227
OLD_FILES = 100_000
OLD_RECORDS = 1_000_000


def rows():
    if not DATA.is_dir():
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "r.toml").write_text(UNGUARDED + f"threshold = {THRESHOLD}\n")
        yield _reference_parts(folder)
        yield from _watching(folder, old_files=0)
        yield from _watching(folder, old_files=OLD_FILES)
        yield from _long_history(folder)


def _boards():
    return sorted((DATA / "pcb").rglob("*.jpg"))


def _inspect(folder, source, output, *more):
    words = [
        "inspect",
        source,
        "--recipe",
        folder / "r.toml",
        "--model",
        MODEL,
        "-o",
        output,
        *more,
    ]
    return [sys.executable, "-m", "boxwright", *map(str, words)]


def _seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def _reference_parts(folder):
    """The time that a tuned recipe's reference parts add to opening it."""
    predictions, recipe = DATA / "pcb-model/results.json", folder / "tuned.toml"
    truth = bw.load_dataset(DATA / "pcb-model/truth.json", images=DATA / "pcb")
    model = bw.load_model(MODEL)
    bw.tune(truth, predictions, max_escape=0.01, assurance=None, model=model).save_recipe(recipe)
    loaded = bw.Recipe.load(recipe)
    assert any(part.is_bad for part in loaded.reference_parts)
    seconds = min(_seconds(lambda: bw.Inspector(loaded, model)) for _ in range(5))
    case = f"opening a recipe, with its {len(loaded.reference_parts)} reference parts"
    return f"| {case} | {duration(seconds)} | | | 1 s{' **missed**' if seconds > 1 else ''} |"


# Watching


@contextmanager
def _running(words):
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def _write_old_records(output, count, template, images=None):
    """Write a journal without an index. With `images`, each record's file is written there too."""
    output.mkdir()
    with (output / "verdicts.jsonl").open("w") as journal:
        for number in range(count):
            name, content = f"old{number}.jpg", b"%d" % number
            if images:
                (images / name).write_bytes(content)
            image = {"file": name, "sha256": hashlib.sha256(content).hexdigest(), "picture": None}
            own = {"id": uuid.uuid4().hex, "part": name, "images": [image]}
            journal.write(json.dumps(template | own) + "\n")


def _one_record(folder):
    good = next(board for board in _boards() if "_temp" in board.name)
    words = _inspect(folder, good, folder / "template", "--stream")
    return json.loads(subprocess.run(words, capture_output=True).stdout)


def _share_of_a_core(pid, seconds):
    def used():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def _wait_until_quiet(pid):
    deadline = time.monotonic() + 600
    while _share_of_a_core(pid, 1) > 0.1 and time.monotonic() < deadline:
        pass


def _delays(process, incoming, is_renamed):
    """For each of some boards, the time from its file's close to its record, less its own time."""
    delays = []
    for board in _boards()[::25]:
        file = incoming / f"{uuid.uuid4().hex}.jpg"
        written = file.with_suffix(".tmp") if is_renamed else file
        written.write_bytes(board.read_bytes())
        if is_renamed:
            written.rename(file)
        closed_at = time.perf_counter()
        record = json.loads(process.stdout.readline())
        assert record["part"] == file.name
        delays.append(time.perf_counter() - closed_at - record["timings_ms"]["total"] / 1000)
        time.sleep(0.1)
    return delays


def _watching(folder, old_files):
    incoming, output = folder / f"in{old_files}", folder / f"line{old_files}"
    incoming.mkdir()
    _write_old_records(output, old_files, _one_record(folder), incoming)
    with _running(_inspect(folder, incoming, output, "--watch", "--stream")) as process:
        _wait_until_quiet(process.pid)
        delays = _delays(process, incoming, False) + _delays(process, incoming, True)
        time.sleep(3)
        idle = _share_of_a_core(process.pid, 10)
    median, slowest = statistics.median(delays), max(delays)
    missed = " **missed**"
    yield (
        f"| `--watch` with {old_files:,} old files: close to record, less the frame's own time "
        f"| {duration(median)} | | slowest of {len(delays)}: {duration(slowest)} "
        f"| 30 ms{missed if median > 0.03 else ''} |"
    )
    yield f"| the same, idle | {idle:.1%} of a core | | | 2%{missed if idle > 0.02 else ''} |"


# A long history


def _first_verdict(folder, output):
    """The seconds until a new watch gives its first verdict, and its peak memory soon after."""
    incoming = folder / uuid.uuid4().hex
    incoming.mkdir()
    # Bytes after the end of a JPEG make it a new file with the same picture.
    (incoming / "new.jpg").write_bytes(_boards()[0].read_bytes() + uuid.uuid4().bytes)
    started = time.perf_counter()
    with _running(_inspect(folder, incoming, output, "--watch", "--stream")) as process:
        assert json.loads(process.stdout.readline())["verdict"] != "ERROR"
        seconds = time.perf_counter() - started
        time.sleep(3)
        return seconds, process_status("VmHWM", process.pid)


def _best_first_verdict(folder, output):
    seconds, megabytes = zip(*(_first_verdict(folder, output) for _ in range(3)), strict=True)
    return min(seconds), max(megabytes)


def _long_history(folder):
    from boxwright.records.history import History

    output = folder / "years"
    _write_old_records(output, OLD_RECORDS, _one_record(folder))
    figures = {"not yet indexed": _best_first_verdict(folder, output)}
    empty_seconds, empty_megabytes = _best_first_verdict(folder, folder / "empty")
    with History(output) as history:
        indexing = _seconds(history.index.catch_up)
    figures["indexed"] = _best_first_verdict(folder, output)
    for state, (seconds, megabytes) in figures.items():
        case = f"first verdict with {OLD_RECORDS:,} records, {state}"
        yield ratio_row(case, seconds, "an empty folder", empty_seconds, 1.5)
        yield ratio_row("its memory", megabytes, "an empty folder", empty_megabytes, 1.5)
    yield f"| indexing them, once, in the background | {duration(indexing)} | | | |"
    shutil.rmtree(output)
