"""Masks that a model gives as a small map for each box, stretched over that box."""

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask


def pasted_into_boxes(maps: Array, xyxy: Array, image_shape: tuple[int, int]) -> CompactMask:
    """The pixels of each box where its (h, w) map of probabilities is over one half.

    A map's first and last samples lie on its box's edges, with straight lines between samples.
    """
    if maps.ndim != 3 or len(maps) != len(xyxy) or not maps.size:
        raise InputError(f"the masks must have shape ({len(xyxy)}, h, w), not {maps.shape}")
    maps = as_numbers(maps.astype(np.float32), "a mask")
    height, width = image_shape
    crops, offsets = [], []
    for values, (x1, y1, x2, y2) in zip(maps, xyxy, strict=True):
        left, across = _stretching(x1, x2, width, values.shape[1])
        top, down = _stretching(y1, y2, height, values.shape[0])
        crop = down @ values @ across.T > 0.5
        crops.append(crop if crop.size else np.zeros((1, 1), bool))
        offsets.append((left, top) if crop.size else (0, 0))
    return CompactMask.from_crops(crops, offsets, image_shape)


def _stretching(low: float, high: float, pixels: int, samples: int) -> tuple[int, Array]:
    """The first pixel whose centre is in a span, and each such pixel's weight on each sample."""
    first, stop = np.clip(np.ceil([low - 0.5, high - 0.5]), 0, pixels).astype(int)
    centres = np.arange(first, stop) + 0.5
    places = (centres - low) / (high - low) * (samples - 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(samples)), 0)
    return int(first), weights.astype(np.float32)
