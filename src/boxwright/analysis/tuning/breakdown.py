"""A tuning's mistakes by clip and by class, and on clips that it was not chosen on."""

from typing import Any

import numpy as np

from boxwright.analysis.evaluation.match import crowds_of, match
from boxwright.analysis.tuning.bounds import rate
from boxwright.analysis.tuning.search import Goal, choose, mistakes
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset

_MAX_FOLDS = 12


def mistakes_by_clip(
    truth: Dataset, clip: Array, is_bad: Array, escaped: Array, rejected: Array
) -> list[dict[str, Any]]:
    """Count the parts and the mistakes of each clip. Every array has an entry for each part."""
    flags = {
        "bad_parts": is_bad,
        "good_parts": ~is_bad,
        "escapes": escaped,
        "false_rejects": rejected,
    }
    counts = {key: np.bincount(clip, column) for key, column in flags.items()}
    return [
        {"name": name} | {key: int(column[number]) for key, column in counts.items()}
        for number, name in enumerate(dict.fromkeys(truth.images.clip.tolist()))
    ]


def misses_by_class(
    truth: Dataset, kept: Dataset, part: Array
) -> tuple[list[dict[str, Any]], Array]:
    """Misses by class, and which parts have a detection on a defect. Any class rejects a part."""
    matches = match(truth, kept, any_class=True)
    missed = ~crowds_of(truth)
    totals = np.bincount(truth.class_id[missed], minlength=len(kept.class_names))
    missed[matches.truth[matches.is_hit]] = False
    misses = np.bincount(truth.class_id[missed], minlength=len(totals))
    caught = np.bincount(part[kept.batch.frame_index], matches.truth >= 0, part.max() + 1) > 0
    return [
        {"name": name, "defects": int(totals[i]), "missed": int(misses[i])}
        for i, name in kept.classes.items()
    ], caught


def held_out_rates(
    scores: Array, is_bad: Array, clip: Array, goal: Goal, top: float
) -> dict[str, Any] | None:
    """Every clip judged by thresholds that were chosen without it."""
    fold = clip % _MAX_FOLDS
    if len(np.unique(fold[is_bad])) < 2:
        return None
    escapes = 0
    false_rejects = 0
    for number in range(fold.max() + 1):
        held = fold == number
        thresholds = choose(scores[~held], is_bad[~held], goal, top)
        escaped, rejected = mistakes(scores[held], is_bad[held], thresholds)
        escapes += int(escaped.sum())
        false_rejects += int(rejected.sum())
    return {
        "folds": int(fold.max()) + 1,
        "escape_rate": rate(escapes, int(is_bad.sum())),
        "false_reject_rate": rate(false_rejects, int((~is_bad).sum())),
    }
