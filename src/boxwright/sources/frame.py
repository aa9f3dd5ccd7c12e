"""`Frame`: one image of a part as every source yields it, and how a recipe names its view."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from boxwright.arrays import Array
from boxwright.storage.tables import SettingError

# A camera's features, such as its exposure: names and values, in the order in which they are set.
Features: TypeAlias = tuple[tuple[str, bool | int | float | str], ...]
ViewName: TypeAlias = int | str


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture of a source.

    Attributes:
        index: its number in the source, from 0.
        path: its file, or its video. It is None for pixels that came from no file.
        name: its file's path from the source, or its camera's name.
        clip: the clip that it belongs to.
        time: seconds into a video, or None.
        image: the pixels, or None if they could not be read.
        error: why they could not be read.
        sha256: the hash of the very bytes that it was decoded from, if it has a file of its own.
        read_ms: how long reading and decoding took, where that was measured.
        began_at: the `time.monotonic()` by which a camera had begun its file, if it has one.
        features: those that a job had set in its camera when it was taken.
        bayer: the pattern, if a camera has left it raw for a recipe that has `model.bayer`.

    Examples:
        >>> frame = next(iter(bw.read_frames("good.jpg")))
        >>> frame.name, frame.image.shape, frame.error
        ('good.jpg', (600, 960, 3), None)
    """

    index: int
    path: Path | None
    name: str
    clip: str
    time: float | None
    image: Array | None
    error: str | None = None
    sha256: str | None = None
    read_ms: float = 0.0
    began_at: float | None = None
    features: Features = ()
    bayer: str | None = None

    @property
    def has_own_file(self) -> bool:
        """Whether it is an image file, which can be read again."""
        return self.path is not None and self.time is None

    @property
    def can_be_drawn(self) -> bool:
        """Whether its pixels are at hand, or were let go and can be read again."""
        return self.image is not None or (self.has_own_file and self.error is None)


def pixel_hash(image: Array) -> str:
    """Hash the pixels themselves, for a frame that has no file of its own."""
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()


def names_view(view: ViewName, position: int, name: str) -> bool:
    """Whether `view` stands for this image. A pattern is looked for in the file's own name.

    >>> names_view("_top", 1, "7_top.png"), names_view(0, 1, "7_top.png")
    (True, False)
    """
    if isinstance(view, int):
        return view == position
    return re.search(view, os.path.basename(name)) is not None


def check_pattern(pattern: str, key: str) -> None:
    """Raise unless the value of this key is a regular expression."""
    try:
        re.compile(pattern)
    except re.error as error:
        cause = f"is not a regular expression ({error})"
        raise SettingError(cause, "Write one such as '_top'", key) from None
