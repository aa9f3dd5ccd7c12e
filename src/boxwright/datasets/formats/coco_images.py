"""The images that a COCO annotation file lists: where they are, their clips and their sizes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import objects
from boxwright.datasets.discovery.folders import SPLITS
from boxwright.datasets.discovery.pairing import clip_of
from boxwright.datasets.formats.coco_records import as_id, records_in
from boxwright.datasets.formats.reading import (
    BadRecord,
    PixelBoxes,
    Reading,
    missing_images,
    number,
    real_size,
    stated_size,
)
from boxwright.datasets.image_table import Images


def read_images(
    file: Path, content: Mapping[str, Any], root: Path, reading: Reading, boxes: PixelBoxes
) -> Images:
    """The sound ones. What is wrong with the others goes to `boxes`."""
    records, label = records_in(file, content, "images"), str(file)
    names = [str(record.get("file_name", "")).replace("\\", "/") for record in records]
    folder = _images_folder(file, names, reading)
    prefix = os.path.join(folder or file.parent, "")
    ids, paths, kept_names, sides, missing = dict[Any, None](), [], [], list[int](), []
    for record, name in reading.progress(
        zip(records, names, strict=True), "Reading images", len(names)
    ):
        image_id = as_id(record.get("id"))
        path = name if name[:1] == "/" or name[1:2] == ":" else prefix + (name or str(image_id))
        try:
            if image_id in ids or image_id is None:
                raise BadRecord("bad-record", "its id is missing or used twice", "Give it its own")
            stated = _stated(record)
            if folder and name and os.path.exists(path):
                size = real_size(path, stated, label, boxes.problems)
            else:
                size = stated_size(stated)
                missing.append(path)
        except BadRecord as bad:
            boxes.refuse(bad, label, f"image {name or record.get('id')}: ")
            continue
        if size:
            ids[image_id] = None
            paths.append(path)
            kept_names.append(name)
            sides += size
    boxes.problems += missing_images(missing, len(ids), label)
    split, clips = _split_and_clips(file, root, kept_names)
    return Images(
        path=objects(paths),
        label_path=objects([label]).repeat(len(ids)),
        clip=objects(clips),
        split=objects([split]).repeat(len(ids)),
        size_wh=np.array(sides, np.int64).reshape(-1, 2),
        labelled=np.full(len(ids), "annotations" in content),
        id=objects(list(ids)),
    )


def _stated(record: dict[str, Any]) -> tuple[float, float]:
    width, height = record.get("width") or 0, record.get("height") or 0
    if type(width) is type(height) is int and abs(width) + abs(height) < 1e15:
        return width, height
    return number(width, "width"), number(height, "height")


def _split_and_clips(file: Path, root: Path, names: list[str]) -> tuple[str, list[str]]:
    """The split is in the name of the file or its folder; a clip is the folder in a file name."""
    is_nested = file.parent.name.lower() != "annotations" and (
        file.parent != root or file.stem[0] == "_"
    )
    words = re.split(r"[^a-z]+", f"{file.stem} {file.parent.name * is_nested}".lower())
    split = next((SPLITS[word] for word in words if word in SPLITS), "")
    default = split or (clip_of(str(file.parent), root) if is_nested else file.stem)
    folders = [name.rpartition("/")[0] for name in names]
    clips = {
        folder: clip_of(f"/{default}/{folder.lstrip('/')}", Path(f"/{default}"))
        for folder in set(folders)
        if folder
    }
    return split, [clips.get(folder, default) for folder in folders]


def _images_folder(file: Path, names: list[str], reading: Reading) -> Path | None:
    """The usual place that holds the most of a sample of the images."""
    if reading.images_folder:
        return reading.images_folder
    subset = file.stem.removeprefix("instances_")
    sample = [name for name in names[:: len(names) // 20 + 1] if name]
    hits = {
        place: sum(os.path.isfile(os.path.join(place, name)) for name in sample)
        for base in (file.parent, file.parent.parent)
        for below in ("", "images", subset, f"images/{subset}", "JPEGImages", "data")
        if (place := base / below).is_dir()
    }
    return max(hits, key=hits.__getitem__) if any(hits.values()) else None
