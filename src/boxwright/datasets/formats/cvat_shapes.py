"""The shapes in CVAT's XML."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from boxwright.datasets.formats import shapes
from boxwright.datasets.formats.reading import BadRecord, number
from boxwright.datasets.formats.shapes import Point, Shape
from boxwright.media.images import MAX_PIXELS


def shape_of(element: Element, size_wh: tuple[int, int]) -> Shape:
    """Read one element such as `<box>`. Rotations are in degrees, clockwise."""
    rotation = number(element.get("rotation") or 0, "rotation")
    match element.tag:
        case "box":
            return shapes.rotated_box(_numbers(element, "xtl", "ytl", "xbr", "ybr"), rotation)
        case "ellipse":
            x, y, radius_x, radius_y = _numbers(element, "cx", "cy", "rx", "ry")
            return shapes.ellipse((x, y), (radius_x, radius_y), rotation)
        case "polygon":
            return shapes.polygon(_points(element))
        case "polyline":
            return shapes.stroke(_points(element), size_wh)
        case "points":
            dots = [shapes.stroke([point], size_wh) for point in _points(element)]
            return shapes.united(dots, size_wh)
        case "mask":
            return _mask(element, size_wh)
        case "cuboid":
            corners = [f"{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br")]
            pairs = [_numbers(element, f"x{corner}", f"y{corner}") for corner in corners]
            return shapes.box_around(shapes.as_points(pairs))
        case "skeleton" if joints := [j for j in element.findall("points") if not is_outside(j)]:
            return shapes.box_around([point for joint in joints for point in _points(joint)])
    cause = f"<{element.tag[:30]}> is not a shape that can be read"
    raise BadRecord("bad-record", cause, "Draw it again as a box, a polygon or a mask")


def is_outside(element: Element) -> bool:
    """Whether the shape only marks the frame in which its track is no longer seen."""
    if element.tag == "skeleton":
        return all(map(is_outside, element.findall("points")))
    return element.get("outside", "").strip().lower() in ("1", "true")


def _numbers(element: Element, *keys: str) -> list[float]:
    return [number(element.get(key), key) for key in keys]


def _points(element: Element) -> list[Point]:
    """From `x,y;x,y`."""
    pairs = element.get("points", "").strip("; ").split(";")
    return shapes.as_points([pair.split(",") for pair in pairs])


def _mask(element: Element, size_wh: tuple[int, int]) -> Shape:
    """`rle` has the lengths of runs, row by row through a patch. The first run is unmarked."""
    left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
    fields = element.get("rle", "").replace(",", " ").split()
    are_lengths = all(re.fullmatch(r"[0-9]{1,10}", field) for field in fields)
    lengths = [int(field) for field in fields] if are_lengths else []
    if min(width, height) < 1 or sum(lengths) != width * height or width * height > MAX_PIXELS:
        cause = f"the mask's runs do not fill its {width}x{height} pixels"
        raise BadRecord("bad-mask", cause, "Export it again")
    is_marked = np.arange(len(lengths)) % 2 == 1
    return shapes.bitmap(is_marked.repeat(lengths).reshape(height, width), left, top, size_wh)
