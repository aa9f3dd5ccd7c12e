"""`OriginalKeeper`: writes a part's originals at once, and looks after them afterwards.

An original is written uncompressed, before the next part's record, so no pixels queue in memory.
One thread then flushes it and makes room in the budget. Another compresses it between parts, under
the same name. A record has the hash of the pixels, which that leaves as they are.
"""

import contextlib
import hashlib
import io
import logging
import os
import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.background import give_way, giving_way
from boxwright.inspection.result import PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.media.images import read_image_bytes
from boxwright.media.png import encode_png
from boxwright.media.quick_png import awaits_compression, compressed_png, uncompressed_png
from boxwright.records.chores import Chore, Chores
from boxwright.records.image_folder import ImageFolder
from boxwright.records.originals import FOLDER_NAME
from boxwright.sources.frame import Frame, pixel_hash
from boxwright.storage.files import MB, aside
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)

KEEP_DAYS = 30.0

# So many doubtful PASSes in a row are kept, before their share is held to.
_DOUBTFUL_IN_A_ROW = 100
_SUFFIX_BY_START = {
    b"\x89P": ".png",
    b"\xff\xd8": ".jpg",
    b"BM": ".bmp",
    b"II": ".tif",
    b"MM": ".tif",
    b"RI": ".webp",
}
# Up to this size, compressing at once takes less time than writing a second file would.
_SMALL_FRAME_BYTES = 2**15
# While the disk has yet to take this much, it gets no samples.
_BUSY_BYTES = 200 * MB
# Past so many, further originals stay uncompressed until the next start.
_MAX_UNCOMPRESSED = 50_000
# A start looks for uncompressed originals from the newest back, until so many in a row are not.
_COMPRESSED_IN_A_ROW = 1000
_CLOSING_SECONDS = 2.0
_WRITES_REMEMBERED = 256
_FLUSHES_REMEMBERED = 16


class Keeping(NamedTuple):
    """Which originals are kept. Those of FAILs and ERRORs are evidence, and of PASSes samples.

    Attributes:
        budget: their room in bytes. Only evidence that is younger than `keep_days` goes past it.
        pass_share: the share of the PASSes that is kept.
        doubtful_share: doubtful PASSes are kept too, while they stay under this share of PASSes.
    """

    budget: int
    pass_share: float
    doubtful_share: float = 0.0
    keep_days: float = KEEP_DAYS


class NewOriginal(NamedTuple):
    """A file to write: the name that its record has, its pieces, and about how large it is."""

    name: str
    pieces: Iterable[bytes]
    size: int


