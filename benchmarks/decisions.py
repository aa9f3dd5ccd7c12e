"""Evaluation beside hotcoco, and tuning beside one evaluation."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

import hotcoco
import numpy as np
from PIL import Image

import boxwright as bw
from benchmarks.floors import copying_columns
from benchmarks.timing import compare


def rows():
    for images in (1000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            yield from _cases(images, *_files(Path(folder), images))


def _files(folder, images):
    """Half the images have six defects each, found loosely. All have nine false alarms."""
    rng = np.random.default_rng(0)

    def boxes(image_ids):
        xywh = rng.uniform([0, 0, 15, 15], [500, 500, 130, 130], (len(image_ids), 4)).round(2)
        return image_ids, rng.integers(1, 7, len(image_ids)), xywh

    def records(columns, key, values):
        lists = (column.tolist() for column in (*columns, values))
        return [
            {"image_id": i, "category_id": c, "bbox": b, key: v}
            for i, c, b, v in zip(*lists, strict=True)
        ]

    truths, alarms = boxes(np.arange(0, images, 2).repeat(6)), boxes(np.arange(images).repeat(9))
    hits = *truths[:2], np.abs(truths[2] + rng.normal(0, 3, truths[2].shape)).round(2)
    content = {
        "images": [
            {"id": i, "file_name": f"clip{i % 10}/{i}.jpg", "width": 640, "height": 640}
            for i in range(images)
        ],
        "categories": [{"id": i, "name": f"defect{i}"} for i in range(1, 7)],
        "annotations": [
            r | {"id": n, "iscrowd": 0}
            for n, r in enumerate(
                records(truths, "area", truths[2][:, 2:].prod(axis=1).round(2)), 1
            )
        ],
    }
    results = records(hits, "score", rng.beta(5, 2, len(hits[0])).round(5)) + records(
        alarms, "score", rng.beta(1, 4, len(alarms[0])).round(5)
    )
    (folder / "truth.json").write_text(json.dumps(content))
    (folder / "results.json").write_text(json.dumps(results))
    return folder / "truth.json", folder / "results.json"


def _cases(images, truth_file, results_file):
    def hotcoco_files():
        index = hotcoco.COCO(str(truth_file))
        return index, index.load_res(str(results_file))

    def hotcoco_stats(index, results):
        run = hotcoco.COCOeval(index, results, "bbox")
        run.evaluate()
        run.accumulate()
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            run.summarize()
        return run.stats

    def from_files(remark, target):
        return compare(
            f"evaluate {images:,} images from files{remark}",
            lambda: bw.evaluate(truth_file, results_file),
            {"hotcoco": lambda: hotcoco_stats(*hotcoco_files())},
            target,
            lambda: [file.read_bytes().count(b"{") for file in (truth_file, results_file)],
        )

    truth, theirs = bw.load_dataset(truth_file), hotcoco_files()
    found = bw.load_predictions(results_file, truth)
    floor = copying_columns(truth.batch.detections, found.batch.detections)
    np.testing.assert_allclose(
        list(bw.evaluate(truth, found).stats.values()), hotcoco_stats(*theirs), atol=1e-9
    )
    yield compare(
        f"evaluate {images:,} images in memory",
        lambda: bw.evaluate(truth, found),
        {"hotcoco": lambda: hotcoco_stats(*theirs)},
        1,
        floor,
    )
    yield from_files("", 1)
    yield compare(
        f"tune {images:,} images",
        lambda: bw.tune(truth, found, max_escape=0.01),
        {"our evaluation": lambda: bw.evaluate(truth, found)},
        0.5,
        floor,
    )
    # Images that are there have their sizes checked, which hotcoco does not do.
    Image.new("L", (640, 640)).save(first := truth_file.with_name("first.jpg"))
    for path in map(Path, truth.images.path):
        path.parent.mkdir(exist_ok=True)
        path.hardlink_to(first)
    yield from_files(", images on disk", None)
