"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from manual_pages import run_page

import boxwright as bw
from scripts.manual.keys import keys_page, unexplained_keys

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


def test_the_page_of_keys_is_what_the_code_gives():
    assert (ROOT / "docs/keys.md").read_text(encoding="utf-8") == keys_page(), "run: make docs"


def test_every_key_is_explained():
    assert unexplained_keys() == []


def test_the_index_and_the_navigation_name_every_page():
    index, navigation = ((ROOT / name).read_text() for name in ("docs/index.md", "zensical.toml"))
    pages = [page.name for page in (ROOT / "docs").glob("*.md") if page.name != "index.md"]
    assert [name for name in pages if f"({name})" not in index or name not in navigation] == []
