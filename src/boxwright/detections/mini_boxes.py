"""The Mini-Box Combiner on `BoundingBox` objects."""

from collections.abc import Iterable
from typing import Any

from boxwright.boxes.combine import Pooling
from boxwright.detections.bounding_box import BoundingBox
from boxwright.detections.container import Detections


def combine_mini_boxes(
    boxes: Iterable[Any],
    gap: float,
    class_agnostic: bool = False,
    *,
    confidence: Pooling = "max",
    max_size: float | None = None,
    min_fragments: int = 1,
) -> list[BoundingBox]:
    """Join each group of nearby boxes into the one box that encloses it.

    This is `Detections.with_combined` for code that works with `BoundingBox` objects.

    Args:
        boxes: `BoundingBox` objects, or any objects or dicts with the same members.
        gap: two boxes are linked if the space between them is at most this many pixels, both across
            and down. Boxes that touch have a gap of 0.
        class_agnostic: link boxes of different classes too.
        confidence: how a group's confidence follows from those of its members. It is their "max",
            their "mean", or their mean weighted by "area".
        max_size: link only boxes whose longer side is under this. Larger ones stay as they are.
        min_fragments: drop the groups that have fewer boxes than this.

    Returns:
        One `BoundingBox` for each group.

    Examples:
        >>> pieces = [bw.BoundingBox(0, "crack", 0.5, x, 0, 10, 4) for x in (0, 12, 24)]
        >>> [(box.x, box.width) for box in bw.combine_mini_boxes(pieces, gap=2)]
        [(0, 34)]
        >>> bw.combine_mini_boxes([], gap=2)
        []
    """
    combined = Detections.from_bounding_boxes(boxes).with_combined(
        gap, class_agnostic, confidence=confidence, max_size=max_size, min_fragments=min_fragments
    )
    return combined.to_bounding_boxes()
