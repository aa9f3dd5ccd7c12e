"""The SQLite index of a journal: its tables, and how it is filled. `history.py` asks it questions.

The index can be deleted at any time, and is then rebuilt. It learns of records only by reading the
journal from its bookmark on. So a new record, a journal of an earlier release and a rebuild all
take the same path.
"""

import functools
import hashlib
import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from boxwright.inspection.result import WITHDRAWS, PartResult, TagValue
from boxwright.records.joined_journal import JoinedJournal, JournalChangedError, checksum
from boxwright.records.journal import damage_before, result_in
from boxwright.records.tally import labels_of
from boxwright.sources import file_state
from boxwright.storage.files import in_user_cache
from boxwright.storage.journal import Bookmark, JournalLine

logger = logging.getLogger(__name__)

INDEX_NAME = "verdicts.index.sqlite"
# Raise this whenever the tables or their meaning change. An index of another number is rebuilt.
SCHEMA_VERSION = 6

_TABLES = {
    # How much of the journal the index and the CSV hold, and a note by which each knows a change.
    "bookmarks": "(reader PRIMARY KEY, offset, line, last_length, last_sha256, note)",
    # A row for each record. One that a later record has replaced is no longer current, and a
    # challenge part's never is.
    # `labels` are its bars in a Pareto chart, as JSON.
    "parts": "(line INTEGER PRIMARY KEY, is_current, offset, checksum, id_key, part, part_key, "
    "time_ms, verdict, labels, cause, lot, job, shift, is_doubtful, best_score)",
    # The classes that a record has a defect of, or a broken rule about.
    "classes": "(name, line, PRIMARY KEY (name, line)) WITHOUT ROWID",
    # The latest record of each image.
    "images": "(image_key INTEGER PRIMARY KEY, line)",
    "damaged_lines": "(line INTEGER PRIMARY KEY)",
    # How watched files that are on record look on disk, which saves hashing them at each start.
    "known_files": "(name PRIMARY KEY, signature, picture) WITHOUT ROWID",
}
# Each of these slows indexing. Columns with few values, such as the lot, are scanned instead.
_INDEXES = (
    # Where copies of a journal were joined, an id still counts once, by its last record.
    "UNIQUE INDEX parts_by_id ON parts (id_key)",
    "INDEX parts_by_time ON parts (time_ms)",
    "INDEX parts_by_name ON parts (part COLLATE NOCASE)",
    "INDEX parts_by_key ON parts (part_key)",
    "INDEX errors_by_part ON parts (part) WHERE verdict = 'ERROR' AND is_current",
)

# Keys are hashes, so each batch writes pages all over the indexes. With large batches, and a cache
# that holds those pages, a million records rewrite them fifty times and not five hundred.
_BATCH_LINES = 20_000
_CACHE_KB = 80_000
_LINES_BETWEEN_LOOKS = 1000
_WAIT_FOR_OTHER_PROCESS_SECONDS = 60
# Cameras reuse names, so an incomplete part is looked for only among a name's latest ERRORs.
_LATEST_ERRORS = 16


def key_of(*texts: str | None) -> int:
    """Hash some texts to 64 bits, by which the index looks a record up."""
    joined = "\0".join([text or "" for text in texts]).encode("utf-8", "backslashreplace")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest(), signed=True)


def storable(value: object) -> str | None:
    """Return a value as the index holds it.

    That is text, so that lot 7 and lot "7" are found alike. SQLite takes only valid Unicode, and a
    file's name need not be.
    """
    if value is None:
        return None
    text = str(value)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def milliseconds(time: datetime) -> int:
    """Return a time as the index holds it: since 1970, and so the same in every time zone."""
    return round(time.timestamp() * 1000)


def read_bookmark(database: sqlite3.Connection, reader: str) -> tuple[Bookmark, Any]:
    """Return how far a reader of the journal has come, and its note."""
    row = database.execute("SELECT * FROM bookmarks WHERE reader = ?", [reader]).fetchone()
    return (Bookmark(), None) if row is None else (Bookmark(*row[1:5]), row[5])


def write_bookmark(database: sqlite3.Connection, reader: str, place: Bookmark, note: Any) -> None:
    """Store the same."""
    database.execute("REPLACE INTO bookmarks VALUES (?, ?, ?, ?, ?, ?)", (reader, *place, note))


