"""Which detections count under a recipe's rules, and which rules their numbers break."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.errors import InputError, MissingFieldError
from boxwright.inspection.recipe.rules import Rules
from boxwright.inspection.recipe.tables import Region
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE

_NOISE = 1e-9  # Or a defect of exactly the least size in millimetres could round to under it.


def check_image(rules: Rules, image_shape: tuple[int, ...]) -> None:
    """Raises if a region to inspect misses the image, where it would pass everything."""
    height, width = image_shape[:2]
    if any(r.mode == "inspect" and _misses(r, height, width) for r in rules.regions):
        raise InputError(f"a region to inspect lies outside this {width}x{height} image")


def _misses(region: Region, height: int, width: int) -> bool:
    return not CompactMask.from_polygons([region.points], (height, width)).area[0]


def counted_among(rules: Rules, detections: Detections) -> Detections:
    """Those over their threshold and in a region; then combined; then those large enough."""
    found = _named(rules, detections)
    assert found.confidence is not None
    found = found[found.confidence.astype(float) >= _each(rules, found, "threshold")]
    found = found[_in_regions(rules, found)]
    if rules.model.combine_gap is not None:
        is_defect = _each(rules, found, "is_defect").astype(bool)
        found = Detections.merge(
            [found[is_defect].with_combined(rules.model.combine_gap), found[~is_defect]]
        )
    sizes = _measured(found)
    large = np.all(
        [sizes[key] + _NOISE >= _each(rules, found, f"min_{key}") for key in sizes], axis=0
    )
    return replace(found, data=found.data | sizes)[large]


def defects_among(rules: Rules, counted: Detections) -> Detections:
    """Without the things that are meant to be there."""
    return counted[_each(rules, counted, "is_defect").astype(bool)]


def broken_rules(rules: Rules, counts: Mapping[str, int]) -> list[dict[str, Any]]:
    """The rules that a part with these numbers of each class breaks."""
    broken = []
    for name in dict.fromkeys([*rules.classes, *counts]):
        rule, found = rules.rule_for(name), counts.get(name, 0)
        if found < rule.required:
            broken.append(
                {"class": name, "rule": "required", "limit": rule.required, "found": found}
            )
        elif rule.allowed is not None and found > rule.allowed and name != rules.parts.track_class:
            broken.append({"class": name, "rule": "allowed", "limit": rule.allowed, "found": found})
    return broken


def _each(rules: Rules, found: Detections, field: str) -> Array:
    return np.array(
        [getattr(rules.rule_for(name), field) for name in found.data["class_name"].tolist()],
        float,
    )


def _named(rules: Rules, detections: Detections) -> Detections:
    """A checked copy with scores, names, and ids that go with the names."""
    if not len(detections):
        return replace(Detections.empty(), data={"class_name": np.empty(0, str)})
    if detections.confidence is None:
        raise MissingFieldError("a recipe goes by confidence, and confidence is None")
    if "class_name" in detections.data:
        names = np.asarray(detections.data["class_name"], str)
    else:
        by_id = {rule.id: name for name, rule in rules.classes.items() if rule.id is not None}
        ids = (
            [-1] * len(detections) if detections.class_id is None else detections.class_id.tolist()
        )
        if rules.classes and (unknown := set(ids) - by_id.keys()):
            raise InputError(
                f"class id {unknown.pop()} has no name: give the detections "
                "data['class_name'], or the recipe's classes an id"
            )
        names = np.array([by_id.get(i, f"class_{i}") for i in ids])
    class_id = (
        np.unique(names, return_inverse=True)[1]
        if detections.class_id is None
        else detections.class_id
    )
    return replace(detections, class_id=class_id, data=detections.data | {"class_name": names})


def _in_regions(rules: Rules, found: Detections) -> Array:
    """One pixel that is inspected and not ignored is enough: in doubt, a defect counts."""
    inside = np.ones(len(found), bool)
    if not rules.regions or not len(found):
        return inside
    canvas, corner = (MAX_SIDE, MAX_SIDE), np.floor(found.xyxy[:, :2].astype(float)).clip(0)
    pixels = CompactMask.from_boxes(
        np.hstack([corner, np.maximum(np.ceil(found.xyxy[:, 2:].astype(float)), corner + 1)]),
        canvas,
    )
    if found.mask is not None:
        both = CompactMask.merge([pixels, found.mask.with_offset(0, 0, canvas)])
        pixels = both[np.arange(len(found)) + len(found) * (found.mask_area > 0)]
    for name in set(found.data["class_name"].tolist()):
        rows = found.data["class_name"] == name
        left = pixels[rows]
        for mode, cut in (
            ("inspect", CompactMask.intersection),
            ("ignore", CompactMask.difference),
        ):
            if outlines := [
                r.points for r in rules.regions if r.mode == mode and name in (r.classes or [name])
            ]:
                left = cut(left, CompactMask.from_polygons([outlines], canvas))
        inside[rows] = left.area > 0
    return inside


def _measured(found: Detections) -> dict[str, Array]:
    """Length, width and area in pixels: of the mask where there is one, and else of the box."""
    sides = np.abs(found.xyxy[:, 2:].astype(float) - found.xyxy[:, :2])
    sizes = {"length": sides.max(axis=1), "width": sides.min(axis=1), "area": sides.prod(axis=1)}
    if found.mask is None:
        return sizes
    return {
        key: np.where(found.mask_area > 0, getattr(found.mask, key), box)
        for key, box in sizes.items()
    }
