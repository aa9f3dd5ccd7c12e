"""Non-maximum suppression."""

from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, as_array, as_integers, as_numbers
from boxwright.boxes.overlap import box_iou
from boxwright.errors import InputError

_FLOATS, _INT64 = (np.dtype(np.float32), np.dtype(np.float64)), np.dtype(np.int64)
# Darknet's NMS compares this many rows with their rivals at a time, which bounds its memory.
_ROWS_AT_ONCE = 128


def non_max_suppression(predictions: Any, iou_threshold: float = 0.5) -> Array:
    """Choose which boxes to keep, so that each object has only its best box.

    Rows are taken by falling score, and of two equal scores the later row goes first. A row is
    dropped if it overlaps a kept row of its class too much.

    Args:
        predictions: rows of `x1, y1, x2, y2, score`, with the class as an optional sixth column.
        iou_threshold: a row is dropped if its IoU, computed in float64, is strictly over this.

    Returns:
        A bool array that is true for each row to keep.

    Examples:
        >>> bw.non_max_suppression([[0, 0, 10, 10, 0.9], [1, 0, 11, 10, 0.8], [50, 0, 60, 10, 0.7]])
        array([ True, False,  True])
        >>> bw.non_max_suppression(np.empty((0, 6)))
        array([], dtype=bool)
    """
    rows = as_array(predictions, "predictions")
    if rows.ndim != 2 or rows.shape[1] not in (5, 6):
        if rows.shape == (0,):
            return np.empty(0, bool)
        raise InputError(
            f"predictions must be (n, 5) or (n, 6) rows x1, y1, x2, y2, score[, class], "
            f"not {rows.shape}"
        )
    keep = np.empty(len(rows), bool)
    _native.nms_rows(_floats(rows, "predictions"), float(iou_threshold), keep)
    return keep


def nms_keep(
    xyxy: Array,
    scores: Array,
    class_id: Array | None,
    threshold: float,
    frame_offsets: Array | None = None,
) -> Array:
    """`non_max_suppression` on columns. With `frame_offsets`, each frame is suppressed alone."""
    keep = np.empty(len(xyxy), bool)
    _native.nms(
        _floats(xyxy, "xyxy"),
        _floats(scores, "confidence"),
        native_classes(class_id),
        frame_offsets,
        float(threshold),
        keep,
    )
    return keep


def distance_nms_keep(
    xyxy: Array, scores: Array, class_id: Array, threshold: float, exponent: float
) -> Array:
    """Darknet's NMS for `nms_kind=greedynms` and `diounms`, on boxes that have an area.

    A row falls when IoU - (d² / c²) ** exponent is over the threshold, where d is the distance
    between the two centres and c the diagonal of the box that encloses both.
    """
    keep = np.zeros(len(xyxy), bool)
    order = np.argsort(scores, kind="stable")[::-1]
    order = order[np.argsort(class_id[order], kind="stable")]  # By class, and best first in each.
    for start in range(0, len(order), _ROWS_AT_ONCE):
        block = order[start : start + _ROWS_AT_ONCE]
        earlier = order[:start]
        earlier = earlier[keep[earlier] & (class_id[earlier] == class_id[block[0]])]
        rivals = np.concatenate([earlier, block])
        keep[block] = True
        # The pairs come in the order of the block's rows, so each rival is settled before its use.
        for row, rival in _close_pairs(xyxy, class_id, block, rivals, threshold, exponent):
            if keep[rival]:
                keep[row] = False
    return keep


def _close_pairs(
    xyxy: Array, class_id: Array, block: Array, rivals: Array, threshold: float, exponent: float
) -> list[tuple[int, int]]:
    """Pair each row of the block with the rivals before it that would suppress it."""
    iou = box_iou(xyxy[block], xyxy[rivals])
    in_block, in_rivals = np.nonzero(
        (iou > threshold) & (class_id[block, None] == class_id[rivals])
    )
    is_before = in_rivals < in_block + len(rivals) - len(block)
    in_block, in_rivals = in_block[is_before], in_rivals[is_before]
    a, b = xyxy[block[in_block]], xyxy[rivals[in_rivals]]
    between_centres = (a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) / 2
    diagonal = np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])
    penalty = ((between_centres**2).sum(axis=1) / (diagonal**2).sum(axis=1)) ** exponent
    is_close = iou[in_block, in_rivals] - penalty > threshold
    rows, winners = block[in_block[is_close]], rivals[in_rivals[is_close]]
    return list(zip(rows.tolist(), winners.tolist(), strict=True))


def soft_nms_scores(
    xyxy: Array, scores: Array, class_id: Array | None, sigma: float, min_score: float
) -> Array:
    """The scores after Gaussian soft NMS. Rows that sink under `min_score` lower no others."""
    out = np.empty(len(xyxy))
    _native.soft_nms(
        _floats(xyxy, "xyxy"),
        _floats(scores, "confidence"),
        native_classes(class_id),
        float(sigma),
        float(min_score),
        out,
    )
    return out


def native_classes(class_id: Array | None) -> Array | None:
    """Class ids as the kernels take them."""
    if class_id is None or class_id.dtype == _INT64:
        return class_id
    return as_integers(class_id, "class_id").astype(np.int64)


def _floats(array: Array, name: str) -> Array:
    # The kernels read both widths and refuse NaN themselves, so the usual input costs nothing.
    if array.dtype in _FLOATS:
        return array
    return as_numbers(array, name).astype(np.float64)
