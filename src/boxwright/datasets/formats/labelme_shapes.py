"""The shapes in a file of LabelMe or X-AnyLabeling."""

import math
from typing import Any

from boxwright.datasets.formats import shapes
from boxwright.datasets.formats.embedded_images import from_base64
from boxwright.datasets.formats.named_boxes import NamedBox, NamedBoxes
from boxwright.datasets.formats.reading import BadRecord, number
from boxwright.datasets.formats.shapes import Point, Shape
from boxwright.errors import FileError
from boxwright.media.images import decode_image

# LabelMe's own names for what is no object.
NOT_CLASSES = frozenset({"__ignore__", "_background_"})

# A turned rectangle is `oriented_rectangle` in LabelMe and `rotation` in X-AnyLabeling.
_OUTLINES = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_STROKES = ("line", "linestrip", "point")


def add_shapes(gathered: NamedBoxes, image: int, records: list[Any]) -> None:
    """Add an image's objects. As in LabelMe, shapes with one label and `group_id` are one."""
    size_wh = gathered.rows[image][4]
    groups_with_a_box = {
        _group_of(record) for record in records if _type_of(record) == "rectangle"
    } - {None}
    objects: dict[object, list[NamedBox]] = {}
    for place, record in enumerate(records, 1):
        group = _group_of(record)
        if _type_of(record) == "point" and group in groups_with_a_box:
            continue  # A keypoint of that box.
        try:
            part = NamedBox(image, _label_of(record), _shape_of(record, size_wh), _extra(record))
        except BadRecord as bad:
            gathered.refuse(image, bad, f"shape {place}: ")
            continue
        if part.name not in NOT_CLASSES:
            key = place if group is None else (part.name, group)
            objects.setdefault(key, []).append(part)
    for parts in objects.values():
        whole = shapes.united([part.shape for part in parts], size_wh)
        gathered.found.append(parts[0]._replace(shape=whole))


def _type_of(record: Any) -> str:
    """Early versions knew only polygons, and wrote no type."""
    if not isinstance(record, dict):
        return ""
    return str(record.get("shape_type") or "polygon").strip().lower()


def _group_of(record: Any) -> str | None:
    if not isinstance(record, dict) or record.get("group_id") in (None, ""):
        return None
    return str(record["group_id"])


def _label_of(record: Any) -> str:
    label = record.get("label") if isinstance(record, dict) else None
    if not isinstance(label, str | int) or not str(label).strip():
        raise BadRecord("bad-class", "it has no label", "Give it its class")
    return str(label).strip()


def _extra(record: dict[str, Any]) -> dict[str, Any]:
    """What X-AnyLabeling adds to a shape."""
    extra: dict[str, Any] = {}
    if record.get("score") is not None:
        extra["confidence"] = number(record["score"], "its score")
    if record.get("difficult") is True:
        extra["difficult"] = True
    return extra


def _shape_of(record: dict[str, Any], size_wh: tuple[int, int]) -> Shape:
    kind = _type_of(record)
    points = shapes.as_points(record.get("points"))
    if kind in _OUTLINES:
        return shapes.polygon(points)
    if kind in _STROKES:
        return shapes.stroke(points, size_wh)
    if kind == "rectangle" and len(points) in (2, 4):
        return shapes.box_around(points)
    if kind == "cuboid":
        return shapes.box_around(points)
    if kind == "circle" and len(points) == 2:
        centre, on_the_rim = points
        radius = math.dist(centre, on_the_rim)
        return shapes.ellipse(centre, (radius, radius))
    if kind == "mask":
        return _mask(record.get("mask"), points[0], size_wh)
    cause = f"a {kind[:30]!r} with {len(points)} point(s) is not a shape that can be read"
    raise BadRecord("bad-record", cause, "Draw it again as a rectangle or a polygon")


def _mask(encoded: Any, corner: Point, size_wh: tuple[int, int]) -> Shape:
    """A PNG of the patch that starts at `corner`."""
    try:
        pixels = decode_image(from_base64(encoded, "mask"), "mask")
    except FileError:
        raise BadRecord("bad-mask", "its mask is not a picture", "Draw it again") from None
    marked = (pixels.max(axis=2) if pixels.ndim == 3 else pixels) != 0
    return shapes.bitmap(marked, int(corner[0]), int(corner[1]), size_wh)
