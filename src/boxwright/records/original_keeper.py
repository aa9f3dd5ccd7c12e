"""`OriginalKeeper`: writes a part's originals at once, and looks after them afterwards.

An original is written uncompressed, by its caller or by a thread with a short queue. A second
thread flushes it and makes room in the budget. A third compresses it between parts, under the
same name. A record has the hash of the pixels, which that leaves as they are.
"""

import contextlib
import logging
import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from boxwright.background import give_way, giving_way
from boxwright.inspection.result import PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.media.quick_png import awaits_compression, compressed_png
from boxwright.records.chores import Chore, Chores
from boxwright.records.image_folder import ImageFolder
from boxwright.records.keeping import Keeping, NewOriginal, Samples, named_originals
from boxwright.records.originals import FOLDER_NAME
from boxwright.storage.files import MB, aside, hold_open, open_to_read
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)

# The frames that may wait in memory. Past the first limit no sample joins them, and past the second
# whoever brings more waits.
_FEW_QUEUED_BYTES, _MAX_QUEUED_BYTES = 64 * MB, 256 * MB
_MAX_QUEUED = 256
# What waits is lost in a kill, so the writing gives way to verdicts only while so few parts do.
_GIVING_WAY = 2
# While the disk has yet to take this much, it gets no samples.
_BUSY_BYTES = 200 * MB
# Past so many, further originals stay uncompressed until the next start.
_MAX_UNCOMPRESSED = 50_000
# A start looks for uncompressed originals from the newest back, until so many in a row are not.
_COMPRESSED_IN_A_ROW = 1000
_CLOSING_SECONDS = 2.0
_WAITS_REMEMBERED = 256
_FLUSHES_REMEMBERED = 16


