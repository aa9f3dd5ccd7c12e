"""Conversions between the ways of writing a box."""

from typing import Any, Literal, get_args

import numpy as np

from boxwright.arrays import Array, as_boxes, as_size
from boxwright.errors import InputError

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "xyxyn", "xywhn", "cxcywhn"]


def convert_boxes(
    boxes: Any, source: BoxFormat, target: BoxFormat, *, size_wh: tuple[int, int] | None = None
) -> Array:
    """Rewrite (n, 4) boxes in another format, as float64.

    `xyxy` is two corners, `xywh` the upper-left corner and the size (COCO), and `cxcywh` the
    centre and the size. A final `n` means shares of the image's `size_wh`; Darknet is `cxcywhn`.

    >>> convert_boxes([[0.5, 0.5, 0.25, 0.2]], "cxcywhn", "xywh", size_wh=(1920, 1080))
    array([[720., 432., 480., 216.]])
    >>> convert_boxes([], "xywh", "xyxy").shape
    (0, 4)
    """
    for name in (source, target):
        if name not in get_args(BoxFormat):
            raise InputError(f"unknown box format {name!r}: use {', '.join(get_args(BoxFormat))}")
    values = as_boxes(boxes, "boxes").astype(np.float64)
    if source.endswith("n") != target.endswith("n"):
        if size_wh is None:
            raise InputError(f"converting {source} to {target} needs the image's size_wh")
        scale = np.tile(as_size(size_wh, "size_wh"), 2)
        values = values * scale if source.endswith("n") else values / scale

    source_layout, target_layout = source.removesuffix("n"), target.removesuffix("n")
    if source_layout == target_layout:
        return values
    first, second = values[:, :2], values[:, 2:]
    size = second - first if source_layout == "xyxy" else second
    corner = first - size / 2 if source_layout == "cxcywh" else first
    if target_layout == "xyxy":
        return np.hstack([corner, corner + size])
    return np.hstack([corner + size / 2 if target_layout == "cxcywh" else corner, size])
