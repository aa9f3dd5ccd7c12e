"""The Anchor Calculator: anchors for a dataset, and how they compare with a cfg's.

IoU k-means moves each anchor to the mean of its boxes, which is not what raises IoU most. It gives
the starting points here, and a local search on the mean best IoU itself does the rest.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.analysis.network_view import Assignments, NetworkInput, PlacedBoxes, best_anchors
from boxwright.arrays import Array
from boxwright.boxes.overlap import shape_iou
from boxwright.darknet.fit_cfg import anchors_line, fitted_cfg, share_anchors
from boxwright.darknet.network import MAX_ANCHORS, read_network
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import as_dataset
from boxwright.errors import InputError
from boxwright.storage.files import StrPath, refuse_to_replace

DEFAULT_K = 6
# YOLOv5's rule: a box fits an anchor if both sides are within this factor of the anchor's,
_FIT_FACTOR = 4
# and anchors are good enough if this share of the boxes fits one.
_ENOUGH_RECALL = 0.98
# New anchors mean training again, which a smaller gain in mean IoU does not repay.
_WORTHWHILE_GAIN = 0.02
_STARTS = 8
_CURVE_KS = range(1, 13)

# More distinct sizes than this are pooled with their near neighbours, so time does not grow.
_MAX_SIZES = 2000
_JUMP_TARGETS = 96
_MAX_ROUNDS = 50
_STEPS = np.array([(dx, dy) for dx in range(-2, 3) for dy in range(-2, 3)])


@dataclass(frozen=True)
class AnchorFit:
    """How well (k, 2) `anchors`, width and height in network pixels, fit the boxes."""

    anchors: Array
    mean_iou: float
    best_possible_recall: float
    boxes_per_anchor: list[int]
    mean_iou_per_class: dict[int, float]

    def as_json(self, class_names: list[str]) -> dict[str, Any]:
        """Plain data."""
        return {
            "anchors": [[n if n % 1 else int(n) for n in pair] for pair in self.anchors.tolist()],
            "mean_iou": self.mean_iou,
            "best_possible_recall": self.best_possible_recall,
            "boxes_per_anchor": self.boxes_per_anchor,
            "classes": [
                {"class_id": class_id, "name": class_names[class_id], "mean_iou": iou}
                for class_id, iou in self.mean_iou_per_class.items()
            ],
        }


@dataclass(frozen=True)
class AnchorAnalysis:
    """New anchors and, with a cfg, its `present` ones and whether to keep them.

    Examples:
        >>> bw.calculate_anchors("project", (416, 256), k=3).anchors.shape
        (3, 2)
    """

    view: NetworkInput
    class_names: list[str]
    sizes: Array
    new: AnchorFit
    present: AnchorFit | None
    keep_present: bool
    advice: str
    mean_iou_by_k: dict[int, float]

    @property
    def anchors(self) -> Array:
        """The new anchors: (k, 2) whole network pixels, by rising area."""
        return self.new.anchors

    @property
    def mean_iou(self) -> float:
        """The mean, over all boxes, of the shape IoU with the best new anchor."""
        return self.new.mean_iou

    def darknet_text(self) -> str:
        """The lines to put into a cfg in place of its own, under comments that say where.

        New anchors under the old masks can leave boxes that no head trains, so masks come too.
        """
        count, network = len(self.anchors), self.view.network
        shared = f"anchors={anchors_line(self.anchors)}\nnum={count}"
        if network is None or count < len(network.heads):
            return (
                f"{shared}\n# Each of the anchors 0 to {count - 1} must be in the mask of a [yolo] "
                "section, or its boxes are never trained."
            )
        blocks = []
        stated = read_network(network.cfg.path)
        if (stated.size_wh, stated.letterbox) != (self.view.size_wh, self.view.letterbox):
            width, height = self.view.size_wh
            letterbox = f"letter_box={self.view.letterbox:d}"
            blocks.append(f"# In [net]:\nwidth={width}\nheight={height}\n{letterbox}")
        masks = share_anchors(count, [head.stride for head in network.heads])
        for number, (head, mask) in enumerate(zip(network.heads, masks, strict=True), 1):
            place = f"[yolo] {number} of {len(masks)}"
            if len(mask) != len(head.mask):
                filters = (head.classes + 5) * len(mask)
                blocks.append(f"# In the [convolutional] before {place}:\nfilters={filters}")
            blocks.append(f"# In {place}:\nmask={','.join(map(str, mask))}\n{shared}")
        return "\n".join(blocks)

    def yolov5_text(self) -> str:
        """The `anchors` entry of a YOLOv5 model file: equally many on each line, finest first."""
        k = len(self.anchors)
        wanted = len(self.view.network.heads) if self.view.network else max(k // 3, 1)
        heads = next(count for count in (wanted, 3, 2, 1) if k % count == 0)
        rows = [anchors_line(self.anchors[mask]) for mask in share_anchors(k, range(heads))]
        return "\n".join(["anchors:", *(f"  - [{row}]" for row in rows)])

    def fitted_cfg(self) -> bytes:
        """The cfg with these anchors and the dataset's classes, and every other byte kept."""
        if self.view.network is None:
            raise InputError("there is no cfg to fit: give `cfg`")
        classes = len(self.class_names)
        return fitted_cfg(self.view.network, self.anchors, classes, letterbox=self.view.letterbox)

    def as_json(self) -> dict[str, Any]:
        """Return the anchors and their fit, as `anchors --json` prints them.

        Keys:
            - `size`, `letterbox`, `boxes`: what was measured.
            - `anchors`: pairs of width and height.
            - `mean_iou`: the mean of each box's IoU with its best anchor, centre on centre.
            - `best_possible_recall`: the share of boxes with both sides within a factor of 4 of
              some anchor's, as in YOLOv5.
            - `boxes_per_anchor`: how many boxes fit each anchor best.
            - `classes`: each class's `class_id`, `name` and `mean_iou`.
            - `present`: the five keys above for the cfg's own anchors, or null without a cfg.
            - `keep_present`, `advice`: whether to keep the cfg's anchors, and why.
            - `mean_iou_by_k`: the `mean_iou` for each `k` from 1 to 12, and for the chosen one.
              Only the chosen one gets all eight starts of the search.
            - `darknet`, `yolov5`: text to paste into a model file.
        """
        return {
            "size": list(self.view.size_wh),
            "letterbox": self.view.letterbox,
            "boxes": len(self.sizes),
            **self.new.as_json(self.class_names),
            "present": self.present and self.present.as_json(self.class_names),
            "keep_present": self.keep_present,
            "advice": self.advice,
            "mean_iou_by_k": [{"k": k, "mean_iou": iou} for k, iou in self.mean_iou_by_k.items()],
            "darknet": self.darknet_text(),
            "yolov5": self.yolov5_text(),
        }


