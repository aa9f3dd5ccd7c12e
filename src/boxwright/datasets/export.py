"""`export_dataset`: writes a dataset for a trainer, all of it or nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.folders import MANIFEST
from boxwright.datasets.discovery.layouts import manifest_text
from boxwright.datasets.formats import clips, coco, darknet, ultralytics, voc
from boxwright.datasets.formats.writing import Export
from boxwright.datasets.load import as_dataset
from boxwright.errors import InputError, OutputExistsError
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath, new_folder, refuse_to_replace

Format = Literal["clips", "darknet", "ultralytics", "coco", "voc"]

_WRITERS = {
    "clips": clips.write,
    "darknet": darknet.write,
    "ultralytics": ultralytics.write,
    "coco": coco.write,
    "voc": voc.write,
}


@dataclass(frozen=True)
class Exported:
    """What was written. `notes` say what the format could not hold, and what was done about it."""

    path: Path
    format: str
    images: int
    boxes: int
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return vars(self) | {"path": str(self.path)}


def export_dataset(
    dataset: Dataset | StrPath,
    path: StrPath,
    to: Format,
    *,
    copy: bool = False,
    force: bool = False,
    extra_files: Mapping[str, bytes] | None = None,
    progress: Progress = silent,
) -> Exported:
    """Write `dataset` in a format. Class ids, splits and good images stay; no image is decoded.

    Args:
        dataset: what to write.
        path: a folder, which appears only once it is complete.
        to: the format.
        copy: copy the images. Otherwise they are hard links where the drive allows.
        force: replace the folder if it exists.
        extra_files: more files to put in it, by name.
        progress: told how far the writing is.
    """
    dataset = as_dataset(dataset)
    if to not in _WRITERS:
        raise InputError(f"unknown format {to!r}: use {', '.join(_WRITERS)}")
    destination = Path(path).resolve()
    check_destination(dataset, destination, force)
    notes: list[str] = []
    kept = _holdable(dataset, to, notes)
    if not len(kept):
        raise InputError(f"there is no labelled image to write from {dataset.root}")
    with new_folder(destination) as folder:
        export = Export(kept, folder, destination, copy, progress, notes)
        _WRITERS[to](export)
        if to in ("coco", "voc"):
            absent = sum(not os.path.isfile(image) for image in kept.images.path)
            export.lose(absent, "images are not on disk, so only their labels were written")
        for name, content in (extra_files or {}).items():
            export.write(name, content)
        clip_of = {} if to == "clips" else dict(zip(export.stems, kept.images.clip, strict=True))
        export.write(MANIFEST, manifest_text(to, clip_of))
    return Exported(Path(path), to, len(kept), len(kept.class_id), notes)


def check_destination(dataset: Dataset, destination: Path, force: bool) -> None:
    """Raises unless the folder may be written. Not even `force` replaces source data."""
    files = (*dataset.images.path, *dataset.images.label_path)
    folders = {str(dataset.root), *(os.path.dirname(file) for file in files if file)}
    if destination.exists():
        linked = (Path(file).resolve() for file in files if os.path.islink(file))
        sources = (*(Path(folder).resolve() for folder in folders), *linked)
        if any(source.is_relative_to(destination.resolve()) for source in sources):
            raise OutputExistsError(f"{destination} holds the source data. Choose another folder")
        is_in_source = destination.resolve().is_relative_to(dataset.root.resolve())
        if (
            is_in_source
            and destination.is_dir()
            and any(destination.iterdir())
            and not (destination / MANIFEST).exists()
        ):
            raise OutputExistsError(f"{destination} is a part of the source. Choose another folder")
        if Path.cwd().is_relative_to(destination.resolve()):
            raise OutputExistsError(
                f"{destination} holds the working folder. Choose another folder"
            )
    refuse_to_replace(destination, force)


def _holdable(dataset: Dataset, to: str, notes: list[str]) -> Dataset:
    """Without what the format would turn into a wrong answer."""
    counts = dataset.batch.counts
    if to in ("clips", "darknet", "ultralytics"):
        dataset = _within_yolo_limits(dataset, clip=to != "clips", notes=notes)
    # An image that lost all its boxes, or never had labels, must not pass for a good part.
    sound = dataset.images.labelled & ((counts == 0) | (dataset.batch.counts > 0))
    keep = sound | ((dataset.images.label_path == "") & (to == "clips"))
    if left_out := int((~keep).sum()):
        notes.append(
            f"{left_out:,} images without sound labels were left out, "
            "or they would train as good parts."
        )
    return dataset[keep]


def _within_yolo_limits(dataset: Dataset, clip: bool, notes: list[str]) -> Dataset:
    found = dataset.batch.detections
    size_wh = np.tile(dataset.images.size_wh[dataset.batch.frame_index], 2)
    inside = np.clip(found.xyxy, 0, size_wh)
    # Ultralytics discards the whole image for one value beyond this, and Darknet clips anyway.
    sizes = found.xyxy[:, 2:] - found.xyxy[:, :2]
    shares = np.hstack([found.xyxy[:, :2] + sizes / 2, sizes]) / size_wh
    too_far = (
        ((shares < 0) | (shares > 1.01)).any(axis=1) if clip else (np.abs(shares) >= 2).any(axis=1)
    )
    xyxy = np.where(too_far[:, None], inside, found.xyxy)
    has_area = (xyxy[:, 2:] - xyxy[:, :2] > size_wh[:, :2] * 1e-9).all(axis=1)
    if cut := int((too_far & has_area).sum()):
        notes.append(
            f"{cut:,} boxes reach so far outside their image that they were clipped to it."
        )
    if flat := int((~has_area).sum()):
        notes.append(f"{flat:,} boxes without area were left out: YOLO labels cannot hold them.")
    batch = replace(dataset.batch, detections=replace(found, xyxy=xyxy))
    return replace(dataset, batch=batch).keep_boxes(has_area)
