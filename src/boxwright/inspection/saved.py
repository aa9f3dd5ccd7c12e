"""Saved detections in the place of a model, if they are what it would find in these very images."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.datasets.predictions.placing import aligned, is_numbered, problems_for
from boxwright.errors import FileError, InputError
from boxwright.inspection.causes import Cause, Fault, FaultError
from boxwright.inspection.detectors import CheckGiven, Detecting
from boxwright.inspection.guards import ModelIdentity, check_run_fits, setup_hash
from boxwright.inspection.stages import InspectedImage
from boxwright.models.run_settings import RunSettings
from boxwright.recipes.rules import Rules
from boxwright.sources.files import Source
from boxwright.sources.frame import Frame
from boxwright.storage.journal import read_records
from boxwright.storage.run_records import VERSION, records_file

# Copying a folder gives its images and labels times that lie a little apart, in either order.
_COPYING_SECONDS = 2


@dataclass(frozen=True)
class SavedHashes:
    """The hashes of the images that `detect` saw. It is empty for any other predictions."""

    by_path: dict[str, str] = field(default_factory=dict)
    by_file_name: dict[str, set[str]] = field(default_factory=dict)
    all: set[str] = field(default_factory=set)
    # A run that 0.1 began, and a later release resumed, has records without a hash.
    unhashed: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, predictions: Path) -> Self:
        """Collect the hashes from `detections.jsonl`."""
        hashes, file = cls(), records_file(predictions)
        for record in read_records(file, VERSION) if file else ():
            if sha256 := record.get("sha256"):
                hashes.by_path[record["file"]] = sha256
                hashes.by_file_name.setdefault(os.path.basename(record["file"]), set()).add(sha256)
                hashes.all.add(sha256)
            else:
                hashes.unhashed.add(record["file"])
        return hashes

    def __bool__(self) -> bool:
        return bool(self.all)

    def is_other_image(self, frame: Frame) -> bool:
        """Whether `detect` saw other content. It may have known the image by another path."""
        if frame.name in self.by_path:
            return frame.sha256 != self.by_path[frame.name]
        if not self or frame.name in self.unhashed:
            return False
        return frame.sha256 not in self.by_file_name.get(os.path.basename(frame.name), self.all)


@dataclass(frozen=True)
class LookUpDetections:
    """The stage that looks a frame's detections up. A frame that has none saved is an ERROR.

    Attributes:
        found: the saved detections.
        saved_at: when each row's file was written, if nothing better shows what it is for.
        rows: leads from an image's path, or from a video frame's number, to its row of `found`.
        hashes: those of the images that `detect` saw.
        check: checks what is looked up, as any detector's result is.
        doubt: what keeps every part from a PASS.
    """

    found: Dataset
    saved_at: Sequence[float] | None
    rows: Mapping[str | int, int]
    hashes: SavedHashes
    check: CheckGiven
    doubt: Fault | None
    name: str = "detect"
    usual_cause: Cause = Cause.NO_SAVED_DETECTIONS

    def __call__(self, image: InspectedImage) -> InspectedImage:
        frame, listed = image.frame, self.found.images
        row = self.rows.get(str(frame.path) if frame.has_own_file else frame.index)
        if row is None or not listed.labelled[row]:
            message = "the saved detections do not cover this image"
            raise FaultError(Cause.NO_SAVED_DETECTIONS, message)
        if not listed.label_path[row]:
            message = (
                "the saved detections do not mention this image, so the detector may never have "
                "seen it. Save an empty result for each image without detections"
            )
            raise FaultError(Cause.NO_SAVED_DETECTIONS, message)
        if self.hashes.is_other_image(frame) or self._is_newer(frame, row):
            message = f"{frame.name} has changed since its detections were saved. Detect again"
            raise FaultError(Cause.IMAGE_CHANGED, message)
        doubt = image.doubt or self.doubt
        return self.check(replace(image, found=self.found[row].detections, doubt=doubt))

    def _is_newer(self, frame: Frame, row: int) -> bool:
        """Without a hash, only the files' times can show that an image was replaced."""
        has_hash = bool(self.hashes) and frame.name not in self.hashes.unhashed
        if has_hash or self.saved_at is None or frame.path is None:
            return False
        return os.path.getmtime(frame.path) > self.saved_at[row] + _COPYING_SECONDS


