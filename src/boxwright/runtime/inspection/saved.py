"""Saved detections in the place of a model."""

import hashlib
from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats import records
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.detections.container import Detections
from boxwright.errors import FileError, InputError
from boxwright.runtime.frames import Source
from boxwright.runtime.inspection.inspector import Inspector
from boxwright.runtime.inspection.rules import Rules
from boxwright.runtime.inspection.verdicts import ModelId


def saved_inspector(rules: Rules, source: Source, path: Path, names: Path | None) -> Inspector:
    """One that looks each frame's detections up. A frame without any is an ERROR."""
    least = rules.lowest_threshold
    saved_at = records.run_settings(path).get("confidence")
    if isinstance(saved_at, dict) and (cut := max(saved_at.values(), default=0)) > least:
        cause = f"has only scores of {cut:g} and more, and the recipe counts from {least:g}"
        raise FileError(path, cause, "Run `boxwright detect` again with a lower --confidence")
    if source.fps:
        found = load_dataset(path, names=names)
        if set(found.clips) - {source.path.stem}:
            raise FileError(path, f"is not for {source.path.name}", "Pass that video's detections")
        index = {
            int(stem): row
            for row, name in enumerate(found.images.path)
            if (stem := Path(name).stem).isdecimal()
        }
        return Inspector(
            rules, lambda frame: _sample(found, index.get(frame.index)), _digest(found)
        )
    if not source.path.is_dir() and source.dataset is None:
        raise InputError(
            "--detections goes with the folder, dataset or video that they were saved for"
        )
    images = source.dataset or load_dataset(source.path, strict=False, names=names)
    found = load_predictions(path, images, names=names)
    for problem in found.problems:
        if problem.kind == "absent-clip":
            raise problem.as_error()
    rows = {name: row for row, name in enumerate(found.images.path)}
    return Inspector(rules, lambda frame: _sample(found, rows.get(str(frame.path))), _digest(found))


def _sample(found: Dataset, row: int | None) -> Detections:
    if row is None or not found.images.labelled[row]:
        raise InputError("the saved detections do not cover this image")
    return found[row].detections


def _digest(found: Dataset) -> ModelId:
    boxes = found.batch.detections
    columns: list[Array] = [
        found.batch.offsets,
        boxes.xyxy,
        found.class_id,
        np.asarray(boxes.confidence, float),
    ]
    digest = hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()
    return ModelId.of(digest, found.class_names)
