"""`RecentParts`: the latest parts with their images, so that each has a picture, PASSes too."""

import threading
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from boxwright.arrays import Array
from boxwright.background import give_way
from boxwright.inspection.result import PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.media.images import decode_image
from boxwright.media.reduced import as_jpeg, reduced
from boxwright.records.pictures import drawn_on, shown_pixels
from boxwright.sources.frame import Frame
from boxwright.storage.files import MB

SCREEN_SIDE = 1280

_MAX_PARTS = 300
_MAX_FULL_BYTES = 128 * MB
# Noise at 800 pixels takes 150 kB a view, so only a part with many views meets this limit.
_MAX_SMALL_BYTES = 100 * MB
_SMALL_SIDE = 800
_SMALL_QUALITY = 75
_PLAIN_QUALITY = 90
# Screens ask for the same few pictures.
_MAX_DRAWN = 32


class PlainPicture(NamedTuple):
    """A JPEG with nothing drawn on it. It may be smaller than its image, which has `size_wh`."""

    jpeg: bytes
    size_wh: tuple[int, int]


@dataclass(frozen=True, eq=False)
class _RecentPart:
    """It has either its pixels, in `images`, or a small JPEG of each."""

    result: PartResult
    images: Sequence[InspectedImage]
    small: Sequence[bytes | None] = ()

    @property
    def size(self) -> int:
        frames = (image.frame.image for image in self.images)
        pixel_bytes = sum(pixels.nbytes for pixels in frames if pixels is not None)
        return pixel_bytes + sum(map(len, filter(None, self.small)))


class RecentParts:
    """Holds the last 300 parts: the newest with their frames, and the others with small pictures.

    Nothing is drawn until somebody asks. One thread adds the parts, and any may read them.
    """

    def __init__(self) -> None:
        self._parts: dict[str, _RecentPart] = {}
        self._full: deque[_RecentPart] = deque()
        self._full_bytes = self._small_bytes = 0
        self._drawn: OrderedDict[tuple[str, int, int], bytes] = OrderedDict()
        self._drawing = threading.Lock()

    def add(self, result: PartResult, images: Sequence[InspectedImage]) -> None:
        """Remember a part. Call `make_room` once its verdict is out."""
        part = self._parts[result.id] = _RecentPart(result, list(map(_with_frame_alone, images)))
        self._full.append(part)
        self._full_bytes += part.size

    def make_room(self) -> None:
        """Let go of the oldest frames and parts. This takes about 3 ms a frame, at any size."""
        while len(self._parts) > _MAX_PARTS or self._small_bytes > _MAX_SMALL_BYTES:
            oldest = self._parts.pop(next(iter(self._parts)))
            if self._full and oldest is self._full[0]:
                self._full_bytes -= self._full.popleft().size
            else:
                self._small_bytes -= oldest.size
        while self._full_bytes > _MAX_FULL_BYTES and len(self._full) > 1:
            full = self._full.popleft()
            self._full_bytes -= full.size
            images = [image.without_pixels() for image in full.images]
            small = _RecentPart(full.result, images, list(map(_small_picture, full.images)))
            self._parts[full.result.id] = small
            self._small_bytes += small.size

    def results(self) -> list[PartResult]:
        """List the parts, the newest first."""
        return [part.result for part in reversed(self._parts.copy().values())]

    def frames(self, result_id: str) -> list[Frame] | None:
        """Return all of a part's frames just as they were judged, or None if any is not held."""
        part = self._parts.get(result_id)
        frames = [] if part is None else [image.frame for image in part.images]
        return frames if frames and all(frame.image is not None for frame in frames) else None

    def latest_frame(self) -> Frame | None:
        """Return the first image of the latest part that has one."""
        parts = reversed(self._parts.copy().values())
        frames = (image.frame for part in parts for image in part.images)
        return next((frame for frame in frames if frame.image is not None), None)

    def picture(
        self, result_id: str, view: int = 0, longest_side: int = SCREEN_SIDE
    ) -> bytes | None:
        """Draw one view as a JPEG. Screens take turns, and share what has been drawn."""
        key = result_id, view, longest_side
        with self._drawing:
            part = self._parts.get(result_id)
            if part is None:
                return None
            if key not in self._drawn:
                pixels = _pixels_of(part, view, longest_side)
                if pixels is None:
                    return None
                self._drawn[key] = drawn_on(pixels, part.images[view], part.result, longest_side)
                if len(self._drawn) > _MAX_DRAWN:
                    self._drawn.popitem(last=False)
            return self._drawn[key]

    def plain_picture(self, result_id: str, view: int = 0) -> PlainPicture | None:
        """Return one view with nothing drawn on it."""
        part = self._parts.get(result_id)
        pixels = None if part is None else _pixels_of(part, view, SCREEN_SIDE)
        if part is None or pixels is None:
            return None
        size_wh = part.images[view].size_wh
        assert size_wh is not None
        return PlainPicture(as_jpeg(pixels, _PLAIN_QUALITY), size_wh)


def _with_frame_alone(image: InspectedImage) -> InspectedImage:
    """What was made from the frame, such as its colour, can be made again."""
    pixels = image.frame.image
    size_wh = image.size_wh if pixels is None else (pixels.shape[1], pixels.shape[0])
    return replace(image.without_pixels(), frame=image.frame, size_wh=size_wh)


def _small_picture(image: InspectedImage) -> bytes | None:
    if image.frame.image is None:
        return None
    try:
        pixels = reduced(image.frame.image, _SMALL_SIDE, image.bayer, smooth=False)
        return as_jpeg(pixels, _SMALL_QUALITY)
    except Exception:  # A caller may hand in an array that is no picture. The line goes on.
        return None


def _pixels_of(part: _RecentPart, view: int, longest_side: int) -> Array | None:
    if not 0 <= view < len(part.images):
        return None
    give_way()
    if part.images[view].frame.image is not None:
        return shown_pixels(part.images[view], longest_side)
    small = part.small[view] if part.small else None
    return None if small is None else decode_image(small, "a recent part's picture")
