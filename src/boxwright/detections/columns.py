"""Checking, comparing and joining the per-row columns of `Detections`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_array
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask


def one_per_row(column: Array, count: int, name: str) -> Array:
    """`column` if its shape is (count,)."""
    if column.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), one per box, not {column.shape}")
    return column


def data_column(values: Any, count: int, name: str) -> Array:
    """A named column: any type, any shape that starts with `count`."""
    column = as_array(values, f"data[{name!r}]")
    if column.shape[:1] != (count,):
        raise InputError(f"data[{name!r}] must have {count} rows, not shape {column.shape}")
    return column


def mask_column(masks: Any, count: int) -> CompactMask:
    """Compact masks, from those or from a dense stack."""
    compact = masks if isinstance(masks, CompactMask) else CompactMask.from_dense(masks)
    if len(compact) != count:
        raise InputError(f"there are {len(compact)} masks for {count} boxes")
    return compact


def same_values(a: Array | None, b: Array | None) -> bool:
    """Equality by value, where two absent columns are equal and so are two NaNs."""
    if a is None or b is None:
        return a is b
    a, b = np.asarray(a), np.asarray(b)
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")


def all_or_none(columns: Sequence[Any], name: str) -> bool:
    """Whether the parts of a merge have a column. Some having it is an error."""
    present = [column is not None for column in columns]
    if any(present) and not all(present):
        raise InputError(
            f"cannot merge: some detections have {name} and others do not. "
            "Give it to all of them or to none"
        )
    return present[0]


def joined(columns: Sequence[Any], name: str) -> Array | None:
    """The columns end to end, or None if all are absent."""
    if not all_or_none(columns, name):
        return None
    arrays = [np.asarray(column) for column in columns]
    if len({(array.shape[1:], array.dtype.kind in "US") for array in arrays}) > 1:
        raise InputError(f"cannot merge: {name} differs in shape, or mixes text and numbers")
    return np.concatenate(arrays)
