"""The post-processed results of Hugging Face Transformers."""

from collections.abc import Mapping
from typing import Any

from boxwright.detections.adapters.reading import Columns, member, named, to_ids, to_numpy

_EXPECTED = "one image's dict, as in processor.post_process_object_detection(...)[0]"


def columns(results: Mapping[str, Any], id2label: Mapping[int, str] | None) -> Columns:
    """`boxes` are pixel corners once the processor was given `target_sizes`."""
    class_id = to_ids(member(results, "labels", _EXPECTED))
    return {
        "xyxy": to_numpy(member(results, "boxes", _EXPECTED)),
        "class_id": class_id,
        "confidence": to_numpy(member(results, "scores", _EXPECTED)),
        "data": named(class_id, id2label),
    }
