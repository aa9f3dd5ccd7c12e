"""Searching a folder's records, and their trend and Pareto. No question waits for a rebuild."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from boxwright.errors import BoxwrightError
from boxwright.inspection.history.history import History
from boxwright.inspection.history.index import INDEX_NAME
from boxwright.inspection.history.index_rows import id_key, milliseconds, storable
from boxwright.inspection.history.journal_file import read_result_at
from boxwright.inspection.result import VERDICTS, PartResult
from boxwright.storage.journal import Position

# A question waits this long for the index, and is then answered from what it holds so far.
_PATIENCE_SECONDS = 1.0
_LAST_CHARACTER = chr(0x10FFFF)
_MAX_STEPS = 48
# The lengths that a step of a trend can have, from ten seconds to a week.
_STEP_SECONDS = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800)


class HistoryUnavailableError(BoxwrightError, RuntimeError):
    """The records cannot be searched now. The message says why."""


@dataclass(frozen=True)
class Filter:
    """Which records are wanted. All that is given must hold.

    Attributes:
        part: the whole name, exactly.
        part_prefix: the start of the name, with A to Z in either case.
        class_name: a class that the record has a defect of, or a broken rule about.
        since, until: `since` is included, and `until` is not.
    """

    verdict: str | None = None
    part: str | None = None
    part_prefix: str | None = None
    lot: str | None = None
    job: str | None = None
    class_name: str | None = None
    cause: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Page(NamedTuple):
    """Some records, the newest first. `next` is the `before` of the next page, if there is one."""

    results: list[PartResult]
    next: int | None
    is_complete: bool


class Step(NamedTuple):
    """One stretch of a trend, with the number of parts of each verdict."""

    start: datetime
    verdicts: dict[str, int]


class ParetoBar(NamedTuple):
    """A broken rule of FAIL parts, or a cause of ERROR parts, and the parts that it hit."""

    label: str
    verdict: str
    parts: int


class Statistics(NamedTuple):
    """Counts over each part's latest record. Steps without a part are left out of the trend."""

    verdicts: dict[str, int]
    step_seconds: int
    trend: list[Step]
    pareto: list[ParetoBar]
    is_complete: bool


class _Condition(NamedTuple):
    """SQL that is ours, and the values for it, which may be anyone's."""

    sql: str
    values: list[Any]


class Search:
    """Answers questions from several threads. `is_complete` is false while the index is behind."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._indexer: threading.Thread | None = None
        self._indexing_error: Exception | None = None
        self._is_closing = threading.Event()

    def page(self, wanted: Filter, limit: int = 50, before: int | None = None) -> Page:
        """Find the newest records that fit. Records that come meanwhile shift no later page."""
        with self._database() as (database, is_complete):
            condition = _condition(database, wanted, before)
            rows = database.execute(
                f"SELECT offset, line FROM parts WHERE {condition.sql} ORDER BY line DESC LIMIT ?",
                [*condition.values, limit + 1],
            ).fetchall()
        next_page = rows[limit - 1][1] if len(rows) > limit else None
        return Page([self._read(*row) for row in rows[:limit]], next_page, is_complete)

    def by_id(self, record_id: str) -> PartResult | None:
        """Find one record. None means that it surely is not there."""
        with self._database() as (database, is_complete):
            query = "SELECT offset, line FROM parts WHERE id_key = ?"
            rows = database.execute(query, [id_key(record_id)]).fetchall()
        for row in rows:
            result = self._read(*row)
            if result.id == record_id:
                return result
        if not is_complete:
            raise HistoryUnavailableError("the records are being indexed. Try again shortly")
        return None

    def statistics(self, wanted: Filter) -> Statistics:
        """Count the parts that fit: in all, over time, and by why they did not pass."""
        with self._database() as (database, is_complete):
            condition = _condition(database, wanted)
            current = _Condition(f"{condition.sql} AND is_current", condition.values)
            step_seconds, trend = _trend(database, current)
            pareto = _pareto(database, current)
        totals = {verdict: sum(step.verdicts[verdict] for step in trend) for verdict in VERDICTS}
        return Statistics(totals, step_seconds, trend, pareto, is_complete)

    def close(self) -> None:
        """Stop indexing. The history stays open."""
        with self._lock:
            self._is_closing.set()
        if self._indexer is not None:
            self._indexer.join()

    def _read(self, offset: int, line: int) -> PartResult:
        return read_result_at(self._history.index.journal, Position(offset, line))

    @contextmanager
    def _database(self) -> Iterator[tuple[sqlite3.Connection, bool]]:
        """Lend out the index, and say whether it has every record so far."""
        is_complete = self._catch_up()
        try:
            if is_complete:
                with self._history.index.as_it_is() as database:
                    yield database, True
            else:
                # The rebuild keeps the shared connection busy. One of our own waits for nothing.
                address = (self._history.folder.absolute() / INDEX_NAME).as_uri()
                with closing(sqlite3.connect(f"{address}?mode=ro", 0.2, uri=True)) as database:
                    database.execute("BEGIN")
                    yield database, False
        except sqlite3.DatabaseError as error:
            if is_complete:
                self._history.index.start_again(error)
            raise HistoryUnavailableError("the index is being rebuilt. Try again shortly") from None

    def _catch_up(self) -> bool:
        """Have the journal indexed as it is now, and return whether that was done in time."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        earlier = self._indexer
        # A run that began before this question may stop short of the records that it asks for.
        if earlier is not None and not _ends_by(earlier, deadline):
            return False
        with self._lock:
            if self._is_closing.is_set():
                raise HistoryUnavailableError("the records have been closed")
            if self._indexer is None or self._indexer is earlier:
                self._indexer = threading.Thread(
                    target=self._index, name="boxwright-search", daemon=True
                )
                self._indexer.start()
            indexer = self._indexer
        if not _ends_by(indexer, deadline):
            return False
        if self._indexing_error is not None:
            raise HistoryUnavailableError(f"the records cannot be indexed: {self._indexing_error}")
        return True

    def _index(self) -> None:
        try:
            self._history.index.catch_up(self._is_closing.is_set)
            self._indexing_error = None
        except Exception as error:
            self._indexing_error = error


