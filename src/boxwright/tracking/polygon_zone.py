"""`PolygonZone`: which detections are inside an area."""

from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.geometry import Position, box_points
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.masks.polygons import as_ring


class PolygonZone:
    """Says which detections are inside an area. One on the outline counts as inside.

    Args:
        polygon: three or more corners, each x, y.
        anchor: the point of a box that must be inside.

    Attributes:
        current_count: how many detections were inside at the last call of `trigger`.

    Examples:
        >>> zone = bw.PolygonZone([(0, 0), (100, 0), (0, 100)])
        >>> zone.trigger(bw.Detections([[0, 0, 20, 20], [80, 80, 90, 90]])), zone.current_count
        (array([ True, False]), 1)
    """

    def __init__(self, polygon: Any, anchor: Position = Position.CENTER) -> None:
        self.polygon = as_ring(polygon).astype(float)
        self.anchor = anchor
        self.current_count = 0
        if len(self.polygon) < 3:
            raise InputError("a zone needs three or more corners")
        box_points(np.empty((0, 4)), anchor)  # Refuses an anchor that boxes do not have.

    def trigger(self, detections: Detections) -> Array:
        """Return a bool array that flags the detections in the zone, and set `current_count`."""
        points = detections.get_anchor_coordinates(self.anchor)[:, None]
        # The two ends of every edge, as seen from every point: (points, edges, 2).
        start = self.polygon - points
        end = np.roll(self.polygon, -1, axis=0) - points
        turn = start[..., 0] * end[..., 1] - start[..., 1] * end[..., 0]
        is_on_edge = (turn == 0) & ((start * end).sum(axis=2) <= 0)

        # A point is inside if a ray from it to the right crosses an odd number of edges.
        starts_below, ends_below = start[..., 1] > 0, end[..., 1] > 0
        crosses_ray = (starts_below != ends_below) & ((turn > 0) == ends_below)
        inside = np.asarray(is_on_edge.any(axis=1) | (crosses_ray.sum(axis=1) % 2 == 1))
        self.current_count = int(inside.sum())
        return inside
