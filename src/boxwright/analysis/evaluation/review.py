"""At one confidence: which detections are right, and what kind of mistake each other one is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.analysis.evaluation.match import Matches, crowds_of, match, scores_of
from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.datasets.dataset import Dataset

# A false alarm that touches no label, and outscores this share of the hits, may be a true defect.
_SUSPECT_QUANTILE = 0.5
MAX_SUSPECTS = 1000


@dataclass(frozen=True)
class Review:
    """Rows of the truth or of the predictions, at IoU 0.5. Each list of mistakes is worst first.

    `wrong_class` pairs a detection with the truth that it sits on. Such a pair is in neither
    `misses` nor `false_alarms`, though it costs both recall and precision. `truth_score` is the
    score at which each truth would be found, or 0.
    """

    confidence: float
    hits: Array
    misses: Array
    false_alarms: Array
    wrong_class: Array
    possible_missing_labels: Array
    truth_score: Array


def score_curve(truth: Dataset, found: Dataset, matches: Matches) -> tuple[Array, Array, Array]:
    """Each distinct score, falling, with the precision and recall of keeping it and all over it."""
    counted = ~matches.is_ignored
    scores = scores_of(found)[counted]
    order = np.argsort(-scores, kind="stable")
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits = np.cumsum(matches.is_hit[counted][order])[last]
    return scores[order][last], hits / (last + 1), hits / max((~crowds_of(truth)).sum(), 1)


def f1_of(precision: Any, recall: Any) -> Any:
    """Their harmonic mean; 0 if both are."""
    return 2 * precision * recall / np.maximum(precision + recall, 1e-300)


def review_at(
    truth: Dataset,
    found: Dataset,
    matches: Matches,
    confidence: float | None,
    masks: bool,
    oriented: bool,
) -> Review:
    """Without a `confidence`, at the one with the best F1."""
    if confidence is None:
        cuts, precision, recall = score_curve(truth, found, matches)
        confidence = float(cuts[f1_of(precision, recall).argmax()]) if len(cuts) else 0.0
    scores, truth_score = scores_of(found), np.zeros(len(truth.class_id))
    truth_score[matches.truth[matches.is_hit]] = scores[matches.is_hit]
    hits = np.flatnonzero(matches.is_hit & (scores >= confidence))
    unfound = ~crowds_of(truth)
    unfound[matches.truth[hits]] = False
    stray = (scores >= confidence) & ~matches.is_hit & ~matches.is_ignored

    second = match(
        truth.keep_boxes(unfound),
        found.keep_boxes(stray),
        masks=masks,
        oriented=oriented,
        any_class=True,
    )
    pairs = np.column_stack(
        [np.flatnonzero(stray)[second.is_hit], np.flatnonzero(unfound)[second.truth[second.is_hit]]]
    )
    stray[pairs[:, 0]], unfound[pairs[:, 1]] = False, False
    misses, alarms = np.flatnonzero(unfound), np.flatnonzero(stray)
    misses = misses[np.lexsort((-truth.batch.detections.area[misses], truth_score[misses]))]
    alarms = alarms[np.argsort(-scores[alarms], kind="stable")]
    sure = np.quantile(scores[hits], _SUSPECT_QUANTILE) if len(hits) else np.inf
    suspects = _touching_no_label(truth, found, alarms[scores[alarms] >= sure][:MAX_SUSPECTS])
    pairs = pairs[np.argsort(-scores[pairs[:, 0]], kind="stable")]
    return Review(confidence, hits, misses, alarms, pairs, suspects, truth_score)


def _touching_no_label(truth: Dataset, found: Dataset, rows: Array) -> Array:
    images, boxes, labels = found.batch.frame_index[rows], found.batch.detections.xyxy, truth.batch
    apart = [
        not box_iou(boxes[[row]], labels[image].xyxy).any()
        for row, image in zip(rows, images, strict=True)
    ]
    return rows[np.array(apart, bool)]
