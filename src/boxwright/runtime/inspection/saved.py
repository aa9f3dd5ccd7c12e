"""Saved detections in the place of a model."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats import records
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.detections.container import Detections
from boxwright.errors import FileError, InputError
from boxwright.runtime.frames import Frame, Source
from boxwright.runtime.inspection.inspector import Inspector
from boxwright.runtime.inspection.rules import Rules
from boxwright.runtime.inspection.verdicts import ModelId

_RowOf = Callable[[Frame], int | None]


def saved_inspector(
    rules: Rules, source: Source, path: Path, names: Path | None
) -> tuple[Inspector, list[str]]:
    """One that looks each frame's detections up, and doubts about them. No entry is an ERROR."""
    run, least = records.run_settings(path), rules.lowest_threshold
    _check_run(run, rules, path)
    found, row_of = (_for_video if source.fps else _for_stills)(source, path, names)
    scores, doubts = found.batch.detections.confidence, []
    if not run and scores is not None and len(scores) and scores.min() > least:
        doubts.append(
            f"{path} has no score under {scores.min():.3g}, and the recipe counts from "
            f"{least:.3g}. If lower scores were not saved, bad parts will pass."
        )
    return Inspector(rules, lambda frame: _sample(found, row_of(frame)), _digest(found)), doubts


def _check_run(run: Mapping[str, Any], rules: Rules, path: Path) -> None:
    """Detections that were made in another way than the recipe says tell nothing about it."""
    saved_at, least = run.get("confidence"), rules.lowest_threshold
    if isinstance(saved_at, dict) and (cut := max(saved_at.values(), default=0)) > least:
        cause = f"has only scores of {cut:g} and more, and the recipe counts from {least:g}"
        raise FileError(path, cause, "Run `boxwright detect` again with a lower --confidence")
    for key in ("size", "tile", "iou", "bits", *["overlap"] * bool(rules.running.tile)):
        used, wanted = json.dumps(run.get(key)), getattr(rules.running, key)
        if run and wanted is not None and json.loads(json.dumps(wanted)) != run.get(key):
            cause = f"was made with {key} {used}, and the recipe has {json.dumps(wanted)}"
            raise FileError(path, cause, f"Run `boxwright detect` again with that --{key}")


def _for_video(source: Source, path: Path, names: Path | None) -> tuple[Dataset, _RowOf]:
    found = load_dataset(path, names=names)
    if set(found.clips) - {source.path.stem}:
        raise FileError(path, f"is not for {source.path.name}", "Pass that video's detections")
    stems = [Path(name).stem for name in found.images.path]
    rows = {int(stem): row for row, stem in enumerate(stems) if stem.isdecimal()}
    return found, lambda frame: rows.get(frame.index)


def _for_stills(source: Source, path: Path, names: Path | None) -> tuple[Dataset, _RowOf]:
    if not source.path.is_dir() and source.dataset is None:
        raise InputError(
            "--detections goes with the folder, dataset or video that they were saved for"
        )
    images = source.dataset or load_dataset(source.path, strict=False, names=names)
    found = load_predictions(path, images, strict=False, names=names)
    # Our own records name every image, so those of other images can do no harm.
    harmless = "unknown-image" if records.file_at(path) else None
    for problem in found.problems:
        if problem.kind != harmless and (
            problem.severity == "error" or problem.kind == "absent-clip"
        ):
            raise problem.as_error()
    rows = {name: row for row, name in enumerate(found.images.path)}
    return found, lambda frame: rows.get(str(frame.path))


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
