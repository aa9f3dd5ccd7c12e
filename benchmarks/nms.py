"""NMS beside powerboxes, OpenCV, supervision and, where it is installed, torchvision.

Peers get their input ready-made, outside the timing. Those that know no classes get the boxes of
each class moved apart. Small cases cycle through many scenes, since a processor learns the
branches of one scene by heart.
"""

import itertools
from functools import partial

import cv2
import numpy as np
import powerboxes
import supervision as sv

import boxwright as bw
from benchmarks.candidates import MODEL, candidates
from benchmarks.scenes import NMS_SCENES, scene
from benchmarks.timing import compare

try:
    import torch
    import torchvision
except ImportError:
    torchvision = None

THRESHOLD = 0.5
COUNTS = (100, 1000, 10_000, 100_000)
# Past this the quadratic peers take minutes, and supervision's IoU matrix tens of gigabytes.
QUADRATIC_LIMIT = 10_000


def contenders(xyxy, scores, class_id):
    """Each contender's call on one scene, once their answers are seen to agree."""
    apart = xyxy + (class_id * (xyxy.max() + 1.0))[:, None]
    xywh, wide_scores = bw.convert_boxes(apart, "xyxy", "xywh"), scores.astype(float)
    ours = bw.Detections(xyxy, class_id, scores)
    theirs = sv.Detections(xyxy, confidence=scores, class_id=class_id)
    calls = {
        "with_nms": lambda: ours.with_nms(THRESHOLD),
        "rtree_nms": lambda: powerboxes.rtree_nms(apart, wide_scores, THRESHOLD, 0.0),
    }
    if len(xyxy) <= QUADRATIC_LIMIT:
        calls["powerboxes"] = lambda: powerboxes.nms(apart, wide_scores, THRESHOLD, 0.0)
        calls["OpenCV"] = lambda: cv2.dnn.NMSBoxes(xywh, scores, 0.0, THRESHOLD)
        calls["supervision"] = lambda: theirs.with_nms(THRESHOLD)
        if torchvision:
            calls["torchvision"] = _torchvision(xyxy, scores, class_id)
    kept = set()
    for result in (call() for call in calls.values()):
        found = result.confidence if hasattr(result, "confidence") else scores[np.asarray(result)]
        kept.add(np.sort(found).tobytes())
    assert len(kept) == 1, "the answers differ"
    return calls


def _torchvision(xyxy, scores, class_id):
    boxes, scores, classes = map(torch.from_numpy, (xyxy, scores, class_id))
    if class_id.any():
        return lambda: torchvision.ops.batched_nms(boxes, scores, classes, THRESHOLD)
    return lambda: torchvision.ops.nms(boxes, scores, THRESHOLD)


def kinds():
    """Each kind of scene: its name, its number of classes, and the function that makes it."""
    if MODEL.is_file():
        yield from (("pcb", classes, candidates) for classes in (1, 6))
    for kind, classes in itertools.product(NMS_SCENES, (1, 80)):
        yield kind, classes, partial(scene, kind)


def in_float64(count, classes, seed):
    """A clustered scene whose scores use all the digits of a float64."""
    xyxy, _, class_id = scene("clustered", count, classes, seed)
    return xyxy.astype(float), np.random.default_rng(seed).random(count), class_id


def together(*calls):
    return lambda: [call() for call in calls]


def row(count, kind, classes, make):
    cases = [contenders(*make(count, classes, seed)) for seed in range(max(10_000 // count, 1))]
    calls = {name: together(*(case[name] for case in cases)) for name in cases[0]}
    ours, target = calls.pop("with_nms"), 3 if count == 100 else 12
    return compare(f"{count:,} {kind}, {classes} cl.", ours, calls, target, calls=len(cases))


def rows():
    for count, kind in itertools.product(COUNTS, kinds()):
        yield row(count, *kind)
    for classes in (1, 80):
        yield row(1000, "clustered, float64", classes, in_float64)
