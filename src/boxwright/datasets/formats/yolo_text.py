"""Writing YOLO label files."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.formats.writing import Export
from boxwright.masks.compact_mask import CompactMask


def label_line(class_id: int, values: list[float]) -> str:
    """Nine decimals keep a hundredth of a pixel on the largest image."""
    numbers = [f"{value:.9f}".rstrip("0").rstrip(".") for value in values]
    return f"{class_id} {' '.join(numbers)}\n"


def label_texts(export: Export, *, polygons: bool, confidence: bool = False) -> list[str]:
    """Each image's label file, with polygons and confidences if wanted and there."""
    dataset, batch = export.dataset, export.dataset.batch
    is_kept = {"masks": polygons, "confidence": confidence}
    export.lose_columns(*(column for column in is_kept if is_kept[column]))
    xyxy, size_wh = batch.detections.xyxy, dataset.images.size_wh[batch.frame_index]
    if polygons and dataset.segmentations is not None:
        rows = _polygon_rows(export, dataset.segmentations, xyxy, size_wh)
    else:
        rows = box_shares(xyxy, size_wh).tolist()
    if confidence and batch.detections.confidence is not None:
        for row, score in zip(rows, batch.detections.confidence.tolist(), strict=True):
            row.append(score)
    lines = map(label_line, dataset.class_id.tolist(), rows)
    return ["".join(itertools.islice(lines, count)) for count in batch.counts.tolist()]


def box_shares(xyxy: Array, size_wh: Array) -> Array:
    """Centre x, centre y, width and height of each box, as shares of its image's size."""
    sizes = xyxy[:, 2:] - xyxy[:, :2]
    centres = xyxy[:, :2] + sizes / 2
    return np.hstack([centres / size_wh, sizes / size_wh])


def _polygon_rows(
    export: Export, segmentations: Array, xyxy: Array, size_wh: Array
) -> list[list[float]]:
    """x1 y1 x2 y2 ... of each box's outline, as shares of its image's size."""
    rings = [_one_ring(shape, box) for shape, box in zip(segmentations, xyxy, strict=True)]
    extents = np.reshape([[*ring.min(axis=0), *ring.max(axis=0)] for ring in rings], (-1, 4))
    moved = (np.abs(extents - xyxy) > 0.01).any(axis=1).sum()
    export.lose(moved, "boxes will read back as the extent of their mask, which differs")
    joined = sum(isinstance(shape, Mapping) or len(shape or ()) > 1 for shape in segmentations)
    export.lose(joined, "masks in pixels or in several parts became one outline each")
    return [(ring / size).ravel().tolist() for ring, size in zip(rings, size_wh, strict=True)]


def _one_ring(segmentation: Any, box: Array) -> Array:
    """A line holds one ring, so parts and holes are joined by cuts that have no width."""
    if isinstance(segmentation, Mapping):
        (parts,) = CompactMask.from_coco_rle([segmentation]).to_polygons()
        rings = [ring for part in parts for ring in part]
    else:
        rings = [np.reshape(ring, (-1, 2)) for ring in segmentation or [] if len(ring)]
    if not rings or not np.ptp(np.vstack(rings), axis=0).all():
        return box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    if len(rings) == 1 and len(rings[0]) > 3:
        return _fitted(rings[0], box)
    # Closing each ring also gives a triangle the fourth point that tells it from a tracked box.
    closed = [np.vstack([ring, ring[:1]]) for ring in rings]
    way_back = [ring[:1] for ring in reversed(rings[1:-1])]
    return _fitted(np.vstack(closed + way_back), box)


def _fitted(ring: Array, box: Array) -> Array:
    """The ring will be the box too, so it gives way if they are a pixel apart, as in COCO."""
    low, high = ring.min(axis=0), ring.max(axis=0)
    if np.abs([*low, *high] - box).max() > 1:
        return ring
    stretched = np.where(ring == low, box[:2], np.where(ring == high, box[2:], ring))
    return stretched.clip(box[:2], box[2:])
