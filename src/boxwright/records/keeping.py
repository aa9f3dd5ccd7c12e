"""Which originals are kept, under which names, and in which kind of file."""

import contextlib
import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.inspection.result import PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.media.images import read_image_bytes
from boxwright.media.png import encode_png
from boxwright.media.quick_png import uncompressed_png
from boxwright.records.originals import FOLDER_NAME
from boxwright.sources.frame import Frame, pixel_hash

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


class Keeping(NamedTuple):
    """Which originals are kept. Those of FAILs and ERRORs are evidence, and of PASSes samples.

    Attributes:
        budget: their room in bytes. Only evidence that is younger than `keep_days` goes past it.
        pass_share: the share of the PASSes that is kept.
        doubtful_share: doubtful PASSes are kept too, while they stay under this share of PASSes.

    Notes:
        When the budget is full, room is made in this order, the oldest first: samples, until they
        take a tenth of the budget; evidence that is older than `keep_days`; the other samples. If
        that is not enough, evidence goes past the budget, and no samples are kept.

        A file is kept byte for byte. A camera's frame is kept as PNG at its full depth, and a raw
        Bayer frame stays raw.
    """

    budget: int
    pass_share: float
    doubtful_share: float = 0.0
    keep_days: float = KEEP_DAYS


class Samples:
    """Picks the PASSes whose originals are kept."""

    def __init__(self, keeping: Keeping) -> None:
        self._keeping = keeping
        self._passes_due = 1.0 if keeping.pass_share else 0.0
        self._doubtful_due = float(_DOUBTFUL_IN_A_ROW if keeping.doubtful_share else 0)

    def is_due(self, result: PartResult) -> bool:
        """Count a PASS, and say whether it is to be kept."""
        is_due = self._passes_due >= 1
        spent = 1 if is_due else 0
        self._passes_due += self._keeping.pass_share - spent
        share = self._keeping.doubtful_share
        self._doubtful_due = min(self._doubtful_due + share, _DOUBTFUL_IN_A_ROW)
        if result.is_doubtful and not is_due and self._doubtful_due >= 1:
            self._doubtful_due -= 1
            return True
        return is_due


class NewOriginal(NamedTuple):
    """A file to write: the name that its record has, its pieces, and about how large it is."""

    name: str
    pieces: Iterable[bytes]
    size: int


def named_originals(
    result: PartResult, images: Sequence[InspectedImage], files: Mapping[int, bytes]
) -> tuple[PartResult, list[NewOriginal]]:
    """Give a result the names of its originals. No frame is encoded until its pieces are read."""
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
            original = _original_of_pixels(frame.image, f"{stem}_{number}")
            if frame.has_own_file:
                sha256 = image.pixels_sha256 or pixel_hash(frame.image)
                record = replace(record, original_sha256=sha256)
        else:
            continue
        records[number] = replace(record, original=original.name)
        to_write.append(original)
    return replace(result, images=tuple(records)), to_write


def _original_of_pixels(pixels: Array, stem: str) -> NewOriginal:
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