class VerdictIndex:
    """Follows one folder's journal. It is safe from several threads, and from several processes.

    `_reading` is held while the journal is read, and `_lock` inside it while the database is used.
    So a question that does not need the newest records waits for no more than one batch's writing.
    """

    def __init__(self, folder: Path) -> None:
        self.journal, self.path = JoinedJournal(folder), _index_path(folder)
        self._reading, self._lock = threading.Lock(), threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_on_disk = False
        self._has_failed = False

    def catch_up(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Index what the journal holds now, and return False if `should_stop` came first."""
        while not self._reading.acquire(timeout=0.05):
            if should_stop():
                return False
        try:
            return self._catch_up(should_stop)
        except sqlite3.DatabaseError as error:
            self.start_again(error)
            return self._catch_up(should_stop)
        finally:
            self._reading.release()

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        """Lend the database out. It may lack the latest records, but holds no wrong ones."""
        with self._lock:
            database = self._connected()
            if not self._fits_journal(database):
                with _transaction(database):
                    if not self._fits_journal(database):  # Another process may have been first.
                        _create_tables(database)
            yield database

    def clear(self) -> None:
        """Forget everything, so that the journal is read from its start."""
        with self.database() as database, _transaction(database):
            _create_tables(database)

    def start_again(self, error: sqlite3.DatabaseError) -> None:
        """Give up a database that failed. If the disk is at fault, go on with a temporary one."""
        with self._lock:
            logger.info("%s cannot be used (%s), so it is rebuilt", self.path, error)
            self.close()
            damaged = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
            is_damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in damaged
            self._has_failed = not (is_damaged and self._remove_files())

    def close(self) -> None:
        """Close the database. It is opened again when it is next needed."""
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def _catch_up(self, should_stop: Callable[[], bool]) -> bool:
        while True:
            with self.database() as database:
                start, _ = read_bookmark(database, "index")
            batch = _RowBatch(self.journal)
            has_ended = batch.read(start, should_stop)
            with self.database() as database:
                is_stored = batch.store(database, start)
                if has_ended and is_stored:
                    database.execute("PRAGMA shrink_memory")
                    return True
            if should_stop():
                return False

    def _fits_journal(self, database: sqlite3.Connection) -> bool:
        """Whether the journal has at most grown. If it has not grown, it must not have changed."""
        bookmark, modified_ns = read_bookmark(database, "index")
        if bookmark.offset == 0:
            return True
        size, modified_now = self.journal.size_and_time()
        if size == bookmark.offset:
            return bool(modified_now == modified_ns)
        return self.journal.fits(bookmark)

    def _connected(self) -> sqlite3.Connection:
        """Without a journal no file is made, since this may be the disk beneath a volume."""
        is_on_disk = not self._has_failed and self.journal.exists()
        if is_on_disk != self._is_on_disk:
            self.close()
        if is_on_disk and not self.path.exists():
            self.close()  # Somebody has deleted it, perhaps while it was open.
            self._remove_files()
        if self._connection is None:
            self._connection = _open(self.path if is_on_disk else "")
            self._is_on_disk = is_on_disk
        return self._connection

    def _remove_files(self) -> bool:
        try:
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        except OSError:
            return False
        return True


class _RowBatch:
    """The rows for some lines of the journal. They are stored in one transaction."""

    def __init__(self, journal: JoinedJournal) -> None:
        self._journal = journal
        self._last_line: JournalLine | None = None
        self._parts: list[tuple[Any, ...]] = []
        self._classes: list[tuple[str | None, int]] = []
        self._images: dict[int, int] = {}
        self._damaged: list[tuple[int]] = []
        self._judged_again: dict[int, int] = {}
        self._withdrawn: list[tuple[int, str | None]] = []
        self._with_several_views: list[tuple[str | None, int, Sequence[str | None]]] = []

    def read(self, start: Bookmark, should_stop: Callable[[], bool]) -> bool:
        """Take the next lines, and return whether they were the journal's last."""
        try:
            for count, line in enumerate(self._journal.lines(start)):
                is_time_to_look = count > 0 and count % _LINES_BETWEEN_LOOKS == 0
                if count == _BATCH_LINES or (is_time_to_look and should_stop()):
                    return False
                result = result_in(line.text, self._journal.path, line.number)
                if result is None or damage_before(line.text):
                    self._damaged.append((line.number,))
                if result is not None:
                    self._add(result, line)
                self._last_line = line
        except FileNotFoundError:  # It was renamed just now.
            return False
        return True

    def store(self, database: sqlite3.Connection, start: Bookmark) -> bool:
        """Write the rows. Return False if the index or the journal has changed since `read`."""
        if self._last_line is None:
            return read_bookmark(database, "index")[0] == start
        end = self._last_line.bookmark()
        with _transaction(database):
            if read_bookmark(database, "index")[0] != start or not self._journal.fits(end):
                return False
            database.executemany(f"REPLACE INTO parts VALUES (?{', ?' * 15})", self._parts)
            database.executemany("REPLACE INTO classes VALUES (?, ?)", self._classes)
            database.executemany("REPLACE INTO images VALUES (?, ?)", self._images.items())
            database.executemany("REPLACE INTO damaged_lines VALUES (?)", self._damaged)
            self._mark_replaced(database)
            write_bookmark(database, "index", end, self._journal.size_and_time()[1])
        return True

    def _add(self, result: PartResult, line: JournalLine) -> None:
        part, tags, labels = storable(result.part), result.tags, labels_of(result)
        hashes = [image.sha256 for image in result.images]
        # A name with other pixels is another part, since cameras reuse names.
        part_key = key_of(result.arrived_as, *hashes)
        boxes = result.defects if result.near_miss is None else [result.near_miss]
        self._parts.append(
            (
                line.number,
                int(result.challenge is None),
                line.offset,
                checksum(line.text),
                key_of(result.id),
                part,
                part_key,
                milliseconds(result.time),
                result.verdict,
                json.dumps(labels) if labels else None,
                *_stored_tags(result.cause, tags.get("lot"), tags.get("job"), tags.get("shift")),
                int(result.is_doubtful),
                max(box.confidence for box in boxes) if boxes else 0,
            )
        )
        for defect in result.defects:
            self._classes.append((storable(defect.class_name), line.number))
        for rule in result.rules:
            self._classes.append((storable(rule.class_name), line.number))
        for image in result.images:
            self._images[key_of(image.file, image.sha256)] = line.number
        if not result.live:  # A running camera shows a new part, even if it looks the same.
            self._judged_again[part_key] = line.number
            if len(hashes) > 1:
                for name in {part, storable(result.arrived_as)}:
                    self._with_several_views.append((name, line.number, hashes))
        if result.verdict == "ERROR" and WITHDRAWS in tags:
            self._withdrawn.append((key_of(str(tags[WITHDRAWS])), part))

    def _mark_replaced(self, database: sqlite3.Connection) -> None:
        replaced = "UPDATE parts SET is_current = 0 WHERE"
        database.executemany(f"{replaced} part_key = ? AND line < ?", self._judged_again.items())
        database.executemany(
            f"{replaced} id_key = ? AND part = ? AND verdict = 'PASS'", self._withdrawn
        )
        # An ERROR on some of these very images was on this part, before its other views came.
        for part, line, hashes in self._with_several_views:
            errors = database.execute(
                "SELECT line, offset, checksum FROM parts WHERE part = ? AND verdict = 'ERROR' "
                "AND is_current AND line < ? ORDER BY line DESC LIMIT ?",
                (part, line, _LATEST_ERRORS),
            )
            for error_line, *place in errors.fetchall():
                try:
                    (error,) = self._journal.results_at([place])
                except JournalChangedError:
                    continue  # It is damaged by now, and so stays an ERROR.
                earlier = {image.sha256 for image in error.images}
                if earlier and None not in earlier and earlier <= set(hashes):
                    database.execute(f"{replaced} line = ?", [error_line])


@functools.lru_cache(maxsize=256, typed=True)
def _stored_tags(*values: TagValue) -> tuple[str | None, ...]:
    """Thousands of records in a row have the same ones."""
    return tuple(map(storable, values))


def _index_path(folder: Path) -> Path:
    """The index of a folder on a network share lies in this computer's cache.

    SQLite's write-ahead log needs memory that all of a database's users share, which two computers
    cannot. The one whose own disk this is may be using the index beside the journal.
    """
    is_on_share = file_state.is_on_network_share(folder)
    return in_user_cache(folder, INDEX_NAME) if is_on_share else folder / INDEX_NAME


def _open(path: str | Path) -> sqlite3.Connection:
    database = sqlite3.connect(
        path, _WAIT_FOR_OTHER_PROCESS_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
        if database.execute("PRAGMA user_version").fetchone()[0] != SCHEMA_VERSION:
            with _transaction(database):
                _create_tables(database)
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


def _create_tables(database: sqlite3.Connection) -> None:
    """Make empty tables, in the place of those of any release."""
    for (name,) in database.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table'"
    ).fetchall():
        database.execute(f"DROP TABLE {json.dumps(name)}")
    for name, columns in _TABLES.items():
        database.execute(f"CREATE TABLE {name} {columns}")
    for index in _INDEXES:
        database.execute(f"CREATE {index}")
    database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


@contextmanager
def _transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:  # This commits, or rolls back after an exception.
        yield
