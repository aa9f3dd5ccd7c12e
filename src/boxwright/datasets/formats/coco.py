"""COCO's annotation files."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.datasets.dataset import Dataset, image_masks
from boxwright.datasets.discovery.class_names import MAX_CLASSES, listed_by_id
from boxwright.datasets.formats.coco_images import read_images
from boxwright.datasets.formats.coco_json import BoxColumns
from boxwright.datasets.formats.coco_records import add_records, as_id, records_in
from boxwright.datasets.formats.reading import (
    PixelBoxes,
    Reading,
)
from boxwright.datasets.formats.writing import Export
from boxwright.errors import FileError
from boxwright.storage.files import read_start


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
    boxes = PixelBoxes()
    images = read_images(file, content, root, reading, boxes)
    class_names = _class_names(file, content, reading)
    annotations = content.get("annotations")
    if not isinstance(annotations, BoxColumns):
        annotations = records_in(file, content, "annotations")
    class_names = add_records(boxes, file, annotations, images, class_names, reading.progress)
    return _without_idle_namesakes(boxes.dataset(root, "coco", class_names, images), content)


def _without_idle_namesakes(dataset: Dataset, content: Mapping[str, Any]) -> Dataset:
    """Leave out a category without boxes that has the name of a real class.

    Roboflow adds one, as the parent of all others. Matched by name, it would take their boxes.
    """
    classes = dataset.classes
    if len(set(classes.values())) == len(classes):
        return dataset
    used = set(np.unique(dataset.class_id).tolist())
    children = {
        as_id(category.get("id"))
        for category in content.get("categories", [])
        if category.get("supercategory") == category.get("name")
    }
    real = (used | children) & classes.keys()
    real_names = {name for class_id, name in classes.items() if class_id in real}
    names = [
        "" if name in real_names and class_id not in real else name
        for class_id, name in enumerate(dataset.class_names)
    ]
    return replace(dataset, class_names=names)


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
    return listed_by_id(by_id)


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
    found = dataset.batch.detections
    start, stop = dataset.batch.offsets[image : image + 2].tolist()
    masks = None if "area" in found.data else image_masks(dataset, image)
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
