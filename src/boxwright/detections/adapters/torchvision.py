"""The dicts that torchvision's detection models return."""

from collections.abc import Mapping
from typing import Any

from boxwright.detections.adapters.reading import (
    Columns,
    Names,
    box_masks,
    member,
    named,
    optional,
    refuse_error,
    to_ids,
    to_numpy,
)

_EXPECTED = "one image's dict from a model in eval() mode, as in model([image])[0]"


def columns(result: Mapping[str, Any], class_names: Names | None) -> Columns:
    """Boxes are pixel corners, and masks are probabilities over the whole image."""
    refuse_error(result, "the model")
    class_id = to_ids(member(result, "labels", _EXPECTED))
    return {
        "xyxy": to_numpy(member(result, "boxes", _EXPECTED)),
        "class_id": class_id,
        "confidence": to_numpy(member(result, "scores", _EXPECTED)),
        "data": named(class_id, class_names),
        "mask": box_masks(optional(result, "masks"), len(class_id)),
    }
