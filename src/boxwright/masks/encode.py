"""Runs from pixels and from boxes."""

from typing import Any

import numpy as np

from boxwright import _native
from boxwright.arrays import Array, as_integers, offsets_of
from boxwright.errors import InputError
from boxwright.masks.runs import Runs, concatenate, spread


def from_stack(stack: Array, windows: Array) -> Runs:
    """The pixels of an (n, H, W) stack inside each window. The stack is never copied."""
    if stack.dtype.kind in "biu" and stack.itemsize == 1:
        return Runs(*_native.encode_masks(stack.view(np.uint8), windows, False))
    crops = (
        plane[y : y + height, x : x + width]
        for plane, (x, y, width, height) in zip(stack, windows.tolist(), strict=True)
    )
    return concatenate([from_crop(*pair) for pair in zip(crops, windows, strict=True)])


def from_crop(pixels: Array, window: Array) -> Runs:
    """One mask, from the pixels of its window."""
    if pixels.dtype.kind not in "biuf":
        raise InputError(f"masks must be bool, not {pixels.dtype}")
    flags = pixels.astype(bool, copy=False)
    if pixels.dtype.kind == "f" and (pixels != flags).any():
        raise InputError("masks hold values other than 0 and 1: threshold them, as in masks > 0.5")
    return Runs(*_native.encode_masks(flags.view(np.uint8)[None], window[None], True))


def from_windows(windows: Array) -> Runs:
    """Filled rectangles."""
    left, top, width, height = windows.T
    x, owner = spread(left, width)
    rows = np.stack([x, top[owner], (top + height)[owner]], axis=1, dtype=np.int32)
    return Runs(rows, offsets_of(width))


def from_label_map(label_map: Array, labels: Any, background: int) -> Runs:
    """One mask for each of `labels`, or else for each value but `background`, rising."""
    height = len(label_map)
    begins = np.ones(label_map.shape, bool)
    np.not_equal(label_map[1:], label_map[:-1], out=begins[1:])
    x, top = np.nonzero(begins.T)
    bottom = np.roll(top, -1)
    bottom[bottom == 0] = height
    values = as_integers(label_map[top, x] * 1, "label_map")
    order = np.argsort(values, kind="stable")
    values = values[order]
    wanted = (
        np.unique(values[values != background]) if labels is None else as_integers(labels, "labels")
    )
    if wanted.ndim != 1:
        raise InputError(f"labels must be a list of values, not of shape {wanted.shape}")
    first = np.searchsorted(values, wanted)
    counts = np.searchsorted(values, wanted, "right") - first
    picked = order[spread(first, counts)[0]]
    rows = np.stack([x[picked], top[picked], bottom[picked]], axis=1, dtype=np.int32)
    return Runs(rows, offsets_of(counts))
