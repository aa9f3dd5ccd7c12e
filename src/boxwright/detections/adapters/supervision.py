"""supervision's `Detections`."""

from typing import Any

from boxwright.detections.adapters.reading import Columns, member, optional


def columns(detections: Any) -> Columns:
    """Its `metadata` describes the frame, not the rows, and is left behind."""
    fields = ("class_id", "confidence", "tracker_id", "data")
    return {
        "xyxy": member(detections, "xyxy", "a supervision.Detections"),
        **{name: optional(detections, name) for name in fields},
    }
