"""JSON Lines that are only ever appended to, and that survive `kill -9` and a full disk.

A last line that has no newline and is not whole JSON was cut off, was never reported to anyone, and
is dropped.
"""

import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from io import FileIO
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

from boxwright.errors import FileError, NotFoundError, OutputExistsError
from boxwright.storage.files import MB, new_file

logger = logging.getLogger(__name__)

MAX_RECORD_BYTES = 200 * MB

_BLOCK_BYTES = 65536
_SEARCH_BYTES = 1 * MB


class Position(NamedTuple):
    """The start of a line: its offset in bytes, and its number from 1."""

    offset: int = 0
    line: int = 1


class Entry(NamedTuple):
    """A record, with the places where its line starts and where the next one does."""

    record: dict[str, Any]
    start: Position
    end: Position


def read_records(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """Read each whole record, one at a time."""
    for entry in read_entries(path, version):
        yield entry.record


def read_entries(path: Path, version: int, start: Position | None = None) -> Iterator[Entry]:
    """Read each whole record from `start` on, with its place in the file."""
    if not path.is_file():
        raise NotFoundError(f"{path}: no such file")
    start = start or Position()
    with path.open("rb") as file:
        file.seek(start.offset)
        while line := file.readline(MAX_RECORD_BYTES):
            has_newline = line.endswith(b"\n")
            if not has_newline and len(line) < MAX_RECORD_BYTES and is_cut_off(line):
                return
            end = Position(start.offset + len(line), start.line + 1)
            if line.strip():
                yield Entry(_parsed(line, version, path, start.line), start, end)
            start = end


def read_records_at(path: Path, version: int, starts: Iterable[Position]) -> Iterator[Entry]:
    """Read the records whose lines start at these places, and nothing between them."""
    with path.open("rb") as file:
        for start in starts:
            file.seek(start.offset)
            line = file.readline(MAX_RECORD_BYTES)
            end = Position(start.offset + len(line), start.line + 1)
            yield Entry(_parsed(line, version, path, start.line), start, end)


def read_records_backwards(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """Read each record that ends with a newline, the newest first."""
    with path.open("rb", buffering=0) as file:
        end, rest = _end_of_last_newline(file), b""
        while end:
            start = file.seek(max(end - _SEARCH_BYTES, 0))
            lines = (file.read(end - start) + rest).split(b"\n")
            rest = lines.pop(0) if start else b""  # It may begin in the block before.
            for line in filter(bytes.strip, reversed(lines)):
                yield _parsed(line, version, path, None)
            end = start


def last_line_of(file: FileIO) -> bytes:
    """Read the last whole line that is not blank, without its newline. There may be none."""
    end = _end_of_last_newline(file)
    while end:
        start = file.seek(_end_of_last_newline(file, end - 1))
        if line := file.read(min(end - start, MAX_RECORD_BYTES)).rstrip():
            return line
        end = start
    return b""


def contains_text(path: Path, text: str) -> bool:
    """Whether the text is anywhere in the file. This is far quicker than reading the records."""
    wanted = text.encode()
    with path.open("rb", buffering=0) as file:
        while len(block := file.read(_SEARCH_BYTES)) >= len(wanted):
            if wanted in block:
                return True
            file.seek(1 - len(wanted), os.SEEK_CUR)  # It may lie across two blocks.
    return False


def _parsed(line: bytes, version: int, path: Path, number: int | None) -> dict[str, Any]:
    try:
        record = json.loads(line)
        stated = record["version"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise FileError(path, "is not a Boxwright record", "Restore the file", number) from None
    if stated != version:
        raise FileError(path, f"has version {stated!r}", "Upgrade Boxwright", number)
    return record


def is_cut_off(last_line: bytes) -> bool:
    """One that merely lost its newline in an editor is not; nor are many lines ending in CR."""
    try:
        json.loads(last_line)
    except (ValueError, RecursionError):
        return b"\r" not in last_line
    return False


class Journal:
    """Appends records. Only one process at a time may have a file open this way.

    With `durable`, each record is on the disk before `append` returns, and outlives a power cut.
    If the file is moved away, deleted or replaced, the next record goes to the file at its path.
    """

    def __init__(self, path: Path, *, durable: bool = False) -> None:
        self._path, self._durable = path.absolute(), durable
        self._file = self._open()

    def append(self, record: dict[str, Any]) -> None:
        """Write one record whole, or raise and leave the file as it was."""
        self.append_line(json.dumps(record, allow_nan=False).encode())

    def append_line(self, text: bytes) -> None:
        """Do the same with a record that is one line of JSON already."""
        line = text + b"\n"
        self._follow_path()
        self._write(line)
        if os.fstat(self._file.fileno()).st_nlink == 0:  # It was deleted just as we wrote.
            self._follow_path()
            self._write(line)

    def last_line(self) -> bytes:
        """Read the last line that is not blank."""
        return last_line_of(self._file)

    def clear(self) -> None:
        """Drop every record."""
        self._file.truncate(0)

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()

    def _write(self, line: bytes) -> None:
        length_before = self._file.seek(0, os.SEEK_END)
        try:
            unwritten = memoryview(line)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            if self._durable:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._file.truncate(length_before)
            raise OSError(error.errno, error.strerror, str(self._path)) from error

    def _follow_path(self) -> None:
        try:
            if os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
                return
        except FileNotFoundError:
            pass
        logger.warning("%s was moved or replaced. New records go to the file there", self._path)
        file_before, self._file = self._file, self._open()
        file_before.close()

    def _open(self) -> FileIO:
        """Open and lock the file, and make it end with a whole line."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not self._path.exists()
        file = self._path.open("a+b", buffering=0)
        if not _lock(file):
            file.close()
            raise OutputExistsError(f"{self._path} is being written by another run")
        start_of_last_line = file.seek(_end_of_last_newline(file))
        last_line = file.read(MAX_RECORD_BYTES)
        if last_line and is_cut_off(last_line):
            file.truncate(start_of_last_line)
        elif last_line:
            file.write(b"\n")
        if is_new and self._durable:
            _flush_folder(self._path.parent)
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()


def write_durably(path: Path, content: bytes) -> None:
    """Write a whole file that outlives a power cut, in a folder that may be new as well."""
    with new_file(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    for folder in path.absolute().parents[:3]:
        _flush_folder(folder)


def _lock(file: FileIO) -> bool:
    """Return False if another process holds the file."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _flush_folder(folder: Path) -> None:
    """A new file outlives a power cut only once its folder's entry is on the disk too."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:  # Windows and some shares cannot flush a folder.
        logger.debug("%s could not be flushed", folder)


def _end_of_last_newline(file: FileIO, before: int | None = None) -> int:
    end = file.seek(0, os.SEEK_END) if before is None else before
    while end:
        start = file.seek(max(end - _BLOCK_BYTES, 0))
        newline = file.read(end - start).rfind(b"\n")
        if newline >= 0:
            return start + newline + 1
        end = start
    return 0
