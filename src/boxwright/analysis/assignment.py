"""Which prediction of a YOLO network each box trains, and which boxes compete for one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boxwright.analysis.network_view import PlacedBoxes
from boxwright.arrays import Array
from boxwright.boxes.overlap import shape_iou
from boxwright.darknet.network import MAX_ANCHORS, Head

_CHUNK = 65536  # Boxes compared with the anchors at a time, which keeps memory flat.


def best_anchors(sizes: Array, anchors: Array) -> tuple[Array, Array]:
    """Each size's best anchor, the first on ties, and their shape IoU."""
    best, fit = np.empty(len(sizes), np.intp), np.empty(len(sizes))
    for start in range(0, len(sizes), _CHUNK):
        iou = shape_iou(sizes[start : start + _CHUNK], anchors)
        best[start : start + _CHUNK], fit[start : start + _CHUNK] = iou.argmax(1), iou.max(1)
    return best, fit


@dataclass(frozen=True)
class Claims:
    """One entry for each place where a box is trained: the box's row, a slot and its stride.

    A slot is one anchor of one head. Claims on the same slot, image and cell compete.
    """

    row: Array
    slot: Array
    stride: Array

    @classmethod
    def on_grid(cls, count: int, stride: int) -> Self:
        """Every box claims its cell of one grid, whatever the anchors."""
        return cls(np.arange(count), np.zeros(count, np.int64), np.full(count, stride))

    @classmethod
    def on_heads(cls, sizes: Array, heads: list[Head], trained: Array) -> Self:
        """Darknet's rule: a box goes to each head whose mask has its best anchor.

        A box that no head takes that way may still be taken through a head's `iou_thresh`.
        """
        found: list[tuple[Array, int, int]] = []
        left = trained.copy()
        for number, head in enumerate(heads):
            best, _ = best_anchors(sizes, head.anchors)
            for anchor in set(head.mask):
                rows = np.flatnonzero(trained & (best == anchor))
                found.append((rows, number * MAX_ANCHORS + anchor, head.stride))
                left[rows] = False
        rest = np.flatnonzero(left)
        for number, head in enumerate(heads):
            for anchor in set(head.mask):
                near = shape_iou(sizes[rest], head.anchors[[anchor]])[:, 0] > head.iou_thresh
                found.append((rest[near], number * MAX_ANCHORS + anchor, head.stride))
        row = np.concatenate([rows for rows, _, _ in found])
        counts = [len(rows) for rows, _, _ in found]
        slot, stride = (np.repeat([entry[i] for entry in found], counts) for i in (1, 2))
        order = np.argsort(row, kind="stable")
        return cls(row[order], slot[order], stride[order])

    def beaten(self, boxes: PlacedBoxes) -> Array:
        """Flags each claim on a prediction that an earlier box has claimed."""
        if not len(self.row):
            return np.zeros(0, bool)
        x, y = boxes.cells(self.stride[:, None], self.row).T
        parts = (boxes.image[self.row], self.slot, y, x)
        keys = np.ravel_multi_index(parts, [int(part.max()) + 1 for part in parts])
        beaten = np.ones(len(keys), bool)
        beaten[np.unique(keys, return_index=True)[1]] = False
        return beaten

    def boxes_with(self, flags: Array | slice, count: int) -> Array:
        """Flags, among `count` boxes, those that have a flagged claim."""
        return np.bincount(self.row[flags], minlength=count) > 0

    def overwritten(self, boxes: PlacedBoxes) -> Array:
        """Flags the boxes that have claims, and lose every one."""
        beaten, count = self.beaten(boxes), len(boxes.image)
        return self.boxes_with(beaten, count) & ~self.boxes_with(~beaten, count)
