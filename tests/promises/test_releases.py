"""A program written against any release still works.

Each `release_*` folder lists what that release offered, and is never edited. To record a new
release, run this file with `BOXWRIGHT_NEW_RELEASE=0_2`, which only ever makes a new folder.
"""

import os
from pathlib import Path

import pytest
import surface

HERE = Path(__file__).parent


def released(name, today):
    """The lines of one list in all releases together."""
    if version := os.environ.get("BOXWRIGHT_NEW_RELEASE"):
        (HERE / f"release_{version}").mkdir(exist_ok=True)
        with (HERE / f"release_{version}" / name).open("x") as file:
            file.writelines(f"{line}\n" for line in sorted(set(today)))
    lines = [
        line for file in HERE.glob(f"release_*/{name}") for line in file.read_text().split("\n")
    ]
    assert len(lines) > 1
    return sorted(set(lines) - {""})


def test_every_released_call_still_fits():
    today = surface.python_api()
    assert surface.broken_calls(released("api.txt", today), today) == []


def test_results_keep_their_released_members(tmp_path):
    today = surface.result_members(tmp_path)
    assert surface.broken_calls(released("results.txt", today), today) == []


def test_every_released_flag_keeps_its_default():
    today = surface.flags()
    assert surface.broken_flags(released("flags.txt", today), today) == []


def test_every_released_json_key_is_still_written(cli, tmp_path):
    today = surface.json_keys(cli, tmp_path)
    assert set(released("json_keys.txt", today)) - set(today) == set()


@pytest.mark.parametrize(
    ("today", "is_broken"),
    [
        ("f(a, b=1, *, c=2)", False),
        ("f(a, b=1, d=3, *, c=2, e=4)", False),
        ("f(a=0, b=1, c=2)", False),
        ("g(a, b=1, *, c=2)", True),
        ("f(a, b=1)", True),
        ("f(a, b=5, *, c=2)", True),
        ("f(a, *, b=1, c=2)", True),
        ("f(a, d=3, b=1, *, c=2)", True),
        ("f(a, b=1, *, c=2, e)", True),
        ("f", True),
    ],
)
def test_the_guard_tells_additions_to_a_call_from_breaks(today, is_broken):
    assert bool(surface.broken_calls(["f(a, b=1, *, c=2)"], [today])) == is_broken


@pytest.mark.parametrize(
    ("today", "is_broken"),
    [
        (["run --gap = 8", "run --new = 1", "other --model is required"], False),
        (["run --gap = 9"], True),
        (["run --space = 8"], True),
        (["run --gap = 8", "run --new is required"], True),
    ],
)
def test_the_guard_tells_new_flags_from_breaks(today, is_broken):
    assert bool(surface.broken_flags(["run --gap = 8"], today)) == is_broken
