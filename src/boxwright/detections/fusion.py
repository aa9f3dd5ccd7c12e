"""Weighted box fusion of what several models, or several views of one, found in one frame.

This module knows detections only by their columns, so that the container can import it.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.fuse import Scoring, box_clusters, fused_scores, oriented_clusters
from boxwright.boxes.oriented import extent_of
from boxwright.boxes.overlap_groups import check_threshold
from boxwright.detections import corner_column
from boxwright.detections.combining import C, Columns
from boxwright.errors import InputError, MissingFieldError


def source_weights_of(weights: Any, count: int) -> Array:
    """The checked weights of `count` sources. Without any, all weigh the same."""
    if weights is None:
        return np.ones(count)
    given = as_numbers(weights, "source_weights").astype(np.float64)
    if given.shape != (count,) or (given <= 0).any():
        raise InputError(f"source_weights must be {count} numbers over 0, one for each source")
    return given


def with_shared_columns(sources: Sequence[C], class_agnostic: bool) -> list[C]:
    """The sources without the track ids and `data` that only some have, so that they can be merged.

    Class names are kept if any source has them, since recipes go by them.
    """
    filled = [source for source in sources if len(source.xyxy)]
    _check_columns(sources, class_agnostic)
    names = _class_names(filled, class_agnostic)
    has_tracks = all(source.tracker_id is not None for source in filled)
    shared = []
    for source in filled:
        part = copy.copy(source)
        part.tracker_id = source.tracker_id if has_tracks else None
        part.data = {
            name: column
            for name, column in source.data.items()
            if all(name in other.data for other in filled)
        }
        if "class_name" in source.data and names:
            part.data["class_name"] = source.data["class_name"]
        elif source.class_id is not None and names:
            ids = source.class_id.tolist()
            part.data["class_name"] = np.array([names.get(i, str(i)) for i in ids])
        shared.append(part)
    return shared or list(sources[:1])


def _check_columns(sources: Sequence[Columns], class_agnostic: bool) -> None:
    for number, source in enumerate(sources):
        if not len(source.xyxy):
            continue
        if source.confidence is None:
            raise MissingFieldError(f"fusion needs confidence, and source {number} has none")
        if source.confidence.min() < 0:
            raise InputError(f"source {number} has a confidence under 0, which cannot weigh a box")
        if source.class_id is None and not class_agnostic:
            raise MissingFieldError(
                f"fusion works per class, and source {number} has no class_id: "
                "set it, or pass class_agnostic=True"
            )


def _class_names(sources: Sequence[Columns], class_agnostic: bool) -> dict[int, str]:
    """The name of each class id. Sources that number their classes differently are refused."""
    name_of: dict[int, str] = {}
    id_of: dict[str, int] = {}
    for source in sources:
        if source.class_id is None or "class_name" not in source.data:
            continue
        ids, rows = np.unique(source.class_id, return_index=True)
        names = np.asarray(source.data["class_name"])[rows].astype(str)
        own = dict(zip(ids.tolist(), names.tolist(), strict=True))
        for class_id, name in own.items():
            clash = None
            if name_of.get(class_id, name) != name:
                clash = f"class {class_id} is both {name_of[class_id]!r} and {name!r}"
            elif class_id not in name_of and name in id_of:
                clash = f"{name!r} is both class {id_of[name]} and class {class_id}"
            if clash and not class_agnostic:
                raise InputError(f"{clash}: give the classes the same ids in all sources")
        name_of |= own
        id_of |= {name: class_id for class_id, name in own.items()}
    return name_of


def fused(
    found: C,
    source: Array,
    weights: Array,
    threshold: float,
    class_agnostic: bool,
    scoring: Scoring,
) -> C:
    """One row for each cluster, by falling score. `source` says which source each row is from."""
    check_threshold(threshold)
    scores = (np.empty(0) if found.confidence is None else found.confidence) * weights[source]
    class_id = None if class_agnostic else found.class_id
    if found.corners is None:
        clusters = box_clusters(found.xyxy, scores, class_id, threshold)
    else:
        clusters = oriented_clusters(found.corners, scores, class_id, threshold)
    confidence = fused_scores(clusters, scores, source, weights, scoring)
    order = np.argsort(-confidence, kind="stable")

    result = found[clusters.best_rows[order]]
    result.confidence = confidence[order]
    means = clusters.means.take(order, 0)
    if found.corners is None:
        result.xyxy = means
    else:
        result.xyxy = extent_of(means)
        corner_column.put(result, means)
    if found.mask is not None and len(order):
        result.mask = found.mask.union_by(clusters.of_row)[order]
    return result
