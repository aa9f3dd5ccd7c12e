"""Real input for NMS: what the pcb network gives on DeepPCB's boards, before any suppression."""

from functools import cache

import numpy as np
import onnxruntime
from PIL import Image

import boxwright as bw
from benchmarks.resources import DATA

MODEL = DATA / "pcb-model" / "pcb.onnx"
SIDE = 640
BOARDS = 100
# A frame of more candidates than this is several boards side by side, as tiles would give.
MOST_PER_BOARD = 1000


@cache
def _boards():
    """For each defective board, its best candidates in the network's order, and their scores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Or its threads would spin on into the timing.
    session = onnxruntime.InferenceSession(MODEL, options)
    boards = []
    for path in sorted((DATA / "pcb").glob("*/images/*_test.*"))[::5][:BOARDS]:
        pixels = np.asarray(Image.open(path).convert("L"), np.float32) / 255
        rows = session.run(None, {"images": pixels[None, None]})[0][0]
        scores = rows[:, 4] * rows[:, 5:].max(axis=1)
        best = np.sort(np.argsort(-scores)[:MOST_PER_BOARD])
        xyxy = bw.convert_boxes(rows[best, :4], "cxcywh", "xyxy")
        boards.append((xyxy, scores[best], rows[best, 5:].argmax(axis=1)))
    return boards


def candidates(count, classes, seed=0):
    """The `count` best, as `scenes.scene` gives them. With one class, the network's are ignored."""
    per_board = min(count, MOST_PER_BOARD)
    parts = []
    for tile in range(count // per_board):
        xyxy, scores, class_id = _boards()[(seed + tile) % BOARDS]
        best = np.sort(np.argsort(-scores)[:per_board])
        corner = SIDE * np.array([tile % 10, tile // 10] * 2)
        parts.append((xyxy[best] + corner, scores[best], class_id[best]))
    xyxy, scores, class_id = map(np.concatenate, zip(*parts, strict=True))
    # Libraries break ties differently, so equal scores are moved apart by the smallest steps.
    order, steps = np.argsort(scores), np.arange(count, dtype=np.int32)
    scores.view(np.int32)[order] = (
        np.maximum.accumulate(scores.view(np.int32)[order] - steps) + steps
    )
    xyxy = np.round((xyxy - xyxy.min()) * 16) / 16
    return xyxy.astype(np.float32), scores, class_id % classes
