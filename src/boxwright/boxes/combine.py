"""The Mini-Box Combiner's rule, on arrays."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, gather_ranges
from boxwright.errors import InputError

Pooling = Literal["max", "mean", "area"]


class Groups(NamedTuple):
    """Group i has the members `rows[offsets[i]:offsets[i + 1]]`, best first. None is empty."""

    rows: Array
    offsets: Array


def linked(
    xyxy: Array, class_id: Array | None, gap: float, max_size: float | None, min_fragments: int
) -> Array:
    """A number that each box shares with the others of its group, or -1 if it is dropped."""
    if not (max_size is None or max_size > 0) or min_fragments < 1:
        raise InputError("max_size must be over 0, and min_fragments 1 or more")
    boxes = xyxy.astype(np.float64)
    sides = np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])
    fragments = np.flatnonzero(sides < (np.inf if max_size is None else max_size))
    classes = np.zeros(len(fragments), np.int64) if class_id is None else class_id[fragments]
    among = np.empty(len(fragments), np.int64)
    _native.link_boxes(boxes.take(fragments, 0), classes.astype(np.int64), float(gap), among)
    leader = np.arange(len(boxes))
    leader[fragments] = np.where(np.bincount(among)[among] < min_fragments, -1, fragments[among])
    return leader


def ranked_groups(leader: Array, xyxy: Array, merits: list[Array]) -> Groups:
    """Members by `merits`, and groups by their left edge, their top and their best member."""
    by_merit = np.argsort(merits[0])
    is_tied = np.diff(merits[0][by_merit]) == 0
    tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))[: len(by_merit)]
    rows = np.sort(by_merit[tied])  # Only these need the other merits.
    by_merit[tied] = rows[np.lexsort([merit[rows] for merit in merits[::-1]])]
    by_merit = by_merit[leader[by_merit] >= 0]
    count = max(len(by_merit), 1)
    group, rank = np.divmod(np.sort(leader[by_merit] * count + np.arange(len(by_merit))), count)
    offsets = np.append(np.flatnonzero(np.diff(group, prepend=-1)), len(group))
    boxes = enclosing(xyxy, Groups(by_merit[rank], offsets))
    picked, offsets = gather_ranges(
        offsets, np.lexsort((rank[offsets[:-1]], boxes[:, 1], boxes[:, 0]))
    )
    return Groups(by_merit[rank[picked]], offsets)


def enclosing(xyxy: Array, groups: Groups) -> Array:
    """The box around each group."""
    members, starts = xyxy.take(groups.rows, 0), groups.offsets[:-1]
    return np.hstack(
        [np.minimum.reduceat(members[:, :2], starts), np.maximum.reduceat(members[:, 2:], starts)]
    )


def pooled(scores: Array | None, area: Array, groups: Groups, pooling: Pooling) -> Array | None:
    """Each group's score. One whose members have no area takes their plain mean."""
    if pooling not in get_args(Pooling):
        raise InputError(f"confidence must be max, mean or area, not {pooling!r}")
    if scores is None:
        return None
    values, starts = scores[groups.rows], groups.offsets[:-1]
    if pooling == "max":
        return np.maximum.reduceat(values, starts)
    weights = area[groups.rows] * float(pooling == "area") + 1e-100
    return np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
