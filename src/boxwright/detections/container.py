"""`Detections`: what any model found in one frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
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
    selected_rows,
    widened,
)
from boxwright.boxes.oriented import rectangles_of
from boxwright.boxes.overlap import Position, box_area, box_points
from boxwright.detections import columns
from boxwright.detections.columns import OPTIONAL_FIELDS, merged_fields, same_rows, take_rows
from boxwright.detections.conversions import Conversions
from boxwright.detections.reductions import Reductions
from boxwright.errors import InputError, MissingFieldError
from boxwright.masks.compact_mask import CompactMask

_ROWS_AT_EACH_END = 5


@dataclass(eq=False, repr=False)
class Detections(Conversions, Reductions):
    """What a detector found in one image, as columns with one row for each detection.

    Index it with an int, a slice, a list or an array to pick rows. No method changes the detections
    that it is called on. The constructor takes the attributes below, as lists or arrays.

    Attributes:
        xyxy: (n, 4) continuous pixel corners `x1, y1, x2, y2`. If it is left out, it is the extent
            of the oriented boxes.
        class_id: (n,) whole numbers, or None.
        confidence: (n,) scores, or None.
        tracker_id: (n,) track ids, or None.
        data: further per-row arrays by name, such as `class_name`.
        mask: one mask per row, or None. A dense (n, H, W) stack is stored as a `CompactMask`.
        corners: (n, 4, 2) points x, y of oriented boxes, or None.
        made_by: on the result of a model from `load_model`, that model's hash and settings, which
            `tune` writes into the recipe. Picking rows keeps it. It is None on all else.

    Notes:
        A loop yields `xyxy, confidence, class_id, tracker_id` for each row, which is not the
        constructor's order. `==` compares by value.

        An oriented box is the convex hull of its `corners`, so they may come in any order. A box in
        `xyxy` that reaches over a pixel beyond its corners is an error. Corners in
        `data["xyxyxyxy"]`, where supervision keeps them, move to `corners`.

    Examples:
        >>> found = bw.Detections([[0, 0, 10, 10], [1, 0, 11, 10]], [3, 3], [0.9, 0.8])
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
    made_by: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.xyxy = columns.boxes_given(self.xyxy, self.corners)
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
        columns.take_corners(self)

    # Making detections

    @classmethod
    def empty(cls) -> Self:
        """Return detections without any rows, which is what a good part gives."""
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.int64), np.empty(0, np.float32))

    @classmethod
    def merge(cls, detections_list: Iterable[Detections]) -> Self:
        """Join several `Detections` into one, keeping all rows in order.

        Args:
            detections_list: those that have rows must have the same columns. The exception is
                `corners`, which is filled in from the boxes where it is missing.
        """
        given = list(detections_list)
        parts = [part for part in given if len(part)] or given[:1]
        if not parts:
            return cls.empty()
        for part in parts:
            part._check_lengths()
        return cls(**merged_fields(parts))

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
        if self.corners is not None:
            length, width, angle = rectangles_of(self.corners)[:, 2:].T
            shown |= {"length": length, "width": width, "degrees": np.degrees(angle)}
        shown |= self.data
        shown["mask_area"] = None if self.mask is None else self.mask_area
        title = f"Detections: {len(self)} {'box' if len(self) == 1 else 'boxes'}"
        return "\n".join([title, *_as_table(shown, len(self))])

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
        """Return the (n, 2) points x, y at one `Position` on each box."""
        return box_points(self.xyxy, anchor)

    def clip(self, size_wh: tuple[int, int]) -> Self:
        """Cut the boxes to the edges of an image.

        A box that lies wholly outside stays, without area. Oriented `corners` are not cut.

        Args:
            size_wh: the image's width and height.
        """
        width, height = as_size(size_wh, "size_wh")
        xyxy = np.clip(widened(self.xyxy), 0, (width, height) * 2)
        return self._placed(xyxy, lambda mask: mask.with_offset(0, 0, (height, width)))

    def move(self, dx: float, dy: float, *, image_shape: tuple[int, int] | None = None) -> Self:
        """Shift the detections. Masks move by the nearest whole pixels.

        Args:
            dx: the pixels to move right.
            dy: the pixels to move down.
            image_shape: the (H, W) of the image that the masks move onto, as from a tile to its
                frame. By default they are cut to their present image.

        Examples:
            >>> bw.Detections([[0, 0, 10, 10]]).move(100, 50).xyxy.astype(int).tolist()
            [[100, 50, 110, 60]]
        """
        shift = as_numbers([dx, dy] * 2, "the shift")
        return self._placed(
            widened(self.xyxy) + shift,
            lambda mask: mask.with_offset(round(dx), round(dy), image_shape),
            lambda corners: corners + shift[:2],
        )

    def scale(self, sx: float, sy: float | None = None) -> Self:
        """Return the detections as they lie after their image has been resized.

        Args:
            sx: the factor across.
            sy: the factor down. By default it is `sx`.
        """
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

    # Checks

    def _masks(self, purpose: str) -> CompactMask:
        self._check_lengths()
        if self.mask is not None:
            return self.mask
        if len(self):
            raise MissingFieldError(f"{purpose} needs masks, and mask is None")
        return CompactMask.from_boxes([], (1, 1))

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


def _as_table(shown: Mapping[str, Any], count: int) -> list[str]:
    """A heading and the first and last rows. Absent columns are left out."""
    if not count:
        return []
    cut = count > 2 * _ROWS_AT_EACH_END
    rows = [*range(_ROWS_AT_EACH_END), *range(count)[-_ROWS_AT_EACH_END:]] if cut else range(count)
    cells = [["", *map(str, rows)]]
    cells += [
        [name, *(_cell(column[row]) for row in rows)]
        for name, column in shown.items()
        if column is not None
    ]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
    if cut:
        lines.insert(1 + _ROWS_AT_EACH_END, "...")
    return lines


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, precision=3, trim="-")
    return " ".join(str(value).split())[:30]
