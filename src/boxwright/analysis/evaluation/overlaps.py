"""The overlaps of masks and of oriented boxes, for matching. The kernel measures upright ones.

Each function gives one matrix for each image, detections by truths, laid end to end. A crowd is
overlapped by the share of the detection that lies in it.
"""

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.oriented import oriented_area, oriented_box_iou
from boxwright.datasets.dataset import Dataset


def mask_overlaps(truth: Dataset, found: Dataset, crowds: Array) -> Array:
    """By pixels."""
    matrices = [np.empty(0)]
    for image in _images_with_both(truth, found):
        ours, theirs = found._masks_of(image), truth._masks_of(image)
        assert ours is not None
        assert theirs is not None
        iou = ours.iou(theirs)
        for crowd in np.flatnonzero(crowds[_rows_of(truth, image)]).tolist():
            iou[:, crowd] = (ours & theirs[[crowd]]).area / np.maximum(ours.area, 1)
        matrices.append(iou.ravel())
    return np.concatenate(matrices)


def oriented_overlaps(truth: Dataset, found: Dataset, crowds: Array) -> Array:
    """By the corners, which both sides must have."""
    true_corners, found_corners = truth.batch.detections.corners, found.batch.detections.corners
    assert true_corners is not None
    assert found_corners is not None
    matrices = [np.empty(0)]
    for image in _images_with_both(truth, found):
        ours, theirs = found_corners[_rows_of(found, image)], true_corners[_rows_of(truth, image)]
        iou = oriented_box_iou(ours, theirs)
        is_crowd = crowds[_rows_of(truth, image)]
        if is_crowd.any():
            area = oriented_area(ours)[:, None]
            shared = iou * (area + oriented_area(theirs)) / (1 + iou)
            iou = np.where(is_crowd, shared / np.maximum(area, 1e-300), iou)
        matrices.append(iou.ravel())
    return np.concatenate(matrices)


def _images_with_both(truth: Dataset, found: Dataset) -> list[int]:
    return list(np.flatnonzero(truth.batch.counts * found.batch.counts).tolist())


def _rows_of(dataset: Dataset, image: int) -> slice:
    return slice(*dataset.batch.offsets[image : image + 2])
