"""`Frame`: what every source yields."""

from dataclasses import dataclass
from pathlib import Path

from boxwright.arrays import Array


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture of a source. If it could not be read, `image` is None and `error` says why.

    `name` is its file's path from the source; `time` is seconds into a video, or None.
    """

    index: int
    path: Path
    name: str
    clip: str
    time: float | None
    image: Array | None
    error: str | None = None
