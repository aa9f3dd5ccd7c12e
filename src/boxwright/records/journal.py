"""Reading `verdicts.jsonl`, which is the record. All else in an output folder is made from it.

A line ends with `"chain": {"number": 7, "previous": "...", "sha256": "..."}}`. That last hash is
of all the line's bytes before it, so it can be checked without parsing or rewriting any JSON.

A damaged line costs that line alone. Every reader goes on past it, and `verify` names it.
"""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from boxwright.errors import FileError, NotFoundError
from boxwright.inspection.result import VERSION, ChainLink, PartResult, parse_result
from boxwright.storage.files import StrPath
from boxwright.storage.journal import read_lines

FILE_NAME = "verdicts.jsonl"
LINE_END = b'"}}'

_RECORD_START = b'{"version": %d, "id": "' % VERSION
_UNHASHED_BYTES = 64 + len(LINE_END)
_LINK = re.compile(
    rb'"chain": \{"number": ([1-9]\d{0,17}), "previous": (?:null|"([0-9a-f]{64})"), '
    rb'"sha256": "([0-9a-f]{64})"\}\}\Z'
)
_LONGEST_LINK = 200


def output_folder(given: StrPath) -> Path:
    """Return the folder that a user means, who may have named its journal."""
    path = Path(given)
    if path.is_file() and path.name == FILE_NAME:
        return path.parent
    if not path.is_dir():
        raise no_journal_error(path)
    return path


def no_journal_error(folder: Path) -> NotFoundError:
    """Say that this is no output folder."""
    return NotFoundError(
        f"{folder} is not a folder with a {FILE_NAME}. Name the output folder of a station, or "
        "of `boxwright inspect`. For labelled clips there are `boxwright check` and `report`"
    )


def link_in(text: bytes) -> ChainLink | None:
    """Return the link that a line ends with, if it has one. The line need not fit its hash."""
    found = _LINK.search(text.rstrip()[-_LONGEST_LINK:])
    if found is None:
        return None
    return ChainLink(int(found[1]), found[2].decode() if found[2] else None, found[3].decode())


def whole_link_in(text: bytes) -> ChainLink | None:
    """Return the link that a line ends with, if the line fits that link's hash."""
    link, sha256 = link_in(text), hashlib.sha256(text.rstrip()[:-_UNHASHED_BYTES]).hexdigest()
    return link if link is not None and link.sha256 == sha256 else None


def damage_before(text: bytes) -> bytes:
    """Return what stands before a line's whole record. Damage to a newline joins two lines."""
    start = text.rfind(_RECORD_START)
    if start > 0 and whole_link_in(text[start:]):
        return text[:start].removeprefix(codecs.BOM_UTF8).strip()
    return b""


def record_text(text: bytes) -> bytes:
    """Return a line without that damage, a byte-order mark or its newline."""
    start = text.rfind(_RECORD_START) if damage_before(text) else 0
    return text[start:].removeprefix(codecs.BOM_UTF8).strip()


def result_in(text: bytes, file: Path, number: int | None = None) -> PartResult | None:
    """Read a line's record, or return None if it is damaged. One of a later release raises."""
    try:
        return parse_result(text)
    except (ValueError, RecursionError):
        if b"}\r{" in text:
            raise FileError(file, "has CR line ends", "Save it with LF line ends") from None
        text = record_text(text)
    try:
        stored = json.loads(text)
        version = stored["version"]
        if version == VERSION or link_in(text) != whole_link_in(text):
            return PartResult.from_json(stored)
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    if not isinstance(version, int):
        return None
    raise FileError(file, f"has version {version!r}", "Upgrade Boxwright", number)


def read_results(file: Path) -> Iterator[PartResult]:
    """Read each record, one at a time."""
    for line in read_lines(file):
        if (result := result_in(line.text, file, line.number)) is not None:
            yield result
