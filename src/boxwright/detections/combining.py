"""Making one detection of each group of them, for the combiner and for tiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from boxwright.arrays import Array, owners
from boxwright.boxes.combine import Groups, Pooling, enclosing, linked, pooled, ranked_groups

if TYPE_CHECKING:
    from boxwright.detections.container import Detections

D = TypeVar("D", bound="Detections")


def linked_groups(
    found: Detections, gap: float, class_agnostic: bool, max_size: float | None, min_fragments: int
) -> Groups:
    """The Mini-Box Combiner's groups."""
    found.__post_init__()
    classes = None if class_agnostic else found.class_id
    leader = linked(found.xyxy, classes, gap, max_size, min_fragments)
    return groups_led_by(found, leader)


def groups_led_by(found: Detections, leader: Array) -> Groups:
    """The rows that share a `leader`, best first."""
    return ranked_groups(leader, found.xyxy, _merits(found))


def _merits(found: Detections) -> list[Array]:
    """What makes a row the best of its group, most weighty first and lowest best."""
    merits = [] if found.confidence is None else [-found.confidence.astype(float)]
    merits += [-found.area, *([] if found.class_id is None else [found.class_id]), *found.xyxy.T]
    others = [np.asarray(c) for c in (found.tracker_id, *found.data.values()) if c is not None]
    plain = (c for c in others if c.dtype != object and 0 < c.size <= 4 * len(c))
    return merits + [part for c in plain for part in c.reshape(len(c), -1).T]


def joined(found: D, groups: Groups, pooling: Pooling = "max") -> D:
    """One row per group."""
    rows, offsets = groups
    result = found._take(rows[offsets[:-1]])
    result.xyxy = enclosing(found.xyxy, groups)
    result.confidence = pooled(found.confidence, found.area, groups, pooling)
    if found.mask is not None:
        result.mask = found.mask[rows].union_by(owners(offsets))
    return result
