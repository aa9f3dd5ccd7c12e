"""Oriented IoU and NMS beside powerboxes, OpenCV and supervision.

Peers get their input ready-made, outside the timing. OpenCV has no call for a matrix of overlaps,
so it takes part in NMS alone. The peers' answers are checked against ours, to their precision.
"""

import itertools

import cv2
import numpy as np
import powerboxes
import supervision as sv

import boxwright as bw
from benchmarks.scenes import SCENES
from benchmarks.timing import best_times, best_times_in_a_row, compare

THRESHOLD = 0.5
TARGET = 4
# supervision is over 100 times slower than the fastest peer at this count already.
SUPERVISION_LIMIT = 1000


def scene(kind, count):
    """Rows of centre, size and degrees, and distinct scores. Boxes on one object lie alike."""
    rng = np.random.default_rng(0)
    centres, sizes, owner = SCENES[kind](count, rng)
    degrees = rng.uniform(-90, 90, count)[owner] + rng.normal(0, 3, count)
    scores = 0.05 + 0.95 * rng.permutation(count) / count
    return np.column_stack([centres, sizes, degrees]), scores


def overlap_row(name, boxes):
    corners = bw.convert_boxes(boxes, "cxcywh_degrees", "corners")
    # Each box is compared with a slightly different copy of the scene, as labels with predictions.
    others = boxes + np.random.default_rng(1).normal(0, 1, boxes.shape)
    other_corners = bw.convert_boxes(others, "cxcywh_degrees", "corners")
    ours = bw.oriented_box_iou(corners[:200], other_corners)
    assert np.allclose(ours, 1 - powerboxes.rotated_iou_distance(boxes[:200], others), atol=1e-6)
    assert np.allclose(ours, sv.oriented_box_iou_batch(corners[:200], other_corners), atol=1e-3)
    peers = {
        "powerboxes": lambda: powerboxes.rotated_iou_distance(boxes, others),
        "its parallel form": lambda: powerboxes.parallel_rotated_iou_distance(boxes, others),
    }
    if len(boxes) <= SUPERVISION_LIMIT:
        peers["supervision"] = lambda: sv.oriented_box_iou_batch(corners, other_corners)
    return compare(
        f"IoU, {name}",
        lambda: bw.oriented_box_iou(corners, other_corners),
        peers,
        TARGET,
        timer=best_times if len(boxes) <= 1000 else best_times_in_a_row,
    )


def nms_row(name, boxes, scores):
    corners = bw.convert_boxes(boxes, "cxcywh_degrees", "corners")
    found = bw.Detections(None, np.zeros(len(boxes), int), scores, corners=corners)
    rectangles = [((x, y), (w, h), degrees) for x, y, w, h, degrees in boxes.tolist()]
    theirs = found.to_supervision()
    peers = {
        "powerboxes": lambda: powerboxes.rotated_nms(boxes, scores, THRESHOLD, 0.0),
        "rtree_rotated_nms": lambda: powerboxes.rtree_rotated_nms(boxes, scores, THRESHOLD, 0.0),
        "OpenCV": lambda: cv2.dnn.NMSBoxesRotated(rectangles, scores, 0.0, THRESHOLD),
    }
    if len(boxes) <= SUPERVISION_LIMIT:
        peers["supervision"] = lambda: theirs.with_nms(THRESHOLD)
    kept = set(found.with_oriented_nms(THRESHOLD).confidence)
    for peer, call in list(peers.items()):
        try:
            result = call()
        except BaseException as error:  # A panic in Rust is no `Exception`, and cannot be imported.
            if type(error).__name__ != "PanicException":
                raise
            name += f" ({peer} crashes)"
            del peers[peer]
            continue
        differing = kept ^ set(result.confidence if peer == "supervision" else scores[result])
        # OpenCV takes a box that lies within another for a full overlap, and so keeps fewer.
        most = len(kept) // 5 if peer == "OpenCV" else 0
        assert len(differing) <= most, f"{peer} keeps other boxes"
    return compare(f"NMS, {name}", lambda: found.with_oriented_nms(THRESHOLD), peers, TARGET)


def rows():
    for count, kind in itertools.product((1000, 10_000), SCENES):
        boxes, scores = scene(kind, count)
        yield overlap_row(f"{count:,} {kind}", boxes)
        yield nms_row(f"{count:,} {kind}", boxes, scores)
