"""Places as a recipe writes them, regions as they lie in one image, and what they let count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from pydantic import AfterValidator, model_validator

from boxwright.arrays import Array
from boxwright.boxes.oriented import grown
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.locating.pose import Pose
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE
from boxwright.sources.frame import ViewName, check_pattern, names_view
from boxwright.storage.tables import ONE_OR_MANY, Box, Point, SettingError, Table, with_cure

_CANVAS = (MAX_SIDE, MAX_SIDE)
# A polygon is filled where it holds a pixel's centre, which is at most this far from a touch.
_TO_PIXEL_CENTRE = 0.5**0.5
_VIEWS_CURE = "Write positions from 0, or patterns in quotes, such as [0] or ['_top']"


class Outline(Table):
    """A place in the image, written as either a `box` or a `polygon`.

    Attributes:
        box: `[x1, y1, x2, y2]` in pixels of the image, or of the fixture's reference.
        polygon: three or more `[x, y]`, in place of a box.
    """

    may_be_left_out: ClassVar[bool] = False

    box: Box | None = None
    polygon: Annotated[list[Point], ONE_OR_MANY] | None = None

    @property
    def points(self) -> list[list[float]]:
        """The corners as x, y. A box that is inside out has none."""
        if self.box is None:
            return [list(point) for point in self.polygon or ()]
        x1, y1, x2, y2 = self.box
        return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] if x2 > x1 and y2 > y1 else []

    @model_validator(mode="after")
    def _check_outline(self) -> Self:
        if self.may_be_left_out and self.box is None and self.polygon is None:
            return self
        if (self.box is None) == (self.polygon is None):
            raise SettingError("needs either a box or a polygon", "Give it one of the two")
        if len(self.points) < 3 or not filled(self.points).area[0]:
            cure = "Write a box as [x1, y1, x2, y2] in pixels, or a polygon as three or more [x, y]"
            raise SettingError("covers no pixel", cure, "polygon" if self.box is None else "box")
        return self


def _checked_views(views: list[ViewName]) -> list[ViewName]:
    for view in views:
        if view == "" or (isinstance(view, int) and view < 0):
            raise SettingError(f"has {view!r}, which names no view", _VIEWS_CURE)
        if isinstance(view, str):
            check_pattern(view, "")
    return views


Views: TypeAlias = Annotated[
    list[ViewName], ONE_OR_MANY, with_cure(_VIEWS_CURE), AfterValidator(_checked_views)
]


@dataclass(frozen=True, eq=False)
class PlacedRegion:
    """An outline in the pixels of one image. With no `classes` or `views`, it is for all."""

    mode: Literal["inspect", "ignore"]
    points: Array
    classes: tuple[str, ...] = ()
    views: tuple[ViewName, ...] = ()

    def applies_to(self, class_name: str) -> bool:
        """Whether the region is for this class."""
        return not self.classes or class_name in self.classes

    def moved_to(self, pose: Pose) -> Self:
        """Return where this region of a reference lies on a part with that pose."""
        return replace(self, points=pose.to_frame(self.points))

    def lies_within(self, image_shape: tuple[int, ...]) -> bool:
        """Whether all of the region is in the image."""
        return lie_within(self.points, image_shape)

    def misses(self, image_shape: tuple[int, ...]) -> bool:
        """Whether no pixel of the region is in the image."""
        height, width = image_shape[:2]
        return not CompactMask.from_polygons([self.points], (height, width)).area[0]


def lie_within(points: Array, image_shape: tuple[int, ...]) -> bool:
    """Whether all x, y points are in the image. Less than half a pixel holds no pixel."""
    height, width = image_shape[:2]
    return bool((points > -0.5).all() and (points < (width + 0.5, height + 0.5)).all())


def filled(points: Any) -> CompactMask:
    """Return the pixels inside an outline, as one mask."""
    return CompactMask.from_polygons([points], _CANVAS)


def are_inside(points: Array, polygon: Array) -> list[bool]:
    """Say of each of a few x, y points whether a ray from it crosses the polygon's edges oddly."""
    corners = polygon.tolist()
    edges = list(zip(corners, corners[1:] + corners[:1], strict=True))
    flags = []
    for x, y in points.tolist():
        is_inside = False
        for (x1, y1), (x2, y2) in edges:
            if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1):
                is_inside = not is_inside
        flags.append(is_inside)
    return flags


