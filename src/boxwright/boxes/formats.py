"""Conversions between the ways of writing a box."""

from typing import Any, Literal, get_args

import numpy as np

from boxwright.arrays import Array, as_boxes, as_numbers, as_rows, as_size
from boxwright.boxes.oriented import (
    as_corners,
    extent_of,
    rectangle_corners,
    rectangles_of,
    upright_corners,
)
from boxwright.errors import InputError

UprightFormat = Literal["xyxy", "xywh", "cxcywh", "xyxyn", "xywhn", "cxcywhn"]
OrientedFormat = Literal["corners", "cornersn", "cxcywh_degrees", "cxcywh_radians"]
BoxFormat = Literal[UprightFormat, OrientedFormat]


def convert_boxes(
    boxes: Any, source: BoxFormat, target: BoxFormat, *, size_wh: tuple[int, int] | None = None
) -> Array:
    """Convert boxes from one format to another.

    `xyxy` is two corners, `xywh` is the upper-left corner and the size (as in COCO), and `cxcywh`
    is the centre and the size. A final `n` means that the values are shares of the image's size, so
    Darknet's format is `cxcywhn`.

    Oriented boxes are (n, 4, 2) `corners`, or (n, 5) `cxcywh_degrees` or `cxcywh_radians`. The
    angle runs clockwise on the screen, from the x axis to the side `w`. When the angle is worked
    out from another format, `w` is the longer side and the angle is from -90 to under 90 degrees.
    In an upright format, an oriented box becomes the upright box around it.

    Args:
        boxes: an array or a list, with one row for each box.
        source: the format that the boxes are in.
        target: the format to convert them to.
        size_wh: the image's width and height, to convert between pixels and shares of the image.

    Returns:
        The boxes in the `target` format, as a float64 array.

    Examples:
        >>> bw.convert_boxes([[0.5, 0.5, 0.25, 0.2]], "cxcywhn", "xywh", size_wh=(1920, 1080))
        array([[720., 432., 480., 216.]])
        >>> bw.convert_boxes([], "xywh", "xyxy").shape
        (0, 4)
        >>> bw.convert_boxes([[50, 40, 20, 6, 90]], "cxcywh_degrees", "corners").round().tolist()
        [[[53.0, 30.0], [53.0, 50.0], [47.0, 50.0], [47.0, 30.0]]]
    """
    for name in (source, target):
        if name not in get_args(BoxFormat):
            raise InputError(f"unknown box format {name!r}: use {', '.join(get_args(BoxFormat))}")
    if {source, target}.isdisjoint(get_args(OrientedFormat)):
        return _convert_upright(boxes, source, target, size_wh)
    if size_wh is None and (source.endswith("n") or target.endswith("n")):
        raise InputError(f"converting {source} to {target} needs the image's size_wh")
    return _from_corners(_to_corners(boxes, source, size_wh), target, size_wh)


def _to_corners(boxes: Any, source: BoxFormat, size_wh: tuple[int, int] | None) -> Array:
    if source == "corners":
        return as_corners(boxes, "boxes").copy()
    if source == "cornersn":
        return as_corners(boxes, "boxes") * as_size(size_wh, "size_wh")
    if source in get_args(UprightFormat):
        return upright_corners(_convert_upright(boxes, source, "xyxy", size_wh))
    rectangles = as_rows(as_numbers(boxes, "boxes"), 5, "boxes").astype(np.float64)
    if source == "cxcywh_degrees":
        rectangles[:, 4] = np.radians(rectangles[:, 4])
    return rectangle_corners(rectangles)


def _from_corners(corners: Array, target: BoxFormat, size_wh: tuple[int, int] | None) -> Array:
    if target == "corners":
        return corners
    if target == "cornersn":
        return corners / as_size(size_wh, "size_wh")
    if target in get_args(UprightFormat):
        return _convert_upright(extent_of(corners), "xyxy", target, size_wh)
    rectangles = rectangles_of(corners)
    if target == "cxcywh_degrees":
        rectangles[:, 4] = np.degrees(rectangles[:, 4])
    return rectangles


def _convert_upright(
    boxes: Any, source: BoxFormat, target: BoxFormat, size_wh: tuple[int, int] | None
) -> Array:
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
