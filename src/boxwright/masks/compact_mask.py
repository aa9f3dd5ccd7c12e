"""`CompactMask`: a stack of masks that is never dense."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, overload

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, Index, as_array, as_boxes, as_integers, selected_rows
from boxwright.boxes.overlap import Over, is_over_smaller
from boxwright.boxes.suppress import native_classes
from boxwright.errors import InputError, WrongTypeError
from boxwright.masks import encode, polygons
from boxwright.masks.encode import (
    as_crops,
    given_crops,
    inclusive_windows,
    whole_image,
    windows_between,
)
from boxwright.masks.runs import (
    MAX_SIDE,
    Runs,
    centroids,
    checked_shape,
    clipped,
    components,
    concatenate,
    is_sound,
    perimeters,
    rectangle_corners_of,
    rectangles,
    resampled,
    united,
)

_PICKLE_VERSION = 1


class CompactMask:
    """A stack of N masks on one image, stored as runs of pixels to save memory.

    Each mask is kept inside its crop, a rectangle of the image. Masks are read-only, so every
    operation returns a new object. They are usually made with one of the `from_...` methods.

    Args:
        rles: the run lengths of each mask. They go down the columns of its crop, starting with a
            run of background.
        crop_shapes: the (N, 2) heights and widths of the crops.
        offsets: the (N, 2) positions x, y of each crop's first pixel.
        image_shape: the image's (H, W), up to 1,000,000 pixels a side.

    Notes:
        An int index gives one dense (H, W) array, and so does each step of a loop. Any other index
        gives a `CompactMask`. `np.asarray` builds the whole dense stack. `==` compares the pixels,
        whatever the crops. Masks can be pickled.

        A crop's `x2` and `y2` name its last pixel, as in supervision: pixels 10 to 19 are `[10, 10,
        19, 19]`. That holds for `bbox_xyxy`, and for the argument `xyxy` of `from_dense` and
        `from_coco_rle`. Everywhere else they are `[10, 10, 20, 20]`.

    Examples:
        >>> square = bw.CompactMask.from_boxes([[10, 10, 20, 20]], (2160, 3840))
        >>> square.area, square.bbox_xyxy
        (array([100]), array([[10, 10, 19, 19]], dtype=int32))
        >>> square.iou(square.with_offset(0, 5), over="smaller")
        array([[0.5]])
        >>> square[:0]
        CompactMask(0 masks on 3840x2160, 8 bytes)
    """

    __slots__ = ("_crops", "_image_shape", "_runs")
    # Or `array == masks` and `array & masks` would make the stack dense.
    __array_priority__ = 1000

    def __init__(
        self, rles: Sequence[Any], crop_shapes: Any, offsets: Any, image_shape: tuple[int, int]
    ) -> None:
        shape = checked_shape(image_shape)
        crops = given_crops(crop_shapes, offsets, len(rles), shape)
        self._set(encode.from_counts(rles, crops), crops, shape)

    def _set(self, runs: Runs, crops: Array, image_shape: tuple[int, int]) -> None:
        for array in (*runs, crops):
            array.flags.writeable = False
        self._runs, self._crops, self._image_shape = runs, crops, image_shape

    @classmethod
    def _of(cls, runs: Runs, image_shape: tuple[int, int], windows: Array | None = None) -> Self:
        """From sound runs, inside the given windows or else their tight ones."""
        masks = object.__new__(cls)
        masks._set(runs, as_crops(runs.extents()[0] if windows is None else windows), image_shape)
        return masks

    # Making masks

    @classmethod
    def from_dense(
        cls, masks: Any, xyxy: Any = None, image_shape: tuple[int, int] | None = None
    ) -> Self:
        """Make masks from a stack of full-size bool images.

        Args:
            masks: an (N, H, W) bool array in any memory layout. It is not copied.
            xyxy: (N, 4) crops with inclusive maxima, truncated to whole pixels and clipped. Pixels
                outside a crop are dropped, and a crop without pixels becomes an empty 1x1 one. By
                default each mask keeps all its pixels.
            image_shape: the image's (H, W). By default it is taken from `masks`.

        Examples:
            >>> dense = np.zeros((1, 480, 640), bool)
            >>> dense[0, 10:20, 30:50] = True
            >>> bw.CompactMask.from_dense(dense).area
            array([200])
        """
        stack = as_array(masks, "masks")
        if stack.shape == (0,) and image_shape is not None:
            stack = stack.reshape(0, *checked_shape(image_shape))
        if stack.ndim != 3:
            raise InputError(f"masks must have shape (N, H, W), not {stack.shape}")
        shape = checked_shape(stack.shape[1:] if image_shape is None else image_shape)
        if stack.shape[1:] != shape and len(stack):
            raise InputError(f"masks have shape {stack.shape}, but image_shape (H, W) is {shape}")
        if xyxy is None:
            return cls._of(encode.from_stack(stack, whole_image(len(stack), shape)), shape)
        windows = inclusive_windows(xyxy, len(stack), shape)
        return cls._of(encode.from_stack(stack, windows), shape, windows)

    @classmethod
    def from_crops(cls, crops: Sequence[Any], offsets: Any, image_shape: tuple[int, int]) -> Self:
        """Make masks from small bool arrays and their places in the image.

        Args:
            crops: one 2-D bool array for each mask.
            offsets: the position x, y of each crop's first pixel.
            image_shape: the image's (H, W).
        """
        shape, arrays = checked_shape(image_shape), [as_array(crop, "a crop") for crop in crops]
        if any(array.ndim != 2 for array in arrays):
            raise InputError("each crop must have shape (h, w)")
        windows = given_crops([array.shape for array in arrays], offsets, len(arrays), shape)
        runs = [encode.from_crop(*pair) for pair in zip(arrays, windows, strict=True)]
        return cls._of(concatenate(runs), shape, windows)

    @classmethod
    def from_polygons(cls, polygons_list: Sequence[Any], image_shape: tuple[int, int]) -> Self:
        """Make masks by filling polygons, by COCO's rule.

        A ring is (k, 2) points, or a flat list x1, y1, x2, y2 and so on. A part is a ring, as in
        COCO's `segmentation`, or `[outline, *holes]`, as `to_polygons` gives.

        Args:
            polygons_list: for each mask, a ring or a list of parts.
            image_shape: the image's (H, W).

        Examples:
            >>> square = [(10, 10), (20, 10), (20, 20), (10, 20)]
            >>> bw.CompactMask.from_polygons([square], (480, 640)).area
            array([100])
        """
        shape = checked_shape(image_shape)
        return cls._of(polygons.from_polygons(polygons_list, shape), shape)

    @classmethod
    def from_coco_rle(
        cls,
        rles: Sequence[Mapping[str, Any]],
        xyxy: Any = None,
        image_shape: tuple[int, int] | None = None,
        *,
        resize: bool = False,
    ) -> Self:
        """Make masks from COCO's run-length encoding, compressed or not.

        Args:
            rles: one `{"size": [H, W], "counts": ...}` for each mask.
            xyxy: crops, as in `from_dense`.
            image_shape: the image's (H, W). By default it is the size that the masks share.
            resize: resize masks of another size to `image_shape`. Otherwise they are refused.
        """
        shapes = [encode.rle_shape(rle) for rle in rles]
        if image_shape is None and not shapes:
            raise InputError("with no masks to take it from, image_shape must be given")
        shape = shapes[0] if image_shape is None else checked_shape(image_shape)
        if others := set(shapes) - {shape}:
            if not resize:
                raise InputError(f"an RLE has size {others.pop()}, and the image {shape}")
            runs = concatenate([cls.from_coco_rle([rle]).resize(shape)._runs for rle in rles])
        else:
            counts = [rle["counts"] for rle in rles]
            runs = encode.from_counts(counts, whole_image(len(shapes), shape))
        if xyxy is None:
            return cls._of(runs, shape)
        windows = inclusive_windows(xyxy, len(shapes), shape)
        return cls._of(clipped(runs, windows), shape, windows)

    @classmethod
    def from_label_map(cls, label_map: Any, labels: Any = None, *, background: int = 0) -> Self:
        """Make one mask for each id in an image of ids.

        Args:
            label_map: an (H, W) array of ids.
            labels: the ids to make masks for. By default it is every id in the map, in rising
                order.
            background: the id that gets no mask by default.
        """
        ids = as_array(label_map, "label_map")
        if ids.ndim != 2 or ids.dtype.kind not in "biuf":
            raise InputError(f"label_map must be (H, W) whole numbers, not {ids.shape} {ids.dtype}")
        shape = checked_shape(ids.shape)
        return cls._of(encode.from_label_map(ids, labels, background), shape)

    @classmethod
    def from_boxes(cls, xyxy: Any, image_shape: tuple[int, int]) -> Self:
        """Make filled rectangles, which hold the pixels whose centres lie in each box.

        Args:
            xyxy: (N, 4) continuous boxes, as `Detections` has them.
            image_shape: the image's (H, W).
        """
        shape, edges = checked_shape(image_shape), np.floor(as_boxes(xyxy).astype(float) + 0.5)
        windows = windows_between(edges[:, :2], edges[:, 2:], shape)
        return cls._of(encode.from_windows(windows), shape, windows)

    @classmethod
    def merge(cls, masks_list: Iterable[CompactMask]) -> Self:
        """Join several stacks of the same image shape into one, in order."""
        parts = list(masks_list)
        if not parts or not isinstance(parts[0], CompactMask):
            raise InputError("merge needs at least one CompactMask, for its image_shape")
        runs = concatenate([parts[0]._matching(part)._runs for part in parts])
        return cls._of(runs, parts[0]._image_shape, np.vstack([part._crops for part in parts]))

    # As an array

    @property
    def image_shape(self) -> tuple[int, int]:
        """The image's height and width."""
        return self._image_shape

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape (N, H, W) that the dense stack would have."""
        return (len(self), *self._image_shape)

    @property
    def dtype(self) -> np.dtype[np.bool_]:
        """The type of the pixels, which is always bool."""
        return np.dtype(bool)

    @property
    def nbytes(self) -> int:
        """The bytes of memory that the masks take."""
        return sum(array.nbytes for array in (*self._runs, self._crops))

    def __len__(self) -> int:
        return len(self._crops)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Array: ...
    @overload
    def __getitem__(self, index: slice | list[int] | list[bool] | Array) -> Self: ...
    def __getitem__(self, index: Index) -> Array | Self:
        """An int gives one dense (H, W) mask; any other index gives a `CompactMask`."""
        rows = selected_rows(index, len(self))
        if not isinstance(index, slice | list) and np.ndim(index) == 0:
            return self._runs.of_one(rows[0]).dense(0, 0, *self._image_shape[::-1])[0]
        return self._of(self._runs.take(rows), self._image_shape, self._crops[rows])

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __eq__(self, other: object) -> bool:
        """Whether all pixels are equal, to another `CompactMask`'s or a dense stack's."""
        if isinstance(other, np.ndarray):
            same_kind = other.shape == self.shape and other.dtype.kind in "biuf"
            return same_kind and all(map(np.array_equal, self, other))
        if not isinstance(other, CompactMask):
            return NotImplemented
        return self.shape == other.shape and all(map(np.array_equal, self._runs, other._runs))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InputError("a CompactMask has no dense array to share")
        return self.to_dense().astype(dtype or bool, copy=False)

    def __repr__(self) -> str:
        count, height, width = self.shape
        masks = "1 mask" if count == 1 else f"{count} masks"
        return f"CompactMask({masks} on {width}x{height}, {self.nbytes:,} bytes)"

    def __getstate__(self) -> tuple[Any, ...]:
        return _PICKLE_VERSION, *self._runs, self._crops, self._image_shape

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, rows, starts, crops, image_shape = state
        shape, runs = checked_shape(image_shape), Runs(np.array(rows), np.array(starts))
        crops = given_crops(crops[:, :1:-1], crops[:, :2], len(crops), shape)
        if version != _PICKLE_VERSION or not is_sound(runs, crops):
            raise InputError("this pickled CompactMask is damaged, or from a later Boxwright")
        self._set(runs, crops, shape)

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None, **options: Any) -> Any:
        """Count pixels, with the arguments of NumPy's `sum`.

        The total and the sum for each mask (`axis=(1, 2)`) are cheap. Any other axis builds the
        dense stack.
        """
        if axis in (None, (1, 2), (-2, -1)) and dtype is None and out is None and not options:
            return self.area.sum() if axis is None else self.area
        return self.to_dense().sum(axis, dtype, out, **options)

    # Other forms

    def crop(self, index: int) -> Array:
        """Return the crop of the mask at `index`, as a 2-D bool array."""
        (row,) = selected_rows(index, len(self))
        return self._runs.of_one(row).dense(*self._crops[row].tolist())[0]

    def to_dense(self) -> Array:
        """Return the whole (N, H, W) bool stack, which takes N x H x W bytes."""
        return self._runs.dense(0, 0, *self._image_shape[::-1])

    def to_coco_rle(self, *, compressed: bool = True) -> list[dict[str, Any]]:
        """Return COCO's dict for each mask, ready for JSON.

        Args:
            compressed: give `counts` as the text that pycocotools writes, and not as a list.
        """
        counts = _native.masks_to_counts(*self._runs, *self._image_shape, bool(compressed))
        return [{"size": list(self._image_shape), "counts": item} for item in counts]

    def to_polygons(self) -> list[list[list[Array]]]:
        """Trace each mask as a list of parts, each `[outline, *holes]` of (k, 2) points x, y."""
        rows, starts = self._runs
        return [polygons.to_polygons(rows[starts[i] : starts[i + 1]]) for i in range(len(self))]

    # Measures

    @property
    def offsets(self) -> Array:
        """(N, 2) x, y of each crop's first pixel."""
        return self._crops[:, :2].copy()

    @property
    def bbox_xyxy(self) -> Array:
        """(N, 4) crops with inclusive maxima: pixels 10 to 19 give `[10, 10, 19, 19]`."""
        return np.hstack([self._crops[:, :2], self._crops[:, :2] + self._crops[:, 2:] - 1])

    @property
    def xyxy(self) -> Array:
        """(N, 4) tight continuous boxes, as `Detections` takes them; zeros for an empty mask."""
        tight = self._runs.extents()[0].astype(np.int64)
        return np.hstack([tight[:, :2], tight[:, :2] + tight[:, 2:]])

    @property
    def area(self) -> Array:
        """The number of pixels of each mask."""
        return self._runs.extents()[1]

    @property
    def centroid(self) -> Array:
        """(N, 2) continuous x, y: pixel (0, 0) is centred on 0.5, 0.5. NaN for an empty mask."""
        return centroids(self._runs)

    @property
    def perimeter(self) -> Array:
        """The length of the border along pixel edges, holes included: 40 for a 10x10 square."""
        return perimeters(self._runs)

    @property
    def length(self) -> Array:
        """The longer side of the minimum-area rectangle, at any angle, around the pixels."""
        return rectangles(self._runs)[:, 0]

    @property
    def width(self) -> Array:
        """The shorter side of the minimum-area rectangle, at any angle, around the pixels."""
        return rectangles(self._runs)[:, 1]

    def to_corners(self) -> Array:
        """Return the (N, 4, 2) corners of the smallest rectangle around each mask."""
        return rectangle_corners_of(self._runs)

    def iou(self, other: CompactMask, *, over: Over = "union") -> Array:
        """Return the (N, len(other)) overlaps of these masks with others.

        Args:
            other: masks on an image of the same shape.
            over: what the intersection is divided by, the "union" or the "smaller" mask's area.
        """
        theirs, out = self._matching(other), np.zeros((len(self), len(other)))
        sides = (*self._runs, self._crops, *theirs._runs, theirs._crops)
        _native.mask_overlap(*sides, is_over_smaller(over), out)
        return out

    def _nms_keep(self, scores: Array, class_id: Array | None, threshold: float) -> Array:
        keep, bounds = np.empty(len(self), bool), self.bbox_xyxy + np.array([0.0, 0, 1, 1])
        ranking = np.asarray(scores, np.float64), native_classes(class_id)
        _native.mask_nms(*self._runs, bounds, *ranking, float(threshold), keep)
        return keep

    # New masks from these

    def repack(self) -> Self:
        """Return the same pixels in tight crops. An empty mask keeps its offset."""
        tight, area = self._runs.extents()
        tight[area == 0, :2] = self._crops[area == 0, :2]
        return self._of(self._runs, self._image_shape, tight)

    def with_offset(self, dx: int, dy: int, new_image_shape: tuple[int, int] | None = None) -> Self:
        """Move the masks by whole pixels, and clip them to the image.

        Args:
            dx: the pixels to move right.
            dy: the pixels to move down.
            new_image_shape: the (H, W) of the image to move them onto. By default it stays.
        """
        shape = self._image_shape if new_image_shape is None else checked_shape(new_image_shape)
        shift = (
            as_integers([dx, dy], "dx and dy").astype(float).clip(-MAX_SIDE, MAX_SIDE).astype(int)
        )
        corner = self._crops[:, :2] + shift
        windows = windows_between(corner, corner + self._crops[:, 2:], shape)
        return self._of(clipped(self._runs, windows, *shift.tolist()), shape, windows)

    def resize(self, new_image_shape: tuple[int, int]) -> Self:
        """Resize to a new (H, W) by nearest neighbour, exactly as OpenCV's `INTER_NEAREST` does."""
        rows, columns = (
            np.minimum((np.arange(new) * (1 / (new / old))).astype(np.int64), old - 1)
            for new, old in zip(checked_shape(new_image_shape), self._image_shape, strict=True)
        )
        return self._resampled(columns, rows)

    def _resampled(self, source_columns: Array, source_rows: Array) -> Self:
        """New pixel (y, x) is old pixel (source_rows[y], source_columns[x])."""
        shape, crops = (len(source_rows), len(source_columns)), self._crops
        first, past = (
            np.column_stack([source_columns.searchsorted(x), source_rows.searchsorted(y)])
            for x, y in (crops[:, :2].T, (crops[:, :2] + crops[:, 2:]).T)
        )
        runs = resampled(self._runs, source_columns, source_rows)
        return self._of(runs, shape, windows_between(first, past, shape))

    def union(self, other: CompactMask | None = None) -> Self:
        """Join each mask with its partner in `other`, as `a | b` does.

        Args:
            other: as many masks, or one for all. Without it, all masks are joined into one.

        Examples:
            >>> masks = bw.CompactMask.from_boxes([[0, 0, 10, 10], [5, 0, 15, 10]], (48, 64))
            >>> masks.union().area
            array([150])
        """
        if other is None:
            return self._of(united(self._runs, np.zeros(len(self), int), 1), self._image_shape)
        count = self._paired(other)
        both = concatenate([self._runs, other._runs])
        pairs = np.arange(count)[:, None] % np.maximum([len(self), len(other)], 1) + [0, len(self)]
        runs = _native.unite_masks(*both, pairs.ravel(), 2 * np.arange(count + 1))
        return self._of(Runs(*runs), self._image_shape)

    def intersection(self, other: CompactMask) -> Self:
        """Keep the pixels that each mask shares with its partner in `other`, as `a & b` does.

        If either side has a single mask, that is paired with every mask of the other side.
        """
        return self._intersected(other, subtract=False)

    def difference(self, other: CompactMask) -> Self:
        """Keep the pixels of each mask that its partner in `other` lacks, as `a - b` does."""
        return self._intersected(other, subtract=True)

    __or__, __and__, __sub__ = union, intersection, difference

    def union_by(self, groups: Any) -> Self:
        """Join the masks of each group into one, in the order of `np.unique(groups)`.

        Args:
            groups: one value for each mask, such as its class id.
        """
        keys = as_array(groups, "groups")
        if keys.shape != (len(self),):
            raise InputError(f"groups must have shape ({len(self)},), not {keys.shape}")
        distinct, group = np.unique(keys, return_inverse=True)
        return self._of(united(self._runs, group, len(distinct)), self._image_shape)

    def connected_components(self, connectivity: Literal[4, 8] = 8) -> tuple[Self, Array]:
        """Split every mask into its connected parts, from left to right.

        Args:
            connectivity: with 8, pixels that touch at a corner are connected. With 4 they are not.

        Returns:
            The parts, and for each the index of the mask that it came from.
        """
        if connectivity not in (4, 8):
            raise InputError(f"connectivity must be 4 or 8, not {connectivity!r}")
        runs, source = components(self._runs, diagonal=connectivity == 8)
        return self._of(runs, self._image_shape), source

    def _intersected(self, other: CompactMask, subtract: bool) -> Self:
        self._paired(other)
        runs = _native.intersect_masks(*self._runs, *other._runs, subtract)
        return self._of(Runs(*runs), self._image_shape)

    def _paired(self, other: CompactMask) -> int:
        """The number of pairs that a mask-by-mask operation has."""
        counts = len(self), len(self._matching(other))
        if counts[0] != counts[1] and 1 not in counts:
            raise InputError("cannot pair {} masks with {}: pass as many, or one".format(*counts))
        return counts[1] if counts[0] == 1 else counts[0]

    def _matching(self, other: CompactMask) -> CompactMask:
        """`other`, if it is on an image of the same shape."""
        if not isinstance(other, CompactMask):
            kind = type(other).__name__
            raise WrongTypeError(f"expected a CompactMask, not {kind}: see CompactMask.from_dense")
        if other._image_shape != self._image_shape:
            raise InputError(
                f"the masks are on images of shape {self._image_shape} and {other._image_shape}: "
                "bring them onto one with with_offset or resize"
            )
        return other


def masks_from_runs(runs: Runs, image_shape: tuple[int, int]) -> CompactMask:
    """Wrap runs that keep the invariants, and lie within the image."""
    return CompactMask._of(runs, checked_shape(image_shape))


def runs_of(masks: CompactMask) -> Runs:
    """The masks' own runs, for a kernel to read."""
    return masks._runs