class OriginalKeeper:
    """Chooses, names and writes the originals to keep, for one thread at a time.

    Attributes:
        folder: where they lie.
        is_disk_behind: set this while the disk cannot keep up. No samples are kept meanwhile.
    """

    def __init__(
        self, output: Path, keeping: Keeping, supervisor: Supervisor, *, durable: bool = True
    ) -> None:
        self._output, self._is_durable = output, durable
        self._samples = Samples(keeping)
        self._missed = 0
        self._waits: deque[tuple[float, float]] = deque(maxlen=_WAITS_REMEMBERED)
        self._flush_seconds: deque[float] = deque(maxlen=_FLUSHES_REMEMBERED)
        self._has_looked_for_uncompressed = False
        self.is_disk_behind = False
        ours = "????-??-??/??/?????????_*_*_*"
        self.folder = ImageFolder(
            output / FOLDER_NAME, ours, keeping.budget, keeping.keep_days, "_PASS_"
        )
        self._compressing = Chores("the compression of originals", supervisor)
        self._settling = Chores("the originals", supervisor, self._look_again, is_urgent=True)
        self._writing = Chores("the writing of originals", supervisor, is_urgent=True)

    @property
    def missed(self) -> int:
        """How many originals should have been kept, and were not, or did not reach the disk."""
        return self._missed + self._writing.failed + self._settling.failed

    @property
    def unflushed_bytes(self) -> int:
        """How much has been written that the disk has yet to take from the system's cache."""
        return self._settling.size

    @property
    def is_queue_short(self) -> bool:
        """Whether few frames wait to be written."""
        return self._writing.size < _FEW_QUEUED_BYTES and len(self._writing) < _MAX_QUEUED // 4

    @property
    def uncompressed_bytes(self) -> int:
        """The size of the originals that await compression."""
        return self._compressing.size

    @property
    def disk_seconds(self) -> float:
        """How long the disk has lately taken to flush an original, or 0 if it has had none."""
        return statistics.fmean(self._flush_seconds.copy() or [0.0])

    def seconds_held_up(self, in_last: float) -> float:
        """Say for how much of the last so many seconds the caller had to wait for originals."""
        since = time.monotonic() - in_last
        return sum(end - max(start, since) for start, end in list(self._waits) if end > since)

    def with_names(
        self, result: PartResult, images: Sequence[InspectedImage], files: Mapping[int, bytes]
    ) -> tuple[PartResult, list[NewOriginal]]:
        """Name a part's originals if they are to be kept, and return what must then be written."""
        if not images or not self._is_kept(result):
            return result, []
        return named_originals(result, images, files)

    def write(self, originals: Sequence[NewOriginal]) -> list[str]:
        """Write these so that no kill can lose them, and return the names of those that were."""
        with self._holding_up():
            return [name for name, pieces, _ in originals if self._write(name, pieces)]

    def write_later(self, originals: Sequence[NewOriginal], then: Callable[[], None]) -> None:
        """Have these written and settled, after waiting for room. So none is dropped."""

        def write_all() -> None:
            for name, pieces, _ in originals:
                if self._write(name, self._giving_way_while_few(pieces)):
                    self.settle([name])
            then()

        with self._holding_up():
            self._writing.wait_until(self._has_room)
        size = sum(original.size for original in originals)
        self._writing.add(Chore(write_all, "A part's images were not all kept", size))

    def settle(self, written: Iterable[str]) -> None:
        """Have new originals flushed, counted against the budget, and later compressed.

        Call it after their record has been flushed, which would otherwise wait behind them.
        """
        for path in (self._output / name for name in written):
            failure = f"{path} may not have reached the disk"
            self._settling.add(Chore(partial(self._settle, path), failure, _size_of(path)))

    def wait_until_flushed(self) -> None:
        """Wait until the disk has taken each original so far."""
        self._writing.wait_until_done()
        self._settling.wait_until_done()

    def close(self) -> None:
        """Flush everything. What cannot be compressed within moments is left to the next start."""
        self._writing.close()
        self._settling.close()
        self._compressing.close(_CLOSING_SECONDS)

    # Which are kept

    def _is_kept(self, result: PartResult) -> bool:
        if not result.passed:  # Compression will give room back.
            return self.folder.has_room_for_evidence or self.uncompressed_bytes > 0
        if not (self._samples.is_due(result) and self.folder.has_room_for_samples):
            return False
        has_time = (
            self.is_queue_short and self.unflushed_bytes < _BUSY_BYTES and not self.is_disk_behind
        )
        self._missed += not has_time
        return has_time

    # Writing

    def _write(self, name: str, pieces: Iterable[bytes]) -> bool:
        """A failure is logged and counted, since the part has its verdict all the same."""
        try:
            self.folder.write(self._output / name, pieces)
        except Exception as error:
            self._missed += 1
            logger.error("%s could not be written: %s", self._output / name, error)
            return False
        return True

    def _giving_way_while_few(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            if len(self._writing) <= _GIVING_WAY:
                give_way()
            yield piece

    def _has_room(self) -> bool:
        return self._writing.size < _MAX_QUEUED_BYTES and len(self._writing) < _MAX_QUEUED

    @contextlib.contextmanager
    def _holding_up(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._waits.append((started, time.monotonic()))

    # After they have been written

    def _settle(self, path: Path) -> None:
        try:
            with contextlib.suppress(FileNotFoundError), hold_open(path, "r+") as file:
                if self._is_durable:
                    started = time.monotonic()
                    os.fsync(file.fileno())
                    self._flush_seconds.append(time.monotonic() - started)
                if self.uncompressed_bytes > _BUSY_BYTES and hasattr(os, "posix_fadvise"):
                    # It will not be read soon, and the next can be written into its memory.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            self.folder.count(path)
        if _awaits_compression(path):
            self._compress_later(path)

    def _look_again(self) -> None:
        self.folder.look_again()
        if not self._has_looked_for_uncompressed:
            self._has_looked_for_uncompressed = True
            failure = "The originals that await compression could not be found"
            find = partial(self._find_uncompressed, self.folder.newest_first())
            self._compressing.add(Chore(find, failure))

    def _find_uncompressed(self, kinds: Iterable[Iterable[Path]]) -> None:
        for newest_first in kinds:
            found, others_in_a_row = [], 0
            for path in giving_way(newest_first):
                if others_in_a_row >= _COMPRESSED_IN_A_ROW or self._compressing.is_out_of_time:
                    break
                others_in_a_row += 1
                if _awaits_compression(path):
                    found.append(path)
                    others_in_a_row = 0
            for path in reversed(found):
                self._compress_later(path)

    def _compress_later(self, path: Path) -> None:
        if len(self._compressing) < _MAX_UNCOMPRESSED:
            failure = f"{path} stays uncompressed"
            self._compressing.add(Chore(partial(self._compress, path), failure, _size_of(path)))

    def _compress(self, path: Path) -> None:
        """The smaller file is on the disk before it takes the other's place."""
        if self._compressing.is_out_of_time:
            return
        self._writing.wait_until(lambda: self.is_queue_short)
        self._settling.wait_until(lambda: self.unflushed_bytes < _BUSY_BYTES)
        smaller = aside(path)
        try:
            with open_to_read(path) as source, smaller.open("wb") as target:
                if not awaits_compression(source, path.stem):
                    return
                for piece in giving_way(compressed_png(source)):
                    if self._compressing.is_out_of_time:
                        return
                    target.write(piece)
                target.flush()
                os.fsync(target.fileno())
            give_way()
            self.folder.exchange(path, smaller)
        except FileNotFoundError:  # It has made room, or was moved out.
            pass
        finally:
            smaller.unlink(missing_ok=True)


def _awaits_compression(path: Path) -> bool:
    try:
        with open_to_read(path) as file:
            return awaits_compression(file, path.stem)
    except OSError:  # It has made room, or was moved out.
        return False


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
