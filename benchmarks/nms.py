"""NMS beside supervision, OpenCV and powerboxes.

Peers get their input ready-made, outside the timing. Those that know no classes get the boxes of
each class moved apart. Small cases cycle through many scenes, since a processor learns the
branches of one scene by heart.
"""

import itertools

import cv2
import numpy as np
import powerboxes
import supervision as sv

import boxwright as bw
from benchmarks.floors import copying, together
from benchmarks.scenes import SCENES, scene
from benchmarks.timing import compare

THRESHOLD = 0.5
# Past this the quadratic peers take minutes, and supervision's IoU matrix tens of gigabytes.
QUADRATIC_LIMIT = 10_000


def contenders(xyxy, scores, class_id):
    """Each contender's call on one scene, once their answers are seen to agree."""
    apart = xyxy + (class_id * (xyxy.max() + 1.0))[:, None]
    xywh, wide_scores = bw.convert_boxes(apart, "xyxy", "xywh"), scores.astype(float)
    ours = bw.Detections(xyxy, class_id, scores)
    theirs = sv.Detections(xyxy, confidence=scores, class_id=class_id)
    table = np.column_stack([xyxy, scores, class_id]).astype(np.float32)
    calls = {
        "with_nms": lambda: ours.with_nms(THRESHOLD),
        "non_max_suppression": lambda: bw.non_max_suppression(table, THRESHOLD),
        "rtree_nms": lambda: powerboxes.rtree_nms(apart, wide_scores, THRESHOLD, 0.0),
    }
    if len(xyxy) <= QUADRATIC_LIMIT:
        calls["powerboxes"] = lambda: powerboxes.nms(apart, wide_scores, THRESHOLD, 0.0)
        calls["OpenCV"] = lambda: cv2.dnn.NMSBoxes(xywh, scores, 0.0, THRESHOLD)
        calls["supervision"] = lambda: theirs.with_nms(THRESHOLD)
    kept = set()
    for result in (call() for call in calls.values()):
        found = result.confidence if hasattr(result, "confidence") else scores[result]
        kept.add(np.sort(found).tobytes())
    assert len(kept) == 1, "the answers differ"
    return calls | {"floor": copying(table)}


def rows():
    for count, kind, classes in itertools.product((100, 1000, 10_000, 100_000), SCENES, (1, 80)):
        seeds = range(max(10_000 // count, 1))
        cases = [contenders(*scene(kind, count, classes, seed)) for seed in seeds]
        calls = {name: together(*(case[name] for case in cases)) for name in cases[0]}
        on_rows, on_detections = calls.pop("non_max_suppression"), calls.pop("with_nms")
        ours, target = (on_rows, 1) if count == 100 else (on_detections, 6)
        name, floor = f"{count:,} {kind}, {classes} cl.", calls.pop("floor")
        yield compare(name, ours, calls, target, floor, calls=len(cases))
