"""Saved detections in the place of a model."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.runtime.frames import Frame, Source


def saved_detector(
    source: Source, path: Path, names: Path | None
) -> tuple[Callable[[Frame], Detections], str]:
    """What gives each frame's saved detections, and a hash of them. A frame without any raises."""
    if source.fps:
        found = load_dataset(path, names=names)
        index = {
            int(stem): row
            for row, file in enumerate(found.images.path)
            if (stem := Path(file).stem).isdecimal()
        }
        return lambda frame: _sample(found, index.get(frame.index)), _digest(found)
    images = source.dataset or load_dataset(source.path, strict=False, names=names)
    found = load_predictions(path, images, names=names)
    rows = {file: row for row, file in enumerate(found.images.path)}
    return lambda frame: _sample(found, rows.get(str(frame.path))), _digest(found)


def _sample(found: Dataset, row: int | None) -> Detections:
    if row is None or not found.images.labelled[row]:
        raise InputError("the saved detections do not cover this image")
    return found[row].detections


def _digest(found: Dataset) -> str:
    boxes = found.batch.detections
    columns: list[Array] = [
        found.batch.offsets,
        boxes.xyxy,
        found.class_id,
        np.asarray(boxes.confidence, float),
    ]
    return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()
