"""The object that Darknet runtimes hand over."""

from dataclasses import dataclass


@dataclass(slots=True)
class BoundingBox:
    """One detection. `x, y` is its upper-left corner; position and size are whole pixels."""

    label_id: int
    label_name: str
    confidence: float | None
    x: int
    y: int
    width: int
    height: int
    label_color_r: int = 0
    label_color_g: int = 0
    label_color_b: int = 0
