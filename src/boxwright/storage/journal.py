"""JSON Lines that are only ever appended to, and that survive `kill -9` and a full disk.

A last line that has no newline and is not whole JSON was cut off, was never reported to anyone, and
is dropped.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from boxwright.errors import FileError, NotFoundError, OutputExistsError
from boxwright.storage.files import MB

MAX_RECORD_BYTES = 200 * MB


def read_records(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """Each whole record, one at a time."""
    if not path.is_file():
        raise NotFoundError(f"{path}: no such file")
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), b""), 1):
            if not line.endswith(b"\n") and len(line) < MAX_RECORD_BYTES and _is_cut_off(line):
                return
            if not line.strip():
                continue
            try:
                record = json.loads(line)
                stated = record["version"]
            except (ValueError, KeyError, TypeError, RecursionError):
                raise FileError(
                    path, "is not a Boxwright record", "Restore the file", number
                ) from None
            if stated != version:
                raise FileError(path, f"has version {stated!r}", "Upgrade Boxwright", number)
            yield record


def _is_cut_off(last_line: bytes) -> bool:
    """One that merely lost its newline in an editor is not; nor are many lines ending in CR."""
    try:
        json.loads(last_line)
    except (ValueError, RecursionError):
        return b"\r" not in last_line
    return False


class Journal:
    """Appends records. Only one process at a time may have a file open this way.

    With `durable`, each record is on the disk before `append` returns, and outlives a power cut.
    """

    def __init__(self, path: Path, *, durable: bool = False) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._durable = path, durable
        self._file = path.open("a+b", buffering=0)
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._file.close()
                raise OutputExistsError(f"{path} is being written by another run") from None
        self._length = self._file.seek(self._end_of_last_newline())
        if _is_cut_off(self._file.read(MAX_RECORD_BYTES)):
            self._file.truncate(self._length)
        else:
            self._file.write(b"\n")
            self._length = self._file.seek(0, os.SEEK_END)

    def append(self, record: dict[str, Any]) -> None:
        """Write one record whole, or raise and leave the file as it was."""
        line = memoryview(json.dumps(record, allow_nan=False).encode() + b"\n")
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            if self._durable:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._file.truncate(self._length)
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        self._length += len(line)

    def clear(self) -> None:
        """Drop every record."""
        self._length = self._file.truncate(0)

    def _end_of_last_newline(self) -> int:
        end = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(end - 65536, 0))
            if (newline := self._file.read(end - start).rfind(b"\n")) >= 0:
                return start + newline + 1
            end = start
        return 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._file.close()
