"""`ImageFolder`: a folder of a line's images that stays within a budget."""

import contextlib
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from boxwright.storage.files import PARTIAL_PREFIX, Volume, mark_as_pictures, new_file, rename

# Past this share of the budget, evidence is worth an alarm. None of it is deleted before.
ALARM_SHARE = 0.8
# Samples keep this share against evidence that has had its time, or an old line would have none.
_SAMPLES_SHARE = 0.1
# A small file takes up a whole block of the disk.
_BLOCK_BYTES = 4096
# Listing a large folder takes at most one part in so many of the time.
_REST_AFTER_LISTING = 200


class _KeptFile(NamedTuple):
    modified_ns: int
    name: str
    size: int


class ImageFolder:
    """A folder in which old images make room for new ones.

    A file is written, and then counted. The two may be on different threads, and writing never
    waits for the folder to be listed or for room to be made.

    Samples go first. All other images are evidence, which stays for `keep_days` even if that takes
    the folder past its budget. Files go in the order of their modification times, which are made to
    rise even when the clock is set back.

    Args:
        path: the folder.
        pattern: finds our images in it. No other file is counted or deleted.
        budget: in bytes, or None to keep everything.
        keep_days: how long evidence stays at least.
        sample_word: what the name of a sample holds, if there are samples.

    Attributes:
        may_grow: unset this while the disk is nearly full. Evidence then replaces samples.
    """

    def __init__(
        self,
        path: Path,
        pattern: str,
        budget: int | None,
        keep_days: float = 0.0,
        sample_word: str | None = None,
    ) -> None:
        self.path, self._pattern = path, pattern
        self._budget = math.inf if budget is None else budget
        self._keep_seconds, self._sample_word = keep_days * 86400, sample_word
        self.may_grow = True
        self._volume = Volume(path)
        self._samples, self._evidence = _OldestFirst(), _OldestFirst()
        self._latest_ns = 0
        self._is_listed, self._next_listing = budget is None, 0.0
        self._started = time.time(), time.monotonic()
        self._uncounted: set[Path] = set()
        self._counting = threading.Lock()
        self._removing_folder = threading.Lock()

    @property
    def evidence_share(self) -> float:
        """The share of the budget that evidence takes, which can be over 1."""
        return self._evidence.size / self._budget if self._budget else 0.0

    @property
    def has_room_for_samples(self) -> bool:
        """Whether evidence that must stay leaves any."""
        if not self.may_grow:
            return False
        files = self._evidence.files
        with contextlib.suppress(IndexError):  # Any thread may ask, also while files go.
            return self.evidence_share < 1 - _SAMPLES_SHARE or self._has_had_its_time(files[0])
        return True

    @property
    def has_room_for_evidence(self) -> bool:
        """It always has, but on a disk that is nearly full and holds no sample."""
        return self.may_grow or bool(self._samples.files) or not self._is_listed

    def put(self, path: Path, content: bytes) -> None:
        """Write a file, and count it."""
        self.write(path, [content])
        self.count(path)

    def write(self, path: Path, pieces: Iterable[bytes]) -> None:
        """Write a whole file or none, and raise if the budget could never hold it. Then `count`."""
        self._volume.check()
        may_go_over = self._kind_of(path.name) is self._evidence and self._keep_seconds > 0
        with self._removing_folder:
            self._uncounted.add(path)
        try:
            mark_as_pictures(self.path)
            with new_file(path) as partial, partial.open("wb") as file:
                file.writelines(pieces)
                if _on_disk(file.tell()) > self._budget and not may_go_over:
                    raise OSError(f"the budget for {self.path.name} has no room for it")
        except BaseException:
            self._uncounted.discard(path)
            raise

    def count(self, path: Path) -> None:
        """Make room for a file that has been written. A sample for which there is none goes."""
        with self._counting:
            try:
                if self._budget < math.inf:
                    self._count(path)
            except FileNotFoundError:  # Somebody has moved it out already.
                pass
            finally:
                self._uncounted.discard(path)

    def exchange(self, path: Path, other: Path) -> None:
        """Move another file into the place of one that is kept, which stays as old as it is."""
        with self._counting:
            status, size = path.stat(), other.stat().st_size
            with contextlib.suppress(OSError):  # Some shares let nobody set it.
                os.utime(other, ns=(status.st_atime_ns, status.st_mtime_ns))
            rename(other, path)
            self._kind_of(path.name).resize(str(path.relative_to(self.path)), _on_disk(size))

    def newest_first(self) -> list[Iterator[Path]]:
        """List the evidence and the samples that have been counted."""
        with self._counting:
            kinds = list(self._evidence.files), list(self._samples.files)
        return [(self.path / file.name for file in reversed(files)) for files in kinds]

    def look_again(self) -> None:
        """Find out how full the folder is at the start, and whether somebody has emptied it."""
        with self._counting, contextlib.suppress(OSError):  # The next image tells of a bad disk.
            oldest = self._evidence.files[0] if self._evidence.files else None
            if oldest is not None and not (self.path / oldest.name).exists():
                self._list()
            elif not self._is_listed or (self._keep_seconds and self.evidence_share > 1):
                self._list_if_due()

    def _count(self, path: Path) -> None:
        size, kind = _on_disk(path.stat().st_size), self._kind_of(path.name)
        if not self._make_room(size, kind) and kind is self._samples:
            path.unlink()
            return
        samples_to_stay = self._samples.size - size
        while not self.may_grow and self._samples.files and self._samples.size > samples_to_stay:
            self._delete_oldest(self._samples)
        kind.add(_KeptFile(self._stamp(path), str(path.relative_to(self.path)), size))

    def _kind_of(self, name: str) -> "_OldestFirst":
        is_sample = self._sample_word is not None and self._sample_word in name
        return self._samples if is_sample else self._evidence

    def _is_short_of(self, size: int) -> bool:
        return self._samples.size + self._evidence.size + size > self._budget

    def _make_room(self, size: int, kind: "_OldestFirst") -> bool:
        if not self._is_listed or self._is_short_of(size):
            self._list_if_due()  # People move files out, as the alarms advise.
        while self._is_short_of(size):
            going = self._next_to_go(size if kind is self._samples else 0)
            if going is None:
                return False
            self._delete_oldest(going)
        return True

    def _delete_oldest(self, kind: "_OldestFirst") -> None:
        name = Path(kind.take().name)
        try:
            (self.path / name).unlink()
        except FileNotFoundError:
            self._list()
        except PermissionError:  # Windows deletes no file that is being read. It is listed again.
            return
        for folder in (self.path / parent for parent in name.parents[:-1]):
            with self._removing_folder, contextlib.suppress(OSError):  # It must be empty.
                if not any(path.is_relative_to(folder) for path in list(self._uncounted)):
                    folder.rmdir()

    def _next_to_go(self, new_sample: int) -> "_OldestFirst | None":
        has_many_samples = self._samples.size + new_sample > _SAMPLES_SHARE * self._budget
        if self._samples.files and has_many_samples:
            return self._samples
        if self._evidence.files and self._has_had_its_time(self._evidence.files[0]):
            return self._evidence
        return self._samples if self._samples.files else None

    def _has_had_its_time(self, file: _KeptFile) -> bool:
        """A clock that jumps ahead while we run makes nothing older."""
        started, steady_at_start = self._started
        now = min(time.time(), started + time.monotonic() - steady_at_start)
        written = file.modified_ns / 1e9
        if written > now:  # It was written while the clock was ahead, or after that.
            written = min(_time_in_name(file.name), started)
        return not self._keep_seconds or now - written >= self._keep_seconds

    def _stamp(self, path: Path) -> int:
        """Return a new file's modification time, after making that the folder's latest."""
        modified_ns = path.stat().st_mtime_ns
        if modified_ns <= self._latest_ns:
            modified_ns = self._latest_ns + 1000
            with contextlib.suppress(OSError):  # Some shares let nobody set it.
                os.utime(path, ns=(modified_ns, modified_ns))
        self._latest_ns = modified_ns
        return modified_ns

    def _list_if_due(self) -> None:
        if time.monotonic() >= self._next_listing:
            self._list()

    def _list(self) -> None:
        started, files = time.thread_time(), []
        if not self._is_listed:
            self._remove_unfinished()
        for path in self.path.glob(self._pattern):
            if path in self._uncounted:
                continue
            with contextlib.suppress(FileNotFoundError):
                status, name = path.stat(), str(path.relative_to(self.path))
                files.append(_KeptFile(status.st_mtime_ns, name, _on_disk(status.st_size)))
        self._samples.clear()
        self._evidence.clear()
        for file in sorted(files):
            self._kind_of(file.name).add(file)
            self._latest_ns = max(self._latest_ns, file.modified_ns)
        self._is_listed = True
        self._next_listing = time.monotonic() + _REST_AFTER_LISTING * (time.thread_time() - started)

    def _remove_unfinished(self) -> None:
        """Delete what a kill left half written."""
        for path in self.path.glob(str(Path(self._pattern).with_name(f"{PARTIAL_PREFIX}*"))):
            with contextlib.suppress(OSError):
                if not any(path.parent == new.parent for new in list(self._uncounted)):
                    path.unlink()


class _OldestFirst:
    """Some files, and their size in all."""

    def __init__(self) -> None:
        self.files: deque[_KeptFile] = deque()
        self.size = 0

    def add(self, file: _KeptFile) -> None:
        self.files.append(file)
        self.size += file.size

    def take(self) -> _KeptFile:
        file = self.files.popleft()
        self.size -= file.size
        return file

    def resize(self, name: str, size: int) -> None:
        """It is looked for among the newest first."""
        for from_end, file in enumerate(reversed(self.files), 1):
            if file.name == name:
                self.files[-from_end] = file._replace(size=size)
                self.size += size - file.size
                return

    def clear(self) -> None:
        self.files.clear()
        self.size = 0


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK_BYTES) * _BLOCK_BYTES


def _time_in_name(name: str) -> float:
    """Return the end of the day that a file's folder is named after, if it is."""
    try:
        return datetime.fromisoformat(f"{name[:10]}T23:59:59").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return math.inf
