"""The object that Darknet runtimes hand over."""

from dataclasses import dataclass


@dataclass(slots=True)
class BoundingBox:
    """One detection as an object, with its position and size in whole pixels.

    Attributes:
        label_id: the class id.
        label_name: the class name.
        confidence: the score, or None.
        x: the left edge.
        y: the top edge.
        width: the size across.
        height: the size down.
        label_color_r: the red part of the label's colour, from 0 to 255.
        label_color_g: its green part.
        label_color_b: its blue part.

    Examples:
        >>> box = bw.BoundingBox(0, "scratch", 0.9, x=10, y=20, width=30, height=5)
        >>> bw.Detections.from_bounding_boxes([box]).xyxy.tolist()
        [[10, 20, 40, 25]]
    """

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
