"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from manual_pages import run_page

import boxwright as bw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, manual_inputs, cli):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    run_page(text, page.name, manual_inputs, cli)


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs/reference.md").read_text()
    assert [name for name in bw.__all__ if f"`{name}`" not in text] == []
