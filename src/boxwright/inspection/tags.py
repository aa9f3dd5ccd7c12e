"""Tags: what a caller attaches to records, such as the lot and the shift."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from boxwright.errors import InputError
from boxwright.frozen_mapping import FrozenMapping
from boxwright.inspection.result import TagValue

# The tag of an ERROR that takes back a PASS. It holds the id of that record.
WITHDRAWS = "withdraws"


def checked_tags(tags: Mapping[str, Any] | None) -> FrozenMapping[TagValue]:
    """Copy the tags, or raise if one could not be written into a record."""
    if not isinstance(tags, Mapping | None):
        raise InputError(f'tags must be a dict, such as {{"lot": "A7"}}, not {tags!r}')
    checked = {}
    for name, given in (tags or {}).items():
        value = given.item() if isinstance(given, np.generic) else given
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if not isinstance(name, str) or not (is_number or isinstance(value, str | None)):
            raise InputError(f"the tag {name!r} is {given!r}. Give it a name, and text or a number")
        checked[name] = value
    return FrozenMapping(checked)
