"""The manual's table of supervision's names and Boxwright's has only what exists."""

import re
from pathlib import Path

import supervision as sv
import supervision.metrics

import boxwright as bw

PAGE = Path(__file__).parents[2] / "docs" / "detections.md"


def names_in(column):
    table = PAGE.read_text(encoding="utf-8").split("## Move from supervision")[1]
    cells = [line.split("|")[column] for line in table.splitlines() if line.startswith("|")]
    names = set(re.findall(r"`(\w+)`", " ".join(cells)))
    assert len(names) > 10
    return names


def test_supervision_has_what_the_table_says():
    assert not names_in(1) - {*sv.__all__, *dir(sv.Detections), *dir(supervision.metrics)}


def test_boxwright_has_what_the_table_says():
    assert not names_in(2) - {*bw.__all__, *dir(bw.Detections)}
