"""Detectron2's `Instances`."""

from collections.abc import Mapping
from typing import Any

from boxwright.detections.adapters.reading import (
    Columns,
    member,
    optional,
    to_ids,
    to_masks,
    to_numpy,
)

_EXPECTED = "one image's output of a Detectron2 detector, as in predictor(image)"


def columns(results: Mapping[str, Any]) -> Columns:
    """The predictions under `instances`."""
    instances = member(results, "instances", _EXPECTED)
    masks = optional(instances, "pred_masks")
    return {
        "xyxy": to_numpy(member(instances, "pred_boxes", _EXPECTED).tensor),
        "class_id": to_ids(member(instances, "pred_classes", _EXPECTED)),
        "confidence": to_numpy(member(instances, "scores", _EXPECTED)),
        "mask": to_masks(getattr(masks, "tensor", masks)),
    }
