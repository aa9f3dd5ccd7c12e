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
    per_class = rows[:, 5 : 5 + classes]
    scores = per_class.max(axis=1) * rows[:, 4]
    kept = raw.over(scores)
    rows = rows[kept]
    return Candidates(
        _corners(rows),
        scores[kept],
        per_class[kept].argmax(axis=1),
        rows[:, -extra:] if extra else None,
    )


def yolov8(raw: Raw) -> Candidates:
    """Columns of centre, size and class probabilities."""
    table, extra = raw.first()
    classes = len(table) - 4 - extra
    raw.expect_classes(classes)
    scores = table[4 : 4 + classes].max(axis=0)
    kept = raw.over(scores)
    rows = table[:, kept].T
    class_id = rows[:, 4 : 4 + classes].argmax(axis=1)
    return Candidates(_corners(rows), scores[kept], class_id, rows[:, -extra:] if extra else None)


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
    return _best_class(raw, per_class, raw.in_pixels(_corners(boxes)))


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
    return _best_class(raw, per_class, raw.in_pixels(boxes.reshape(-1, 4)))


def _best_class(raw: Raw, per_class: Array, xyxy: Array) -> Candidates:
    scores = per_class.max(axis=1)
    kept = raw.over(scores)
    return Candidates(xyxy[kept], scores[kept], per_class[kept].argmax(axis=1))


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
