"""The Grid/Stride Visualizer's figures: which boxes a network's grids can and cannot hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.analysis.input_size import Recommendation, recommend_input
from boxwright.analysis.network_view import Assignments, NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.darknet.network import MAX_ANCHORS
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import as_dataset
from boxwright.storage.files import StrPath


@dataclass(frozen=True)
class StrideFit:
    """One grid. Flags, per box: its short side is under the stride; it is not first in its cell."""

    stride: int
    under_stride: Array
    collides: Array


@dataclass(frozen=True)
class HeadFit:
    """A cfg's heads. Flags, per box, and for each head the boxes it trains and those beaten there.

    `collides`: shares head, cell and anchor with an earlier box. `overwritten`: does so in every
    head that trains it. `unassigned`: no head trains it.
    """

    collides: Array
    overwritten: Array
    unassigned: Array
    trained_per_head: list[int]
    collisions_per_head: list[int]


@dataclass(frozen=True)
class GridAnalysis:
    """How a dataset fits a network. Arrays have one entry per row of `dataset.batch`.

    Examples:
        >>> bw.analyze_grid("project", (416, 256)).recommendation.size_wh
        (608, 384)
    """

    view: NetworkInput
    boxes: PlacedBoxes
    strides: list[StrideFit]
    under_a_pixel: Array
    heads: HeadFit | None
    recommendation: Recommendation

    def hardest_image(self, dataset: Dataset) -> int:
        """The image with the most troubled boxes; of equals, the one with the most boxes."""
        finest = self.strides[0]
        is_troubled = finest.under_stride | finest.collides
        troubled = np.bincount(self.boxes.image, weights=is_troubled, minlength=len(dataset))
        return int(np.lexsort((-dataset.batch.counts, -troubled))[0])

    def as_json(self) -> dict[str, Any]:
        """Return the counts, as `grid --json` prints them.

        Keys:
            - `size`, `letterbox`, `boxes`: what was measured.
            - `strides`: for each `stride`, the `boxes_under_stride` by their short side, and the
              `cell_collisions`, which are boxes whose cell already holds another.
            - `dropped_boxes`: boxes under one network pixel, which Darknet drops.
            - `recommendation`: the advised `size`, with `tile` and `overlap` or null, and the
              `reason`. `lost_boxes`, `cut_boxes` and `inferences_per_frame` say what following it
              gives. `beyond_help` counts the boxes that no size saves, and `lost_by_size` has each
              size tried.
            - `unassigned_boxes`: with a cfg, boxes that no head trains on.
            - `anchor_collisions`: with a cfg, boxes that share a head, cell and anchor with an
              earlier box.
            - `overwritten_boxes`: with a cfg, boxes that do so in every head that trains on them.
            - `heads`: with a cfg, each head's `stride`, `mask`, `boxes` and `anchor_collisions`.
            - `image`: the image that was drawn. Only the command gives this key.
        """
        result: dict[str, Any] = {
            "size": list(self.view.size_wh),
            "letterbox": self.view.letterbox,
            "boxes": len(self.under_a_pixel),
            "strides": [
                {
                    "stride": fit.stride,
                    "boxes_under_stride": int(fit.under_stride.sum()),
                    "cell_collisions": int(fit.collides.sum()),
                }
                for fit in self.strides
            ],
            "dropped_boxes": int(self.under_a_pixel.sum()),
            "recommendation": self.recommendation.as_json(),
        }
        if self.heads and self.view.network:
            per_head = (self.heads.trained_per_head, self.heads.collisions_per_head)
            result |= {
                "unassigned_boxes": int(self.heads.unassigned.sum()),
                "anchor_collisions": int(self.heads.collides.sum()),
                "overwritten_boxes": int(self.heads.overwritten.sum()),
                "heads": [
                    {"stride": h.stride, "mask": list(h.mask), "boxes": n, "anchor_collisions": c}
                    for h, n, c in zip(self.view.network.heads, *per_head, strict=True)
                ],
            }
        return result


def analyze_grid(
    dataset: Dataset | StrPath,
    size_wh: tuple[int, int] | None = None,
    *,
    strides: Sequence[int] | None = None,
    cfg: StrPath | None = None,
    letterbox: bool | None = None,
) -> GridAnalysis:
    """Measure how well a dataset's boxes fit a network's grids, and recommend an input size.

    Give either `size_wh` or `cfg`. This is geometry alone, so it cannot say how accurate a trained
    model will be.

    Args:
        dataset: a dataset or its path.
        size_wh: the network's input width and height. It overrides the size in `cfg`.
        strides: the cell size of each grid, in network pixels. The default is 8, 16 and 32. A `cfg`
            has its own strides, so do not give both.
        cfg: a Darknet `.cfg` file, which gives the size, strides, anchors and masks.
        letterbox: whether images keep their shape when they are resized. By default `cfg` decides,
            and without one they are stretched.

    Returns:
        The analysis. Its `recommendation` has the input size or tiles to use and the `reason`, and
            `as_json()` has the counts for each stride.

    Notes:
        Boxes are clipped to their image, and measured in network pixels, after the resizing. A box
        belongs to the cell that holds its centre. A head trains on it if the head's `mask` has the
        anchor that fits it best; failing that, a head's `iou_thresh` may let it in. A box is lost
        if its short side is under the finest stride, or if other boxes take every cell and anchor
        that could learn it. The search takes the anchors to scale with the boxes:

        1. Boxes under 4 pixels in the image itself, or on top of another box, are set aside.
        2. Sizes of about the present shape are tried up to 1280 pixels a side, in multiples of 32
           and of the coarsest stride. The smallest that loses no box wins, even if it is smaller
           than the present size.
        3. If all lose boxes, tiles are tried at the present input size, from the largest in which
           no box is too thin. A box is cut if no tile holds it whole. A smaller tile wins only if
           it lowers the sum of lost and cut boxes.
        4. The overlap is 64 pixels, or more to hold long boxes, but at most half a tile.
        5. If boxes are lost only to crowding, and tiles would lose and cut as many, the size that
           loses the fewest wins.

    Examples:
        >>> grid = bw.analyze_grid("project", (416, 256))
        >>> grid.as_json()["strides"][0]
        {'stride': 8, 'boxes_under_stride': 4, 'cell_collisions': 0}
        >>> grid.recommendation.size_wh
        (608, 384)
    """
    dataset = as_dataset(dataset)
    view = NetworkInput.of(size_wh, cfg, letterbox, strides)
    source = PlacedBoxes.in_images(dataset)
    boxes = source.in_input(view, dataset.images.size_wh)
    count, dropped = len(boxes.image), boxes.thinner_than(1)
    fits = [
        StrideFit(
            stride, boxes.thinner_than(stride), Assignments.on_grid(count, stride).beaten(boxes)
        )
        for stride in view.strides
    ]

    assignments, heads = Assignments.on_grid(count, view.strides[0]), None
    if view.network:
        assignments = Assignments.on_heads(boxes.sizes, view.network.heads, ~dropped)
        beaten, head = assignments.beaten(boxes), assignments.slot // MAX_ANCHORS
        head_count = len(view.network.heads)
        heads = HeadFit(
            collides=assignments.boxes_with(beaten, count),
            overwritten=assignments.overwritten(boxes),
            unassigned=~assignments.boxes_with(slice(None), count) & ~dropped,
            trained_per_head=[
                len(np.unique(assignments.row[head == n])) for n in range(head_count)
            ],
            collisions_per_head=np.bincount(head[beaten], minlength=head_count).tolist(),
        )
    advice = recommend_input(dataset, source, view, assignments)
    return GridAnalysis(view, boxes, fits, dropped, heads, advice)
