"""COCO's annotation files."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.datasets.class_names import MAX_CLASSES
from boxwright.datasets.dataset import Dataset, ImageRow, Images
from boxwright.datasets.folders import SPLITS
from boxwright.datasets.formats.coco_json import BoxColumns
from boxwright.datasets.formats.coco_records import add_records, as_id, records_in
from boxwright.datasets.pairing import clip_of
from boxwright.datasets.reading import (
    BadRecord,
    PixelBoxes,
    Reading,
    missing_images,
    number,
    real_size,
    stated_size,
)
from boxwright.datasets.writing import Export
from boxwright.errors import FileError
from boxwright.files import read_start


def is_annotation_file(path: str) -> bool:
    """Whether a JSON file starts as COCO's instance annotations do."""
    if Path(path).name.startswith(("captions_", "person_keypoints_", "panoptic_")):
        return False
    start = read_start(path, 65536).lstrip(b"\xef\xbb\xbf \t\r\n")
    return start.startswith(b"{") and bool(
        re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start)
    )


def read(file: Path, content: Mapping[str, Any], root: Path, reading: Reading) -> Dataset:
    """One file's images, with boxes, masks and crowds. Category ids are kept."""
    if "images" not in content:
        raise FileError(file, "has no list of images", "Pass a COCO annotation file")
    boxes, records = PixelBoxes(), records_in(file, content, "images")
    is_nested = file.parent.name.lower() != "annotations" and (
        file.parent != root or file.stem[0] == "_"
    )
    words = re.split(r"[^a-z]+", f"{file.stem} {file.parent.name * is_nested}".lower())
    split = next((SPLITS[word] for word in words if word in SPLITS), "")
    names = [str(record.get("file_name", "")).replace("\\", "/") for record in records]
    folder = _images_folder(file, names, reading)
    clips = {
        sub: _clip(sub, split or (clip_of(str(file.parent), root) if is_nested else file.stem))
        for sub in {name.rpartition("/")[0] for name in names}
    }
    prefix, label = os.path.join(folder or file.parent, ""), str(file)

    rows, missing, index = list[ImageRow](), [], dict[Any, int]()
    for record, name in reading.progress(
        zip(records, names, strict=True), "Reading images", len(names)
    ):
        try:
            image_id = as_id(record.get("id"))
            if image_id in index or image_id is None:
                raise BadRecord(
                    "bad-record", "its id is missing or used twice", "Give it its own id"
                )
            path = (
                name
                if name.startswith("/") or name[1:2] == ":"
                else prefix + (name or str(image_id))
            )
            stated: Any = record.get("width"), record.get("height")
            if (
                type(stated[0]) is not int
                or type(stated[1]) is not int
                or abs(stated[0]) + abs(stated[1]) > 1e15
            ):
                stated = number(stated[0] or 0, "width"), number(stated[1] or 0, "height")
            if folder and name and os.path.exists(path):
                size = real_size(path, stated, str(file), boxes.problems)
            else:
                size = stated_size(stated)
                missing.append(path)
        except BadRecord as bad:
            boxes.refuse(bad, str(file), f"image {name or record.get('id')}: ")
            continue
        if size:
            index[image_id] = len(rows)
            rows.append(
                (
                    path,
                    label,
                    clips[name.rpartition("/")[0]],
                    split,
                    size,
                    "annotations" in content,
                )
            )
    images = Images.from_rows(rows, list(index))
    boxes.problems += missing_images(missing, len(rows), str(file))

    class_names = _class_names(file, content, reading)
    annotations = content.get("annotations")
    if not isinstance(annotations, BoxColumns):
        annotations = records_in(file, content, "annotations")
    class_names = add_records(boxes, file, annotations, images, class_names, reading.progress)
    return boxes.dataset(root, "coco", class_names, images)


def _clip(folder: str, default: str) -> str:
    return clip_of(f"/{default}/{folder.lstrip('/')}", Path(f"/{default}")) if folder else default


