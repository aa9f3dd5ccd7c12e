"""`verdicts.csv` and downloads: a row for each record, as text that is safe in a spreadsheet."""

import csv
import io
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import TextIO

from boxwright.background import giving_way
from boxwright.inspection.result import PartResult
from boxwright.records.history import History
from boxwright.records.index import read_bookmark, write_bookmark
from boxwright.records.joined_journal import JoinedJournal
from boxwright.records.journal import result_in
from boxwright.sources.file_state import signature_of
from boxwright.storage.files import new_file
from boxwright.storage.journal import Bookmark

CSV_NAME = "verdicts.csv"

_INCOMPLETE = "INCOMPLETE"
_PIECE_CHARACTERS = 65536
_HEADINGS = (
    "time",
    "part",
    "verdict",
    "reasons",
    "defects",
    "image_sha256",
    "model_sha256",
    "recipe_sha256",
    "id",
    "cause",
    "tags",
    "checks",
    "given_name",
)


def update_csv(history: History) -> None:
    """Add the new records to the CSV. One that is not as we left it is written anew."""
    file, journal = history.folder / CSV_NAME, history.index.journal
    history.catch_up()
    start, look_of_file = history.ask(lambda database: read_bookmark(database, "csv"))
    if look_of_file is not None and look_of_file == signature_of(str(file)) and journal.fits(start):
        with _opened(file, "a") as out:
            end = _write_rows(out, journal, start)
    else:
        with new_file(file) as partial, _opened(partial, "w") as out:
            csv.writer(out, quoting=csv.QUOTE_ALL).writerow(_HEADINGS)
            end = _write_rows(out, journal, Bookmark())
    history.ask(lambda database: write_bookmark(database, "csv", end, signature_of(str(file))))


def write_table(file: Path, headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write any other table in the same way. Text stays text, and numbers stay numbers."""
    with new_file(file) as partial, _opened(partial, "w") as out:
        writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(headings)
        for row in rows:
            writer.writerow(inert(cell) if isinstance(cell, str) else cell for cell in row)


def csv_in_pieces(
    results: Iterable[PartResult], job_names: Mapping[str, str], notes: Iterable[str] = ()
) -> Generator[bytes, None, None]:
    """Make a CSV of some records piece by piece, with more columns for the job, lot and shift.

    If records may be missing, the last rows say so: each of the `notes`, or the error that ends the
    reading, stands beside the word INCOMPLETE. That error is then raised.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)

    def piece() -> bytes:
        written = text.getvalue()
        text.truncate(text.seek(0))
        return written.encode(errors="backslashreplace")

    text.write("\N{BYTE ORDER MARK}")
    writer.writerow((*_HEADINGS, "job", "job_name", "lot", "shift"))
    try:
        for result in giving_way(results):
            job, lot, shift = (_tag_text(result, name) for name in ("job", "lot", "shift"))
            writer.writerow(map(inert, (*_cells(result), job, job_names.get(job, ""), lot, shift)))
            if text.tell() > _PIECE_CHARACTERS:
                yield piece()
    except Exception as error:
        writer.writerow((_INCOMPLETE, inert(str(error))))
        yield piece()
        raise
    writer.writerows((_INCOMPLETE, inert(note)) for note in notes)
    yield piece()


def _tag_text(result: PartResult, name: str) -> str:
    value = result.tags.get(name)
    return "" if value is None else str(value)


def _opened(file: Path, mode: str) -> TextIO:
    """Excel takes a file for UTF-8 only if it starts with a byte-order mark."""
    if mode == "a":
        return file.open("a", encoding="utf-8", errors="backslashreplace", newline="")
    return file.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="")


def _write_rows(out: TextIO, journal: JoinedJournal, start: Bookmark) -> Bookmark:
    """Write the records from `start` on, and return where they end."""
    writer, line = csv.writer(out, quoting=csv.QUOTE_ALL), None
    for line in journal.lines(start):
        if (result := result_in(line.text, journal.path, line.number)) is not None:
            writer.writerow(map(inert, _cells(result)))
    return start if line is None else line.bookmark()


def _cells(result: PartResult) -> list[str]:
    marks = {} if result.challenge is None else {"challenge": result.challenge}
    return [
        result.time.isoformat(timespec="milliseconds"),
        result.part,
        result.verdict,
        result.reasons,
        str(len(result.defects)),
        " ".join(image.sha256 or "" for image in result.images),
        result.model_sha256,
        result.recipe_sha256,
        result.id,
        result.cause or "",
        "; ".join(f"{name}={value}" for name, value in {**result.tags, **marks}.items()),
        "; ".join(f"{check.title}={check.value_text}" for check in result.checks),
        result.given_name or "",
    ]


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = text.lstrip().startswith(tuple("=+-@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
