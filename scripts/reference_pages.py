"""A MkDocs hook that makes a page for each public name, from its signature and docstring.

The pages exist only in the built manual, so that every file in `docs/` reads well as Markdown.
"""

import re

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import boxwright

NAMES = sorted(boxwright.__all__, key=str.casefold)
_NAME_IN_CODE = re.compile(r"(?<!\[)`(\w+)`")


def page_of(name: str) -> str:
    """Keep classes apart from functions, since some file systems ignore letter case."""
    folder = "classes" if name[0].isupper() else "functions"
    return f"python/{folder}/{name}.md"


def on_config(config: MkDocsConfig) -> None:
    """List the pages at the end of the navigation."""
    assert config.nav is not None
    config.nav.append({"Python names": [{name: page_of(name)} for name in NAMES]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the pages. mkdocstrings fills them in."""
    for name in NAMES:
        content = f"::: boxwright.{name}\n    options:\n      heading_level: 1\n"
        files.append(File.generated(config, page_of(name), content=content))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Link each name in the reference's section on Python to its page."""
    if page.file.src_uri != "reference.md":
        return markdown
    python_section, heading, rest = markdown.partition("\n## Commands")
    return _NAME_IN_CODE.sub(_linked, python_section) + heading + rest


def _linked(code: re.Match[str]) -> str:
    return f"[{code[0]}]({page_of(code[1])})" if code[1] in NAMES else code[0]
