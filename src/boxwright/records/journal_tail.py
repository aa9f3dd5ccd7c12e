"""The records that have not been sent yet, in order, through outages, restarts and moved journals.

The journal is the only queue. What is stored is how far it has been sent:

    {"version": 2, "sent": 2, "offset": 1200, "last_length": 600, "last_sha256": "..."}

The last three are a bookmark, which finds its journal again under any name. `sent` is the last
record's number in the chain, by which the journals that came after it are found.
"""

import json
import logging
import os
import threading
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, StrictInt, ValidationError

from boxwright.errors import FileError
from boxwright.inspection.result import PartResult
from boxwright.records.chain import (
    head_before,
    journals_beside,
    journals_in_order,
    last_head,
    noted_head,
)
from boxwright.records.journal import record_text, result_in
from boxwright.storage.files import MB, Volume, hold_open, read_json, write_file
from boxwright.storage.journal import (
    MAX_RECORD_BYTES,
    Bookmark,
    JournalFile,
    JournalLine,
    read_lines,
)

logger = logging.getLogger(__name__)


class Unsent(NamedTuple):
    """A record as JSON, and its number in the chain and its end, to go on from once it is sent."""

    payload: bytes
    number: int
    end: Bookmark


class _StoredPosition(BaseModel):
    """Version 1 has the inodes of the journals with unsent records as `files`, and no `sent`."""

    version: Literal[1, 2] = 2
    sent: StrictInt | None = None
    files: list[StrictInt] = Field(default=[], exclude=True)
    offset: Annotated[StrictInt, Field(ge=0, lt=2**62)]
    last_length: Annotated[StrictInt, Field(ge=0, le=MAX_RECORD_BYTES)]
    last_sha256: str