def _ends_by(thread: threading.Thread, deadline: float) -> bool:
    thread.join(max(deadline - time.monotonic(), 0))
    return not thread.is_alive()


def _condition(
    database: sqlite3.Connection, wanted: Filter, before: int | None = None
) -> _Condition:
    """Write a filter as SQL on `parts`. A + before a column keeps SQLite from using its index."""
    since = -(2**62) if wanted.since is None else milliseconds(wanted.since)
    until = 2**62 if wanted.until is None else milliseconds(wanted.until)
    first_line, last_line = 0, 2**62
    if wanted.since or wanted.until:
        # A clock can be set back, so these lines only narrow the search, and each time is checked.
        first_line, last_line = database.execute(
            "SELECT coalesce(min(line), 1), coalesce(max(line), 0) FROM parts "
            "WHERE time_ms >= ? AND time_ms < ?",
            (since, until),
        ).fetchone()
    if before is not None:
        last_line = min(last_line, before - 1)
    lines = [first_line, last_line]

    is_by_name = wanted.part is not None or wanted.part_prefix is not None
    terms = ["+line BETWEEN ? AND ?" if is_by_name else "line BETWEEN ? AND ?"]
    values: list[Any] = [*lines]
    if wanted.since or wanted.until:
        terms.append("+time_ms >= ? AND +time_ms < ?")
        values += [since, until]
    for column in ("verdict", "lot", "job", "cause"):
        if getattr(wanted, column) is not None:
            terms.append(f"{column} = ?")
            values.append(storable(getattr(wanted, column)))
    if wanted.part is not None:
        terms.append("part = ? COLLATE NOCASE AND +part = ?")
        values += [storable(wanted.part)] * 2
    if wanted.part_prefix is not None:
        terms.append("part >= ? COLLATE NOCASE AND part < ? COLLATE NOCASE")
        prefix = storable(wanted.part_prefix)
        values += [prefix, prefix + _LAST_CHARACTER]
    if wanted.class_name is not None:
        terms.append("line IN (SELECT line FROM classes WHERE name = ? AND line BETWEEN ? AND ?)")
        values += [storable(wanted.class_name), *lines]
    return _Condition(" AND ".join(terms), values)


def _trend(database: sqlite3.Connection, condition: _Condition) -> tuple[int, list[Step]]:
    """Return the length of a step in seconds, and the steps."""
    first_ms, last_ms = database.execute(
        f"SELECT min(+time_ms), max(+time_ms) FROM parts WHERE {condition.sql}", condition.values
    ).fetchone()
    if first_ms is None:
        return _STEP_SECONDS[0], []
    shortest = (last_ms - first_ms) / 1000 / _MAX_STEPS
    seconds = next((step for step in _STEP_SECONDS if step >= shortest), round(shortest))
    rows = database.execute(
        "SELECT time_ms / ?, sum(verdict = 'PASS'), sum(verdict = 'FAIL'), sum(verdict = 'ERROR') "
        f"FROM parts WHERE {condition.sql} GROUP BY 1 ORDER BY 1",
        [seconds * 1000, *condition.values],
    )
    steps = []
    for number, *counts in rows:
        start = datetime.fromtimestamp(number * seconds, UTC).astimezone()
        steps.append(Step(start, dict(zip(VERDICTS, counts, strict=True))))
    return seconds, steps


def _pareto(database: sqlite3.Connection, condition: _Condition) -> list[ParetoBar]:
    """The commonest comes first, and ties go by the alphabet."""
    rows = database.execute(
        "SELECT label, 'FAIL', count(*) FROM broken_rules WHERE line IN "
        f"(SELECT line FROM parts WHERE {condition.sql} AND verdict = 'FAIL') GROUP BY 1 "
        "UNION ALL SELECT coalesce(cause, 'error'), 'ERROR', count(*) FROM parts "
        f"WHERE {condition.sql} AND verdict = 'ERROR' GROUP BY 1 ORDER BY 3 DESC, 1",
        condition.values * 2,
    )
    return [ParetoBar(*row) for row in rows]
