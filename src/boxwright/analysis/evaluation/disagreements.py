"""Where a model disagrees with the labels, and how far to believe it.

A disagreement is believed as far as it is unusual. If a class's detections of about some score
agree with 400 labels and lie on nothing only twice, those two are probably missing labels. If they
lie on nothing 200 times, that is just how the model is.
"""

from typing import Literal, NamedTuple

import numpy as np

from boxwright.analysis.evaluation.match import crowds_of, scores_of
from boxwright.analysis.evaluation.touching import overlapping_pairs
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset

Kind = Literal["missing", "spurious", "wrong_class", "badly_placed"]

# A detection lies on a label from this IoU, as everywhere in an evaluation.
_ON = 0.5
# Under this IoU a detection has nothing to do with a label.
_NEAR = 0.05
# How often a label on nothing has a detection near it all the same.
_SEEN_BY_CHANCE = 0.05
# The agreements for each disagreement at which the suspicion is one half.
_USUAL_ODDS = 30


class Suspects(NamedTuple):
    """Rows of the truth and of the predictions, or -1 where the kind has none."""

    kind: Kind
    suspicion: Array
    label: Array
    detection: Array


def suspects(truth: Dataset, found: Dataset) -> list[Suspects]:
    """Every disagreement between the labels and the model, by kind."""
    label, detection, iou = overlapping_pairs(truth, found)
    labels, detections = len(truth.class_id), len(found.class_id)
    scores, is_crowd = scores_of(found), crowds_of(truth)[label]
    is_on = (iou >= _ON) & ~is_crowd
    is_same = truth.class_id[label] == found.class_id[detection]
    agrees = _highest(detection, is_on & is_same, detections) > 0
    # How firmly the model backs each label: the share of its agreements that score no higher.
    standing = np.sort(scores[agrees]).searchsorted(scores, "right") / max(agrees.sum(), 1)
    support = _highest(label, standing[detection] * (is_on & is_same), labels)
    contests = ~agrees[detection] & ~is_crowd & (standing[detection] >= support[label])

    def against_labels(kind: Kind, pairs: Array) -> Suspects:
        rows = detection[pairs]
        odds = _odds(found, agrees, np.unique(rows))[rows]
        backing = support[label[pairs]] / np.maximum(standing[rows], 1e-9)
        return Suspects(kind, _suspicion(odds * (1 - backing)), label[pairs], rows)

    is_on_any = _highest(detection, is_on, detections) > 0
    alone = np.flatnonzero(_highest(detection, iou >= _NEAR, detections) == 0)
    alone = np.setdiff1d(alone, detection[is_crowd])
    seen = _highest(label, scores[detection] * (iou >= _NEAR), labels)
    return [
        _missing(truth, found, agrees, alone),
        _spurious(truth, found, seen),
        against_labels("wrong_class", contests & is_on),
        against_labels("badly_placed", contests & is_same & ~is_on_any[detection] & (iou >= _NEAR)),
    ]


def _missing(truth: Dataset, found: Dataset, agrees: Array, alone: Array) -> Suspects:
    """`alone` are the detections that lie near no label."""
    odds = _odds(found, agrees, alone)
    # Agreements happen only on images with labels, so those are compared among themselves.
    among_labels = alone[truth.batch.counts[found.batch.frame_index[alone]] > 0]
    odds[among_labels] = _odds(found, agrees, among_labels)[among_labels]
    return Suspects("missing", _suspicion(odds[alone]), np.full(len(alone), -1), alone)


def _spurious(truth: Dataset, found: Dataset, seen: Array) -> Suspects:
    """A label is suspect if few others of its class are seen as faintly."""
    rows = np.flatnonzero(found.images.labelled[truth.batch.frame_index] & ~crowds_of(truth))
    odds = np.zeros(len(rows))
    for class_id in np.unique(truth.class_id[rows]).tolist():
        is_own = truth.class_id[rows] == class_id
        own = seen[rows[is_own]]
        as_faint = np.sort(own).searchsorted(own, "right")
        # One that is seen at all is much less likely to be nothing.
        odds[is_own] = (
            (len(own) - as_faint) / (as_faint + 1) * np.where(own > 0, _SEEN_BY_CHANCE, 1)
        )
    return Suspects("spurious", _suspicion(odds), rows, np.full(len(rows), -1))


def _odds(found: Dataset, agrees: Array, disagreeing: Array) -> Array:
    """For each of those detections: the agreements for each such disagreement, near its score.

    It is the geometric mean of the figure for its own class and the steadier one for all classes.
    """
    scores = scores_of(found)
    rows = np.concatenate([np.flatnonzero(agrees), disagreeing])
    odds = np.zeros(len(scores))
    if not len(disagreeing):
        return odds
    odds[rows] = _rising_odds(scores[rows], agrees[rows])
    for class_id in np.unique(found.class_id[disagreeing]).tolist():
        own = rows[found.class_id[rows] == class_id]
        odds[own] = np.sqrt(odds[own] * _rising_odds(scores[own], agrees[own]))
    return odds


def _rising_odds(scores: Array, agrees: Array) -> Array:
    """The odds of agreeing at each score, smoothed so that they never fall as the score rises."""
    from scipy.optimize import isotonic_regression

    _, place, counts = np.unique(scores, return_inverse=True, return_counts=True)
    shares = isotonic_regression(np.bincount(place, agrees) / counts, weights=counts).x[place]
    odds: Array = shares / np.maximum(1 - shares, 1e-9)
    return odds


def _suspicion(odds: Array) -> Array:
    suspicion: Array = odds / (odds + _USUAL_ODDS)
    return suspicion


def _highest(rows: Array, values: Array, count: int) -> Array:
    """For each of `count` rows, the highest of its values, or 0."""
    highest = np.zeros(count)
    np.maximum.at(highest, rows, values.astype(float))
    return highest
