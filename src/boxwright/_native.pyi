from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def nms(
    xyxy: _Array,
    scores: _Array,
    classes: _Array | None,
    offsets: _Array | None,
    threshold: float,
    keep: _Array,
    /,
) -> None: ...
def nms_rows(rows: _Array, threshold: float, keep: _Array, /) -> None: ...
def soft_nms(
    xyxy: _Array,
    scores: _Array,
    classes: _Array | None,
    sigma: float,
    min_score: float,
    out: _Array,
    /,
) -> None: ...
def box_overlap(a: _Array, b: _Array, over_smaller: bool, out: _Array, /) -> None: ...
