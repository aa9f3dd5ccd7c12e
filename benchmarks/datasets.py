"""Loading beside supervision and globox; and how `check` and `report` grow with the project."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import globox
import numpy as np
import supervision as sv
from PIL import Image

import boxwright as bw
from benchmarks.timing import compare, duration, note


def rows():
    for suffix in ("jpg", "png"):
        with tempfile.TemporaryDirectory() as folder:
            yield _loading(_project(Path(folder), 1, 1000, 3, suffix), suffix)
    results = {}
    for images in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            project = _project(Path(folder, "project"), images // 1000, 1000, 10, "jpg")
            results["check", images] = _run("check", project)
            results["report", images] = _run("report", project, "-o", Path(folder, "out"))
    for command in ("check", "report"):
        (short, _), (long, memory) = results[command, 10_000], results[command, 100_000]
        yield note(
            f"`{command}`: 10,000 and 100,000 images, ten boxes each",
            f"{duration(short)}; {duration(long)}, {memory:.0f} MB",
            "linear, 1 GB",
            long < 12 * short and memory < 1000,
        )


def _project(root, clips, images, boxes, suffix):
    """Every image of a clip is a link to one picture; every label file is its own."""
    rng = np.random.default_rng(0)
    for clip in (root / f"clip{number}" for number in range(clips)):
        (clip / "images").mkdir(parents=True)
        (clip / "labels").mkdir()
        picture = Image.fromarray(rng.integers(256, size=(20, 20, 3), dtype=np.uint8))
        picture.resize((640, 640)).save(first := clip / "images" / f"part_0.{suffix}")
        for part in range(images):
            if part:
                os.link(first, first.with_stem(f"part_{part}"))
            values = rng.uniform([0.1, 0.1, 0.02, 0.02], [0.9, 0.9, 0.15, 0.15], (boxes, 4))
            lines = [
                "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(i % 3, *row)
                for i, row in enumerate(values)
            ]
            (clip / "labels" / f"part_{part}.txt").write_text("".join(lines))
    (root / "data.yaml").write_text("names: [scratch, pit, stain]\n")
    return root


def _loading(root, suffix):
    images, labels = root / "clip0/images", root / "clip0/labels"

    def with_globox():
        with contextlib.redirect_stderr(io.StringIO()):
            return globox.AnnotationSet.from_yolo_v5(
                labels, image_folder=images, image_extension=f".{suffix}"
            )

    def with_supervision():
        return sv.DetectionDataset.from_yolo(str(images), str(labels), str(root / "data.yaml"))

    by_supervision, by_globox = with_supervision().annotations, with_globox()
    for sample in bw.load_dataset(root):
        xyxy = sample.detections.xyxy
        np.testing.assert_allclose(by_supervision[str(sample.path)].xyxy, xyxy, atol=0.01)
        np.testing.assert_allclose(
            [box.ltrb for box in by_globox[sample.path.name].boxes], xyxy, atol=0.01
        )
    peers = {"supervision": with_supervision, "globox": with_globox}
    return compare(f"load 1,000 .{suffix}", lambda: bw.load_dataset(root), peers, 5)


def _run(*arguments):
    """A command's seconds and peak megabytes."""
    watched = "import atexit, sys; from boxwright.cli.app import main\n"
    watched += "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    start = time.perf_counter()
    out = subprocess.run(
        [sys.executable, "-c", watched, *arguments], check=True, capture_output=True
    ).stdout
    return time.perf_counter() - start, int(out.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e6