class OriginalKeeper:
    """Chooses, names and writes the originals to keep, for one thread at a time.

    Attributes:
        folder: where they lie.
        is_disk_behind: set this while the disk cannot keep up. No samples are kept meanwhile.
    """

    def __init__(
        self, output: Path, keeping: Keeping, supervisor: Supervisor, *, durable: bool = True
    ) -> None:
        self._output, self._keeping, self._is_durable = output, keeping, durable
        self._passes_due = 1.0 if keeping.pass_share else 0.0
        self._doubtful_due = float(_DOUBTFUL_IN_A_ROW if keeping.doubtful_share else 0)
        self._missed = 0
        self._writes: deque[tuple[float, float]] = deque(maxlen=_WRITES_REMEMBERED)
        self._flush_seconds: deque[float] = deque(maxlen=_FLUSHES_REMEMBERED)
        self._has_looked_for_uncompressed = False
        self.is_disk_behind = False
        ours = "????-??-??/??/?????????_*_*_*"
        self.folder = ImageFolder(
            output / FOLDER_NAME, ours, keeping.budget, keeping.keep_days, "_PASS_"
        )
        self._compressing = Chores("the compression of originals", supervisor)
        self._settling = Chores("the originals", supervisor, self._look_again, is_urgent=True)

    @property
    def missed(self) -> int:
        """How many originals should have been kept, and were not, or did not reach the disk."""
        return self._missed + self._settling.failed

    @property
    def unflushed_bytes(self) -> int:
        """How much has been written that the disk has yet to take from the system's cache."""
        return self._settling.size

    @property
    def uncompressed_bytes(self) -> int:
        """The size of the originals that await compression."""
        return self._compressing.size

    @property
    def disk_seconds(self) -> float:
        """How long the disk has lately taken to flush an original, or 0 if it has had none."""
        return statistics.fmean(self._flush_seconds.copy() or [0.0])

    def seconds_writing(self, in_last: float) -> float:
        """Say how much of the last so many seconds went into writing originals."""
        since = time.monotonic() - in_last
        return sum(end - max(start, since) for start, end in list(self._writes) if end > since)

    def with_names(
        self, result: PartResult, images: Sequence[InspectedImage], files: Mapping[int, bytes]
    ) -> tuple[PartResult, list[NewOriginal]]:
        """Name a part's originals if they are to be kept, and return what must then be written."""
        if not images or not self._is_kept(result):
            return result, []
        moment = result.time.astimezone(UTC)
        stem = f"{moment:%Y-%m-%d/%H/%H%M%S}{moment.microsecond // 1000:03}"
        stem = f"{FOLDER_NAME}/{stem}_{result.verdict}_{result.id[:8]}"
        records, to_write = list(result.images), []
        for number, image in enumerate(images):
            frame, record = image.frame, records[number]
            file = files[number] if number in files else _own_file(frame)
            if file is not None:
                own_suffix = frame.path.suffix.lower() if frame.path else None
                suffix = own_suffix or _SUFFIX_BY_START.get(file[:2], ".bin")
                original = NewOriginal(f"{stem}_{number}{suffix}", [file], len(file))
            elif frame.image is not None:
                original = original_of_pixels(frame.image, f"{stem}_{number}")
                if frame.has_own_file:
                    sha256 = image.pixels_sha256 or pixel_hash(frame.image)
                    record = replace(record, original_sha256=sha256)
            else:
                continue
            records[number] = replace(record, original=original.name)
            to_write.append(original)
        return replace(result, images=tuple(records)), to_write

    def write(self, originals: Sequence[NewOriginal]) -> list[str]:
        """Write these so that no kill can lose them, and return the names of those that were.

        One that fails is logged and counted, since its part has a verdict all the same.
        """
        started, written = time.monotonic(), []
        for name, pieces, _ in originals:
            try:
                self.folder.write(self._output / name, pieces)
                written.append(name)
            except Exception as error:
                self._missed += 1
                logger.error("%s could not be written: %s", self._output / name, error)
        if originals:
            self._writes.append((started, time.monotonic()))
        return written

    def settle(self, written: Iterable[str]) -> None:
        """Have new originals flushed, counted against the budget, and later compressed.

        Call it after their record has been flushed, which would otherwise wait behind them.
        """
        for path in (self._output / name for name in written):
            failure = f"{path} may not have reached the disk"
            self._settling.add(Chore(partial(self._settle, path), failure, _size_of(path)))

    def wait_until_flushed(self) -> None:
        """Wait until the disk has taken each original that was passed to `settle`."""
        self._settling.wait_until_done()

    def close(self) -> None:
        """Flush everything. What cannot be compressed within moments is left to the next start."""
        self._settling.close()
        self._compressing.close(_CLOSING_SECONDS)

    # Which are kept

    def _is_kept(self, result: PartResult) -> bool:
        if not result.passed:  # Compression will give room back.
            return self.folder.has_room_for_evidence or self.uncompressed_bytes > 0
        if not (self._is_sample_due(result) and self.folder.has_room_for_samples):
            return False
        has_time = not self.is_disk_behind and self.unflushed_bytes < _BUSY_BYTES
        self._missed += not has_time
        return has_time

    def _is_sample_due(self, result: PartResult) -> bool:
        is_due = self._passes_due >= 1
        spent = 1 if is_due else 0
        self._passes_due += self._keeping.pass_share - spent
        share = self._keeping.doubtful_share
        self._doubtful_due = min(self._doubtful_due + share, _DOUBTFUL_IN_A_ROW)
        if result.is_doubtful and not is_due and self._doubtful_due >= 1:
            self._doubtful_due -= 1
            return True
        return is_due

    # After they have been written

    def _settle(self, path: Path) -> None:
        try:
            with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
                if self._is_durable:
                    started = time.monotonic()
                    os.fsync(file.fileno())
                    self._flush_seconds.append(time.monotonic() - started)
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
        self._settling.wait_until(lambda: self.unflushed_bytes < _BUSY_BYTES)
        smaller = aside(path)
        try:
            with path.open("rb") as source, smaller.open("wb") as target:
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


def original_of_pixels(pixels: Array, stem: str) -> NewOriginal:
    """Choose the quickest kind of file that holds every value of a frame."""
    if pixels.dtype not in (np.uint8, np.uint16):
        return NewOriginal(f"{stem}.npy", _npy(pixels), pixels.nbytes)
    if pixels.nbytes <= _SMALL_FRAME_BYTES:
        return NewOriginal(f"{stem}.png", map(encode_png, [pixels]), pixels.nbytes)
    return NewOriginal(f"{stem}.png", uncompressed_png(pixels, Path(stem).name), pixels.nbytes)


def _npy(pixels: Array) -> Iterator[bytes]:
    buffer = io.BytesIO()
    np.save(buffer, pixels, allow_pickle=False)
    yield buffer.getvalue()


def _own_file(frame: Frame) -> bytes | None:
    """Read the file that a frame came from, unless its camera has overwritten it meanwhile."""
    if frame.has_own_file and frame.path is not None:
        with contextlib.suppress(OSError, ValueError):
            content = read_image_bytes(frame.path)
            if hashlib.sha256(content).hexdigest() == frame.sha256:
                return content
    return None


def _awaits_compression(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return awaits_compression(file, path.stem)
    except OSError:  # It has made room, or was moved out.
        return False


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
