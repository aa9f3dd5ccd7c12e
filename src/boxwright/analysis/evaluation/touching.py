"""Every label and detection of one image that touch, over a whole dataset."""

from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.datasets.dataset import Dataset

# Bounds the memory that one crowded image takes.
_CELLS_AT_ONCE = 4_000_000


class Overlaps(NamedTuple):
    """Rows of the truth and of the predictions, and the IoU of their upright boxes."""

    label: Array
    detection: Array
    iou: Array


def overlapping_pairs(truth: Dataset, found: Dataset) -> Overlaps:
    """The pairs with an IoU over 0, whatever their classes."""
    labels, detections = truth.batch.detections.xyxy, found.batch.detections.xyxy
    label_starts, found_starts = truth.batch.offsets.tolist(), found.batch.offsets.tolist()
    pieces = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for image in np.flatnonzero(truth.batch.counts * found.batch.counts).tolist():
        first, end = found_starts[image : image + 2]
        step = max(_CELLS_AT_ONCE // (end - first), 1)
        for start in range(label_starts[image], label_starts[image + 1], step):
            some = labels[start : min(start + step, label_starts[image + 1])]
            iou = box_iou(some, detections[first:end])
            rows, columns = np.nonzero(iou)
            pieces.append((rows + start, columns + first, iou[rows, columns]))
    return Overlaps(*(np.concatenate(column) for column in zip(*pieces, strict=True)))