class JournalTail:
    """Follows a journal for one thread. It holds the files open, so a move loses nothing.

    Args:
        journal: the path of `verdicts.jsonl`.
        position_file: where the position is stored. Without it, sending starts at the first record.
        is_announced: says of a record's id whether the station has given its result out. Until
            then the newest line may still be taken back, because the disk could not keep it.
    """

    def __init__(
        self, journal: Path, position_file: Path, is_announced: Callable[[str], bool]
    ) -> None:
        self._journal, self._position_file = journal, position_file
        self._is_announced = is_announced
        self._volume = Volume(position_file.parent)
        self._files: list[FileIO] = []  # Those that may hold unsent records, the oldest first.
        self._files_lock = threading.Lock()
        self._is_closed = False
        self._bookmark, self._sent = Bookmark(), _number_before(journal)
        self._saved: dict[str, Any] = {}
        self._resume()
        self.follow_path()
        # What an earlier run of the station wrote will not be announced, nor taken back.
        self._old_sizes = {file: os.fstat(file.fileno()).st_size for file in self._files}

    def follow_path(self) -> None:
        """Take hold of the file that is at the journal's path now, if it is a new one.

        Any thread may call this. Call it after each record, and no journal can pass unseen, even
        one that is soon moved out of the folder. Those that were renamed in it are found anyway.
        """
        with self._files_lock:
            try:
                if self._is_closed or self._holds(self._journal):
                    return
                reached = max([self._sent, *map(_last_number, self._files[-1:])])
                for path in journals_in_order(self._journal, journals_beside(self._journal)):
                    is_later = path == self._journal or _last_number(path) > reached
                    if is_later and not self._holds(path):
                        self._warn_of_gap(path, reached)
                        self._files.append(hold_open(path))
                        reached = max(reached, _last_number(self._files[-1]))
            except FileNotFoundError:
                logger.debug("%s is gone until the next record", self._journal)

    def unsent(self, limit: int) -> list[Unsent]:
        """Return the next records, up to `limit`. They come again until `mark_sent` is called."""
        self.follow_path()
        while self._files:
            if not self._bookmark.fits(self._files[0]):
                self._go_on_after_rewrite()
            is_newest = len(self._files) == 1  # If so, it may grow. If not, it is finished.
            records = self._read(self._files[0], limit, is_newest=is_newest)
            if records or is_newest:
                return records
            with self._files_lock:
                self._files.pop(0).close()
            self._bookmark = Bookmark()
        return []

    def mark_sent(self, record: Unsent) -> None:
        """Note that this record has been delivered, and so have all before it."""
        self._bookmark, self._sent = record.end, record.number

    def save(self) -> None:
        """Store the position, if it has changed."""
        position = _StoredPosition(sent=self._sent, **self._bookmark._asdict()).model_dump()
        if position != self._saved:
            self._volume.check()
            write_file(self._position_file, json.dumps(position) + "\n")
            self._saved = position

    def close(self) -> None:
        """Let go of the journals."""
        with self._files_lock:
            self._is_closed = True
            while self._files:
                self._files.pop().close()

    def _holds(self, path: Path) -> bool:
        at_path = path.stat()
        return any(os.path.samestat(at_path, os.fstat(file.fileno())) for file in self._files)

    def _read(self, file: FileIO, limit: int, *, is_newest: bool) -> list[Unsent]:
        records: list[Unsent] = []
        for line in read_lines(file, self._bookmark):
            if len(records) == limit:
                break
            result = result_in(line.text, self._journal)
            if result is None:
                if records:
                    break
                logger.warning("%s has a line that is no record, which is not sent", self._journal)
                self._bookmark = line.bookmark()
            elif not is_newest or self._is_final(file, line, result):
                number = self._sent if result.chain is None else result.chain.number
                records.append(Unsent(_payload(line, result), number, line.bookmark()))
            else:
                break
        return records

    def _is_final(self, file: FileIO, line: JournalLine, result: PartResult) -> bool:
        """Whether a line is there to stay."""
        end = line.offset + len(line.text)
        is_settled = end <= self._old_sizes.get(file, 0) or end < os.fstat(file.fileno()).st_size
        return is_settled or self._is_announced(result.id)

    def _go_on_after_rewrite(self) -> None:
        """A journal that is rotated by copying it and emptying it goes on in the copy."""
        rewritten = self._files[0]
        copy = self._file_with(self._bookmark)
        if copy is None:
            logger.warning("%s was rewritten, so it is sent from its start", self._journal)
            self._bookmark = Bookmark()
        else:
            with self._files_lock:
                self._files.insert(0, hold_open(copy))
        self._old_sizes[rewritten] = os.fstat(rewritten.fileno()).st_size

    def _resume(self) -> None:
        """Open the journal that the stored position lies in."""
        if not self._position_file.exists():
            return
        try:
            stored = _StoredPosition.model_validate(read_json(self._position_file, 1 * MB))
        except (FileError, ValidationError):
            logger.warning("%s is damaged, so every record is sent again", self._position_file)
            return
        if stored.sent is not None:
            self._sent = stored.sent
        elif named := [
            p for p in journals_beside(self._journal) if p.stat().st_ino in stored.files
        ]:
            self._sent = min(map(_number_before, named))
        length = min(stored.last_length, stored.offset)
        bookmark = Bookmark(stored.offset, 1, length, stored.last_sha256)
        if bookmark.offset and (path := self._file_with(bookmark)):
            self._files.append(hold_open(path))
            self._bookmark = bookmark

    def _file_with(self, bookmark: Bookmark) -> Path | None:
        """Of several copies, that is the current journal, or else the longest."""
        copies = sorted(journals_beside(self._journal), key=lambda path: -path.stat().st_size)
        return next(filter(bookmark.fits, [self._journal, *copies]), None)

    def _warn_of_gap(self, path: Path, reached: int) -> None:
        if (before := _number_before(path)) > reached:
            logger.warning(
                "Records %d to %d had not been sent when their journal left %s, and stay unsent",
                *(reached + 1, before, self._journal.parent),
            )


def _number_before(journal: Path) -> int:
    """Return the number of the record that a journal goes on from, or will."""
    has_records = journal.is_file() and last_head(journal) is not None
    head = head_before(journal) if has_records else noted_head(journal.parent)
    return 0 if head is None else head.number


def _last_number(journal: JournalFile) -> int:
    head = last_head(journal)
    return 0 if head is None else head.number


def _payload(line: JournalLine, result: PartResult) -> bytes:
    """A record is sent byte for byte, so its hash can be checked. One of 0.1 gains its id."""
    if result.chain is not None:
        return record_text(line.text)
    return json.dumps(json.loads(line.text) | {"id": result.id}).encode()
