"""The parts of a period, shift, lot or job. The index finds them, and only they are read."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Self

import numpy as np

from boxwright.arrays import Array
from boxwright.background import giving_way
from boxwright.errors import InputError
from boxwright.inspection.result import PartResult
from boxwright.records.history import History, asking_again, condition_for
from boxwright.records.index import milliseconds, storable
from boxwright.records.joined_journal import JoinedJournal
from boxwright.records.journal import no_journal_error, output_folder
from boxwright.records.query import RecordQuery, When
from boxwright.storage.files import StrPath

_MINUTES_A_DAY = 24 * 60
# The hours between two shifts of one name tell them apart, if there are at least so many.
_LEAST_HOURS_OFF = 4


@dataclass(frozen=True, eq=False)
class Selection:
    """Each wanted part's latest record. Records that come later change nothing in it.

    Attributes:
        title: what was asked for, in the user's words.
        query: the same, with its times settled.
        places, times_ms: each record's offset and checksum, and its time. The oldest comes first.
        jobs: those that the parts are of.
        notes: what the reader of a result must know.

    Notes:
        A day with a shift means the shift that began on that day, with its hours after midnight.
        Its start is read from its records on that day and the two beside it. So a night shift that
        never has a part before midnight goes by the next day's date.
    """

    folder: Path
    title: str
    query: RecordQuery
    places: Array
    times_ms: Array
    jobs: tuple[str | None, ...]
    notes: tuple[str, ...]

    @classmethod
    def find(
        cls,
        given: StrPath,
        since: When | None = None,
        until: When | None = None,
        day: When | None = None,
        shift: str | None = None,
        lot: str | int | None = None,
        job: str | int | None = None,
    ) -> Self:
        """Look the parts up, or raise if there are none. All that is given must hold."""
        folder = output_folder(given)
        query = RecordQuery.as_typed(since, until, day, shift=shift, lot=lot, job=job)
        asked = {"since": since, "until": until, "day": day, "shift": shift, "lot": lot, "job": job}
        words = [f"{name} {value}" for name, value in asked.items() if value is not None]
        title = ", ".join(words) or "all records"
        if not JoinedJournal(folder).exists():
            raise no_journal_error(folder)
        with History(folder) as history:
            history.catch_up()
            if day is not None and shift is not None:
                query = _with_period_of_shift(history, query)
            selection = cls.of(history, query, title)
            if not selection:
                raise InputError(f"{folder} has no part for {title}. {_what_there_is(history)}")
        return selection

    @classmethod
    def of(cls, history: History, query: RecordQuery, title: str | None = None) -> Self:
        """Look up the parts that fit, of which there may be none. It waits for the whole index."""
        rows, jobs = _rows_and_jobs(history, query)
        rows, notes = rows[np.argsort(rows[:, 2], kind="stable")], tuple(history.notes())
        return cls(
            history.folder, title or query.title, query, rows[:, :2], rows[:, 2], jobs, notes
        )

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[PartResult]:
        return self.results(slice(None))

    def results(self, which: Array | slice) -> Iterator[PartResult]:
        """Read some of the records, chosen by a mask or a slice."""
        return JoinedJournal(self.folder).results_at(self.places[which])


@asking_again
def _rows_and_jobs(history: History, query: RecordQuery) -> tuple[Array, tuple[str | None, ...]]:
    """Find the offset, checksum and time of each wanted record, and the jobs that they are of."""

    def find(database: sqlite3.Connection) -> tuple[Array, tuple[str | None, ...]]:
        sql, values = condition_for(database, query)
        wanted = f"FROM parts WHERE {sql}"
        found = database.execute(f"SELECT offset, checksum, time_ms {wanted} ORDER BY line", values)
        rows = np.fromiter(found, np.dtype((np.int64, 3)))
        jobs = database.execute(f"SELECT DISTINCT job {wanted}", values)
        return rows, tuple(job for (job,) in jobs)

    history.index.catch_up()
    rows, jobs = history.ask(find)
    for _ in giving_way(history.index.journal.lines_at(rows[:, :2])):
        pass  # A line that has been damaged since it was indexed raises.
    return rows, jobs


def _with_period_of_shift(history: History, query: RecordQuery) -> RecordQuery:
    """A night shift runs past midnight. It starts where its longest pause on the clock ends."""
    assert query.since is not None
    around = [milliseconds(query.since + timedelta(days)) for days in (-1, 2)]
    minutes = history.rows(
        "SELECT DISTINCT time_ms / 60000 FROM parts WHERE time_ms BETWEEN ? AND ? AND shift = ?",
        *around,
        storable(query.shift),
    )
    moments = (datetime.fromtimestamp(minute * 60) for (minute,) in minutes)
    on_clock = sorted({moment.hour * 60 + moment.minute for moment in moments})
    if not on_clock:
        return query
    pauses = np.diff(on_clock, prepend=on_clock[-1] - _MINUTES_A_DAY)
    if pauses.max() < _LEAST_HOURS_OFF * 60:
        raise InputError(
            f"shift {query.shift} runs around the clock, so its records do not show when it "
            "begins. Give `since` and `until` in place of `day`"
        )
    start = datetime.combine(query.since.date(), time(*divmod(on_clock[pauses.argmax()], 60)))
    period = {"since": start.astimezone(), "until": (start + timedelta(1)).astimezone()}
    return query.model_copy(update=period)


def _what_there_is(history: History) -> str:
    ((first, last),) = history.rows("SELECT min(time_ms), max(time_ms) FROM parts")
    if first is None:
        return " ".join(history.notes()) or "It has no records yet"
    since, until = (f"{datetime.fromtimestamp(ms / 1000):%Y-%m-%d %H:%M}" for ms in (first, last))
    sentences = [f"Its records run from {since} to {until}"]
    for column in ("shift", "lot", "job"):
        latest = history.rows(
            f"SELECT {column} FROM parts WHERE {column} NOT NULL GROUP BY 1 "
            "ORDER BY max(line) DESC LIMIT 8"
        )
        if latest:
            sentences.append(f"Latest {column}s: {', '.join(name for (name,) in latest)}")
    return ". ".join(sentences)
