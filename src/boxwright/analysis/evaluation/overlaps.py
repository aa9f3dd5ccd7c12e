"""The overlaps of masks and of oriented boxes, for matching. The kernel measures upright ones.

Each function gives one matrix for each image, detections by truths, laid end to end. A crowd is
overlapped by the share of the detection that lies in it.
"""

from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.boxes.oriented import oriented_area, oriented_box_iou
from boxwright.datasets.dataset import Dataset, image_masks
from boxwright.errors import InputError
from boxwright.masks.coco_rle import native_counts


def mask_overlaps(truth: Dataset, found: Dataset, crowds: Array, any_class: bool) -> Array:
    """By pixels. Unless `any_class` is set, only the pairs of one class are measured."""
    pairs = truth.batch.counts * found.batch.counts
    overlaps = np.zeros(pairs.sum())
    if not len(overlaps):
        return overlaps
    if (truth.images.size_wh != found.images.size_wh)[pairs > 0].any():
        raise InputError("masks can only be compared on images of the same size")
    ours, theirs = (
        (_kernel_shapes(side), side.class_id * (not any_class), side.batch.offsets)
        for side in (found, truth)
    )
    _native.segmentation_overlaps(*ours, *theirs, crowds, truth.images.size_wh, overlaps)
    return overlaps


def _kernel_shapes(dataset: Dataset) -> list[Any]:
    """Each row's flat rings or counts. An image with any other form has all its masks as counts."""
    assert dataset.segmentations is not None
    heights, widths = dataset.images.size_wh[dataset.batch.frame_index].T[::-1].tolist()
    shapes = list(map(_plain_shape, dataset.segmentations.tolist(), heights, widths))
    unusual = [row for row, shape in enumerate(shapes) if shape is None]
    for image in np.unique(dataset.batch.frame_index[unusual]).tolist():
        masks = image_masks(dataset, image)
        assert masks is not None
        shapes[_rows_of(dataset, image)] = [rle["counts"].encode() for rle in masks.to_coco_rle()]
    return shapes


def _plain_shape(segmentation: Any, height: int, width: int) -> Any:
    """None, unless it is a list of flat arrays of three points or more, or an RLE of this size."""
    if type(segmentation) is dict:
        size = segmentation.get("size")
        fits = type(size) is list and size == [height, width] and "counts" in segmentation
        return native_counts(segmentation["counts"]) if fits else None
    if type(segmentation) is not list or not segmentation:
        return None
    for ring in segmentation:
        if type(ring) is not np.ndarray or ring.ndim != 1 or len(ring) < 6:
            return None
    return segmentation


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
