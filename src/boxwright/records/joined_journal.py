"""`JoinedJournal`: reads a folder's journals as the one file that they would be, unrenamed."""

import bisect
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from boxwright.errors import FileError
from boxwright.inspection.result import PartResult
from boxwright.records.chain import head_before, journals_beside, journals_in_order, last_head
from boxwright.records.journal import FILE_NAME, read_results, result_in
from boxwright.storage.files import open_to_read
from boxwright.storage.journal import (
    MAX_RECORD_BYTES,
    Bookmark,
    JournalLine,
    read_blocks,
    read_lines,
)


class JournalChangedError(FileError):
    """A line is no longer what the index found there."""

    def __init__(self, file: Path) -> None:
        super().__init__(file, "has changed while it was being read", "Try again")


def checksum(text: bytes) -> int:
    """Calculate what the index knows a line by. A last line may gain its newline later."""
    return zlib.crc32(text.rstrip())


class _JoinedFile(NamedTuple):
    start: int
    path: Path


class JoinedJournal:
    """Reads `verdicts.jsonl`, after the earlier journals of its chain that lie beside it.

    Offsets and line numbers run on from file to file. So renaming the journal, as log rotation
    does, moves no record and spoils no bookmark. It is safe from several threads.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._listed: tuple[object, list[_JoinedFile]] = None, []

    def exists(self) -> bool:
        """Whether the folder has any journal."""
        return bool(self._files())

    def size_and_time(self) -> tuple[int, int]:
        """Return the bytes in all, and when the last of them were written."""
        for start, path in reversed(self._files()):
            if (status := _status_of(path)) is not None and status.st_size:
                return start + status.st_size, status.st_mtime_ns
        return 0, 0

    def fits(self, bookmark: Bookmark) -> bool:
        """Whether reading can go on from here. If it seems not, the files are first listed anew."""
        for anew in (False, True):
            for start, path in reversed(self._files(anew=anew)):
                if start + bookmark.last_length <= bookmark.offset:
                    if bookmark._replace(offset=bookmark.offset - start).fits(path):
                        return True
                    break
        return bookmark.offset == 0

    def lines(self, after: Bookmark) -> Iterator[JournalLine]:
        """Read the lines from a bookmark on."""
        number = after.line
        for start, path in self._files_from(after.offset):
            for text, offset, line in read_lines(
                path, Bookmark(max(after.offset - start, 0), number)
            ):
                yield JournalLine(text, start + offset, line)
                number = line + 1

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """Read many whole lines at a time, to search them as text."""
        for start, path in self._files_from(offset):
            yield from read_blocks(path, max(offset - start, 0))

    def lines_at(self, places: Iterable[Sequence[int]]) -> Iterator[bytes]:
        """Read the lines with these offsets and checksums, and nothing between them."""
        files = self._files() or [_JoinedFile(0, self.path)]
        starts = [file.start for file in files]
        for number, in_file in itertools.groupby(places, lambda p: bisect.bisect(starts, p[0]) - 1):
            start, path = files[number]
            try:
                with open_to_read(path) as file:
                    for offset, expected in in_file:
                        file.seek(offset - start)
                        text = file.readline(MAX_RECORD_BYTES)
                        if checksum(text) != expected:
                            raise JournalChangedError(path)
                        yield text
            except FileNotFoundError:
                raise JournalChangedError(path) from None

    def results_at(self, places: Iterable[Sequence[int]]) -> Iterator[PartResult]:
        """Read the records on those lines."""
        for text in self.lines_at(places):
            if (result := result_in(text, self.path)) is not None:
                yield result

    def after_gaps(self) -> Iterator[PartResult]:
        """Yield the first record of each journal whose predecessor has left the folder."""
        reached = None
        for _, path in self._files(anew=True):
            before = head_before(path)
            first = next(read_results(path), None) if before not in (None, reached) else None
            if first is not None and first.chain is not None:  # Else 0.1's records come first.
                yield first
            reached = last_head(path)

    def _files_from(self, offset: int) -> list[_JoinedFile]:
        files = self._files(anew=offset == 0)
        return files[max(bisect.bisect([file.start for file in files], offset) - 1, 0) :]

    def _files(self, *, anew: bool = False) -> list[_JoinedFile]:
        """Putting the files in order means reading them, so that waits until the folder changes."""
        folder, journal = _status_of(self.path.parent), _status_of(self.path)
        look = folder and folder.st_mtime_ns, journal and (journal.st_ino, journal.st_size == 0)
        listed_look, files = self._listed
        if anew or look != listed_look:
            try:
                paths = journals_in_order(self.path, journals_beside(self.path))
                sizes = [path.stat().st_size for path in paths[:-1]]
            except FileNotFoundError:  # One was moved just now.
                return self._files(anew=True)
            files = list(map(_JoinedFile, itertools.accumulate(sizes, initial=0), paths))
            self._listed = look, files
        return files


def _status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None
