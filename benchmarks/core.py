"""Filtering, importing, NMS's memory, and the report."""

import subprocess
import sys
import tempfile
import time

import numpy as np
import supervision as sv

import boxwright as bw
from benchmarks.resources import DATA, peak_megabytes
from benchmarks.scenes import scene
from benchmarks.timing import best_times, compare, duration, note


def rows():
    xyxy, scores, class_id = scene("clustered", 50, 3)
    ours = bw.Detections(xyxy, class_id, scores)
    theirs = sv.Detections(xyxy, confidence=scores, class_id=class_id)
    wanted = scores > 0.3
    assert np.array_equal(ours[wanted].xyxy, theirs[wanted].xyxy)
    peers = {"supervision": lambda: theirs[wanted]}
    yield compare("filter 50 detections", lambda: ours[wanted], peers, 3)

    code = "import numpy; from time import time; t = time(); import boxwright; print(time() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))
    yield note("`import boxwright` over NumPy", duration(seconds), "30 ms", seconds <= 0.03)

    small, large = (peak_megabytes(_nms_job, count) for count in (200_000, 2_000_000))
    memory = f"{small:.0f} MB, {large:.0f} MB"
    yield note("NMS memory, 0.2 and 2 million boxes", memory, "linear", large < 13 * small)

    if (DATA / "pcb").is_dir():
        paths = bw.load_dataset(DATA / "pcb").images.path
        decode = best_times({"": lambda: [bw.read_image(path).shape for path in paths]})[""]
        with tempfile.TemporaryDirectory() as folder:
            command = ["report", DATA / "pcb", "--cfg", DATA / "cfg/yolov4-tiny.cfg", "-o", folder]
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "boxwright", *command], check=True, capture_output=True
            )
            seconds = time.perf_counter() - start
        floor = f"decoding {duration(decode)}"
        yield note(
            "`report` on PCB", duration(seconds), "decoding + 5 s", seconds < decode + 5, floor
        )


def _nms_job(count):
    xyxy, scores, class_id = scene("disjoint", count, 1)
    return bw.Detections(xyxy, class_id, scores).with_nms
