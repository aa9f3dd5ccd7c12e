"""Reading values out of other libraries' objects without importing those libraries."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from boxwright.arrays import Array, as_array, as_integers
from boxwright.errors import InputError
from boxwright.masks.compact_mask import CompactMask

Columns: TypeAlias = dict[str, Any]
Names: TypeAlias = Mapping[int, str] | Sequence[str]


def view_of(tensor: Any) -> Array:
    """A tensor's values, from any device, with or without grad. Not a copy, if none is needed."""
    for step in ("detach", "cpu"):
        if hasattr(tensor, step):
            tensor = getattr(tensor, step)()
    if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
        tensor = tensor.float()
    return as_array(tensor.numpy() if hasattr(tensor, "numpy") else tensor, "a tensor")


def to_numpy(tensor: Any) -> Array:
    """A copy of a tensor, with half precision widened."""
    array = view_of(tensor)
    return array.astype(np.float32 if array.dtype == np.float16 else array.dtype)


def to_masks(tensor: Any) -> CompactMask | None:
    """From (n, H, W) or (n, 1, H, W) flags or probabilities; None from None."""
    if tensor is None:
        return None
    stack = view_of(tensor)
    if stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    if not stack.size:
        return None
    if stack.dtype.kind != "f":
        return CompactMask.from_dense(stack)
    if np.isnan(stack.max()):
        raise InputError("a mask holds NaN")
    return CompactMask.merge(CompactMask.from_dense(plane[None] > 0.5) for plane in stack)


def to_ids(tensor: Any, name: str = "class_id") -> Array:
    """Ids as int64."""
    return as_integers(to_numpy(tensor), name).astype(np.int64)


def optional(source: Any, name: str) -> Any:
    """A dict's item or an object's attribute, or None."""
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def member(source: Any, name: str, expected: str) -> Any:
    """A dict's item or an object's attribute. `expected` says what should have been passed."""
    value = optional(source, name)
    if value is None:
        raise InputError(f"this {type(source).__name__} has no {name!r}: pass {expected}")
    return value


def shared_column(values: list[Any], name: str) -> list[Any] | None:
    """One member of every record, or None if no record has it."""
    absent = [value is None for value in values]
    if values and all(absent):
        return None
    if any(absent):
        raise InputError(f"record {absent.index(True)} has no {name}, though others do")
    return values


def named(class_id: Array, names: Names | None) -> dict[str, Array]:
    """The `data` that gives each row its class name, if there are names."""
    if names is None or not len(names):
        return {}
    table = names if isinstance(names, Mapping) else dict(enumerate(names))
    return {"class_name": np.array([table.get(i, str(i)) for i in class_id.tolist()], dtype=str)}


def refuse_error(result: Any, sender: str) -> None:
    """Raise if a result reports a failure. Its lack of detections would otherwise pass the part."""
    complaint = optional(result, "error") or optional(result, "errors")
    if complaint:
        raise InputError(f"{sender} reported an error instead of detections: {complaint!s:.300}")


def box_masks(tensor: Any, count: int) -> CompactMask | None:
    """`to_masks`, for a result of `count` boxes. If it has masks, it must have as many."""
    if tensor is not None and len(tensor) != count:
        raise InputError(f"the result has {len(tensor)} masks for {count} boxes")
    return to_masks(tensor)


def records_of(result: Any, expected: str) -> Sequence[Any]:
    """A list of records. An empty dict or text is no empty list, and does not pass for one."""
    if not isinstance(result, list | tuple):
        raise InputError(f"this is a {type(result).__name__}, not a list: pass {expected}")
    return result


def stated_count(result: Any, key: str, rows: int) -> int:
    """How many of its `rows` a result says are detections. The rest are padding."""
    stated = optional(result, key)
    if stated is None:
        return rows
    counts = to_ids(stated, key).ravel()
    if len(counts) != 1:
        raise InputError(f"this result holds {len(counts)} images: pass one image at a time")
    if not 0 <= counts[0] <= rows:
        raise InputError(f"{key} is {counts[0]}, but the result has {rows} rows")
    return int(counts[0])