def regions_of_view(
    regions: Sequence[PlacedRegion], position: int, name: str
) -> tuple[PlacedRegion, ...]:
    """Return the regions that apply to the image with this position in its part, and this name."""
    return tuple(
        region
        for region in regions
        if not region.views or any(names_view(view, position, name) for view in region.views)
    )


def absent_view(
    regions: Sequence[PlacedRegion], mode: str, images: Sequence[tuple[int, str]]
) -> str | None:
    """Say so if a region of this mode names a view that is none of these positions and names."""
    for view in (view for region in regions if region.mode == mode for view in region.views):
        if not any(names_view(view, position, name) for position, name in images):
            return (
                f"a region to {mode} is for the view {view!r}, and the part has no such image. "
                "Correct the region's views, or supply the image"
            )
    return None


def are_inspected(found: Detections, regions: Sequence[PlacedRegion]) -> Array:
    """Flag the detections that have a pixel which is inspected and not ignored.

    One such pixel is enough: in doubt, a defect counts.
    """
    flags = np.ones(len(found), bool)
    if not regions or not len(found):
        return flags
    if found.xyxy.max() >= MAX_SIDE:
        raise InputError(
            f"a detection lies past pixel {MAX_SIDE:,}, where regions end. Cut the image into parts"
        )
    pixels, names = _pixels_of(found), found.data["class_name"]
    for name in set(names.tolist()):
        rows = names == name
        flags[rows] = inspected_part_of(pixels[rows], name, regions).area > 0
    return flags


def inspected_part_of(
    masks: CompactMask, class_name: str, regions: Sequence[PlacedRegion]
) -> CompactMask:
    """Cut masks down to their pixels which, for this class, are inspected and not ignored."""
    own = [region for region in regions if region.applies_to(class_name)]
    if inspected := [region.points for region in own if region.mode == "inspect"]:
        masks = masks.intersection(filled(inspected))
    if ignored := [region.points for region in own if region.mode == "ignore"]:
        masks = masks.difference(filled(ignored))
    return masks


def hold_inspected_pixels(boxes: Array, regions: Sequence[PlacedRegion]) -> Array:
    """Flag the boxes, in whole pixels, in which a detection of any class could count."""
    if boxes.max() >= MAX_SIDE:
        return np.ones(len(boxes), bool)
    pixels = CompactMask.from_boxes(boxes, _CANVAS)
    any_other_class = ""
    names = {any_other_class, *(name for region in regions for name in region.classes)}
    return np.any([inspected_part_of(pixels, name, regions).area > 0 for name in names], axis=0)


def are_ignored(points: Array, regions: Sequence[PlacedRegion]) -> Array:
    """Flag the x, y points that lie in a region which is ignored for every class."""
    ignored = [each.points for each in regions if each.mode == "ignore" and not each.classes]
    if not ignored:
        return np.zeros(len(points), bool)
    corners = np.floor(points).clip(0, MAX_SIDE - 1)
    pixels = CompactMask.from_boxes(np.hstack([corners, corners + 1]), _CANVAS)
    return pixels.intersection(CompactMask.from_polygons([ignored], _CANVAS)).area > 0


def _pixels_of(found: Detections) -> CompactMask:
    """Each detection's mask, or else every pixel that its oriented or upright box touches."""
    corners = found.xyxy.astype(float).reshape(-1, 2, 2)
    top_left = np.floor(corners.min(axis=1)).clip(0)
    bottom_right = np.maximum(np.ceil(corners.max(axis=1)), top_left + 1)
    boxes = CompactMask.from_boxes(np.hstack([top_left, bottom_right]), _CANVAS)
    pixels = boxes
    if found.corners is not None:
        near = CompactMask.from_polygons(list(grown(found.corners, _TO_PIXEL_CENTRE)), _CANVAS)
        pixels = _or_else(near.intersection(boxes), pixels)
    if found.mask is not None:
        pixels = _or_else(found.mask.with_offset(0, 0, _CANVAS), pixels)
    return pixels


def _or_else(masks: CompactMask, others: CompactMask) -> CompactMask:
    """Each mask, or the other of its row if it is empty."""
    rows = np.arange(len(masks))
    return CompactMask.merge([others, masks])[np.where(masks.area > 0, rows + len(masks), rows)]
