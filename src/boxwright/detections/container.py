"""`Detections`: what any model found in one frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from boxwright.arrays import (
    Array,
    Index,
    as_array,
    as_integers,
    as_numbers,
    as_size,
    owners,
    selected_rows,
    widened,
)
from boxwright.boxes.combine import Groups, Pooling, linked
from boxwright.boxes.geometry import Position, box_area, box_points
from boxwright.boxes.oriented import oriented_nms_keep
from boxwright.boxes.suppress import nms_keep, soft_nms_scores
from boxwright.detections import columns, corner_column
from boxwright.detections.adapters import (
    bounding_boxes,
    coco,
    detectron2,
    maps,
    roboflow,
    supervision,
    transformers,
    ultralytics,
)
from boxwright.detections.bounding_box import BoundingBox
from boxwright.detections.combining import join_groups, rank_groups
from boxwright.detections.rows import OPTIONAL_FIELDS, merged_fields, same_rows, take_rows
from boxwright.detections.table import as_table
from boxwright.errors import InputError, MissingDependencyError, MissingFieldError
from boxwright.masks.compact_mask import CompactMask


@dataclass(eq=False, repr=False)
class Detections:
    """Boxes as columns, one row per detection. No method changes the detections it is called on.

    Attributes:
        xyxy: (n, 4) continuous pixel corners `x1, y1, x2, y2`. If it is left out, it is the extent
            of the oriented boxes.
        class_id: (n,) whole numbers, or None.
        confidence: (n,) scores, or None.
        tracker_id: (n,) track ids, or None.
        data: further per-row arrays by name, such as `class_name`.
        mask: one mask per row, or None. A dense (n, H, W) stack is stored as a `CompactMask`.
        corners: (n, 4, 2) points x, y of oriented boxes, or None.

    >>> found = Detections([[0, 0, 10, 10], [1, 0, 11, 10]], [3, 3], [0.9, 0.8])
    >>> found.with_nms(0.5)
    Detections: 1 box
       x1  y1  x2  y2  class_id  confidence
    0   0   0  10  10         3         0.9
    >>> found[found.confidence > 0.95]
    Detections: 0 boxes
    """

    xyxy: Array = None  # type: ignore[assignment]
    class_id: Array | None = None
    confidence: Array | None = None
    tracker_id: Array | None = None
    _: KW_ONLY
    data: dict[str, Array] = field(default_factory=dict)
    mask: CompactMask | None = None
    corners: Array | None = None

    def __post_init__(self) -> None:
        self.xyxy = corner_column.boxes_given(self.xyxy, self.corners)
        count = len(self.xyxy)
        for name, convert in zip(OPTIONAL_FIELDS, (as_integers, as_numbers, as_array), strict=True):
            if (column := getattr(self, name)) is not None:
                setattr(self, name, columns.one_per_row(convert(column, name), count, name))
        self.data = {
            name: columns.data_column(values, count, name)
            for name, values in (self.data or {}).items()
        }
        if self.mask is not None:
            self.mask = columns.mask_column(self.mask, count)
        corner_column.settle(self)

    # Making detections

    @classmethod
    def empty(cls) -> Self:
        """No detections: what a good part gives."""
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.int64), np.empty(0, np.float32))

    @classmethod
    def merge(cls, detections_list: Iterable[Detections]) -> Self:
        """All rows of all parts, in order. Parts that have rows must have the same columns.

        Only `corners` may be missing from some: those parts get the corners of their boxes.
        """
        given = list(detections_list)
        parts = [part for part in given if len(part)] or given[:1]
        if not parts:
            return cls.empty()
        for part in parts:
            part._check_lengths()
        return cls(**merged_fields(parts))

    @classmethod
    def from_yolov5(cls, yolov5_results: Any) -> Self:
        """From the first image of a YOLOv5 result."""
        return cls(**ultralytics.yolov5_columns(yolov5_results))

    @classmethod
    def from_yolov8(cls, yolov8_results: Any) -> Self:
        """From one Ultralytics `Results`, such as `model(image)[0]`."""
        return cls(**ultralytics.results_columns(yolov8_results))

    @classmethod
    def from_ultralytics(cls, ultralytics_results: Any) -> Self:
        """The same as `from_yolov8`."""
        return cls.from_yolov8(ultralytics_results)

    @classmethod
    def from_transformers(
        cls, transformers_results: Mapping[str, Any], id2label: Mapping[int, str] | None = None
    ) -> Self:
        """From one image's post-processed Transformers result. `id2label` adds class names."""
        return cls(**transformers.columns(transformers_results, id2label))

    @classmethod
    def from_detectron2(cls, detectron2_results: Mapping[str, Any]) -> Self:
        """From a Detectron2 predictor's output."""
        return cls(**detectron2.columns(detectron2_results))

    @classmethod
    def from_roboflow(cls, roboflow_result: Mapping[str, Any], class_list: Sequence[str]) -> Self:
        """From Roboflow's JSON. A class's id is its place in `class_list`."""
        return cls(**roboflow.columns(roboflow_result, class_list))

    @classmethod
    def from_coco_annotations(
        cls,
        coco_annotation: Iterable[Mapping[str, Any]],
        image_shape: tuple[int, int] | None = None,
    ) -> Self:
        """From one image's COCO annotations or results. Category ids are kept.

        Polygons do not say how large their image is, so they become masks only with `image_shape`.
        """
        return cls(**coco.columns(coco_annotation, image_shape))

    @classmethod
    def from_bounding_boxes(cls, objects: Iterable[Any]) -> Self:
        """From objects or dicts with `BoundingBox`'s members, or `probability` for `confidence`."""
        return cls(**bounding_boxes.columns(objects))

    @classmethod
    def from_supervision(cls, detections: Any) -> Self:
        """From a `supervision.Detections` of any version."""
        return cls(**supervision.columns(detections))

    @classmethod
    def from_heatmap(
        cls,
        heatmap: Any,
        level: float = 0.5,
        *,
        confidence: float | None = None,
        image_shape: tuple[int, int] | None = None,
        class_name: str = "anomaly",
    ) -> Self:
        """From (H, W) scores of 0 to 1: a mask for each connected region, scored by its peak.

        Args:
            heatmap: an array or a tensor.
            level: the score at which outlines are drawn.
            confidence: the least peak kept, by default `level`. It never changes an outline.
            image_shape: the (H, W) of the image that the map covers, if that is not its own.
            class_name: what the regions are called. Their class id is 0.

        >>> Detections.from_heatmap([[0, 0.6, 0.9, 0.1]], image_shape=(10, 40)).xyxy
        array([[10,  0, 30, 10]])
        """
        return cls(**maps.heatmap_columns(heatmap, level, confidence, image_shape, class_name))

    @classmethod
    def from_semantic_map(
        cls,
        semantic_map: Any,
        class_names: Sequence[str] | None = None,
        *,
        background: int | Sequence[int] | None = 0,
        level: float = 0.5,
        confidence: float | None = None,
        image_shape: tuple[int, int] | None = None,
    ) -> Self:
        """From a segmentation: a mask for each connected region of each class. Ids are kept.

        Args:
            semantic_map: (H, W) class ids, which score 1, or (classes, H, W) probabilities.
            class_names: by id, with the background among them.
            background: the id or ids that make no regions, or None.
            level: as in `from_heatmap`, for probabilities.
            confidence: as in `from_heatmap`.
            image_shape: as in `from_heatmap`.

        >>> Detections.from_semantic_map([[2, 2, 0, 1]]).class_id
        array([2, 1])
        """
        given = semantic_map, class_names, background, level, confidence, image_shape
        return cls(**maps.semantic_columns(*given))

    # Handing them on

    def to_bounding_boxes(self) -> list[BoundingBox]:
        """One `BoundingBox` per row, its corners rounded to whole pixels.

        Names and colours come from `data["class_name"]` and `data["color"]`; without them, from
        the class id.
        """
        if not len(self):
            return []
        if self.class_id is None:
            raise MissingFieldError("a BoundingBox needs a label_id, and class_id is None")
        return bounding_boxes.objects(self.xyxy, self.class_id, self.confidence, self.data)

    def to_supervision(self) -> Any:
        """The same rows as a `supervision.Detections`, with corners in `data["xyxyxyxy"]`."""
        try:
            import supervision as sv
        except ImportError as error:
            raise MissingDependencyError("to_supervision needs: pip install supervision") from error
        return supervision.to_detections(self, sv)

    # Rows

    def __len__(self) -> int:
        return len(self.xyxy)

    def __iter__(self) -> Iterator[tuple[Array, Any, Any, Any]]:
        """Yields `(xyxy, confidence, class_id, tracker_id)`, with None for an absent field."""
        absent = [None] * len(self)
        confidence, class_id, tracker_id = (
            absent if column is None else column
            for column in (self.confidence, self.class_id, self.tracker_id)
        )
        return zip(self.xyxy, confidence, class_id, tracker_id, strict=True)

    def __getitem__(self, index: Index) -> Self:
        """The rows picked by an int, a slice, a list, or a bool or integer array."""
        return self._take(selected_rows(index, len(self.xyxy)))

    def __eq__(self, other: object) -> bool:
        """By value. `class_name` only spells out `class_id`, so it counts where both have it."""
        if not isinstance(other, Detections):
            return NotImplemented
        return same_rows(self, other)

    def __repr__(self) -> str:
        shown = dict(zip(("x1", "y1", "x2", "y2"), self.xyxy.T, strict=True))
        shown |= {name: getattr(self, name) for name in OPTIONAL_FIELDS}
        shown |= corner_column.shown_data(self)
        shown["mask_area"] = None if self.mask is None else self.mask_area
        title = f"Detections: {len(self)} {'box' if len(self) == 1 else 'boxes'}"
        return "\n".join([title, *as_table(shown, len(self))])

    # Geometry

    @property
    def area(self) -> Array:
        """The area of each box."""
        return box_area(self.xyxy)

    @property
    def mask_area(self) -> Array:
        """The number of pixels of each mask."""
        return self._masks("mask_area").area

    def get_anchor_coordinates(self, anchor: Position) -> Array:
        """The (n, 2) points x, y at one position on each box."""
        return box_points(self.xyxy, anchor)

    def clip(self, size_wh: tuple[int, int]) -> Self:
        """Cut to an image. A box wholly outside it stays, without area. Corners stay whole."""
        width, height = as_size(size_wh, "size_wh")
        xyxy = np.clip(widened(self.xyxy), 0, (width, height) * 2)
        return self._placed(xyxy, lambda mask: mask.with_offset(0, 0, (height, width)))

    def move(self, dx: float, dy: float, *, image_shape: tuple[int, int] | None = None) -> Self:
        """Shifted right by `dx` and down by `dy`.

        Masks move by the nearest whole pixels, and are cut to their image. To go from a tile to
        its frame, give the frame's `image_shape`.
        """
        shift = as_numbers([dx, dy] * 2, "the shift")
        return self._placed(
            widened(self.xyxy) + shift,
            lambda mask: mask.with_offset(round(dx), round(dy), image_shape),
            lambda corners: corners + shift[:2],
        )

    def scale(self, sx: float, sy: float | None = None) -> Self:
        """As they lie after the image is resized by `sx` across and `sy` (or `sx`) down."""
        factors = as_numbers([sx, sx if sy is None else sy] * 2, "the scale")
        if (factors <= 0).any():
            raise InputError("scale factors must be over 0")

        def resized(mask: CompactMask) -> CompactMask:
            return mask.resize(np.maximum(np.round(mask.image_shape * factors[1::-1]), 1))

        return self._placed(widened(self.xyxy) * factors, resized, lambda xy: xy * factors[:2])

    def _placed(
        self,
        xyxy: Array,
        change_masks: Callable[[CompactMask], CompactMask],
        change_corners: Callable[[Array], Array] = np.asarray,
    ) -> Self:
        self._check_lengths()
        mask = None if self.mask is None else change_masks(self.mask)
        corners = None if self.corners is None else change_corners(self.corners)
        return replace(self, xyxy=xyxy, mask=mask, corners=corners)

    # Suppression

    def with_nms(self, threshold: float = 0.5, class_agnostic: bool = False) -> Self:
        """The rows that survive `non_max_suppression` of their boxes, in their present order."""
        keep = nms_keep(self.xyxy, *self._ranking(class_agnostic), threshold)
        return self._take(keep.nonzero()[0])

    def with_soft_nms(
        self, sigma: float = 0.5, class_agnostic: bool = False, *, min_confidence: float = 0.001
    ) -> Self:
        """Gaussian soft NMS: overlapping rows lose confidence instead of being dropped.

        Each row in turn, best first, multiplies the confidence of the remaining rows of its class
        by `exp(-iou**2 / sigma)`. Rows that end under `min_confidence` are dropped.
        """
        scores = soft_nms_scores(self.xyxy, *self._ranking(class_agnostic), sigma, min_confidence)
        return replace(self, confidence=scores)[scores >= min_confidence]

    def with_mask_nms(self, threshold: float = 0.5, class_agnostic: bool = False) -> Self:
        """`with_nms`, by the IoU of the masks instead of the boxes."""
        keep = self._masks("mask NMS")._nms_keep(*self._ranking(class_agnostic), threshold)
        return self._take(keep.nonzero()[0])

    def with_oriented_nms(self, threshold: float = 0.5, class_agnostic: bool = False) -> Self:
        """`with_nms`, by the IoU of the oriented boxes instead of their upright extents."""
        corners = corner_column.required(self, "oriented NMS")
        keep = oriented_nms_keep(corners, *self._ranking(class_agnostic), threshold)
        return self._take(keep.nonzero()[0])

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
        """The Mini-Box Combiner: each group of nearby boxes becomes the box that encloses it.

        Two boxes of one class link when the space between them is at most `gap` pixels on both
        axes; touching is 0. A group takes the class, track and data of its best member, the union
        of its masks, and the smallest rectangle around its corners. The result, its order included,
        does not depend on the input's order.

        Args:
            gap: the largest space that links two boxes.
            class_agnostic: link boxes of any classes.
            confidence: the group's is the `max` of its members', their `mean`, or their mean
                weighted by `area`.
            max_size: only boxes whose longer side is under this link. Larger ones are no
                fragments, and pass through as they are.
            min_fragments: groups of fewer fragments are dropped.

        >>> pieces = Detections([[0, 0, 9, 4], [12, 2, 20, 6], [80, 0, 90, 4]], [1, 1, 1])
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
        """For each row of `with_combined`, the rows that it was made of, best first."""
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
        """For each row of `with_combined`, the union of its members' masks, corners or boxes."""
        rows, offsets = self._linked_groups(gap, class_agnostic, max_size, min_fragments)
        masks = self.mask
        if masks is None:
            if image_shape is None:
                raise MissingFieldError("without masks, footprints need the image_shape (H, W)")
            masks = corner_column.filled(self, image_shape)
        return masks[rows].union_by(owners(offsets))

    def _linked_groups(
        self, gap: float, class_agnostic: bool, max_size: float | None, min_fragments: int
    ) -> Groups:
        """The Mini-Box Combiner's groups, each with its best member first."""
        self.__post_init__()
        classes = None if class_agnostic else self.class_id
        return rank_groups(self, linked(self.xyxy, classes, gap, max_size, min_fragments))

    # Checks

    def _masks(self, purpose: str) -> CompactMask:
        self._check_lengths()
        if self.mask is not None:
            return self.mask
        if len(self):
            raise MissingFieldError(f"{purpose} needs masks, and mask is None")
        return CompactMask.from_boxes([], (1, 1))

    def _ranking(self, class_agnostic: bool) -> tuple[Array, Array | None]:
        """The scores and classes that suppression goes by."""
        if self.confidence is None:
            if not len(self):
                return np.empty(0), None
            raise MissingFieldError("NMS ranks boxes by confidence, and confidence is None")
        if class_agnostic:
            return self.confidence, None
        if self.class_id is None and len(self):
            raise MissingFieldError(
                "NMS works per class, and class_id is None: set it, or pass class_agnostic=True"
            )
        return self.confidence, self.class_id

    def _check_lengths(self) -> None:
        """Fields can be assigned to, so they may have fallen out of step since construction."""
        count = len(self.xyxy)
        optional = self.class_id, self.confidence, self.tracker_id, self.corners
        for column in (*optional, *self.data.values()):
            if column is not None and len(column) != count:
                self.__post_init__()  # Raises, naming the column.
        if self.mask is not None:
            self.mask = columns.mask_column(self.mask, count)

    def _take(self, rows: Array) -> Self:
        self._check_lengths()
        return take_rows(self, rows)
