"""Turns what callers pass into checked arrays: numbers, boxes, ids and row selections."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from boxwright.errors import InputError, OutOfRangeError, WrongTypeError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Index: TypeAlias = int | np.integer[Any] | slice | list[int] | list[bool] | Array

MAX_INPUT_SIDE = 16384


def as_array(values: Any, name: str) -> Array:
    """An array of any type."""
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length") from error


def as_numbers(values: Any, name: str) -> Array:
    """An array of finite numbers, in the type that it came in."""
    array = as_array(values, name)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{name} is NaN or infinite in row {row}")
    return array


def as_integers(values: Any, name: str) -> Array:
    """An integer array. Floats pass if they are whole."""
    array = as_numbers(values, name)
    if array.dtype.kind != "f":
        return array
    if (array % 1).any() or (np.abs(array, dtype=np.float64) >= 2**63).any():
        raise InputError(f"{name} must hold whole numbers")
    return array.astype(np.int64)


def as_rows(array: Array, width: int, name: str) -> Array:
    """`array` if it is (n, width). An empty list counts as no rows."""
    if array.shape == (0,):
        return array.reshape(0, width)
    if array.ndim != 2 or array.shape[1] != width:
        raise InputError(f"{name} must have shape (n, {width}), not {array.shape}")
    return array


def as_boxes(values: Any, name: str = "xyxy") -> Array:
    """An (n, 4) array of finite numbers."""
    return as_rows(as_numbers(values, name), 4, name)


def as_size(values: Any, name: str) -> tuple[int, int]:
    """Two positive whole numbers."""
    size = as_integers(values, name)
    if size.shape != (2,) or (size <= 0).any():
        raise InputError(f"{name} must be two positive whole numbers, not {values!r}")
    return int(size[0]), int(size[1])


def widened(array: Array) -> Array:
    """`array` in a type where differences and products of pixels cannot overflow."""
    exact = array.dtype.kind in "iu" and (not array.size or np.abs(array * 1.0).max() < 2**30)
    return array.astype(np.int64 if exact else np.float64, copy=False)


def selected_rows(index: Index, count: int) -> Array:
    """The row numbers, none negative, that `index` picks out of `count` rows."""
    if isinstance(index, np.ndarray):
        rows = index.reshape(1) if index.ndim == 0 and index.dtype.kind != "b" else index
    elif isinstance(index, slice):
        return np.arange(*index.indices(count))
    elif isinstance(index, list):
        rows = as_array(index, "an index") if index else np.empty(0, np.intp)
    elif isinstance(index, int | np.integer) and not isinstance(index, bool):
        rows = np.array([index])
    else:
        raise WrongTypeError(
            f"index with an int, a slice, a list or an array, not {type(index).__name__}"
        )

    kind = rows.dtype.kind
    if rows.ndim != 1 or kind not in "biu":
        raise WrongTypeError(
            f"an index array must be 1-D and bool or integer, not {rows.ndim}-D {rows.dtype}"
        )
    if kind == "b":
        if len(rows) != count:
            raise OutOfRangeError(f"the index has {len(rows)} flags for {count} rows")
        return rows.nonzero()[0]
    if not len(rows):
        return rows.astype(np.intp)
    low, high = int(rows[rows.argmin()]), int(rows[rows.argmax()])
    if low < -count or high >= count:
        raise OutOfRangeError(f"index {high if high >= count else low} is outside {count} rows")
    rows = rows.astype(np.intp, copy=False)
    return rows % count if low < 0 else rows


def offsets_of(counts: Any) -> Array:
    """Where each of several runs starts when they are laid end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]).astype(np.int64, copy=False)


def owners(offsets: Array) -> Array:
    """For each position, the range of `offsets` that it lies in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def gather_ranges(offsets: Array, picked: Array) -> tuple[Array, Array]:
    """The positions in the `picked` ranges of `offsets`, and the offsets of the result."""
    starts = offsets[picked]
    counts = offsets[picked + 1] - starts
    new_offsets = offsets_of(counts)
    return np.repeat(starts - new_offsets[:-1], counts) + np.arange(new_offsets[-1]), new_offsets


def objects(values: Sequence[Any]) -> Array:
    """A 1-D array of the values themselves, even if they are lists of equal length."""
    return np.fromiter(values, object, len(values))


def as_input_size(value: Any, name: str = "the input size") -> tuple[int, int]:
    """`as_size`, for a network's input."""
    size = as_size(value, name)
    if max(size) > MAX_INPUT_SIDE:
        raise InputError(f"{name} is over the limit of {MAX_INPUT_SIDE} pixels a side")
    return size