def calculate_anchors(
    dataset: Dataset | StrPath,
    size_wh: tuple[int, int] | None = None,
    k: int | None = None,
    *,
    cfg: StrPath | None = None,
    letterbox: bool | None = None,
) -> AnchorAnalysis:
    """Find the anchors that best fit a dataset's boxes at a network's input size.

    Give either `size_wh` or `cfg`. The same boxes always give the same anchors. If the boxes have
    fewer than `k` different sizes, larger spare anchors fill the list.

    Args:
        dataset: a dataset or its path.
        size_wh: the network's input width and height. It overrides the size in `cfg`.
        k: the number of anchors, from 1 to 64. The default is as many as `cfg` has, or else 6.
        cfg: a Darknet `.cfg` file. The new anchors are then compared with its present ones.
        letterbox: whether images keep their shape when they are resized. By default `cfg` decides,
            and without one they are stretched.

    Returns:
        The analysis. It has the `anchors` in network pixels, their `mean_iou`, and `advice` on
            whether to use them. `darknet_text()` and `yolov5_text()` give text for a model file.

    Notes:
        K-means on IoU runs from eight seeded starts. A local search then raises each result's mean
        IoU directly, and the best result is kept.

        New anchors mean training again. So they are advised only if the present masks leave boxes
        untrained, or the mean IoU rises by at least 0.02, or they raise a best possible recall that
        is under 98%.

    Examples:
        >>> found = bw.calculate_anchors("project", (416, 256), k=3)
        >>> found.anchors.shape
        (3, 2)
        >>> found.mean_iou > 0.6
        True
    """
    dataset = as_dataset(dataset)
    view = NetworkInput.of(size_wh, cfg, letterbox)
    heads = view.network.heads if view.network else []
    if k is None:
        k = len(heads[0].anchors) if heads else DEFAULT_K
    if not 1 <= k <= MAX_ANCHORS:
        raise InputError(f"k must be from 1 to {MAX_ANCHORS}, not {k}")
    boxes = PlacedBoxes.in_images(dataset).in_input(view, dataset.images.size_wh)
    inside = (boxes.sizes > 0).all(axis=1)
    sizes, class_id = boxes.sizes[inside], dataset.class_id[inside]
    if not len(sizes):
        raise InputError(f"{dataset.root} has no boxes to fit anchors to. Label some defects first")

    search = AnchorSearch(sizes)
    new = _fit(search.best(k, _STARTS), sizes, class_id)
    curve = {
        n: new.mean_iou if n == k else float(best_anchors(sizes, search.best(n, 1))[1].mean())
        for n in sorted({*_CURVE_KS, k})
    }
    present, keep, advice = None, False, f"These anchors fit with a mean IoU of {new.mean_iou:.3f}."
    if heads:
        present = _fit(heads[0].anchors, sizes, class_id)
        claimed = Assignments.on_heads(sizes, heads, np.ones(len(sizes), bool)).row
        keep, advice = _compare(present, new, len(sizes) - len(np.unique(claimed)))
    if search.distinct_sizes < k:
        advice += (
            f" The boxes have only {search.distinct_sizes} distinct size(s), so "
            f"{k - search.distinct_sizes} of the anchors are larger spares."
        )
    return AnchorAnalysis(view, dataset.class_names, sizes, new, present, keep, advice, curve)


