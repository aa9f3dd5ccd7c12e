"""Columns as aligned text, for `repr`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_ROWS_AT_EACH_END = 5


def as_table(columns: Mapping[str, Any], count: int) -> list[str]:
    """A heading and the first and last rows. Absent columns are left out."""
    if not count:
        return []
    cut = count > 2 * _ROWS_AT_EACH_END
    rows = [*range(_ROWS_AT_EACH_END), *range(count)[-_ROWS_AT_EACH_END:]] if cut else range(count)
    cells = [["", *map(str, rows)]]
    cells += [
        [name, *(_cell(column[row]) for row in rows)]
        for name, column in columns.items()
        if column is not None
    ]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
    if cut:
        lines.insert(1 + _ROWS_AT_EACH_END, "...")
    return lines


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, precision=3, trim="-")
    return " ".join(str(value).split())[:30]
