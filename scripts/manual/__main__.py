"""`python -m scripts.manual` gathers the manual's pages in build/manual-source, for Zensical.

It rewrites docs/keys.md. The pages of the commands, of JSON keys and of each Python name are only
in the built manual, since `--help` and `help()` say the same.
"""

import re
import shutil
from pathlib import Path

import boxwright
from scripts.manual.commands import commands_page
from scripts.manual.json_keys import json_keys_page
from scripts.manual.keys import keys_page

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "build/manual-source"
_NAME_IN_CODE = re.compile(r"(?<!\[)`(\w+)`")


def page_of(name: str) -> str:
    """Keep classes apart from functions, since some file systems ignore letter case."""
    folder = "classes" if name[0].isupper() else "functions"
    return f"python/{folder}/{name}.md"


def linked(code: re.Match[str]) -> str:
    """Link a public name to its page."""
    return f"[{code[0]}]({page_of(code[1])})" if code[1] in boxwright.__all__ else code[0]


def main() -> None:
    """Copy the written pages, and add the generated ones."""
    (ROOT / "docs/keys.md").write_text(keys_page(), encoding="utf-8")
    shutil.rmtree(SOURCE, ignore_errors=True)
    shutil.copytree(ROOT / "docs", SOURCE)
    reference = (SOURCE / "reference.md").read_text(encoding="utf-8")
    pages = {
        "commands.md": commands_page(),
        "json-keys.md": json_keys_page(),
        "reference.md": _NAME_IN_CODE.sub(linked, reference),
    }
    for name in boxwright.__all__:  # mkdocstrings fills these in.
        options = "    options:\n      heading_level: 1\n"
        pages[page_of(name)] = f"---\ntitle: {name}\n---\n::: boxwright.{name}\n{options}"
    for name, text in pages.items():
        (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
        (SOURCE / name).write_text(text, encoding="utf-8")


main()
