"""Reading each family's raw outputs into candidates: boxes in input pixels, with their scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError

_COCO_SLOTS = 91


class Raw(NamedTuple):
    """One image's outputs, without the batch axis, by name and in the model's order."""

    outputs: Mapping[str, Array]
    input_wh: tuple[int, int]
    least: float
    class_count: int | None
    every_class: bool = False

    def first(self) -> tuple[Array, int]:
        """The main output, and the number of mask coefficients at the end of each of its rows."""
        main, *others = self.outputs.values()
        _expect(main.ndim == 2, f"its first output has shape {main.shape}")
        return main, len(others[0]) if len(others) == 1 and others[0].ndim == 3 else 0

    def named(self, *names: str) -> list[Array]:
        """The outputs of these names."""
        _expect(all(name in self.outputs for name in names), f"it lacks the outputs {names}")
        return [self.outputs[name] for name in names]

    def over(self, scores: Array) -> Array:
        """The rows that score `least` or more. NaN, under every threshold, would pass a part."""
        if scores.size and not (scores.min() >= -0.001 and scores.max() <= 1.001):
            raise InputError(
                "the model gave scores that are NaN or outside 0 to 1: "
                "it is broken, or has another layout"
            )
        return np.flatnonzero(scores >= np.float64(self.least))

    def classes_of(self, per_class: Array) -> tuple[Array, Array]:
        """Rows and class ids: each row's best, or with `every_class` all that score enough."""
        if self.every_class:
            rows, class_id = np.nonzero(per_class >= np.float64(self.least))
            return rows, class_id
        return np.arange(len(per_class)), per_class.argmax(axis=1)

    def expect_classes(self, count: int) -> None:
        """The number of class scores must fit the number of names."""
        fits = count > 0 and self.class_count in (None, count)
        _expect(fits, f"it would have {count} classes, and there are {self.class_count} names")

    def in_pixels(self, boxes: Array) -> Array:
        """From shares of the input."""
        return boxes * np.array(self.input_wh * 2, float)


class Candidates(NamedTuple):
    """Before NMS. `coefficients` weigh the mask prototypes, if the model has any."""

    xyxy: Array
    scores: Array
    class_id: Array
    coefficients: Array | None = None


def yolov5(raw: Raw) -> Candidates:
    """Rows of centre, size, objectness and class probabilities."""
    table, extra = raw.first()
    classes = table.shape[1] - 5 - extra
    raw.expect_classes(classes)
    rows = table[raw.over(np.ascontiguousarray(table[:, 4]))]
    found, kept = _by_class(raw, rows[:, 5 : 5 + classes] * rows[:, 4:5], _corners(rows))
    return found._replace(coefficients=rows[kept, -extra:] if extra else None)


def yolov8(raw: Raw) -> Candidates:
    """Columns of centre, size and class probabilities."""
    table, extra = raw.first()
    classes = len(table) - 4 - extra
    raw.expect_classes(classes)
    rows = table[:, raw.over(table[4 : 4 + classes].max(axis=0))].T
    kept, class_id = raw.classes_of(per_class := rows[:, 4 : 4 + classes])
    coefficients = rows[kept, -extra:] if extra else None
    return Candidates(_corners(rows)[kept], per_class[kept, class_id], class_id, coefficients)


def end_to_end(raw: Raw) -> Candidates:
    """Rows of corners, score and class."""
    table, extra = raw.first()
    _expect(table.shape[1] == 6 + extra, f"its rows have {table.shape[1]} values")
    rows = table[raw.over(table[:, 4])]
    _expect(not (rows[:, 5] % 1).any(), "its sixth column is not a class id")
    return Candidates(
        rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), rows[:, 6:] if extra else None
    )


def ultralytics_rtdetr(raw: Raw) -> Candidates:
    """As `end_to_end`, but with centre and size as shares of the input."""
    found = end_to_end(raw)
    return found._replace(xyxy=raw.in_pixels(_corners(found.xyxy)))


def detr(raw: Raw) -> Candidates:
    """Softmax over the classes and a last column for "no object"."""
    logits, boxes = raw.named("logits", "pred_boxes")
    raw.expect_classes(logits.shape[1] - 1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    per_class = (odds / odds.sum(axis=1, keepdims=True))[:, :-1]
    return _by_class(raw, per_class, raw.in_pixels(_corners(boxes)))[0]


def rt_detr(raw: Raw) -> Candidates:
    """A sigmoid for every pair of query and class."""
    logits, boxes = raw.named("logits", "pred_boxes")
    raw.expect_classes(logits.shape[1])
    return _best_pairs(raw, logits, boxes)


def rf_detr(raw: Raw) -> Candidates:
    """As `rt_detr`. The last column is background, except in checkpoints with COCO's 91 ids."""
    logits, boxes = raw.named("labels", "dets")
    has_background = logits.shape[1] != (raw.class_count or _COCO_SLOTS)
    raw.expect_classes(logits.shape[1] - has_background)
    return _best_pairs(raw, logits[:, : logits.shape[1] - has_background], boxes)


def d_fine(raw: Raw) -> Candidates:
    """Finished boxes, in the pixels of the size that the model was told."""
    labels, boxes, scores = raw.named("labels", "boxes", "scores")
    kept = raw.over(scores)
    return Candidates(boxes[kept], scores[kept], labels[kept].astype(np.int64))


def hank_darknet(raw: Raw) -> Candidates:
    """Class scores, and corners as shares of the input."""
    per_class, boxes = raw.named("confs", "boxes")
    raw.expect_classes(per_class.shape[1])
    return _by_class(raw, per_class, raw.in_pixels(boxes.reshape(-1, 4)))[0]


def _by_class(raw: Raw, per_class: Array, xyxy: Array) -> tuple[Candidates, Array]:
    """The candidates, and the row that each is from."""
    rows = raw.over(per_class.max(axis=1))
    kept, class_id = raw.classes_of(per_class[rows])
    rows = rows[kept]
    return Candidates(xyxy[rows], per_class[rows, class_id], class_id), rows


def _best_pairs(raw: Raw, logits: Array, boxes: Array) -> Candidates:
    """At most as many pairs as there are queries."""
    scores = (0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)).ravel()
    kept = raw.over(scores)
    kept = kept[np.argsort(-scores[kept], kind="stable")[: len(logits)]]
    query, class_id = np.divmod(kept, logits.shape[1])
    return Candidates(raw.in_pixels(_corners(boxes[query])), scores[kept], class_id)


def _corners(rows: Array) -> Array:
    centre, half = rows[:, :2], rows[:, 2:4] / 2
    return np.concatenate([centre - half, centre + half], axis=1)


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InputError(
            f"the model does not fit this layout: {otherwise}. Check --layout and --names"
        )
