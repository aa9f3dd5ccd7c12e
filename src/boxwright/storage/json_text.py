"""A result as JSON text, the same on stdout and in a file."""

import json
from collections.abc import Mapping
from typing import Any


def as_json_text(result: Mapping[str, Any]) -> str:
    """One top-level key per line. Indenting all of it would take Python's slow encoder."""
    lines = (
        f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in result.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}"
