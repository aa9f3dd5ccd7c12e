"""Roboflow's results: the JSON of its servers, and the objects of its `inference` package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright.arrays import as_numbers, as_size
from boxwright.boxes.formats import convert_boxes
from boxwright.detections.adapters.reading import (
    Columns,
    member,
    named,
    optional,
    records_of,
    refuse_error,
)
from boxwright.errors import InputError
from boxwright.masks.coco_segmentation import from_segmentations, has_shape

_EXPECTED = "the JSON of a Roboflow detection or segmentation model"
_EXPECTED_OBJECT = "one image's result of a detection or segmentation model: model.infer(image)[0]"


def columns(result: Mapping[str, Any], class_list: Sequence[str]) -> Columns:
    """A class's id is the place of its name in `class_list`."""
    predictions = _predictions(result, _EXPECTED)
    ids = {name: number for number, name in reversed(list(enumerate(class_list)))}
    names = [member(found, "class", _EXPECTED) for found in predictions]
    for name in names:
        if name not in ids:
            raise InputError(f"the predicted class {name!r} is not in class_list: add it")
    class_id = np.array([ids[name] for name in names], np.int64)
    return {
        **_shapes_and_scores(result, predictions, _EXPECTED),
        "class_id": class_id,
        "data": named(class_id, list(class_list)),
    }


def inference_columns(result: Any) -> Columns:
    """Ids and names are the model's own. The name is `class` in JSON, and else `class_name`."""
    predictions = _predictions(result, _EXPECTED_OBJECT)
    shapes_and_scores = _shapes_and_scores(result, predictions, _EXPECTED_OBJECT)
    names = [
        optional(found, "class_name") or member(found, "class", _EXPECTED_OBJECT)
        for found in predictions
    ]
    track_ids = [optional(found, "tracker_id") for found in predictions]
    is_tracked = any(track_id is not None for track_id in track_ids)
    return {
        **shapes_and_scores,
        "class_id": [member(found, "class_id", _EXPECTED_OBJECT) for found in predictions],
        "tracker_id": [-1 if i is None else i for i in track_ids] if is_tracked else None,
        "data": {"class_name": np.array(names, dtype=str)},
    }


def _predictions(result: Any, expected: str) -> Sequence[Any]:
    """The list of predictions, of a result that is a detector's and reports no failure."""
    refuse_error(result, "Roboflow")
    complaint = optional(result, "message") or optional(result, "detail")
    if complaint and not optional(result, "predictions"):
        raise InputError(f"Roboflow sent an error instead of predictions: {complaint!s:.300}")
    if optional(result, "is_stub"):
        raise InputError("this result is from a stub, which detects nothing: train the model")
    # A classifier that is sure of no class has an empty list, like a detector on a good part.
    if any(optional(result, key) is not None for key in ("top", "predicted_classes")):
        raise InputError(f"this is a classifier's result, which has no boxes: pass {expected}")
    return records_of(member(result, "predictions", expected), expected)


def _shapes_and_scores(result: Any, predictions: Sequence[Any], expected: str) -> Columns:
    """Each prediction's `x, y` is its centre. An `obb` is the centre, two sides and radians."""
    confidence = [member(found, "confidence", expected) for found in predictions]
    if any(optional(found, "obb") is not None for found in predictions):
        rectangles = [member(found, "obb", expected) for found in predictions]
        corners = convert_boxes(rectangles, "cxcywh_radians", "corners")
        return {"corners": corners, "confidence": confidence}
    boxes = [
        [member(found, key, expected) for key in ("x", "y", "width", "height")]
        for found in predictions
    ]
    xyxy, masks = convert_boxes(boxes, "cxcywh", "xyxy"), None
    shapes = [_segmentation(found) for found in predictions]
    if any(map(has_shape, shapes)):
        masks = from_segmentations(shapes, xyxy, _image_shape(result, "image", expected))
    # On request, everything is given on the model's small grid instead of in the image's pixels.
    grid = optional(result, "mask_metadata")
    if grid is not None:
        scale = [member(grid, key, expected) for key in ("scale_x", "scale_y")]
        xyxy = xyxy * as_numbers(scale * 2, "mask_metadata's scale")
        if masks is not None:
            masks = masks.resize(_image_shape(result, "original_image", expected))
    return {"xyxy": xyxy, "mask": masks, "confidence": confidence}


def _image_shape(result: Any, key: str, expected: str) -> tuple[int, int]:
    image = member(result, key, expected)
    sides = [int(member(image, side, expected)) for side in ("height", "width")]
    return as_size(sides, f"the size in {key!r}")


def _segmentation(found: Any) -> Any:
    """A prediction's `rle` or `points`, in COCO's form."""
    points = optional(found, "points") or []
    ring = [member(point, axis, _EXPECTED) for point in points for axis in "xy"]
    return optional(found, "rle") or [ring]
