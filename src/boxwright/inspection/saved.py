"""Saved detections in the place of a model."""

import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.datasets.predictions.read import aligned, is_numbered, problems_for
from boxwright.detections.container import Detections
from boxwright.errors import FileError, InputError
from boxwright.inspection.inspector import Inspector
from boxwright.inspection.recipe.rules import Rules
from boxwright.inspection.verdicts import ModelId
from boxwright.models.run_settings import RunSettings
from boxwright.models.settings import LEFT_TO_THE_MODEL, DetectorSettings
from boxwright.sources.files import Source
from boxwright.sources.frame import Frame
from boxwright.storage import run_records

_RowOf = Callable[[Frame], int | None]


def saved_inspector(
    rules: Rules, source: Source, path: Path, names: Path | None
) -> tuple[Inspector, list[str]]:
    """One that looks each frame's detections up, and doubts about them. No entry is an ERROR."""
    run, least = RunSettings.beside(path), rules.lowest_threshold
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


def _differences(run: RunSettings, rules: Rules) -> Iterator[tuple[str, str]]:
    """Yield each way in which the run is not the one that the recipe asks for, with its cure."""
    cuts = [(name, run.lowest_score_of(i)) for i, name in enumerate(run.class_names)]
    for name, cut in cuts or [("", max(run.confidence.values()))]:
        least = rules.classes[name].threshold if name in rules.classes else rules.lowest_threshold
        if cut > least:
            cause = f"has only scores of {cut:g} and more, and the recipe counts from {least:g}"
            yield cause, "with a lower --confidence"
    for key in _settings_that_must_agree(rules.model):
        used, wanted = getattr(run.detector, key), getattr(rules.model, key)
        if used != wanted:
            cause = f"was made with {key} {_shown(used)}, and the recipe has {_shown(wanted)}"
            yield cause, f"with the recipe's --{key.replace('_', '-')}, or add it under [model]"
    if run.detector.combine_gap is not None and not rules.has_only_thresholds:
        yield "was combined before the recipe's thresholds and regions", "without --combine"
    if rules.needs_every_class and len(run.class_names) != 1 and not run.detector.every_class:
        yield "has only each box's best class, which could hide a defect", "with --every-class"


def _settings_that_must_agree(recipe: DetectorSettings) -> list[str]:
    """Combining and `every_class` have rules of their own, and overlap matters only to tiles."""
    skipped = {"combine_gap", "every_class"}
    skipped |= {key for key in LEFT_TO_THE_MODEL if getattr(recipe, key) is None}
    if recipe.tile is None:
        skipped.add("overlap")
    return [key for key in DetectorSettings.model_fields if key not in skipped]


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
    if run_records.records_file(path):  # A run over more clips than these will do.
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
