"""What a recipe says, as plain values."""

from dataclasses import dataclass, field
from typing import Literal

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


@dataclass(frozen=True)
class Region:
    """An outline in image pixels, for some classes or all."""

    mode: Literal["inspect", "ignore"]
    points: list[list[float]]
    classes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Running:
    """How the model is run."""

    tile: tuple[int, int] | None = None
    overlap: int = DEFAULT_OVERLAP
    combine_gap: float | None = None
    iou: float | None = None
    bits: int | None = None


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
