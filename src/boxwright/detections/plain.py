"""Detections as plain data, in the form that every stored record uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright.detections.adapters.reading import shared_column
from boxwright.detections.container import Detections
from boxwright.masks.compact_mask import CompactMask

_FIELDS = ("class_id", "confidence", "tracker_id")


def to_plain(detections: Detections) -> list[dict[str, Any]]:
    """One dict per row. No value is rounded, so a threshold cuts the same after saving."""
    columns = {"xyxy": detections.xyxy, **{name: getattr(detections, name) for name in _FIELDS}}
    columns["class_name"] = detections.data.get("class_name")
    columns["corners"] = detections.corners
    lists = {
        name: np.asarray(column).tolist() for name, column in columns.items() if column is not None
    }
    if detections.mask is not None:
        lists["mask"] = detections.mask.to_coco_rle()
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def from_plain(rows: Sequence[Mapping[str, Any]]) -> Detections:
    """The way back."""
    if not rows:
        return Detections.empty()
    names = ("xyxy", *_FIELDS, "class_name", "mask", "corners")
    columns: dict[str, Any] = {
        name: shared_column([row.get(name) for row in rows], name) for name in names
    }
    class_names, masks = columns.pop("class_name"), columns.pop("mask")
    return Detections(
        **columns,
        data={"class_name": class_names} if class_names else {},
        mask=masks and CompactMask.from_coco_rle(masks),
    )
