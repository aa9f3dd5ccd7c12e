"""Non-maximum merging: rows that overlap become one row that encloses them.

This module knows detections only by their columns, so that the container can import it.
"""

from typing import Literal, get_args

import numpy as np

from boxwright.arrays import Array, gather_ranges
from boxwright.boxes.combine import Groups
from boxwright.boxes.oriented import extent_of, oriented_box_iou
from boxwright.boxes.overlap import Over, is_over_smaller
from boxwright.boxes.overlap_groups import (
    as_groups,
    best_first,
    box_groups,
    check_threshold,
    shape_groups,
)
from boxwright.detections import corner_column
from boxwright.detections.combining import Columns
from boxwright.errors import InputError, MissingFieldError

Compared = Literal["boxes", "corners", "masks"]


def overlap_groups(
    found: Columns,
    scores: Array,
    class_id: Array | None,
    threshold: float,
    over: Over,
    compare: Compared,
) -> Groups:
    """The groups by class and then by their best score, each with its best member first."""
    check_threshold(threshold)
    is_over_smaller(over)
    if compare not in get_args(Compared):
        raise InputError(f"compare must be boxes, corners or masks, not {compare!r}")
    if compare == "boxes" or not len(scores):
        number = box_groups(found.xyxy, scores, class_id, threshold, over)
    elif compare == "corners":
        number = _by_corners(found, scores, class_id, threshold, over)
    else:
        number = _by_masks(found, scores, class_id, threshold, over)
    groups = as_groups(number, best_first(scores))
    if class_id is None:
        return groups
    by_class = np.argsort(class_id[groups.rows[groups.offsets[:-1]]], kind="stable")
    picked, offsets = gather_ranges(groups.offsets, by_class)
    return Groups(groups.rows[picked], offsets)


def _by_corners(
    found: Columns, scores: Array, class_id: Array | None, threshold: float, over: Over
) -> Array:
    corners = corner_column.required(found, "merging by corners")

    def overlaps(members: Array, others: Array) -> Array:
        return oriented_box_iou(corners[members], corners[others], over=over)[0]

    return shape_groups(extent_of(corners), scores, class_id, threshold, overlaps, grows=False)


def _by_masks(
    found: Columns, scores: Array, class_id: Array | None, threshold: float, over: Over
) -> Array:
    masks = found.mask
    if masks is None:
        raise MissingFieldError("merging by masks needs masks, and mask is None")

    def overlaps(members: Array, others: Array) -> Array:
        return masks[members].union().iou(masks[others], over=over)[0]

    return shape_groups(masks.xyxy, scores, class_id, threshold, overlaps, grows=True)
