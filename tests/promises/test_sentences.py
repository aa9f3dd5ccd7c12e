"""Each sentence of the README and of "What a PASS rests on" is listed in `sentences.toml`.

A sentence that is added or reworded fails here, until somebody has said which tests hold it.
"""

import ast
import re
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LISTED = tomllib.loads((HERE / "sentences.toml").read_text("utf-8"))
PAGES = ["README.md", "docs/pass.md"]


def sentences_of(text, left_out=()):
    """The sentences and table rows, without markup. Code is left to tests/test_docs.py."""
    text = re.sub(r"(?ms)^```.*?^```", "", text)
    for heading in left_out:
        text, found = re.subn(rf"(?ms)^## {re.escape(heading)}\n.*?(?=^## |\Z)", "", text)
        assert found == 1, heading
    text = re.sub(
        r"(?m)^(#.*|!\[.*|\|.*\n\|[-| :]+)$", "", text
    )  # Headings, pictures, table heads.
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text).replace("**", "")
    blocks = re.split(r"\n\n|\n- |\n(?=\|)", text)
    blocks = (" ".join(block.split()).removeprefix("- ") for block in blocks)
    return [each for block in blocks for each in re.split(r"(?<=[^.]\.) ", block) if each]


def test_sentences_are_found_in_prose_lists_and_tables():
    text = "# T\n\nOne. [Two](a.md)\nlines.\n\n- **A.** B\n- C\n\n| H |\n|---|\n| D |\n| E |\n"
    text += "\n```sh\nls\n```\n\n## Out\n\nNo.\n\n## In\n\nYes.\n"
    expected = ["One.", "Two lines.", "A.", "B", "C", "| D |", "| E |", "Yes."]
    assert sentences_of(text, ["Out"]) == expected


@pytest.mark.parametrize("page", PAGES)
def test_each_sentence_is_listed_word_for_word(page):
    table = LISTED[page]
    on_page = sentences_of((ROOT / page).read_text("utf-8"), table["sections_left_out"])
    listed = [*table["promises"], *table["no_promise"]]
    assert [each for each in on_page if each not in listed] == [], "list these in sentences.toml"
    assert [each for each in listed if each not in on_page] == [], "these have left the page"


@pytest.mark.parametrize("page", PAGES)
def test_each_promise_names_tests_that_exist(page):
    for sentence, tests in LISTED[page]["promises"].items():
        assert tests, sentence
        for test in tests:
            file, name = test.split("::")
            module = ast.parse((HERE / file).read_text("utf-8"))
            assert name in {getattr(node, "name", None) for node in module.body}, test
