"""Work on all columns of `Detections` at once: taking, joining and comparing rows.

This module knows detections only by their columns, so that the container can import it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.detections import columns, corner_column
from boxwright.detections.combining import C, Columns
from boxwright.masks.compact_mask import CompactMask

OPTIONAL_FIELDS = ("class_id", "confidence", "tracker_id")


def take_rows(found: C, rows: Array) -> C:
    """The given rows. Their values were checked once, so the constructor is skipped."""
    taken = object.__new__(type(found))
    taken.xyxy = found.xyxy.take(rows, 0)
    taken.class_id = None if found.class_id is None else found.class_id[rows]
    taken.confidence = None if found.confidence is None else found.confidence[rows]
    taken.tracker_id = None if found.tracker_id is None else found.tracker_id[rows]
    taken.mask = None if found.mask is None else found.mask[rows]
    taken.data = {}
    for name, column in found.data.items():
        taken.data[name] = np.asarray(column)[rows]
    if found.corners is not None:
        corner_column.put(taken, np.asarray(found.corners)[rows])
    return taken


def plain_nms(found: C, threshold: float) -> C | None:
    """Per-class NMS and `take_rows` in one step, if there are just boxes, scores and classes."""
    if found.confidence is None or found.class_id is None or found.data:
        return None
    if found.tracker_id is not None or found.mask is not None or found.corners is not None:
        return None
    kept = _native.plain_nms(found.xyxy, found.confidence, found.class_id, float(threshold))
    if kept is None:
        return None
    taken = object.__new__(type(found))
    taken.xyxy, taken.confidence, taken.class_id = kept
    taken.tracker_id = taken.mask = None
    taken.data = {}
    return taken


def merged_fields(parts: Sequence[Columns]) -> dict[str, Any]:
    """The constructor's arguments for all rows of all parts."""
    fields: dict[str, Any] = {
        name: columns.joined([getattr(part, name) for part in parts], name)
        for name in ("xyxy", *OPTIONAL_FIELDS)
    }
    fields["corners"], copy_of_corners = corner_column.merged(parts)
    data = [corner_column.own_data(part) for part in parts]
    fields["data"] = {
        name: columns.joined([of_part.get(name) for of_part in data], f"data[{name!r}]")
        for name in dict.fromkeys(name for of_part in data for name in of_part)
    } | copy_of_corners
    masks: list[Any] = [part.mask for part in parts]
    if columns.all_or_none(masks, "masks"):
        fields["mask"] = CompactMask.merge(masks)
    return fields


def same_rows(a: Columns, b: Columns) -> bool:
    """Equality by value. Without rows, masks, corners and `data` play no part."""
    pairs = [(getattr(a, name), getattr(b, name)) for name in ("xyxy", *OPTIONAL_FIELDS)]
    if len(a.xyxy):
        if a.mask != b.mask:
            return False
        of_a, of_b = corner_column.own_data(a), corner_column.own_data(b)
        names = of_a.keys() | of_b.keys()
        if a.class_id is not None:
            names -= {"class_name"} & (of_a.keys() ^ of_b.keys())
        pairs += [(a.corners, b.corners), *((of_a.get(name), of_b.get(name)) for name in names)]
    return all(columns.same_values(ours, theirs) for ours, theirs in pairs)
