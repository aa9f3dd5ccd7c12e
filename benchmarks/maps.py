"""A 4K map to regions, beside OpenCV's connected components.

Boxwright gives masks, boxes and peaks. OpenCV is timed for less: a threshold, and then a label
image with boxes and areas, or the label image alone. For class ids it is given one class only,
and no threshold. The boxes and areas are checked to be equal.
"""

import cv2
import numpy as np

import boxwright as bw
from benchmarks.timing import compare

SIZE_WH = (3840, 2160)
TARGET = 1
# The cells of noise across the frame, and the share of its pixels that lie in regions.
SCENES = {
    "a good part": (24, 0),
    "a few defects": (48, 0.005),
    "many specks": (480, 0.02),
    "half covered": (96, 0.5),
}


def heatmap(cells, share):
    noise = np.random.default_rng(0).standard_normal((cells * 9 // 16, cells), np.float32)
    smooth = cv2.resize(noise, SIZE_WH, interpolation=cv2.INTER_CUBIC)
    level = np.quantile(smooth, 1 - share) if share else smooth.max() + 1
    return np.clip(0.5 + 0.1 * (smooth - np.float32(level)), 0, 1)


def assert_agrees(found, flags):
    left, top, width, height, area = cv2.connectedComponentsWithStats(flags)[2][1:].T
    theirs = np.column_stack([left, top, left + width, top + height, area])
    assert sorted(theirs.tolist()) == sorted(np.c_[found.xyxy, found.mask_area].tolist())


def row(name, ours, flags_of, values):
    found = ours(values)
    assert_agrees(found, flags_of(values))
    labels = np.empty(values.shape, np.int32)
    peers = {
        "OpenCV, labels alone": lambda: cv2.connectedComponents(flags_of(values), labels),
        "OpenCV with boxes": lambda: cv2.connectedComponentsWithStats(flags_of(values), labels),
    }
    case = f"{name}: {len(found):,} regions"
    return compare(case, lambda: ours(values), peers, TARGET)


def thresholded(scores):
    return cv2.compare(scores, 0.5, cv2.CMP_GE)


def rows():
    for name, (cells, share) in SCENES.items():
        scores = heatmap(cells, share)
        yield row(f"Heatmap, {name}", bw.Detections.from_heatmap, thresholded, scores)
        ids = (scores >= 0.5).astype(np.uint8)
        yield row(f"Class ids, {name}", bw.Detections.from_semantic_map, np.asarray, ids)
