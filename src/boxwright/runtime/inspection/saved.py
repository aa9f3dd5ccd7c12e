"""Saved detections in the place of a model."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats import records
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.datasets.predictions import aligned, is_numbered, problems_for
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
    for cause, how in _differences(run, rules) if run else ():
        raise FileError(path, cause, f"Run `boxwright detect` again {how}")
    doubts: list[str] = []
    if source.fps:
        found, row_of = _for_video(source, path, names)
    else:
        found, row_of = _for_stills(source, path, names, doubts)
    scores = found.batch.detections.confidence
    if not run and scores is not None and len(scores) and scores.min() > least:
        doubts.append(
            f"{path} has no score under {scores.min():.3g}, and the recipe counts from "
            f"{least:.3g}. If lower scores were not saved, bad parts will pass."
        )
    return Inspector(rules, lambda frame: _sample(found, row_of(frame)), _digest(found)), doubts


def _differences(run: Mapping[str, Any], rules: Rules) -> Iterator[tuple[str, str]]:
    """How the run is not the one that the recipe asks for, each with the cure."""
    names, cuts, running = run["class_names"], run["confidence"], rules.running
    for class_id, name in enumerate(names or ["*"]):
        keys = (key for key in (name, str(class_id), f"class_{class_id}", "*") if key in cuts)
        cut, rule = cuts[next(keys)] if names else max(cuts.values()), rules.classes.get(name)
        if cut > (least := rule.threshold if rule else rules.lowest_threshold):
            cause = f"has only scores of {cut:g} and more, and the recipe counts from {least:g}"
            yield cause, "with a lower --confidence"
    # Left out of a recipe, size and iou are the model's own, which cannot be known here.
    keys_set = [key for key in ("size", "iou") if getattr(running, key) is not None]
    for key in (*keys_set, "tile", "bits", *["overlap"] * bool(running.tile)):
        used, wanted = run[key], getattr(running, key)
        if used != (list(wanted) if isinstance(wanted, tuple) else wanted):
            cause = f"was made with {key} {_shown(used)}, and the recipe has {_shown(wanted)}"
            yield cause, f"with the recipe's --{key}, or add it under [model]"
    if run["combine_gap"] is not None and rules.goes_past_thresholds:
        yield "was combined before the recipe's thresholds and regions", "without --combine"
    if rules.needs_every_class and len(names) != 1 and not run["every_class"]:
        yield "has only each box's best class, which could hide a defect", "with --every-class"


def _shown(setting: Any) -> str:
    return "none" if setting is None else json.dumps(setting)


def _for_video(source: Source, path: Path, names: Path | None) -> tuple[Dataset, _RowOf]:
    found = load_dataset(path, names=names)
    if set(found.clips) - {source.path.stem}:
        raise FileError(path, f"is not for {source.path.name}", "Pass that video's detections")
    stems = [Path(name).stem for name in found.images.path]
    rows = {int(stem): row for row, stem in enumerate(stems) if stem.isdecimal()}
    return found, lambda frame: rows.get(frame.index)


def _for_stills(
    source: Source, path: Path, names: Path | None, doubts: list[str]
) -> tuple[Dataset, _RowOf]:
    if not source.path.is_dir() and source.dataset is None:
        raise InputError(
            "--detections goes with the folder, dataset or video that they were saved for"
        )
    images = source.dataset or load_dataset(source.path, strict=False, names=names)
    if is_numbered(images):  # Or its stand-ins would replace the detections' class names.
        images = images.drop_classes(images.classes)
    clip_of = dict(zip(images.images.path, images.images.clip, strict=True))
    clips = {clip_of.get(still.path, still.clip) for still in source.stills}
    if records.file_at(path):  # A run over more clips than these will do.
        saved = load_dataset(path, names=names)
        is_wanted = np.array([clip in clips for clip in saved.images.clip], bool)
        if len(saved) and not is_wanted.any():
            doubts.append(
                f"{path} is for other clips, such as {saved.clips[0]}, and was matched by file "
                "names alone. Check that these are the same images."
            )
        found = aligned(saved[is_wanted] if is_wanted.any() else saved, images)
    else:
        found = load_predictions(path, images, names=names)
    for problem in problems_for(found, clips):
        if problem.severity == "error" or problem.kind == "absent-clip":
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
