"""The predictions of SuperGradients, the library of YOLO-NAS."""

from typing import Any

from boxwright.detections.adapters.reading import (
    Columns,
    member,
    named,
    optional,
    to_ids,
    to_numpy,
)

_EXPECTED = "one image's prediction from a detection model, as in model.predict(image)"


def columns(result: Any) -> Columns:
    """Boxes are pixel corners, and the labels may be floats."""
    prediction = member(result, "prediction", _EXPECTED)
    xyxy = to_numpy(member(prediction, "bboxes_xyxy", _EXPECTED))
    class_id = to_ids(member(prediction, "labels", _EXPECTED))
    return {
        "xyxy": xyxy,
        "class_id": class_id,
        "confidence": to_numpy(member(prediction, "confidence", _EXPECTED)),
        "data": named(class_id, optional(result, "class_names")),
    }