def _images_folder(file: Path, names: list[str], reading: Reading) -> Path | None:
    """The usual place that holds the most of a sample of the images."""
    here, subset = file.parent, file.stem.removeprefix("instances_")
    places = (
        [reading.images_folder]
        if reading.images_folder
        else [
            base / below
            for base in (here, here.parent)
            for below in ("", "images", subset, f"images/{subset}", "JPEGImages", "data")
        ]
    )
    sample = [name for name in names[:: len(names) // 20 + 1] if name]
    hits = [sum(os.path.isfile(place / name) for name in sample) for place in places]
    return places[hits.index(max(hits))] if max(hits) else reading.images_folder


def _class_names(file: Path, content: Mapping[str, Any], reading: Reading) -> list[str]:
    by_id: dict[int, str] = {}
    for category in records_in(file, content, "categories"):
        class_id = as_id(category.get("id"))
        if not isinstance(class_id, int) or not 0 <= class_id < MAX_CLASSES or class_id in by_id:
            cause = f"category id {class_id!r} is repeated, or not from 0 to {MAX_CLASSES - 1:,}"
            raise FileError(file, cause, "Give each category its own whole number")
        name = "" if category.get("name") is None else str(category["name"]).strip()
        by_id[class_id] = name or f"class_{class_id}"
    if reading.names and len(reading.names.names) == len(by_id):
        by_id = dict(zip(sorted(by_id), reading.names.names, strict=True))  # Ids rarely start at 0.
    elif reading.names:
        if by_id and len(reading.names.names) != max(by_id) + 1:
            cause = f"has {len(by_id)} categories, which do not fit the {reading.names.describe()}"
            raise FileError(file, cause, "Give one name for each category, by rising id")
        return reading.names.names
    return [by_id.get(class_id, "") for class_id in range(max(by_id, default=-1) + 1)]


def write(export: Export) -> None:
    """`images/`, and `annotations.json` or one `annotations/instances_<split>.json` per split."""
    dataset, images = export.dataset, export.dataset.images
    export.lose_columns("iscrowd", "confidence", "masks")
    ids = images.id.tolist()
    if len(set(ids) - {None}) < len(ids):
        ids = list(range(1, len(ids) + 1))
    categories = [{"id": class_id, "name": name} for class_id, name in dataset.classes.items()]
    files: dict[str, dict[str, Any]] = {}
    for image, name in enumerate(export.track(export.stems)):
        content = files.setdefault(
            images.split[image],
            {"info": {}, "images": [], "annotations": [], "categories": categories},
        )
        path = export.place_image(image, Path("images", name), required=False)
        width, height = images.size_wh[image].tolist()
        content["images"].append(
            {"id": ids[image], "file_name": path.name, "width": width, "height": height}
        )
        content["annotations"] += _annotations(dataset, image, ids[image])
    for split, content in files.items():
        name = f"annotations/instances_{split}.json" if split else "annotations.json"
        export.write(name, json.dumps(content, default=np.ndarray.tolist))


def _annotations(dataset: Dataset, image: int, image_id: Any) -> list[dict[str, Any]]:
    found, (start, stop) = (
        dataset.batch.detections,
        dataset.batch.offsets[image : image + 2].tolist(),
    )
    masks = None if "area" in found.data else dataset.masks_of(image)
    areas = None if masks is None else masks.area.tolist()
    records = []
    for row in range(start, stop):
        x1, y1, x2, y2 = found.xyxy[row].tolist()
        area = (x2 - x1) * (y2 - y1) if areas is None else areas[row - start]
        record = {
            "id": row + 1,  # pycocotools miscounts a match with id 0.
            "image_id": image_id,
            "category_id": int(dataset.class_id[row]),
            "bbox": [round(value, 6) for value in (x1, y1, x2 - x1, y2 - y1)],
            "area": float(found.data["area"][row]) if "area" in found.data else round(area, 6),
            "iscrowd": int(found.data["iscrowd"][row]) if "iscrowd" in found.data else 0,
        }
        if dataset.segmentations is not None:
            record["segmentation"] = dataset.segmentations[row] or [
                [x1, y1, x2, y1, x2, y2, x1, y2]
            ]
        if found.confidence is not None:
            record["score"] = float(found.confidence[row])
        records.append(record)
    return records
