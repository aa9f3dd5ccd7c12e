"""Reading COCO's JSON files, quickly where they hold plain boxes.

A million dicts take Python ten times as long to make as evaluation takes. So a file is first
decoded straight into typed records and columns. If anything in it is unusual it is read the
general way, which can say what is wrong with which record.
"""

import itertools
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from boxwright.arrays import Array
from boxwright.files import MB, read_bytes, read_json

MAX_JSON_BYTES = 1000 * MB


class _Result(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float
    segmentation: tuple[()] = ()


class _Annotation(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float
    iscrowd: int = 0
    segmentation: tuple[()] = ()
    score: None = None


class _AnnotationFile(msgspec.Struct):
    images: list[dict[str, Any]]
    categories: list[dict[str, Any]]
    annotations: list[_Annotation]


class BoxColumns(NamedTuple):
    """Records that are boxes alone. `general` reads the same records as dicts."""

    image_id: Array
    category_id: Array
    xywh: Array
    extra: dict[str, Array]
    general: Callable[[], Any]


def read_coco_json(path: Path, repair: Callable[[str], str] = str) -> Any:
    """The file's content, with `BoxColumns` in place of its results or annotations if possible."""

    def general() -> Any:
        return read_json(path, MAX_JSON_BYTES, repair)

    try:
        found: Any = msgspec.json.decode(
            read_bytes(path, MAX_JSON_BYTES), type=list[_Result] | _AnnotationFile
        )
        if isinstance(found, list):
            return _columns(found, {"confidence": "score"}, general)
        keys = {"area": "area", "iscrowd": "iscrowd"}
        boxes = _columns(found.annotations, keys, lambda: general()["annotations"])
    except (msgspec.DecodeError, UnicodeDecodeError, OverflowError, RecursionError):
        return general()
    return {"images": found.images, "categories": found.categories, "annotations": boxes}


def _columns(records: list[Any], keys: dict[str, str], general: Callable[[], Any]) -> BoxColumns:
    def column(key: str, dtype: type) -> Array:
        return np.fromiter(map(attrgetter(key), records), dtype, len(records))

    values = itertools.chain.from_iterable(map(attrgetter("bbox"), records))
    xywh = np.fromiter(values, float, 4 * len(records)).reshape(-1, 4)
    extra = {name: column(key, float) for name, key in keys.items()}
    return BoxColumns(
        column("image_id", np.int64), column("category_id", np.int64), xywh, extra, general
    )
