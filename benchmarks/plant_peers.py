"""Ultralytics and SAHI, as a script for an environment that has them. `plant.py` runs it.

Each line of input is a job's name and arguments as JSON, and is answered by one line.
"""

import contextlib
import functools
import json
import shutil
import sys
import time

import numpy as np
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO

_frame = functools.cache(np.load)


@functools.cache
def _yolo(model):
    return YOLO(model, task="detect")


@functools.cache
def _sahi(model, confidence):
    return AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=model, confidence_threshold=confidence, device="cpu"
    )


def export(path, open_batch):
    """YOLO11n untrained. It finds nothing, as on good parts."""
    yolo = YOLO("yolo11n.yaml")
    shutil.move(yolo.export(format="onnx", simplify=False, dynamic=open_batch), path)


def video(model, path, confidence):
    """The best score in each frame."""
    results = _yolo(model).predict(path, conf=confidence, stream=True, verbose=False)
    return [max(result.boxes.conf.tolist(), default=0) for result in results]


def tiles(model, frame, confidence):
    """The boxes of tiles of 640 that share 64, without SAHI's added run on the whole frame."""
    result = get_sliced_prediction(
        _frame(frame),
        _sahi(model, confidence),
        slice_height=640,
        slice_width=640,
        overlap_height_ratio=0.1,
        overlap_width_ratio=0.1,
        perform_standard_pred=False,
        verbose=0,
    )
    return [list(map(float, found.bbox.to_xyxy())) for found in result.object_prediction_list]


if __name__ == "__main__":
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        started, cpu_started = time.perf_counter(), time.process_time()
        with contextlib.redirect_stdout(sys.stderr):
            answer = {"export": export, "video": video, "tiles": tiles}[name](*arguments)
        spent = time.perf_counter() - started, time.process_time() - cpu_started
        print(json.dumps({"answer": answer, "spent": spent}), flush=True)
