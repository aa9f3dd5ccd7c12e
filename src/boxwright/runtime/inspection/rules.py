"""What a recipe says, as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from boxwright.errors import InputError, did_you_mean
from boxwright.runtime.pipeline import DEFAULT_OVERLAP


@dataclass(frozen=True)
class ClassRule:
    """When a detection of one class counts, and how many may or must. Sizes are in pixels."""

    threshold: float
    id: int | None = None
    min_length: float = 0
    min_width: float = 0
    min_area: float = 0
    allowed: int | None = 0
    required: int = 0

    @property
    def is_defect(self) -> bool:
        """Neither a thing that must be there, nor one of which any number may."""
        return not self.required and self.allowed is not None


@dataclass(frozen=True, eq=False)
class Region:
    """An outline in image pixels, for some classes or all."""

    mode: Literal["inspect", "ignore"]
    points: list[list[float]]
    classes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Running:
    """How the model is run."""

    size: tuple[int, int] | None = None
    tile: tuple[int, int] | None = None
    overlap: int = DEFAULT_OVERLAP
    combine_gap: float | None = None
    iou: float | None = None
    bits: int | None = None
    every_class: bool | None = None


@dataclass(frozen=True)
class Parts:
    """What one part is: an image, a clip, the images with one `pattern`, or on video a track."""

    by: Literal["image", "clip"] = "image"
    pattern: str | None = None
    images: int | None = None
    track_class: str | None = None
    min_frames: int = 3
    patience: int = 4
    belt: tuple[float, float] | None = None


@dataclass(frozen=True)
class Rules:
    """A whole recipe. It has a rule for every class of the model, or for none."""

    threshold: float | None
    mm_per_pixel: float | None
    classes: dict[str, ClassRule]
    regions: list[Region]
    running: Running
    parts: Parts
    sha256: str

    @property
    def lowest_threshold(self) -> float:
        """The confidence that a model must be run at, or under, for this recipe."""
        return min(1.0, *(rule.threshold for rule in self.classes.values() or [self.rule_for("")]))

    @property
    def needs_every_class(self) -> bool:
        """Whether a box's best class could fail to count, and hide another that would."""
        rules = self.classes.values()
        limits = {(rule.min_length, rule.min_width, rule.min_area) for rule in rules}
        is_harmless = any(not rule.is_defect or rule.allowed for rule in rules)
        by_region = any(region.classes for region in self.regions)
        if self.parts.track_class or is_harmless or by_region or len(limits) > 1:
            return True
        if self.running.every_class is not None:
            return self.running.every_class
        return len({rule.threshold for rule in rules}) > 1

    @property
    def goes_past_thresholds(self) -> bool:
        """Whether sizes, places or counts matter, and not only each part's best scores."""
        is_plain = (rule == ClassRule(rule.threshold, rule.id) for rule in self.classes.values())
        return bool(self.regions or self.parts.track_class) or not all(is_plain)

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
