"""Matching detections to truths by COCO's rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxwright import _native
from boxwright.analysis.evaluation.overlaps import mask_overlaps, oriented_overlaps
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset

ALL_SIZES = (0.0, 1e10)


class Matches(NamedTuple):
    """One row per detection: bits per setting for hit and ignored, its rank, and its truth."""

    outcomes: Array

    @property
    def is_hit(self) -> Array:
        """In the first setting, as are the next two."""
        return self.outcomes[:, 0] & 1 > 0

    @property
    def is_ignored(self) -> Array:
        """It lies on a crowd, and is neither a hit nor a false alarm."""
        return self.outcomes[:, 1] & 1 > 0

    @property
    def truth(self) -> Array:
        """The row of the truth that it took, or -1."""
        return self.outcomes[:, 3]

    @property
    def rank(self) -> Array:
        """Its place, from 0, among the detections of its image and class."""
        return self.outcomes[:, 2]


def scores_of(found: Dataset) -> Array:
    """Labels without scores are taken as sure."""
    confidence = found.batch.detections.confidence
    return (
        np.ones(len(found.class_id)) if confidence is None else confidence.astype(float, copy=False)
    )


def crowds_of(truth: Dataset) -> Array:
    """Flags the crowd regions."""
    return truth.batch.detections.data.get("iscrowd", np.zeros(len(truth.class_id), bool))


def sizes_of(dataset: Dataset) -> Array:
    """The area that puts each box in a size range: COCO's `area` field, or else the box's."""
    boxes = dataset.batch.detections
    return boxes.data["area"] if "area" in boxes.data else boxes.area.round(6)


def match(
    truth: Dataset,
    found: Dataset,
    thresholds: Sequence[float] | Array = (0.5,),
    ranges: Sequence[tuple[float, float]] = (ALL_SIZES,),
    *,
    masks: bool = False,
    oriented: bool = False,
    any_class: bool = False,
) -> Matches:
    """Best score first, each detection takes the free truth of its class that it overlaps most."""
    truths, detections = (
        (
            side.batch.offsets,
            side.batch.detections.xyxy,
            side.class_id * (not any_class),
            sizes_of(side),
        )
        for side in (truth, found)
    )
    outcomes = np.zeros((len(found.class_id), 4), np.int64)
    overlaps = None
    if masks:
        overlaps = mask_overlaps(truth, found, crowds_of(truth), any_class)
    elif oriented:
        overlaps = oriented_overlaps(truth, found, crowds_of(truth))
    settings = np.array(thresholds, float), np.array(ranges, float)
    _native.match(
        *truths, crowds_of(truth), *detections, scores_of(found), overlaps, *settings, outcomes
    )
    return Matches(outcomes)
