"""Runs from COCO's run-length dicts, `{"size": [H, W], "counts": ...}`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, as_integers
from boxwright.errors import InputError
from boxwright.masks.runs import Runs, checked_shape


def shape_of(rle: Any) -> tuple[int, int]:
    """The (H, W) of one dict."""
    if not isinstance(rle, Mapping) or "size" not in rle or "counts" not in rle:
        raise InputError("a COCO RLE must be a dict with 'size' and 'counts'")
    return checked_shape(rle["size"])


def from_counts(counts: Sequence[Any], crops: Array) -> Runs:
    """From each crop's compressed string or list of lengths: column-major, background first."""
    return Runs(*_native.masks_from_counts([native_counts(item) for item in counts], crops))


def native_counts(counts: Any) -> bytes | Array:
    """A compressed string or a list of lengths, as the kernels take them."""
    if isinstance(counts, bytes):
        return counts
    if isinstance(counts, str):
        return counts.encode(errors="surrogatepass")
    lengths = as_integers(counts, "a mask's runs")
    if lengths.ndim != 1:
        raise InputError(f"a mask's runs must be a flat list, not of shape {lengths.shape}")
    return np.ascontiguousarray(lengths, np.int64)
