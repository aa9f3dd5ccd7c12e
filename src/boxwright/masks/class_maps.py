"""From a map for each class, or one map of class ids, to regions on the image."""

from collections.abc import Sequence

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.masks.map_grid import MapGrid
from boxwright.masks.regions import (
    SCORE_SLACK,
    Regions,
    labelled_regions,
    regions_over,
    scored_regions,
)

# Half-precision and quantised probabilities add up to 1 only this nearly.
_SUM_SLACK = 0.02


def check_probabilities(scores: Array, cure: str) -> None:
    """Raise unless all are from 0 to 1. NaN is under every threshold, and would pass a part."""
    lowest, highest = scores.min(), scores.max()
    if np.isnan(lowest):
        raise InputError("the scores hold NaN: the model is broken")
    if lowest < -SCORE_SLACK or highest > 1 + SCORE_SLACK:
        raise InputError(f"the scores run from {lowest:.3g} to {highest:.3g}, not 0 to 1. {cure}")


def add_up_to_one(probabilities: Array) -> bool:
    """Whether the classes along the first axis exclude each other, as after a softmax."""
    return bool(np.abs(probabilities.sum(axis=0, dtype=np.float32) - 1).max() <= _SUM_SLACK)


def with_doubt_pooled(probabilities: Array) -> Array:
    """Give the likeliest class at each place the sum of them all. The background is not among them.

    A place that is 30% scratch and 30% pit is 60% a defect, and must not pass a threshold of 0.5.
    """
    if len(probabilities) == 1:
        return probabilities
    total, best = probabilities.sum(axis=0), probabilities.max(axis=0)
    np.minimum(total, 1, out=total)
    scores = np.empty_like(probabilities)
    is_open = np.ones(best.shape, bool)  # Of equals, the first wins.
    for class_id, own in enumerate(probabilities):
        wins = (own == best) & is_open
        scores[class_id] = np.where(wins, total, own)
        is_open &= ~wins
    return scores


def regions_of_scores(scores: Array, grid: MapGrid, level: float, least: float) -> Regions:
    """Find the regions in (classes, H, W) scores. Some may score under `least`."""
    parts = [
        scored_regions(grid.shown(plane), class_id, level, least)
        for class_id, plane in enumerate(scores)
    ]
    return grid.on_image(Regions.merge(parts))


def regions_of_labels(labels: Array, background: Sequence[int], grid: MapGrid) -> Regions:
    """Find the regions in an (H, W) map of class ids."""
    if not grid.pools:
        return grid.on_image(labelled_regions(grid.shown(labels), background))
    # Ids cannot be pooled, or one class would hide another.
    parts = []
    for label in np.setdiff1d(labels, background).tolist():
        runs, _ = regions_over(grid.shown(labels == label), 1)
        parts.append(Regions.of(runs, 1, label, 1))
    return grid.on_image(Regions.merge(parts))
