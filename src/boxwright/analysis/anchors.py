"""The Anchor Calculator: anchors for a dataset, and how they compare with a cfg's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.analysis.anchor_search import AnchorSearch
from boxwright.analysis.assignment import Claims, best_anchors
from boxwright.analysis.network_view import NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.darknet.fit_cfg import anchors_line, fitted_cfg, share_anchors
from boxwright.darknet.network import MAX_ANCHORS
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
    """New anchors and, with a cfg, its `present` ones and whether to keep them."""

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
        """The lines for each `[yolo]` section."""
        return f"anchors={anchors_line(self.anchors)}\nnum={len(self.anchors)}"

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
            raise InputError("there is no cfg to fit: pass one with --cfg")
        return fitted_cfg(self.view.network, self.anchors, len(self.class_names))

    @property
    def letterbox_differs_from_cfg(self) -> bool:
        """Whether the anchors hold only once the cfg's `letter_box` is changed."""
        network = self.view.network
        return network is not None and network.letterbox != self.view.letterbox

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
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
        claimed = Claims.on_heads(sizes, heads, np.ones(len(sizes), bool)).row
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
        raise InputError("--write-cfg needs the cfg to start from: add --cfg FILE")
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
