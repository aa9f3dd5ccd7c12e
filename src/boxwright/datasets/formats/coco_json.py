"""Reading COCO's JSON files, quickly where their records are plain.

A million dicts take Python ten times as long to make as evaluation takes. So the list of boxes is
first read straight into columns. If anything in it is unusual the file is read the general way,
which can say what is wrong with which record.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.masks.packed_shapes import PackedShapes
from boxwright.storage.files import MB, read_bytes, read_json

MAX_JSON_BYTES = 1000 * MB

_SHORTEST_RECORD = len('{"image_id":1,"category_id":1,"bbox":[1,1,1,1]}')
_OPTIONAL = ("confidence", "area", "iscrowd")


class BoxColumns(NamedTuple):
    """Plain records. `general` reads the same records as dicts.

    `xywh` is NaN throughout if the records have an RLE each, and no box.
    """

    image_id: Array
    category_id: Array
    xywh: Array
    extra: dict[str, Array]
    shapes: PackedShapes | None
    general: Callable[[], Any]


def read_coco_json(path: Path, repair: Callable[[str], str] = str) -> Any:
    """The file's content, with `BoxColumns` in place of its results or annotations if possible."""

    def general() -> Any:
        return read_json(path, MAX_JSON_BYTES, repair)

    text = read_bytes(path, MAX_JSON_BYTES)
    content = _results(text, general) or _annotation_file(text, general)
    del text  # Or the general way would hold the file twice.
    return content or general()


def _results(text: bytes, general: Callable[[], Any]) -> BoxColumns | None:
    if b'"file_name"' in text[: text.find(b"}")]:  # Names are surer than ids, and must be read.
        return None
    boxes, end = _box_list(text, 0, general)
    if boxes is None or text[end:].strip() or "confidence" not in boxes.extra:
        return None
    boxes.extra.pop("area", None)  # As in pycocotools, a result's size is its box's.
    return boxes


def _annotation_file(text: bytes, general: Callable[[], Any]) -> dict[str, Any] | None:
    """The rest of the file is parsed with a marker in the list's place, to prove the place."""
    key = re.search(rb'"annotations"\s*:', text)
    if not key:
        return None
    boxes, end = _box_list(text, key.end(), lambda: general()["annotations"])
    if boxes is None:
        return None
    marker = f"the {end} bytes"
    try:
        content = json.loads(b'%b"%b"%b' % (text[: key.end()], marker.encode(), text[end:]))
    except (ValueError, RecursionError):
        return None
    if not isinstance(content, dict) or content.get("annotations") != marker:
        return None
    return content | {"annotations": boxes}


def _box_list(text: bytes, start: int, general: Callable[[], Any]) -> tuple[BoxColumns | None, int]:
    """The list at `start` and its end. Each optional key must be in all records, or in none."""
    table = np.empty((len(text) // _SHORTEST_RECORD, 9))
    rest = np.frombuffer(text, np.uint8, offset=start)
    count, length, *shape_columns = _native.read_coco_boxes(rest, table)
    table, extra = table[:count], {}
    image_id, category_id = ids = table[:, :2].T.astype(np.int64, order="C")
    if not count or (ids != table[:, :2].T).any():
        return None, 0
    for key, column in zip(_OPTIONAL, table[:, 6:].T, strict=True):
        if not (absent := np.isnan(column)).any():
            extra[key] = column
        elif not absent.all():
            return None, 0
    has_no_box = np.isnan(table[:, 2])
    if has_no_box.any() != has_no_box.all():
        return None, 0
    packed = PackedShapes(*shape_columns)
    shapes = packed if len(packed.table) else None
    return BoxColumns(image_id, category_id, table[:, 2:6], extra, shapes, general), start + length
