"""Recognising a dataset by its layout."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwright.arrays import objects
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.folders import MANIFEST, SPLITS, Folder, stem
from boxwright.datasets.discovery.pairing import without_split_folders
from boxwright.datasets.formats import (
    clips,
    coco,
    darknet,
    darknet_results,
    records,
    ultralytics,
    voc,
)
from boxwright.datasets.formats.coco_json import MAX_JSON_BYTES, BoxColumns, read_coco_json
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.predictions.read import aligned, read_label_folders, read_results
from boxwright.datasets.problems import Problem
from boxwright.errors import FileError
from boxwright.storage import run_records
from boxwright.storage.files import read_own_json, read_start

MANIFEST_VERSION = 1

_FILES = "Pass a project's folder, or its data.yaml, .data, train.txt, COCO .json or VOC .xml"


def read_any(path: Path, reading: Reading, truth: Dataset | None = None) -> Dataset:
    """Whatever is at `path`. With `truth`, as predictions on its images."""
    if path.suffix.lower() == ".json" and path.is_file():
        content = read_coco_json(path, darknet_results.with_paths_escaped)
        if isinstance(content, list | BoxColumns):
            return read_results(path, content, truth, reading)
        if not isinstance(content, dict):
            raise FileError(path, "is neither COCO annotations nor a list of results", _FILES)
        found = coco.read(path, content, _root_of(path), reading)
    elif (saved := run_records.records_file(path)) is not None:
        found = records.read(saved, reading)
    elif not path.is_dir():
        found = _read_file(path, reading)
    else:
        folders = reading.listings.walk(str(path))
        if truth is not None and _is_labels_alone(folders):
            return read_label_folders(path, folders, truth, reading)
        found = _read_folder(path, folders, reading)
        found.problems.extend(_left_behind(found, folders, reading))
    found = _with_clips(found)
    return found if truth is None else aligned(found, truth)


def manifest_text(layout: str, clip_of_stem: dict[str, str]) -> str:
    """What marks a folder as our export, in the form that is read back here."""
    return json.dumps({"version": MANIFEST_VERSION, "format": layout, "clips": clip_of_stem})


def _root_of(file: Path) -> Path:
    """The dataset that a COCO or VOC file belongs to."""
    return file.parent.parent if file.parent.name.lower() == "annotations" else file.parent


def _read_file(path: Path, reading: Reading) -> Dataset:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return ultralytics.read(ultralytics.DataYaml(path), reading)
    if suffix == ".data":
        return darknet.read_data(path, reading)
    if suffix == ".txt":
        return darknet.read_lists([path], reading)
    if suffix == ".xml":
        return voc.read(_root_of(path), [str(path)], reading, whole_folder=False)
    raise FileError(path, "is not a dataset", _FILES)


def _read_folder(root: Path, folders: list[Folder], reading: Reading) -> Dataset:
    """A file that describes the dataset goes first; then YOLO labels, COCO and VOC."""
    top = folders[0]
    if (
        len(top.folders) == 1
        and not (top.images or top.texts or top.others or top.names_files)
        and len(folders) > 1
    ):
        inner = folders[1]  # An archive often unpacks into one folder more.
        if inner.with_suffix(".yaml", ".yml", ".data"):
            top = inner
    yamls = [path for path in top.with_suffix(".yaml", ".yml") if ultralytics.is_data_yaml(path)]
    described = (
        [path for path in yamls if Path(path).stem.lower() == "data"]
        or yamls
        or top.with_suffix(".data")
    )
    if len(described) > 1:
        listed = " and ".join(Path(path).name for path in described[:4])
        raise FileError(
            root, f"holds {listed}, which may describe different data", "Pass one of them"
        )
    if described and yamls:
        data = ultralytics.DataYaml(Path(described[0]))
        if data.splits():
            return ultralytics.read(data, reading)
        reading = replace(reading, names=data.names(reading))
    elif described:
        return darknet.read_data(Path(described[0]), reading)

    above = root.parent / "data.yaml"  # One split of a Roboflow export, given alone.
    if root.name.lower() in SPLITS and above.is_file() and not top.names_files:
        reading = replace(reading, names=ultralytics.DataYaml(above).names(reading))

    if not _has_yolo_labels(folders):
        files = [
            path
            for f in folders
            for path in f.with_suffix(".json")
            if coco.is_annotation_file(path)
        ]
        if files:
            return _read_coco_files(root, files, reading)
        xmls = [f.with_suffix(".xml") for f in folders]
        files = [
            path for paths in xmls if any(map(voc.is_annotation_file, paths)) for path in paths
        ]
        if files:
            return voc.read(root, files, reading)
    if lists := darknet.lists_in(top):
        return darknet.read_lists(lists, reading)
    return clips.read(root, reading)


def _has_yolo_labels(folders: list[Folder]) -> bool:
    """Empty files do not count: beside VOC's or COCO's labels they would hide every defect."""
    stems = {stem(name) for folder in folders for name in folder.images}
    labels = (f.join(name) for f in folders for key, name in f.texts.items() if key in stems)
    return any(read_start(label, 64).strip() for label in labels)


def _is_labels_alone(folders: list[Folder]) -> bool:
    """Saved predictions: label files, or `labels` with nothing in it; perhaps beside pictures."""
    top = folders[0]
    if any(f.images for f in folders):
        return "labels" in top.folders and not any(f.images for f in folders[1:])
    is_empty = not any(f.others for f in folders) and any(
        Path(f.path).name == "labels" for f in folders
    )
    return is_empty or any(f.texts for f in folders)


def _left_behind(dataset: Dataset, folders: list[Folder], reading: Reading) -> Iterator[Problem]:
    """What lies in the folder and was not loaded, unless another problem has said so."""
    known = {*dataset.images.path, *(problem.file for problem in dataset.problems)}
    is_yolo = dataset.format not in ("coco", "voc")
    for folder in folders:
        count = sum(folder.join(name) not in known for name in folder.images)
        if (
            count
            and folder.path not in known
            and not Path(folder.path).name.startswith("Segmentation")
        ):
            message = f"holds {count:,} image(s) that the dataset does not name: not loaded"
            cure = "Add them to it, or move them away"
            yield Problem(folder.path, None, "unlisted-images", "warning", message, cure)
        if is_yolo and any(map(voc.is_annotation_file, folder.with_suffix(".xml")[:3])):
            message, cure = "holds VOC labels, but the YOLO labels were read", "Keep one format"
            yield Problem(folder.path, None, "two-formats", "warning", message, cure)
        for path in map(folder.join, folder.folders):
            if reading.listings[path].is_export:
                message = "is a dataset that Boxwright wrote: not loaded"
                cure = f"Move it away, or delete its {MANIFEST} to make it a part of this one"
                yield Problem(path, None, "nested-export", "warning", message, cure)


def _read_coco_files(root: Path, files: list[str], reading: Reading) -> Dataset:
    parts = []
    for file in files:
        content = read_coco_json(Path(file))
        parts.append(coco.read(Path(file), content, root, reading))
    dataset = Dataset.concatenate(parts)
    if len(set(dataset.images.path)) < sum(len(set(part.images.path)) for part in parts):
        raise FileError(root, "holds several COCO files for the same images", "Pass one of them")
    return dataset


def _with_clips(dataset: Dataset) -> Dataset:
    """With the splits that its folders show, and the clips that our export recorded."""
    images = dataset.images
    clip_names, splits = map(
        objects, without_split_folders(images.clip.tolist(), images.split.tolist())
    )
    if (manifest := dataset.root / MANIFEST).is_file():
        recorded = read_own_json(manifest, MAX_JSON_BYTES, MANIFEST_VERSION).get("clips")
        if isinstance(recorded, dict) and recorded:
            stems = (Path(path).stem for path in images.path)
            clip_names = np.array(
                [str(recorded.get(*pair)) for pair in zip(stems, clip_names, strict=True)], object
            )
    return replace(dataset, images=replace(images, clip=clip_names, split=splits))
