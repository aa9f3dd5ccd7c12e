"""`Recipe`: the rules that turn detections into PASS or FAIL."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.errors import InputError, MissingFieldError, did_you_mean
from boxwright.files import MB, StrPath, read_bytes, read_text
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE
from boxwright.runtime.inspection import recipe_file
from boxwright.runtime.inspection.rules import ClassRule, Parts, Region, Running

MAX_RECIPE_BYTES = 2 * MB
_NOISE = 1e-9  # Or a defect of exactly the least size in millimetres could round to under it.


@dataclass(frozen=True)
class Verdict:
    """One part's result. `rules` are those that fired, each with class, rule, limit and found.

    `defects` are the detections that counted, allowed ones included, with `length`, `width` and
    `area` in pixels in their `data`.
    """

    result: Literal["PASS", "FAIL"]
    rules: list[dict[str, Any]]
    defects: Detections

    @property
    def passed(self) -> bool:
        """Whether the part is good."""
        return self.result == "PASS"

    def __bool__(self) -> bool:
        return self.passed  # Or `if recipe.judge(found):` would pass every part.


@dataclass(frozen=True)
class Recipe:
    """Rules from a TOML file. It has a table for every class of the model, or for none."""

    threshold: float | None
    mm_per_pixel: float | None
    classes: dict[str, ClassRule]
    regions: list[Region]
    running: Running
    parts: Parts
    sha256: str

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a recipe. An unknown key is an error that suggests the right one."""
        digest = hashlib.sha256(read_bytes(path, MAX_RECIPE_BYTES)).hexdigest()
        return cls(
            **recipe_file.parse(Path(path), read_text(path, MAX_RECIPE_BYTES)), sha256=digest
        )

    @property
    def lowest_threshold(self) -> float:
        """The confidence that a model must be run at, or under, for this recipe."""
        return min(1.0, *(rule.threshold for rule in self.classes.values() or [self.rule_for("")]))

    @property
    def has_harmless_classes(self) -> bool:
        """Whether a box's best class could be one that does not fail a part."""
        return bool(self.parts.track_class) or any(
            not rule.is_defect or rule.allowed for rule in self.classes.values()
        )

    def check_image(self, image_shape: tuple[int, ...]) -> None:
        """Raises if a region to inspect misses the image, where it would pass everything."""
        for region in self.regions:
            if (
                region.mode == "inspect"
                and not CompactMask.from_polygons(
                    [region.points], (image_shape[0], image_shape[1])
                ).area[0]
            ):
                raise InputError(
                    f"a region to inspect lies outside this {image_shape[1]}x{image_shape[0]} image"
                )

    def check_classes(self, class_names: Sequence[str]) -> None:
        """Raises unless the recipe's classes are the model's."""
        for name in self.classes:
            if class_names and name not in class_names:
                hint = did_you_mean(name, list(class_names))
                raise InputError(f"the model lacks the recipe's class {name!r}. {hint}")
        for name in filter(None, class_names):
            self.rule_for(name)

    def rule_for(self, name: str) -> ClassRule:
        """One class's rule."""
        if name in self.classes:
            return self.classes[name]
        if self.classes or self.threshold is None:
            raise InputError(
                f"the recipe has no table [classes.{name}]. "
                + did_you_mean(name, list(self.classes))
            )
        return ClassRule(self.threshold)

    def judge(self, detections: Detections) -> Verdict:
        """The verdict on a part from its one image. The result is true only for a PASS."""
        counted = self.counted(detections)
        rules = self.fired(Counter(counted.data["class_name"].tolist()))
        return Verdict("FAIL" if rules else "PASS", rules, self.defects_among(counted))

    def counted(self, detections: Detections) -> Detections:
        """Those over their threshold and in a region; then combined; then those large enough."""
        found = self._named(detections)
        assert found.confidence is not None
        found = found[found.confidence.astype(float) >= self._each(found, "threshold")]
        found = found[self._in_regions(found)]
        if self.running.combine_gap is not None:
            is_defect = self._each(found, "is_defect").astype(bool)
            found = Detections.merge(
                [found[is_defect].with_combined(self.running.combine_gap), found[~is_defect]]
            )
        sizes = _measured(found)
        large = np.all(
            [sizes[key] + _NOISE >= self._each(found, f"min_{key}") for key in sizes], axis=0
        )
        return replace(found, data=found.data | sizes)[large]

    def defects_among(self, counted: Detections) -> Detections:
        """Without the things that are meant to be there."""
        return counted[self._each(counted, "is_defect").astype(bool)]

    def fired(self, counts: Mapping[str, int]) -> list[dict[str, Any]]:
        """The rules that a part with these numbers of each class breaks."""
        rules = []
        for name in dict.fromkeys([*self.classes, *counts]):
            rule, found = self.rule_for(name), counts.get(name, 0)
            if found < rule.required:
                rules.append(
                    {"class": name, "rule": "required", "limit": rule.required, "found": found}
                )
            elif (
                rule.allowed is not None and found > rule.allowed and name != self.parts.track_class
            ):
                rules.append(
                    {"class": name, "rule": "allowed", "limit": rule.allowed, "found": found}
                )
        return rules

    def _each(self, found: Detections, field: str) -> Array:
        return np.array(
            [getattr(self.rule_for(name), field) for name in found.data["class_name"].tolist()],
            float,
        )

    def _named(self, detections: Detections) -> Detections:
        """A checked copy with scores, names, and ids that go with the names."""
        if not len(detections):
            return replace(Detections.empty(), data={"class_name": np.empty(0, str)})
        if detections.confidence is None:
            raise MissingFieldError("a recipe goes by confidence, and confidence is None")
        if "class_name" in detections.data:
            names = np.asarray(detections.data["class_name"], str)
        else:
            by_id = {rule.id: name for name, rule in self.classes.items() if rule.id is not None}
            ids = (
                [-1] * len(detections)
                if detections.class_id is None
                else detections.class_id.tolist()
            )
            if self.classes and (unknown := set(ids) - by_id.keys()):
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

    def _in_regions(self, found: Detections) -> Array:
        """One pixel that is inspected and not ignored is enough: in doubt, a defect counts."""
        inside = np.ones(len(found), bool)
        if not self.regions or not len(found):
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
                    r.points
                    for r in self.regions
                    if r.mode == mode and name in (r.classes or [name])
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
