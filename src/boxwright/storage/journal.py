"""JSON Lines that are only ever appended to, and that survive `kill -9` and a full disk.

A last line that has no newline and is not whole JSON was cut off, was never reported to anyone, and
is dropped.

Whatever follows a journal as it grows does so in one way. It keeps a `Bookmark`, asks whether that
still `fits` the file, and reads on from it with `read_lines`.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from io import FileIO
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, NamedTuple, Self, TypeAlias

from boxwright.errors import FileError, NotFoundError, OutputExistsError
from boxwright.storage.files import MB, Volume, hold_open, new_file, open_to_read

logger = logging.getLogger(__name__)

MAX_RECORD_BYTES = 200 * MB
LOCK_SUFFIX = ".lock"

# A file that is open already can be read after it has been moved or deleted.
JournalFile: TypeAlias = Path | FileIO

_BLOCK_BYTES = 65536
_SEARCH_BYTES = 1 * MB


class Bookmark(NamedTuple):
    """How far a journal has been read.

    Attributes:
        offset, line: where the next line starts, and its number from 1.
        last_length, last_sha256: those of the line before, which tell this file from any other.
    """

    offset: int = 0
    line: int = 1
    last_length: int = 0
    last_sha256: str = ""

    def fits(self, journal: JournalFile) -> bool:
        """Whether the file has the same line before this place. Every file has the start."""
        if self.offset == 0:
            return True
        try:
            with _reader(journal) as file:
                file.seek(self.offset - self.last_length)
                return hashlib.sha256(file.read(self.last_length)).hexdigest() == self.last_sha256
        except FileNotFoundError:
            return False


class JournalLine(NamedTuple):
    """A line with its newline, its offset in bytes, and its number from 1."""

    text: bytes
    offset: int
    number: int

    def bookmark(self) -> Bookmark:
        """Return the place after it."""
        length, sha256 = len(self.text), hashlib.sha256(self.text).hexdigest()
        next_line = self.number + self.text.endswith(b"\n")
        return Bookmark(self.offset + length, next_line, length, sha256)


def read_lines(journal: JournalFile, after: Bookmark | None = None) -> Iterator[JournalLine]:
    """Read the lines that are not blank, up to where the file ends now. It may be growing."""
    offset, number = (0, 1) if after is None else (after.offset, after.line)
    with _reader(journal) as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(offset)
        while offset < size and (text := file.readline(MAX_RECORD_BYTES)):
            if not text.endswith(b"\n") and len(text) < MAX_RECORD_BYTES and _is_cut_off(text):
                return
            if not text.isspace():
                yield JournalLine(text, offset, number)
            offset, number = offset + len(text), number + 1


def read_lines_backwards(journal: JournalFile) -> Iterator[bytes]:
    """Read the lines that end with a newline and are not blank, without it, the last first."""
    with _reader(journal) as file:
        end = _end_of_last_newline(file)
        while end:
            # A block starts with a line, and holds at least one.
            start = file.seek(_end_of_last_newline(file, max(end - _BLOCK_BYTES, 0)))
            lines = file.read(min(end - start, MAX_RECORD_BYTES)).split(b"\n")
            yield from filter(None, map(bytes.rstrip, reversed(lines)))
            end = start


def read_records(
    path: Path, version: int, on_damage: Callable[[FileError], None] | None = None
) -> Iterator[dict[str, Any]]:
    """Read each whole record. A line that is none raises, or is told to `on_damage` and skipped."""
    if not path.is_file():
        raise NotFoundError(f"{path}: no such file")
    for line in read_lines(path):
        try:
            record = json.loads(line.text)
            stated = record["version"]
        except (ValueError, KeyError, TypeError, RecursionError):
            damage = FileError(path, "is not a Boxwright record", "Restore the file", line.number)
            if on_damage is None:
                raise damage from None
            on_damage(damage)
            continue
        if stated != version:
            raise FileError(path, f"has version {stated!r}", "Upgrade Boxwright", line.number)
        yield record


def read_blocks(path: Path, offset: int = 0) -> Iterator[bytes]:
    """Read whole lines a megabyte at a time. Searching these is far quicker than parsing them."""
    with open_to_read(path) as file:
        file.seek(offset)
        while block := file.read(_SEARCH_BYTES):
            yield block + file.readline(MAX_RECORD_BYTES)


class Journal:
    """Appends records. Only one writer at a time may have a file open this way.

    With `durable`, each record is on the disk before `append` returns, and outlives a power cut.
    If the file is moved away, deleted or replaced, the next record goes to the file at its path,
    but never to the disk beneath a volume that has been unmounted.

    Args:
        path: the file. It and its folder are made if they are not there.
        durable: whether to flush each record.
        wait: how many seconds to wait for another writer to finish.
    """

    def __init__(self, path: Path, *, durable: bool = False, wait: float = 0.0) -> None:
        self._path, self._durable = path.absolute(), durable
        self.volume = Volume(self._path.parent)
        self._lock = _WriterLock(self._path, wait)
        try:
            self._file = self._open()
        except BaseException:
            self._lock.release()
            raise

    def append(self, record: dict[str, Any]) -> None:
        """Write one record whole, or raise and leave the file as it was."""
        self.append_line(json.dumps(record, allow_nan=False).encode())

    def append_line(self, text: bytes) -> None:
        """Do the same with a record that is one line of JSON already."""
        line = text + b"\n"
        self.follow_path()
        self._write(line)
        if os.fstat(self._file.fileno()).st_nlink == 0:  # It was deleted just as we wrote.
            self.follow_path()
            self._write(line)

    def follow_path(self) -> bool:
        """Open the file that is at the path now, and return whether it may have been changed."""
        is_same_file = not self._file.closed and _is_at(self._path, os.fstat(self._file.fileno()))
        if is_same_file and self._lock.is_held():
            return False
        # On older Windows and on shares, a deleted file keeps its name until it is closed.
        self._file.close()
        self._file = self._open()
        if not is_same_file:
            logger.warning("%s was moved or replaced. New records go to the file there", self._path)
        return True

    def clear(self) -> None:
        """Drop every record."""
        self._file.truncate(0)

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()
        self._lock.release()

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

    def _open(self) -> FileIO:
        """Lock and open the file, and make it end with a whole line."""
        self.volume.check()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._lock.take()
        is_new = not self._path.exists()
        file = hold_open(self._path, "a+")
        start_of_last_line = file.seek(_end_of_last_newline(file))
        last_line = file.read(MAX_RECORD_BYTES)
        if last_line and _is_cut_off(last_line):
            file.truncate(start_of_last_line)
        elif last_line:
            file.write(b"\n")
        if is_new and self._durable:
            flush_folder(self._path.parent)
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
        flush_folder(folder)


def is_being_written(journal: Path) -> bool:
    """Whether a run, in this process or another, has the journal open to add to it."""
    if not journal.exists():
        return False
    lock = _WriterLock(journal, wait=0)
    try:
        lock.take()
    except OutputExistsError:
        return True
    lock.release()
    return False


class _WriterLock:
    """A lock on a hidden file beside the journal.

    A lock on the journal itself would move away with it, and on an SMB share it would keep readers
    out too. The file is never deleted, since two writers could then lock one each.
    """

    def __init__(self, journal: Path, wait: float) -> None:
        from filelock import FileLock  # Programs that only read need not wait for this import.

        self._journal, self._path = journal, journal.with_name(f".{journal.name}{LOCK_SUFFIX}")
        self._lock = FileLock(self._path, timeout=wait, thread_local=False)
        self._locked_file: os.stat_result | None = None

    def is_held(self) -> bool:
        """Whether the file that we locked is still there. Restoring the folder replaces it."""
        return self._locked_file is not None and _is_at(self._path, self._locked_file)

    def take(self) -> None:
        """Lock the file that is at the path now, or raise."""
        if self.is_held():
            return
        self.release()
        try:
            self._lock.acquire()
        except TimeoutError:
            raise OutputExistsError(f"{self._journal} is being written by another run") from None
        self._locked_file = self._path.stat()

    def release(self) -> None:
        """Let go, if it is held."""
        self._locked_file = None
        self._lock.release()


def _is_at(path: Path, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), file)
    except FileNotFoundError:
        return False


def _reader(journal: JournalFile) -> AbstractContextManager[BinaryIO]:
    """Each reading gets a new buffer, since the file may have been rewritten in place."""
    if isinstance(journal, Path):
        return open_to_read(journal, _BLOCK_BYTES)
    return open(journal.fileno(), "rb", _BLOCK_BYTES, closefd=False)


def _is_cut_off(last_line: bytes) -> bool:
    """One that merely lost its newline in an editor is not; nor are many lines ending in CR."""
    try:
        json.loads(last_line)
    except (ValueError, RecursionError):
        return b"\r" not in last_line
    return False


def flush_folder(folder: Path) -> None:
    """A new file outlives a power cut only once its folder's entry is on the disk too."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:  # Windows and some shares cannot flush a folder.
        logger.debug("%s could not be flushed", folder)


def _end_of_last_newline(file: BinaryIO, before: int | None = None) -> int:
    end = file.seek(0, os.SEEK_END) if before is None else before
    while end:
        start = file.seek(max(end - _BLOCK_BYTES, 0))
        newline = file.read(end - start).rfind(b"\n")
        if newline >= 0:
            return start + newline + 1
        end = start
    return 0
