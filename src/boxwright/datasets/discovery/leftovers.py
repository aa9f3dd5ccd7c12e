"""Reporting what lies in a dataset's folder and was not loaded."""

import os
from collections.abc import Iterator
from pathlib import Path

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.folders import MANIFEST, Folder, is_masks_folder
from boxwright.datasets.formats import coco, cvat, labelme, voc
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.problems import Problem

_FILES_SAMPLED = 3
# For each format: its name in messages, its suffix, and the test for its files.
_LABEL_FILES = {
    "coco": ("COCO", ".json", coco.is_annotation_file),
    "voc": ("VOC", ".xml", voc.is_annotation_file),
    "cvat": ("CVAT", ".xml", cvat.is_annotation_file),
    "labelme": ("LabelMe", ".json", labelme.is_annotation_file),
}


def left_behind(dataset: Dataset, folders: list[Folder], reading: Reading) -> Iterator[Problem]:
    """Warn of images, labels and exports that were not loaded, unless a problem has said so."""
    known = {*dataset.images.path, *(problem.file for problem in dataset.problems)}
    if dataset.format == "masks":
        known.update(dataset.images.label_path)
    for folder in folders:
        if folder.path not in known and not _holds_masks_of(dataset, folder):
            yield from _unlisted_images(folder, known, dataset.format)
        if reading.format is None:
            yield from _other_formats(folder, dataset.format)
        for path in map(folder.join, folder.folders):
            if reading.listings[path].is_export:
                message = "is a dataset that Boxwright wrote: not loaded"
                cure = f"Move it away, or delete its {MANIFEST} to make it a part of this one"
                yield Problem(path, None, "nested-export", "warning", message, cure)


def _holds_masks_of(dataset: Dataset, folder: Folder) -> bool:
    """Whether its images are masks that have been read, or the ones that VOC has beside boxes."""
    if dataset.format == "masks":
        return any(map(is_masks_folder, dataset.name_of(folder.path).split("/")))
    return Path(folder.path).name.startswith("Segmentation")


def _unlisted_images(folder: Folder, known: set[str], format_read: str) -> Iterator[Problem]:
    if count := sum(folder.join(name) not in known for name in folder.images):
        message = f"holds {count:,} image(s) that the dataset does not name: not loaded"
        cure = "Add them to it, or move them away"
        if is_masks_folder(os.path.basename(folder.path)) and format_read != "masks":
            cure = "If they are masks, --format masks reads them as the labels"
        yield Problem(folder.path, None, "unlisted-images", "warning", message, cure)


def _other_formats(folder: Folder, format_read: str) -> Iterator[Problem]:
    """Somebody may have corrected those labels, and not the ones that were read."""
    is_yolo = format_read not in (*_LABEL_FILES, "masks")
    name_read = "YOLO" if is_yolo else _LABEL_FILES.get(format_read, ("mask",))[0]
    for key, (name, suffix, is_such_a_file) in _LABEL_FILES.items():
        # A COCO file beside YOLO labels is usually a copy of them, made for scoring.
        if key == format_read or (key == "coco" and is_yolo):
            continue
        if any(map(is_such_a_file, folder.with_suffix(suffix)[:_FILES_SAMPLED])):
            message = f"holds {name} labels, but the {name_read} labels were read"
            cure = f"Keep one format, or choose with --format {key}"
            yield Problem(folder.path, None, "two-formats", "warning", message, cure)