def detecting_from_saved(rules: Rules, source: Source, path: Path, names: Path | None) -> Detecting:
    """Prepare the detections at `path` to stand in for a model, or raise if they cannot.

    Notes:
        The output of `detect` is refused if it was made by another model than the recipe names, at
        a higher confidence than one of its thresholds, with other settings than its `[model]`, or
        without `every_class` where the recipe needs that. It is also refused if its boxes were
        combined and the recipe has rules on sizes, regions or counts.

        Other predictions do not say how they were made, so they are refused under a recipe that
        names its model. Under any other recipe, an image is an ERROR if they do not mention it, or
        if it is over two seconds newer than they are. If no saved score is at or under the
        threshold, lower scores may have been dropped, and no part passes without the waiver
        `model`.
    """
    run = RunSettings.beside(path)
    if run is not None:
        _check_run(rules, run, source, path)
    rows: dict[str | int, int]
    if source.fps:
        found = _load_for_video(source, path, names)
        stems = [Path(name).stem for name in found.images.path]
        rows = {int(stem): row for row, stem in enumerate(stems) if stem.isdecimal()}
    else:
        found = _load_for_stills(source, path, names)
        rows = {name: row for row, name in enumerate(found.images.path)}
    stage = LookUpDetections(
        found,
        None if run and run.video_sha256 else _times_of(found, records_file(path) or path),
        rows,
        SavedHashes.read(path),
        CheckGiven(rules.lowest_threshold, run),
        None if run else _doubt_about_cut(rules, found),
    )
    identity = ModelIdentity(
        os.path.basename(path),
        _hash_of(found),
        "model" if run else "predictions",
        setup_hash([found.class_names]),
        run.model_sha256 if run else None,
    )
    return Detecting(stage, identity, run)


def _check_run(rules: Rules, run: RunSettings, source: Source, path: Path) -> None:
    try:
        check_run_fits(rules, run)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if source.fps and _is_other_video(run, source):
        cause = f"was made from another {source.path.name} than this one"
        raise FileError(path, cause, "Run `boxwright detect` again")


def _is_other_video(run: RunSettings, source: Source) -> bool:
    if run.video_sha256 is not None:
        return run.video_sha256 != source.video_sha256()
    return run.video_bytes not in (None, source.path.stat().st_size)


def _times_of(found: Dataset, path: Path) -> list[float]:
    @functools.cache
    def time_of(file: str) -> float:
        return os.path.getmtime(file if os.path.isfile(file) else path)

    return [time_of(file) for file in found.images.label_path]


def _doubt_about_cut(rules: Rules, found: Dataset) -> Fault | None:
    """Without the run's settings, only the scores themselves show where they were cut."""
    scores, least = found.batch.detections.confidence, rules.lowest_threshold
    if "model" in rules.unguarded or scores is None or not len(scores) or scores.min() <= least:
        return None
    message = (
        f"the saved detections have no score under {scores.min():.3g}, and the recipe counts from "
        f"{least:.3g}, so lower ones may have been dropped. Save them with a lower confidence, or "
        'add "model" to the recipe\'s unguarded line if none were'
    )
    return Fault(Cause.NO_SAVED_DETECTIONS, message)


def _load_for_video(source: Source, path: Path, names: Path | None) -> Dataset:
    found = load_dataset(path, names=names)
    if set(found.clips) - {source.path.stem}:
        raise FileError(path, f"is not for {source.path.name}", "Pass that video's detections")
    return found


def _load_for_stills(source: Source, path: Path, names: Path | None) -> Dataset:
    if not source.path.is_dir() and source.dataset is None:
        raise InputError(
            "saved detections go with the folder, dataset or video that they were saved for"
        )
    images = source.dataset or load_dataset(source.path, strict=False, names=names)
    if is_numbered(images):  # Or its stand-in names would replace the detections' class names.
        images = images.drop_classes(images.classes)
    clip_of = dict(zip(images.images.path, images.images.clip, strict=True))
    clips = {clip_of.get(still.path, still.clip) for still in source.stills}
    if records_file(path):
        found = aligned(_records_of_clips(path, names, clips), images)
    else:
        found = load_predictions(path, images, names=names)
    for problem in problems_for(found, clips):
        if problem.severity == "error" or problem.kind == "absent-clip":
            raise problem.as_error()
    return found


def _records_of_clips(path: Path, names: Path | None, clips: set[str]) -> Dataset:
    """A run over more clips than these will do."""
    saved = load_dataset(path, names=names)
    is_wanted = np.array([clip in clips for clip in saved.images.clip], bool)
    if is_wanted.any():
        return saved[is_wanted]
    if len(saved) and not SavedHashes.read(path):  # File names alone would match them up.
        cause = f"is for other clips, such as {saved.clips[0]}, and has no hashes of its images"
        raise FileError(path, cause, "Run `boxwright detect` on these")
    return saved


def _hash_of(found: Dataset) -> str:
    boxes = found.batch.detections
    columns = [found.batch.offsets, boxes.xyxy, found.class_id, np.asarray(boxes.confidence, float)]
    if boxes.corners is not None:
        columns.append(boxes.corners)
    return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()