def check_cfg_destination(cfg: Path | None, destination: Path, force: bool) -> None:
    """Raise unless a fitted copy of `cfg` may be saved at `destination`."""
    if cfg is None:
        raise InputError("a fitted cfg needs the cfg to start from: give `cfg`")
    if destination.exists() and destination.samefile(cfg):
        raise InputError(f"{cfg} is the source, which is never changed. Choose another name")
    refuse_to_replace(destination, force)


def _fit(anchors: Array, sizes: Array, class_id: Array) -> AnchorFit:
    best, iou = best_anchors(sizes, anchors)
    fits = np.zeros(len(sizes), bool)
    for anchor in anchors:
        fits |= ((sizes < anchor * _FIT_FACTOR) & (sizes * _FIT_FACTOR > anchor)).all(axis=1)
    counts, totals = np.bincount(class_id), np.bincount(class_id, iou)
    return AnchorFit(
        anchors=anchors,
        mean_iou=float(iou.mean()),
        best_possible_recall=float(fits.mean()),
        boxes_per_anchor=np.bincount(best, minlength=len(anchors)).tolist(),
        mean_iou_per_class={int(i): float(totals[i] / counts[i]) for i in counts.nonzero()[0]},
    )


def _compare(present: AnchorFit, new: AnchorFit, unassigned: int) -> tuple[bool, str]:
    change = f"mean IoU goes from {present.mean_iou:.3f} to {new.mean_iou:.3f}"
    recall, new_recall = present.best_possible_recall, new.best_possible_recall
    if unassigned:
        why = f"{change}, and the present masks leave {unassigned:,} box(es) untrained"
    elif new.mean_iou - present.mean_iou >= _WORTHWHILE_GAIN:
        why = change
    elif recall < _ENOUGH_RECALL and new_recall > recall:
        why = f"best possible recall goes from {recall:.1%} to {new_recall:.1%}"
    else:
        return True, f"Keep the present anchors: {change}, which is not worth training again."
    return False, f"Use the new anchors, and train again: {why}."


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
