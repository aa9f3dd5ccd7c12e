"""The records that COCO's annotation files and result files share: one box or mask each."""

import re
from collections.abc import Mapping
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.datasets.discovery.class_names import MAX_CLASSES, listed_by_id
from boxwright.datasets.formats.coco_json import BoxColumns
from boxwright.datasets.formats.coco_shapes import measured_rles
from boxwright.datasets.formats.reading import BadRecord, PixelBoxes, number
from boxwright.datasets.formats.shapes import angle, rotated_box
from boxwright.datasets.image_table import Images
from boxwright.errors import FileError, InputError
from boxwright.masks.coco_segmentation import has_shape
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.polygons import as_ring
from boxwright.progress import Progress


def records_in(file: Path, content: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """A top-level list of objects; empty if it is absent."""
    records = content.get(key, [])
    if not isinstance(records, list) or not set(map(type, records)) <= {dict}:
        raise FileError(file, f"`{key}` is not a list of objects", "Export it again")
    return records


def as_id(value: Any) -> int | str | None:
    """Tools write the same id as 7, 7.0 and "7"."""
    if type(value) is int:
        return value
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|[1-9]\d{0,17}", value) else value
    return int(value) if isinstance(value, float) and value.is_integer() else None


def add_records(
    boxes: PixelBoxes,
    file: Path,
    records: Any,
    images: Images,
    class_names: list[str],
    progress: Progress,
    *,
    scored: bool = False,
) -> list[str]:
    """Add dicts or `BoxColumns`, each to the image with its id. Returns the class names."""
    index = dict(zip(images.id.tolist(), range(len(images.id)), strict=True))
    known = {class_id for class_id, name in enumerate(class_names) if name}
    if isinstance(records, BoxColumns):
        if _add_columns(boxes, records, images, index, known, scored):
            return class_names
        records = records.general()
    used = set()
    for place, record in enumerate(progress(records, "Reading boxes", len(records)), 1):
        image, class_id = index.get(as_id(record.get("image_id"))), as_id(record.get("category_id"))
        try:
            if image is None:
                cause = f"image_id {record.get('image_id')!r} is not among the images"
                raise BadRecord("unknown-image", cause, "Add the image, or delete the record")
            if not isinstance(class_id, int) or class_id not in (known or range(MAX_CLASSES)):
                cause = f"category_id {class_id!r} is not among the categories"
                raise BadRecord("bad-class", cause, "Correct the id, or add the category")
            shape, extent = _segmentation(record.get("segmentation"), images.size_wh[image])
            score = record.get("score")
            area = _result_area(record) if scored else record.get("area")
            xyxy = _box(record.get("bbox"), extent)
            if shape is None and (degrees := _rotation(record)):
                xyxy, shape = rotated_box(xyxy, degrees)
            boxes.add(
                image,
                class_id,
                xyxy,
                segmentation=shape,
                confidence=number(score, "score") if scored or score is not None else None,
                area=None if area is None else number(area, "area"),
                iscrowd=None if record.get("iscrowd") in (None, 0, "0", "false", "") else True,
            )
            used.add(class_id)
        except BadRecord as bad:
            boxes.refuse(bad, str(file), f"record {place}{_id_of(record)}: ")
            if image is not None:
                boxes.spoilt.add(image)
    if known:
        return class_names
    return listed_by_id({class_id: f"class_{class_id}" for class_id in used})


def _add_columns(
    boxes: PixelBoxes,
    columns: BoxColumns,
    images: Images,
    index: dict[Any, int],
    known: set[int],
    scored: bool,
) -> bool:
    """Add all at once. Returns False, having added none, unless every record is sound."""
    xyxy, extra = np.array(columns.xywh), dict(columns.extra)
    starts = np.flatnonzero(np.diff(columns.image_id, prepend=np.nan))  # Of one image's run.
    rows = np.fromiter(map(index.get, columns.image_id[starts].tolist(), repeat(-1)), np.int64)
    if rows.min() < 0 or not np.isin(columns.category_id, list(known)).all():
        return False
    image = rows.repeat(np.diff(starts, append=len(xyxy)))
    if (shapes := columns.shapes) is not None:
        measures = measured_rles(shapes, images.size_wh[image[shapes.rle_rows]])
        if measures is None:
            return False
        extra["segmentation"] = shapes.segmentations
        if np.isnan(xyxy[0, 0]):
            xyxy = measures[:, :4].copy()
            if scored:
                extra["area"] = measures[:, 4]
    for start, size in zip(xyxy.T[:2], xyxy.T[2:], strict=True):
        if size.min() < 0:
            return False
        size += start
    if (is_crowd := extra.pop("iscrowd", None)) is not None and is_crowd.any():
        extra["iscrowd"] = is_crowd != 0
    boxes.add_columns(image, columns.category_id, xyxy, extra)
    return True


def _result_area(record: dict[str, Any]) -> float | None:
    """As in pycocotools, a result's size is its box's, and its mask's only if it has no box."""
    if record.get("bbox") or not isinstance(record.get("segmentation"), dict):
        return None
    return float(CompactMask.from_coco_rle([record["segmentation"]]).area[0])


def _rotation(record: dict[str, Any]) -> float:
    """CVAT writes a turned box upright, with its angle among the record's attributes."""
    attributes = record.get("attributes")
    if isinstance(attributes, dict) and "rotation" in attributes:
        return angle(attributes["rotation"])
    return angle(record["rotation"]) if "rotation" in record else 0


def _id_of(record: dict[str, Any]) -> str:
    return f" (id {str(record['id'])[:30]})" if "id" in record else ""


def _box(bbox: Any, extent: list[float] | None) -> list[float]:
    if not bbox and extent is not None:
        return extent
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise BadRecord("bad-record", "bbox is not four numbers", "Write [x, y, width, height]")
    x, y, width, height = (number(value, "a value of bbox") for value in bbox)
    return [x, y, x + width, y + height]


def _segmentation(given: Any, size_wh: Any) -> tuple[Any, list[float] | None]:
    """The checked polygons or RLE, and their extent."""
    if not has_shape(given):
        return None, None
    try:
        if isinstance(given, dict):
            mask = CompactMask.from_coco_rle([given], None, (size_wh[1], size_wh[0]))
            return given, mask.xyxy[0].astype(float).tolist()
        if not isinstance(given, list):
            raise InputError("it is neither polygons nor an RLE")
        rings = [as_ring(ring) for ring in (given if isinstance(given[0], list) else [given])]
        points = np.vstack(rings).astype(float)
        if np.abs(points).max() > 1e8:
            raise InputError("a point lies beyond 1e8")
        return [ring.ravel() for ring in rings], [*points.min(axis=0), *points.max(axis=0)]
    except ValueError as error:
        raise BadRecord(
            "bad-mask", f"its segmentation is unsound: {error}", "Export it again"
        ) from None
