"""The layouts of Ultralytics' oriented-box models, whose rows end with an angle in radians."""

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.oriented import extent_of, rectangle_corners
from boxwright.errors import InputError
from boxwright.models.layouts import yolo
from boxwright.models.layouts.layout import Layout, Shapes, need
from boxwright.models.layouts.raw import Candidates, Raw

_END_TO_END_VALUES = 7


def _yolov8_slots(shapes: Shapes) -> int:
    form = "(1, 4 + classes + 1, boxes)"
    values, boxes, masks = shapes.table(form)
    need(boxes > 0 and not masks and (shapes.name_count is not None or boxes > values), form)
    return values - 5


def _read_yolov8(raw: Raw) -> Candidates:
    """Columns of centre, size, class probabilities and angle."""
    table, _ = raw.table()
    best = table[4:-1].max(axis=0)
    rows = table[:, raw.confident_rows(best)].T
    if not len(rows):
        yolo.check_scores_survived(raw, table[:4], best)
    kept, scores, class_id = raw.pick_classes(rows[:, 4:-1])
    return _candidates(rows[kept], scores, class_id)


def _end_to_end_slots(shapes: Shapes) -> None:
    form = f"(1, boxes, {_END_TO_END_VALUES})"
    _, values, masks = shapes.table(form)
    need(values == _END_TO_END_VALUES and not masks, f"one output of {form}")


def _read_end_to_end(raw: Raw) -> Candidates:
    """Rows of centre, size, score, class and angle."""
    table, _ = raw.table()
    rows, scores, class_id = raw.pick_given_classes(table[:, 4], table[:, 5])
    if (table[:, 5] % 1 > 0).any():
        raise InputError("the model's sixth column is not a class id. Check --layout")
    return _candidates(table[rows], scores, class_id)


def _candidates(rows: Array, scores: Array, class_id: Array) -> Candidates:
    rectangles = rows[:, [0, 1, 2, 3, -1]]
    if not np.isfinite(rectangles).all():
        raise InputError("the model gave boxes that are NaN or infinite")
    corners = rectangle_corners(rectangles)
    return Candidates(extent_of(corners), scores, class_id, corners=corners)


YOLOV8_OBB = Layout(
    "yolov8-obb", _yolov8_slots, _read_yolov8, yolo.YOLOV8.preparation, iou=yolo.YOLOV8.iou
)
END_TO_END_OBB = Layout(
    "end-to-end-obb", _end_to_end_slots, _read_end_to_end, yolo.END_TO_END.preparation
)
NAMES = (YOLOV8_OBB.name, END_TO_END_OBB.name)
