"""The list of likely mistakes in the labels, across a whole dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.analysis.evaluation.disagreements import Kind, suspects
from boxwright.analysis.evaluation.match import scores_of
from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.datasets.dataset import Dataset

MAX_LISTED = 1000

_LEAST_SUSPICION = 0.1
# Two detections mark the same place from this IoU.
_SAME_PLACE = 0.5


@dataclass(frozen=True)
class LabelMistake:
    """A label that is probably wrong, or a place where one is probably missing.

    `label` and `label_box` are what the dataset says, and `line` is where, if its format has lines.
    `predicted`, `predicted_box` and `score` are what the model says. Each is None where there is no
    such thing. `suspicion` orders the list, and is not a probability.
    """

    kind: Kind
    suspicion: float
    image: str
    label_file: str
    line: int | None
    label: str | None
    label_box: list[float] | None
    predicted: str | None
    predicted_box: list[float] | None
    score: float | None
    image_index: int

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {key: value for key, value in vars(self).items() if key != "image_index"}


def rank_label_mistakes(truth: Dataset, found: Dataset) -> list[LabelMistake]:
    """The most suspect first. Each label and each place is listed once, as its likeliest kind."""
    if not len(found.class_id):
        return []
    candidates = suspects(truth, found)
    kind = np.concatenate([np.full(len(one.label), n) for n, one in enumerate(candidates)])
    suspicion = np.concatenate([one.suspicion for one in candidates])
    label = np.concatenate([one.label for one in candidates])
    detection = np.concatenate([one.detection for one in candidates])
    rows = np.flatnonzero(suspicion >= _LEAST_SUSPICION)
    scores = scores_of(found)
    rows = rows[np.lexsort((-scores[detection[rows]], -suspicion[rows]))]
    mistakes: list[LabelMistake] = []
    listed_labels: set[int] = set()
    listed_boxes: dict[int, list[Array]] = {}
    for row in rows.tolist():
        label_row, found_row = int(label[row]), int(detection[row])
        if label_row in listed_labels:
            continue
        if found_row >= 0:
            box = found.batch.detections.xyxy[found_row]
            others = listed_boxes.setdefault(int(found.batch.frame_index[found_row]), [])
            if (
                label_row < 0
                and others
                and box_iou(box[None], np.array(others)).max() >= _SAME_PLACE
            ):
                continue
            others.append(box)
        if label_row >= 0:
            listed_labels.add(label_row)
        name = candidates[kind[row]].kind
        mistakes.append(_mistake(truth, found, name, float(suspicion[row]), label_row, found_row))
        if len(mistakes) == MAX_LISTED:
            break
    return mistakes


def _mistake(
    truth: Dataset, found: Dataset, kind: Kind, suspicion: float, label: int, detection: int
) -> LabelMistake:
    def class_and_box(side: Dataset, row: int) -> tuple[str | None, list[float] | None]:
        if row < 0:
            return None, None
        return side.class_names[side.class_id[row]], side.batch.detections.xyxy[row].round(
            2
        ).tolist()

    image = int(
        truth.batch.frame_index[label] if label >= 0 else found.batch.frame_index[detection]
    )
    scores = found.batch.detections.confidence
    return LabelMistake(
        kind,
        suspicion,
        truth.name_of(truth.images.path[image]),
        truth.name_of(truth.images.label_path[image]),
        int(truth.lines[label]) or None if label >= 0 else None,
        *class_and_box(truth, label),
        *class_and_box(found, detection),
        float(scores[detection]) if detection >= 0 and scores is not None else None,
        image,
    )
