"""`PolygonZone`: which detections are inside an area."""

from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.geometry import Position, box_points
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.masks.polygons import as_ring


class PolygonZone:
    """An area with corners x, y. A detection is in it if its anchor is inside or on the outline.

    >>> zone = PolygonZone([(0, 0), (100, 0), (0, 100)])
    >>> zone.trigger(Detections([[0, 0, 20, 20], [80, 80, 90, 90]])), zone.current_count
    (array([ True, False]), 1)
    """

    def __init__(self, polygon: Any, anchor: Position = Position.CENTER) -> None:
        self.polygon, self.anchor, self.current_count = as_ring(polygon).astype(float), anchor, 0
        if len(self.polygon) < 3:
            raise InputError("a zone needs three or more corners")
        box_points(np.empty((0, 4)), anchor)

    def trigger(self, detections: Detections) -> Array:
        """Flags the detections that are in the zone, and sets `current_count`."""
        points = detections.get_anchor_coordinates(self.anchor)[:, None]
        a, b = self.polygon - points, np.roll(self.polygon, -1, axis=0) - points
        turn = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
        on_edge = (turn == 0) & ((a * b).sum(axis=2) <= 0)
        crosses = ((a[..., 1] > 0) != (b[..., 1] > 0)) & ((turn > 0) == (b[..., 1] > 0))
        inside = np.asarray(on_edge.any(axis=1) | (crosses.sum(axis=1) % 2 == 1))
        self.current_count = int(inside.sum())
        return inside
