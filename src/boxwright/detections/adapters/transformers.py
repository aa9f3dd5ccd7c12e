"""The post-processed results of Hugging Face Transformers."""

from collections.abc import Mapping
from typing import Any

from boxwright.detections.adapters.reading import (
    Columns,
    member,
    named,
    optional,
    to_ids,
    to_masks,
    to_numpy,
    view_of,
)
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask

_EXPECTED = "one image's dict, as in processor.post_process_object_detection(...)[0]"


def columns(results: Mapping[str, Any], id2label: Mapping[int, str] | None) -> Columns:
    """`boxes` are pixel corners once the processor was given `target_sizes`."""
    if optional(results, "segments_info") is not None:
        return _segment_columns(results, id2label)
    masks = to_masks(optional(results, "masks"))
    boxless = masks is not None and optional(results, "boxes") is None
    class_id = to_ids(member(results, "labels", _EXPECTED))
    return {
        "xyxy": masks.xyxy if masks and boxless else to_numpy(member(results, "boxes", _EXPECTED)),
        "class_id": class_id,
        "confidence": to_numpy(member(results, "scores", _EXPECTED)),
        "data": named(class_id, id2label),
        "mask": masks,
    }


def _segment_columns(results: Mapping[str, Any], id2label: Mapping[int, str] | None) -> Columns:
    """Instance and panoptic results: a map of segment ids, or one binary map per segment."""
    segments = results["segments_info"]
    class_id = to_ids([member(segment, "label_id", _EXPECTED) for segment in segments])
    masks = None
    if segments:
        maps = member(results, "segmentation", _EXPECTED)
        if isinstance(maps, list):
            raise InputError("pass the result of post-processing with return_coco_annotation=False")
        ids = [member(segment, "id", _EXPECTED) for segment in segments]
        is_stack = view_of(maps).ndim == 3
        masks = to_masks(maps) if is_stack else CompactMask.from_label_map(view_of(maps), ids)
    return {
        "xyxy": [] if masks is None else masks.xyxy,
        "class_id": class_id,
        "confidence": [float(member(segment, "score", _EXPECTED)) for segment in segments],
        "data": named(class_id, id2label),
        "mask": masks,
    }
