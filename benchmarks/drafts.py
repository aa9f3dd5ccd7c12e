"""The job editor over 1,000 kept circuit boards: a moved threshold, and verdicts meanwhile.

A move is what the page does: it sets the threshold over HTTP, and asks for the preview until every
part has its verdict. Each last answer is first held against an engine that is opened anew.

    python -m benchmarks.drafts --parts 100
"""

import argparse
import itertools
import logging
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np

import boxwright as bw
from benchmarks.line_frames import MODEL, THRESHOLD
from benchmarks.resources import DATA, UNGUARDED
from benchmarks.timing import duration

HEADING = "| Case | Median | Worst | Target | Note |\n|-|-|-|-|-|"

PARTS = 1000
TARGET_SECONDS = 0.2
# Far jumps, which flip the most parts, and then the small steps of a slider.
THRESHOLDS = (0.9, 0.1, 0.7, 0.3, *np.arange(0.32, 0.5, 0.02).round(2).tolist())
PACED_PARTS, SECONDS_BETWEEN_PARTS = 20, 0.1
DRAFT = "/api/jobs/1/draft"

SETTINGS = f"""\
version = 1
output = "out"
deadline = 600
originals = {{ pass_share = 1 }}
alarms = {{ fails_in_a_row = 0, yield_window = 0 }}
http = {{ port = 0 }}
jobs = {{ number = 1, recipe = "r.toml", model = '{MODEL}' }}
"""
CHECK = {"name": "corner", "kind": "count", "box": [0, 0, 200, 200], "max": 0}


def rows(parts=PARTS):
    if not DATA.is_dir():
        return
    logging.getLogger("boxwright").setLevel(logging.ERROR)
    files = sorted((DATA / "pcb").rglob("*.jpg"))
    files = random.Random(0).sample(files, min(parts, len(files)))
    files = list(itertools.islice(itertools.cycle(files), parts))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "r.toml").write_text(UNGUARDED + f"threshold = {THRESHOLD}\n")
        (folder / "station.toml").write_text(SETTINGS)
        with bw.Station(folder / "station.toml") as station:
            token = (folder / "out/configure.token").read_text().strip()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=station.url, headers=headers, trust_env=False) as page:
                page.timeout = 600
                yield from _rows(station, page, files)


def _rows(station, page, files):
    for file in files:
        station.submit(file.read_bytes()).result()
    name = page.post(DRAFT).json()["class_names"][0]
    yield _once("the first preview, with the detector", _wait_for_preview, page)
    _wait_until_idle()
    yield _moves("the threshold", station, page, files, lambda value: {"threshold": value})

    def of_class(value):
        return {"classes": {name: {"threshold": value}}}

    yield _moves("one class's threshold", station, page, files, of_class)
    for case, edit in {
        "a least size": {"classes": {name: {"min_length_px": 30}}},
        "a region": {"regions": [{"mode": "ignore", "box": [300, 300, 500, 500]}]},
        "a check": {"checks": [CHECK | {"class": name}]},
    }.items():
        page.put(f"{DRAFT}/settings", json=edit).raise_for_status()
        yield _once(case, _wait_for_preview, page)
    _wait_until_idle()
    case = "the threshold, with those three"
    yield _moves(case, station, page, files, lambda value: {"threshold": value})
    yield from _verdicts_meanwhile(station, page, files)


def _moves(case, station, page, files, edit_for):
    spent, used, most_flips = [], [], 0
    for value in THRESHOLDS:
        started, cpu = time.perf_counter(), time.process_time()
        page.put(f"{DRAFT}/settings", json=edit_for(value)).raise_for_status()
        while (preview := page.get(f"{DRAFT}/preview").json())["done"] < preview["total"]:
            pass
        spent.append(time.perf_counter() - started)
        used.append(time.process_time() - cpu)
        most_flips = max(most_flips, preview["flip_count"])
        _wait_for_preview(page)
    assert _verdicts_of(preview) == _real_verdicts(station, files)
    target = "200 ms" if max(spent) <= TARGET_SECONDS else "200 ms **missed**"
    note = (
        f"{preview['total']:,} parts, up to {most_flips:,} flips and {duration(max(used))} of CPU"
    )
    return f"| {case} | {duration(np.median(spent))} | {duration(max(spent))} | {target} | {note} |"


def _verdicts_of(preview):
    verdicts = Counter()
    for pair in preview["counts"]:
        verdicts[pair["after"]] += pair["parts"]
    return verdicts


def _real_verdicts(station, files):
    recipe = station.settings.folder / "draft.toml"
    recipe.write_text(station.jobs.draft(1).rules.file.text)
    with bw.Inspector(recipe, MODEL) as inspector:
        return Counter(inspector.inspect(file).verdict for file in files)


def _verdicts_meanwhile(station, page, files):
    """Spells with and without the editor's work take turns."""
    images = [file.read_bytes() for file in files[:PACED_PARTS]]
    alone, beside = [], []
    for number in range(3):
        _wait_for_preview(page)
        _wait_until_idle()
        alone += _paced(station, images, lambda: None)
        corners = itertools.count(100 * number)

        def keep_busy(corners=corners):
            region = {"mode": "ignore", "box": [300, 300, 400 + next(corners), 500]}
            page.put(f"{DRAFT}/settings", json={"regions": [region]}).raise_for_status()
            page.get(f"{DRAFT}/preview")

        beside += _paced(station, images, keep_busy)
    for case, spent in (("a verdict alone", alone), ("a verdict beside a preview", beside)):
        median, ratio = np.median(spent), np.median(spent) / np.median(alone)
        yield f"| {case} | {duration(median)} | {duration(max(spent))} | | {ratio:.2f}x |"


def _paced(station, images, between_parts):
    spent = []
    for image in images:
        between_parts()
        time.sleep(SECONDS_BETWEEN_PARTS)
        started = time.perf_counter()
        station.submit(image).result()
        spent.append(time.perf_counter() - started)
    return spent


def _once(case, work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return f"| {case} | {duration(time.perf_counter() - started)} | | | until every part is done |"


def _wait_for_preview(page):
    while not page.get(f"{DRAFT}/preview").json()["complete"]:
        time.sleep(0.1)


def _wait_until_idle():
    """After a preview, the station works out what the next move of a threshold will need."""
    while True:
        used = time.process_time()
        time.sleep(1)
        if time.process_time() - used < 0.05:
            return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=PARTS)
    print(HEADING)
    for row in rows(parser.parse_args().parts):
        print(row, flush=True)
