"""The page of the keys that `--json` prints and that stored files hold, made from docstrings."""

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path

import boxwright

OPENING = """\
# JSON keys

What each command prints with `--json`, and what the files of `detect`, `track` and `report` hold.
The keys of a record are under [Keys](keys.md).
"""
_HEADING = "Keys:\n"


def json_keys_page() -> str:
    """Write the page as Markdown."""
    return "\n".join([OPENING, *sorted(_sections())])


def _sections() -> Iterator[str]:
    for file in Path(boxwright.__file__).parent.rglob("*.py"):
        module = ast.parse(file.read_text(encoding="utf-8"))
        for owner in (node for node in module.body if isinstance(node, ast.ClassDef)):
            for method in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
                text, _, keys = (ast.get_docstring(method) or "").partition(_HEADING)
                if keys:
                    listed = textwrap.dedent(keys.split("\n\nExamples:")[0])
                    yield f"## {owner.name}.{method.name}\n\n{text}{listed}\n"
