"""Finding whole-pixel anchors with a high mean best IoU.

IoU k-means moves each anchor to the mean of its boxes, which is not what raises IoU most. It gives
the starting points here, and a local search on the measure itself does the rest.
"""

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.overlap import shape_iou

# More distinct sizes than this are pooled with their near neighbours, so time does not grow.
_MAX_SIZES = 2000
_JUMP_TARGETS = 96
_MAX_ROUNDS = 50
_STEPS = np.array([(dx, dy) for dx in range(-2, 3) for dy in range(-2, 3)])


class AnchorSearch:
    """Searches on one set of box sizes. The same sizes, in any order, give the same anchors."""

    def __init__(self, sizes: Array) -> None:
        self._sizes, self._weights = _pooled(sizes)
        self._whole = np.unique(_whole_pixels(self._sizes), axis=0)
        picks = np.random.default_rng(0).choice(len(self._sizes), _JUMP_TARGETS, p=self._weights)
        self._targets = np.unique(_whole_pixels(self._sizes[picks]), axis=0)
        self._target_fit = shape_iou(self._targets, self._sizes)

    @property
    def distinct_sizes(self) -> int:
        """The number of different whole-pixel sizes."""
        return len(self._whole)

    def best(self, k: int, starts: int) -> Array:
        """The best `k` anchors from several seeded starts, by rising area."""
        if self.distinct_sizes <= k:
            anchors = self._whole
        else:
            found = [self._improved(self._k_means(k, seed)) for seed in range(starts)]
            anchors = np.unique(max(found, key=self._score), axis=0)
        anchors = _with_spares(anchors, k).astype(np.int64)
        return anchors[np.lexsort((anchors[:, 0], anchors.prod(axis=1)))]

    def _score(self, anchors: Array) -> float:
        return float(self._means(shape_iou(anchors, self._sizes).max(axis=0)))

    def _means(self, fit: Array) -> Array:
        # Not a matrix product: its order of summation, and so a near tie, varies by processor.
        return (fit * self._weights).sum(axis=-1)

    def _k_means(self, k: int, seed: int) -> Array:
        rng, sizes, weights = np.random.default_rng(seed), self._sizes, self._weights
        anchors, gap = np.empty((k, 2)), np.ones(len(sizes))
        for i in range(k):  # k-means++: each new centre is likely far from the ones so far.
            odds = weights * gap**2 + 1e-30
            anchors[i] = sizes[rng.choice(len(sizes), p=odds / odds.sum())]
            gap = np.minimum(gap, 1 - shape_iou(anchors[i : i + 1], sizes)[0])
        for _ in range(_MAX_ROUNDS):
            owner = shape_iou(anchors, sizes).argmax(axis=0)
            mass = np.bincount(owner, weights, k)[:, None]
            sums = np.column_stack([np.bincount(owner, weights * side, k) for side in sizes.T])
            moved = np.divide(sums, mass, out=anchors.copy(), where=mass > 0)
            if np.allclose(moved, anchors, atol=0.05):
                break
            anchors = moved
        return _whole_pixels(anchors)

    def _improved(self, anchors: Array) -> Array:
        """Move one anchor at a time while that helps: by strides, by pixels, and by jumps."""
        fit = shape_iou(anchors, self._sizes)
        score = self._means(fit.max(axis=0))
        for share, jump in ((0.04, False), (0.0, False), (0.015, True), (0.0, False)):
            for _ in range(_MAX_ROUNDS):
                before = score
                for i, anchor in enumerate(anchors):
                    moves = _whole_pixels(anchor + _STEPS * np.maximum(anchor * share, 1))
                    move_fit = shape_iou(moves, self._sizes)
                    if jump:
                        moves = np.vstack([moves, self._targets])
                        move_fit = np.vstack([move_fit, self._target_fit])
                    others = np.delete(fit, i, axis=0).max(axis=0, initial=0)
                    scores = self._means(np.maximum(move_fit, others))
                    if scores[best := scores.argmax()] > score + 1e-9:
                        anchors[i], fit[i], score = moves[best], move_fit[best], scores[best]
                if score == before:
                    break
        return anchors


def _whole_pixels(sizes: Array) -> Array:
    return np.maximum(np.round(sizes), 1)


def _pooled(sizes: Array) -> tuple[Array, Array]:
    """Representative sizes, and each one's share of the boxes."""
    logs, step = np.log(sizes), 0.002
    while True:
        bins = np.round(logs / step).astype(np.int64)
        keys, group, counts = np.unique(
            (bins[:, 0] << 32) + bins[:, 1], return_inverse=True, return_counts=True
        )
        if len(keys) <= _MAX_SIZES:
            means = (
                np.column_stack([np.bincount(group, side) for side in sizes.T]) / counts[:, None]
            )
            return means.round(6), counts / len(sizes)
        step *= max((len(keys) / _MAX_SIZES) ** 0.5, 1.2)


def _with_spares(anchors: Array, k: int) -> Array:
    """Fill up to `k` with ever larger copies. A cfg needs them all, and equal ones never train."""
    found = dict.fromkeys(map(tuple, anchors.tolist()))
    growth = 1.0
    while len(found) < k:
        growth += 0.25
        found |= dict.fromkeys(map(tuple, np.ceil(anchors * growth).tolist()))
    return np.array(list(found)[:k])
