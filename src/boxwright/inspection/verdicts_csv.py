"""Verdicts as CSV that is safe in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

from boxwright.inspection.verdicts import Record, reasons
from boxwright.storage.files import new_file

_COLUMNS: dict[str, Callable[[Record], str]] = {
    "time": lambda record: record["time"],
    "part": lambda record: record["part"],
    "verdict": lambda record: record["verdict"],
    "reasons": reasons,
    "defects": lambda record: str(len(record["defects"])),
    "image_sha256": lambda record: " ".join(image["sha256"] or "" for image in record["images"]),
    "model_sha256": lambda record: record["model_sha256"],
    "recipe_sha256": lambda record: record["recipe_sha256"],
}


def write_csv(file: Path, records: Iterable[Record]) -> None:
    """One row per record."""
    with (
        new_file(file) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as out,
    ):
        writer = csv.writer(out, quoting=csv.QUOTE_ALL)
        writer.writerow(_COLUMNS)
        for record in records:
            writer.writerow(_inert(str(cell(record))) for cell in _COLUMNS.values())


def _inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe first."""
    is_formula = text.lstrip().startswith(tuple("=+-@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
