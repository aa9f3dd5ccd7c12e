"""The segmentations of COCO records that the quick reader has found, checked all at once."""

import json
from typing import Any, NamedTuple

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, objects
from boxwright.errors import InputError
from boxwright.masks.coco_rle import native_counts


class Shapes(NamedTuple):
    """Each record's polygons, RLE or None, and which records have an RLE."""

    segmentations: Array
    rle_rows: Array


def shapes_in(
    text: bytes, count: int, coordinates: Array, rings: Array, rles: Array
) -> Shapes | None:
    """From the kernel's spans, or None if an RLE is no sound JSON.

    A span is a record, a start and an end: in the `coordinates` for a ring, in the text for an RLE.
    """
    segmentations: list[Any] = [None] * count
    for row, start, end in zip(*rings.T.tolist(), strict=True):
        if segmentations[row] is None:
            segmentations[row] = []
        segmentations[row].append(coordinates[start:end])
    rows, starts, ends = rles.T.tolist()
    texts = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    try:
        parsed = json.loads(b"[%b]" % b",".join(texts))
    except ValueError:
        return None
    for row, rle in zip(rows, parsed, strict=True):
        segmentations[row] = rle
    return Shapes(objects(segmentations), rles[:, 0])


def measured_rles(shapes: Shapes, size_wh: Array) -> Array | None:
    """Rows of x, y, width, height and area; or None if an RLE is unsound or of another size."""
    rles = shapes.segmentations[shapes.rle_rows].tolist()
    if [rle.get("size") for rle in rles] != size_wh[:, ::-1].tolist():
        return None
    measures = np.empty((len(rles), 5))
    try:
        counts = [native_counts(rle["counts"]) for rle in rles]
        _native.measure_segmentations(counts, size_wh, measures)
    except (InputError, KeyError):
        return None
    return measures
