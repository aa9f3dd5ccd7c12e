"""The methods of `Detections` that make fewer rows of many: suppress, merge, fuse and combine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from boxwright.arrays import (
    Array,
    Index,
    owners,
)
from boxwright.boxes.combine import Groups, Pooling, linked
from boxwright.boxes.fuse import Scoring
from boxwright.boxes.oriented import oriented_nms_keep
from boxwright.boxes.overlap import Over
from boxwright.boxes.suppress import nms_keep, soft_nms_scores
from boxwright.detections.columns import filled_boxes, plain_nms, required_corners
from boxwright.detections.combining import (
    Compared,
    fused,
    join_groups,
    overlap_groups,
    rank_groups,
    source_weights_of,
    with_shared_columns,
)
from boxwright.errors import MissingFieldError, WrongTypeError
from boxwright.masks.compact_mask import CompactMask


class Reductions:
    """Thin methods over `boxes/` and the modules beside this. Only `Detections` derives from it."""

    if TYPE_CHECKING:  # What `Detections` provides.
        xyxy: Array
        class_id: Array | None
        confidence: Array | None
        tracker_id: Array | None
        data: dict[str, Array]
        mask: CompactMask | None
        corners: Array | None

        @classmethod
        def merge(cls, detections_list: Iterable[Any]) -> Self: ...
        def __post_init__(self) -> None: ...
        def __getitem__(self, index: Index) -> Self: ...
        def _check_lengths(self) -> None: ...
        def _masks(self, purpose: str) -> CompactMask: ...
        def _take(self, rows: Array) -> Self: ...

    # Suppression

    def with_nms(self, threshold: float = 0.5, class_agnostic: bool = False) -> Self:
        """Drop each box that overlaps a surer one too much, as `non_max_suppression` does.

        The rows that are kept stay in their present order.

        Args:
            threshold: a box is dropped if its IoU with a kept one is strictly over this.
            class_agnostic: let boxes of different classes suppress each other too.

        Notes:
            Rows are taken by falling score, and of equal scores the later row goes first. The
            upright boxes are compared, even if there are masks or corners. Without `confidence`, or
            without `class_id` when classes count, the error is both a `ValueError` and an
            `AssertionError`.

        Examples:
            >>> found = bw.Detections([[0, 0, 10, 10], [1, 0, 11, 10]], [0, 1], [0.9, 0.8])
            >>> len(found.with_nms(0.5)), len(found.with_nms(0.5, class_agnostic=True))
            (2, 1)
        """
        if not class_agnostic and (kept := plain_nms(self, threshold)) is not None:
            return kept
        keep = nms_keep(self.xyxy, *self._ranking(class_agnostic), threshold)
        return self._take(keep.nonzero()[0])

    def with_soft_nms(
        self, sigma: float = 0.5, class_agnostic: bool = False, *, min_confidence: float = 0.001
    ) -> Self:
        """Lower the confidence of overlapping rows instead of dropping them (Gaussian soft NMS).

        Each row in turn, best first, multiplies the confidence of the remaining rows of its class
        by `exp(-iou**2 / sigma)`.

        Args:
            sigma: a smaller value lowers the confidence more.
            class_agnostic: let boxes of different classes lower each other too.
            min_confidence: rows that end under this are dropped.
        """
        scores = soft_nms_scores(self.xyxy, *self._ranking(class_agnostic), sigma, min_confidence)
        lowered = self[scores >= min_confidence]
        lowered.confidence = scores[scores >= min_confidence]
        return lowered

    def with_mask_nms(self, threshold: float = 0.5, class_agnostic: bool = False) -> Self:
        """Suppress as `with_nms` does, but by the IoU of the masks and not of the boxes."""
        keep = self._masks("mask NMS")._nms_keep(*self._ranking(class_agnostic), threshold)
        return self._take(keep.nonzero()[0])

    def with_oriented_nms(self, threshold: float = 0.5, class_agnostic: bool = False) -> Self:
        """Suppress as `with_nms` does, but by the IoU of the oriented boxes."""
        corners = required_corners(self, "oriented NMS")
        keep = oriented_nms_keep(corners, *self._ranking(class_agnostic), threshold)
        return self._take(keep.nonzero()[0])

    # Merging and fusion

    def with_nmm(
        self,
        threshold: float = 0.5,
        class_agnostic: bool = False,
        *,
        over: Over = "union",
        compare: Compared = "boxes",
        confidence: Pooling = "max",
    ) -> Self:
        """Non-maximum merging: where NMS drops a row, this joins it to the row that beat it.

        A group becomes one row as in `with_combined`. Rows come by class, and best first in each.

        Args:
            threshold: the least overlap that joins two rows.
            class_agnostic: join rows of any classes.
            over: what the intersection is divided by: the `union`, or the `smaller` area.
            compare: whether overlap is that of the upright `boxes`, the `corners` or the `masks`.
            confidence: a group's is its members' `max`, their `mean`, or their mean weighted by
                `area`. With a mean, a doubtful box lowers the score of a sure one.

        Examples:
            >>> found = bw.Detections([[0, 0, 10, 10], [2, 0, 12, 10]], [0, 0], [0.9, 0.1])
            >>> found.with_nmm(0.5)
            Detections: 1 box
               x1  y1  x2  y2  class_id  confidence
            0   0   0  12  10         0         0.9
        """
        self.__post_init__()
        groups = overlap_groups(self, *self._ranking(class_agnostic), threshold, over, compare)
        return join_groups(self, groups, confidence)

    @classmethod
    def fuse(
        cls,
        *sources: Self,
        threshold: float = 0.55,
        class_agnostic: bool = False,
        source_weights: Sequence[float] | None = None,
        confidence: Scoring = "max",
    ) -> Self:
        """Weighted box fusion: boxes that agree become their mean, weighted by their scores.

        A fused box has its members' highest score, so a defect that only one source saw counts.

        Args:
            sources: what each model or view found in one frame, in that frame's pixels.
            threshold: a box joins a mean box if their IoU is strictly over this.
            class_agnostic: fuse boxes of any classes.
            source_weights: how much each source counts in a mean. By default, all count the same.
            confidence: `max`; or `avg`, `box_and_model_avg` or `absent_model_aware_avg`, as in
                ensemble-boxes. These lower the score of what only some sources saw.

        Notes:
            Boxes are taken by falling score, and each joins the mean box of its class that it
            overlaps most. The result is sorted by falling score. A fused row has the union of its
            members' masks, the mean of their corners, and the other columns of its best member.
            With corners, the overlap is that of the oriented boxes. All sources must have masks, or
            none, and they must number their classes alike. Track ids and `data` that only some have
            are left out, except `class_name`.

            If one of three equal sources gives 0.9 and the others nothing, each mean gives 0.3:

            - `avg` is the mean weighted score, times the number of boxes (up to the number of
              sources), over the sum of the weights. With unequal weights it can exceed 1.
            - `box_and_model_avg` is the weighted mean, times the share of the weight that saw the
              box.
            - `absent_model_aware_avg` is the weighted mean, with 0 for each source that did not see
              it.

            With a mean, results equal those of `weighted_boxes_fusion` in ensemble-boxes 1.0.9, up
            to rounding and ties. Unlike that function, this one takes pixels, does not clip, keeps
            boxes without area, and does not weight the score with `max`.

        Examples:
            >>> one = bw.Detections([[0, 0, 10, 10], [50, 0, 60, 10]], [0, 0], [0.8, 0.9])
            >>> other = bw.Detections([[2, 0, 12, 10]], [0], [0.8])
            >>> bw.Detections.fuse(one, other).confidence.tolist()
            [0.9, 0.8]
        """
        if not sources or not all(isinstance(source, Reductions) for source in sources):
            raise WrongTypeError("fuse takes one Detections for each source, as in fuse(a, b)")
        for source in sources:
            source._check_lengths()
        weights = source_weights_of(source_weights, len(sources))
        found = cls.merge(with_shared_columns(sources, class_agnostic))
        source_of_row = np.repeat(np.arange(len(sources)), [len(each.xyxy) for each in sources])
        return fused(found, source_of_row, weights, threshold, class_agnostic, confidence)

    # Combining

    def with_combined(
        self,
        gap: float,
        class_agnostic: bool = False,
        *,
        confidence: Pooling = "max",
        max_size: float | None = None,
        min_fragments: int = 1,
    ) -> Self:
        """Join each group of nearby boxes into the box that encloses it (the Mini-Box Combiner).

        Two boxes of one class link when the space between them is at most `gap` pixels on both
        axes; touching is 0. A group takes the class, track and data of its best member, the union
        of its masks, and the smallest rectangle around its corners. The result, its order included,
        does not depend on the input's order. Boxes link by their upright `xyxy`, even if they have
        masks or corners.

        Args:
            gap: the largest space that links two boxes.
            class_agnostic: link boxes of any classes.
            confidence: how a group's confidence follows from those of its members. It is their
                "max", their "mean", or their mean weighted by "area".
            max_size: link only boxes whose longer side is under this. Larger ones stay as they are.
            min_fragments: groups of fewer fragments are dropped.

        Examples:
            >>> pieces = bw.Detections([[0, 0, 9, 4], [12, 2, 20, 6], [80, 0, 90, 4]], [1, 1, 1])
            >>> pieces.with_combined(gap=3).xyxy.tolist()
            [[0, 0, 20, 6], [80, 0, 90, 4]]
        """
        groups = self._linked_groups(gap, class_agnostic, max_size, min_fragments)
        return join_groups(self, groups, confidence)

    def combined_members(
        self,
        gap: float,
        class_agnostic: bool = False,
        *,
        max_size: float | None = None,
        min_fragments: int = 1,
    ) -> list[Array]:
        """List the rows that each row of `with_combined` was made of, best first.

        The arguments are those of `with_combined`.
        """
        rows, offsets = self._linked_groups(gap, class_agnostic, max_size, min_fragments)
        return np.split(rows, offsets[1:])[:-1]

    def combined_footprints(
        self,
        gap: float,
        class_agnostic: bool = False,
        *,
        image_shape: tuple[int, int] | None = None,
        max_size: float | None = None,
        min_fragments: int = 1,
    ) -> CompactMask:
        """Return a mask for each row of `with_combined`, covering only what its members cover.

        That is the union of their masks, or else of their oriented or upright boxes. Without masks,
        `image_shape` must give the image's (H, W). The other arguments are those of
        `with_combined`.
        """
        rows, offsets = self._linked_groups(gap, class_agnostic, max_size, min_fragments)
        masks = self.mask
        if masks is None:
            if image_shape is None:
                raise MissingFieldError("without masks, footprints need the image_shape (H, W)")
            masks = filled_boxes(self, image_shape)
        return masks[rows].union_by(owners(offsets))

    def _linked_groups(
        self, gap: float, class_agnostic: bool, max_size: float | None, min_fragments: int
    ) -> Groups:
        """The Mini-Box Combiner's groups, each with its best member first."""
        self.__post_init__()
        classes = None if class_agnostic else self.class_id
        return rank_groups(self, linked(self.xyxy, classes, gap, max_size, min_fragments))

    def _ranking(self, class_agnostic: bool) -> tuple[Array, Array | None]:
        """The scores and classes that suppression goes by."""
        if self.confidence is None:
            if not len(self.xyxy):
                return np.empty(0), None
            raise MissingFieldError("NMS ranks boxes by confidence, and confidence is None")
        if class_agnostic:
            return self.confidence, None
        if self.class_id is None and len(self.xyxy):
            raise MissingFieldError(
                "NMS works per class, and class_id is None: set it, or pass class_agnostic=True"
            )
        return self.confidence, self.class_id
