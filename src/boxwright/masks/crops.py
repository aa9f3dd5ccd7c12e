"""Each mask's crop: an int32 row `x, y, width, height` inside the image.

A window is the same, but may have no pixels. As a crop it then becomes 1x1.
"""

from typing import Any

import numpy as np

from boxwright.arrays import Array, as_boxes, as_integers, as_rows
from boxwright.errors import InputError


def whole_image(count: int, image_shape: tuple[int, int]) -> Array:
    """`count` windows on all of the image."""
    return np.tile(np.array([0, 0, *image_shape[::-1]], np.int32), (count, 1))


def windows_between(first: Array, past: Array, image_shape: tuple[int, int]) -> Array:
    """The part in the image of (n, 2) first pixels x, y and the pixels just past the last."""
    size = np.array(image_shape[::-1])
    corner = np.clip(first, 0, size - 1)
    extent = np.clip(past, 0, size) - np.clip(first, 0, size)
    return np.hstack([corner, extent * (extent > 0).all(axis=1, keepdims=True)]).astype(np.int32)


def inclusive_windows(xyxy: Any, count: int, image_shape: tuple[int, int]) -> Array:
    """From boxes whose coordinates are truncated, and whose maxima are inclusive."""
    boxes = np.trunc(as_boxes(xyxy).astype(np.float64))
    if len(boxes) != count:
        raise InputError(f"there are {len(boxes)} boxes for {count} masks")
    return windows_between(boxes[:, :2], boxes[:, 2:] + 1, image_shape)


def as_crops(windows: Array) -> Array:
    """The windows, each of at least one pixel."""
    return np.maximum(windows, np.array([0, 0, 1, 1], np.int32))


def given_crops(crop_shapes: Any, offsets: Any, count: int, image_shape: tuple[int, int]) -> Array:
    """From (h, w) shapes and (x, y) offsets, which must fit the image."""
    shapes, corners = (
        as_rows(as_integers(values, name), 2, name).astype(np.float64)
        for values, name in ((crop_shapes, "crop_shapes"), (offsets, "offsets"))
    )
    if not len(shapes) == len(corners) == count:
        raise InputError(f"{count} masks have {len(shapes)} crop shapes and {len(corners)} offsets")
    sizes = shapes[:, ::-1]
    unsound = (sizes < 1) | (corners < 0) | (corners + sizes > image_shape[::-1])
    if unsound.any():
        row = np.argwhere(unsound)[0, 0]
        raise InputError(f"crop {row} is empty or not inside the image of shape {image_shape}")
    return np.hstack([corners, sizes]).astype(np.int32)
