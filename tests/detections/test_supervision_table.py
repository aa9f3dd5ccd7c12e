"""The manual's table of what supervision and Boxwright each have names only what exists."""

import re
from pathlib import Path

import supervision as sv
import supervision.metrics

import boxwright as bw

PAGE = Path(__file__).parents[2] / "docs" / "supervision.md"


def names_in(column):
    table = PAGE.read_text(encoding="utf-8").split("## What each side has")[1]
    cells = [line.split("|")[column] for line in table.splitlines() if line.startswith("|")]
    names = set(re.findall(r"`(\w+)`", " ".join(cells)))
    assert len(names) > 20
    return names


def test_supervision_has_what_the_table_says():
    assert not names_in(2) - {*sv.__all__, *dir(sv.Detections), *dir(supervision.metrics)}


def test_boxwright_has_what_the_table_says():
    assert not names_in(3) - {*bw.__all__, *dir(bw.Detections)}
