"""`marks.jsonl`: what people made of recorded parts, and which parts wait for a mark.

The file is only appended to, and the latest mark on a record wins.
"""

import itertools
import json
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import ConfigDict, TypeAdapter, with_config

from boxwright.errors import FileError, InputError
from boxwright.inspection.result import Defect, PartResult, Time
from boxwright.records.history import (
    Answer,
    History,
    HistoryUnavailableError,
    asking_again,
    condition_for,
)
from boxwright.records.index import key_of
from boxwright.records.query import RecordQuery
from boxwright.storage.journal import Bookmark, Journal, JournalLine, read_lines

FILE_NAME = "marks.jsonl"
VERSION = 1

Quality: TypeAlias = Literal["good", "bad"]
BoxMark: TypeAlias = Literal["right", "wrong"]
Kind: TypeAlias = Literal["both", "fail", "doubtful"]
Order: TypeAlias = Literal["random", "newest", "score"]

_KINDS = {
    "both": "(verdict = 'FAIL' OR is_doubtful)",
    "fail": "verdict = 'FAIL'",
    "doubtful": "is_doubtful",
}
# A hash of the id is a shuffle that stays the same, so whoever stops early has a fair sample.
# The line is added to make each place unique.
_PLACES = {
    "random": "(id_key & 0xFFFFFFFF) * 1048576 + line % 1048576",
    "newest": "-line",
    "score": "CAST(-1e6 * best_score AS INTEGER) * 1048576 + line % 1048576",
}
_KEYS_AT_ONCE = 500
_LOCK_SECONDS = 5.0


def boxes_of(result: PartResult) -> tuple[Defect, ...]:
    """List what can be marked right or wrong: the defects, and then any near miss."""
    return result.defects if result.near_miss is None else (*result.defects, result.near_miss)


@with_config(ConfigDict(json_schema_serialization_defaults_required=True))
@dataclass(frozen=True, kw_only=True)
class Mark:
    """One person's whole opinion of one record.

    Attributes:
        record, record_time, part: the record's id, its time and its part's name.
        images: the hashes of its images, which outlast a record that is replaced.
        quality: "good" or "bad". None takes earlier marks back.
        boxes: "right", "wrong" or None for each of the record's `defects`, then its `near_miss`.
        missed: whether the part has a defect that no right box covers.
        by, time: who made the mark, and when.

    Notes:
        A mark is one line of `marks.jsonl`, with these keys and `version` (1). The latest mark on
        a record wins. A part that is judged again needs a new mark. A damaged line leaves its part
        without a mark, and the rate and the export say so.
    """

    version: Literal[1] = 1
    record: str
    record_time: Time
    part: str
    images: tuple[str | None, ...]
    quality: Quality | None
    boxes: tuple[BoxMark | None, ...]
    missed: bool
    by: str
    time: Time

    @classmethod
    def on(
        cls,
        result: PartResult,
        quality: Quality | None,
        boxes: Sequence[BoxMark | None] | None = None,
        *,
        missed: bool = False,
        by: str,
    ) -> Self:
        """Make a mark now, or raise if it does not fit the record."""
        count = len(boxes_of(result))
        stated = (None,) * count if boxes is None else tuple(boxes)
        if result.verdict == "ERROR":
            raise InputError("an ERROR was never judged, so it cannot be marked")
        if len(stated) != count:
            raise InputError(f"the record has {count} box(es), and the mark has {len(stated)}")
        if missed and quality != "bad":
            raise InputError("only a bad part can have a defect without a box")
        return cls(
            record=result.id,
            record_time=result.time,
            part=result.part,
            images=tuple(image.sha256 for image in result.images),
            quality=quality,
            boxes=stated,
            missed=missed,
            by=by,
            time=datetime.now().astimezone(),
        )

    def as_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return _SCHEMA.dump_python(self, mode="json")


_SCHEMA = TypeAdapter(Mark)


