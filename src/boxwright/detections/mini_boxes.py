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
    """`Detections.with_combined`, with `BoundingBox` objects or their like in and out.

    >>> pieces = [BoundingBox(0, "crack", 0.5, x, 0, 10, 4) for x in (0, 12, 24)]
    >>> [(box.x, box.width) for box in combine_mini_boxes(pieces, gap=2)]
    [(0, 34)]
    >>> combine_mini_boxes([], gap=2)
    []
    """
    combined = Detections.from_bounding_boxes(boxes).with_combined(
        gap, class_agnostic, confidence=confidence, max_size=max_size, min_fragments=min_fragments
    )
    return combined.to_bounding_boxes()