class MarksFile:
    """An output folder's marks. Several threads and programs may add to them at once."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._latest: dict[str, Mark] = {}
        self._damaged_lines: list[int] = []
        self._bookmark = Bookmark()
        self._lock = threading.Lock()

    def add(self, mark: Mark) -> None:
        """Return once the mark is on the disk. The file is held only for that long."""
        with Journal(self._path, durable=True, wait=_LOCK_SECONDS) as journal:
            journal.append(mark.as_json())

    def latest(self) -> dict[str, Mark]:
        """Return the latest mark by each record's id, reading only what was added meanwhile."""
        with self._lock:
            if not self._bookmark.fits(self._path):  # It was moved away, or replaced.
                self._latest, self._damaged_lines, self._bookmark = {}, [], Bookmark()
            for line in read_lines(self._path, self._bookmark) if self._path.is_file() else ():
                self._take(line)
                self._bookmark = line.bookmark()
            return dict(self._latest)

    def notes(self) -> list[str]:
        """Say what `latest` could not read."""
        if not self._damaged_lines:
            return []
        return [
            f"{FILE_NAME} has {len(self._damaged_lines):,} damaged line(s), the first at line "
            f"{self._damaged_lines[0]}. Their parts need a new mark."
        ]

    def _take(self, line: JournalLine) -> None:
        stored = None
        try:
            stored = json.loads(line.text)
            mark = _SCHEMA.validate_python(stored)
        except (ValueError, RecursionError):
            version = stored.get("version") if isinstance(stored, dict) else None
            if isinstance(version, int) and version > VERSION:
                cause = f"has version {version}"
                raise FileError(self._path, cause, "Upgrade Boxwright", line.number) from None
            self._damaged_lines.append(line.number)
            # It may have said "bad", so an earlier "good" must not stand.
            for record in re.findall(rb'"record": "(\w+)"', line.text):
                self._latest.pop(record.decode(), None)
            return
        self._latest.pop(mark.record, None)
        if mark.quality is not None:
            self._latest[mark.record] = mark


class QueuePage(NamedTuple):
    """Some records to review. `next` is the `after` of the next page, if there is one."""

    results: list[PartResult]
    next: int | None


@asking_again
def parts_to_review(
    history: History,
    query: RecordQuery,
    kind: Kind,
    order: Order,
    leave_out: Collection[str] = (),
    after: int | None = None,
    limit: int = 20,
) -> QueuePage:
    """Find a page of FAILs and doubtful PASSes. New marks shift no later page."""
    keys_left_out = set(map(key_of, leave_out))

    def find(database: sqlite3.Connection) -> list[Any]:
        sql, values = condition_for(database, query)
        rows = database.execute(
            f"SELECT offset, checksum, id_key, {_PLACES[order]} AS place FROM parts "
            f"WHERE {sql} AND {_KINDS[kind]} AND place > ? ORDER BY place",
            [*values, -(2**62) if after is None else after],
        )
        found = list(itertools.islice((r for r in rows if r[2] not in keys_left_out), limit + 1))
        rows.close()
        return found

    found = _if_complete(*history.ask_soon(find))
    results = history.read(row[:2] for row in found[:limit])
    return QueuePage(results, found[limit - 1][3] if len(found) > limit else None)


class MarkCounts(NamedTuple):
    """Parts by their kind, which is their verdict or "doubtful", and marks by kind and quality.

    `lost` is the number of marks on records that have been replaced or moved away.
    """

    parts: Counter[str]
    marks: Counter[tuple[str, str | None]]
    lost: int


def count_marks(history: History, query: RecordQuery, marks: Mapping[str, Mark]) -> MarkCounts:
    """Count the wanted parts and their marks in the index, without reading a record."""
    qualities = {key_of(record): mark.quality for record, mark in marks.items()}
    kind, keys = "CASE WHEN is_doubtful THEN 'doubtful' ELSE verdict END", list(qualities)

    def count(database: sqlite3.Connection) -> MarkCounts:
        sql, values = condition_for(database, query)
        rows = database.execute(
            f"SELECT {kind}, count(*) FROM parts WHERE {sql} GROUP BY 1", values
        )
        parts, marked, lost = Counter(dict(rows)), Counter[tuple[str, str | None]](), len(keys)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            for key, kind_of_part, is_wanted in database.execute(
                f"SELECT id_key, {kind}, ({sql}) FROM parts "
                f"WHERE id_key IN ({', '.join('?' * len(some))}) AND is_current",
                [*values, *some],
            ):
                marked[kind_of_part, qualities[key]] += bool(is_wanted)
                lost -= 1
        return MarkCounts(parts, marked, lost)

    return _if_complete(*history.ask_soon(count))


def _if_complete(answer: Answer, is_complete: bool) -> Answer:
    """A part of the records would give a wrong rate, and no fair sample."""
    if not is_complete:
        raise HistoryUnavailableError("the records are being indexed. Try again shortly")
    return answer
