"""Finding and reading originals: the images themselves, kept without loss to be judged again.

A record names its originals, under `originals/DAY/HOUR/` in UTC. One that is named may be gone,
since old ones make room for new ones.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, NotFoundError
from boxwright.inspection.result import ImageRecord, PartResult
from boxwright.media.images import decode_image, read_image_bytes
from boxwright.recipes.tables import RecipeTable
from boxwright.records.recipe_archive import read_archived_table
from boxwright.sources.files import Still, stills_under
from boxwright.sources.frame import Frame, pixel_hash
from boxwright.storage.files import StrPath

FOLDER_NAME = "originals"

WhyMissing: TypeAlias = Literal["never_kept", "gone", "changed"]


def original_path(folder: Path, image: ImageRecord) -> Path | None:
    """Find an image's original in an output folder. No record can name a file outside it."""
    if image.original is None:
        return None
    path = (folder / image.original).resolve()
    return (
        path if path.is_relative_to((folder / FOLDER_NAME).resolve()) and path.is_file() else None
    )


def read_original(folder: Path, image: ImageRecord) -> Frame | None:
    """Read an image's original, or return None if it is gone.

    The frame's `sha256` equals the record's if the original is the very image that was judged.
    """
    path = original_path(folder, image)
    if path is None:
        return None
    if path.suffix == ".npy":
        pixels, sha256 = np.load(path, allow_pickle=False), None
    else:
        content = path.read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        try:
            pixels = decode_image(content, path)
        except Exception as error:  # A file that could not be read then is kept too.
            return Frame(0, path, image.file, "", None, None, str(error), sha256)
    if sha256 != image.sha256:  # A camera's frame is on record by the hash of its pixels.
        sha256 = pixel_hash(pixels)
    if sha256 == image.original_sha256:
        sha256 = image.sha256
    return Frame(0, None, image.file, "", None, pixels, sha256=sha256)


class Original(NamedTuple):
    """An image's pixels, and its file with that file's suffix."""

    pixels: Array
    content: bytes
    suffix: str


def has_placed_boxes(result: PartResult) -> bool:
    """A box names its image, and the frames of a video or of a tracked part share one name."""
    return len({image.file for image in result.images}) == len(result.images)


class ImageFinder:
    """Goes from a record back to the very image that was judged, which it knows by its hash.

    It looks among the folder's originals, and then under `images`, where `inspect` read them.
    """

    def __init__(self, folder: Path, images: StrPath | None = None) -> None:
        if images is not None and not Path(images).is_dir():
            raise NotFoundError(f"{images}: no such folder. Name the folder that was inspected")
        self.folder = folder
        self._images = None if images is None else Path(os.path.abspath(images))
        self._by_hash: dict[str, Path] = {}
        self._unhashed: Iterator[Path] | None = None
        self._recipes: dict[str, RecipeTable | None] = {}
        self._lock = threading.Lock()

    def may_have(self, result: PartResult) -> bool:
        """Whether it is worth looking for a part's images."""
        is_named = self._images is not None or all(image.original for image in result.images)
        return bool(result.images) and is_named

    def frames_of(self, result: PartResult) -> list[Frame] | WhyMissing:
        """Read all of a part's images, also those that cannot be decoded, or else say why not."""
        frames = []
        for image in result.images:
            found = self._read(image)
            if isinstance(found, str):
                return found
            frames.append(found[1])
        return frames

    def find(self, image: ImageRecord) -> Original | None:
        """Return one image with its file, or None if it is gone or is no longer what was judged."""
        found = self._read(image)
        if isinstance(found, str):
            return None
        path, frame = found
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            is_ours = path == original_path(self.folder, image)
            is_same = is_ours or hashlib.sha256(content).hexdigest() == image.sha256
            if is_same and frame.image is not None:
                return Original(frame.image, content, path.suffix.lower())
        return None

    def recipe_of(self, result: PartResult) -> RecipeTable | None:
        """Return the archived recipe that judged a part. Release 0.1 archived none."""
        sha256 = result.recipe_sha256
        if sha256 not in self._recipes:
            self._recipes[sha256] = read_archived_table(self.folder, sha256)
        return self._recipes[sha256]

    def _read(self, image: ImageRecord) -> tuple[Path, Frame] | WhyMissing:
        why: WhyMissing = "gone" if image.original else "never_kept"
        try:
            for path, frame in self._candidates(image):
                if frame is not None and frame.sha256 is not None:
                    if frame.sha256 == image.sha256:
                        return path, frame
                    why = "changed"
        except FileNotFoundError:  # A running station has just made room.
            return "gone"
        except (ValueError, EOFError):
            return "changed"
        return why

    def _candidates(self, image: ImageRecord) -> Iterator[tuple[Path, Frame | None]]:
        if (path := original_path(self.folder, image)) is not None:
            yield path, read_original(self.folder, image)
        if self._images is None or image.sha256 is None:
            return
        named = Path(os.path.abspath(self._images / image.file))
        # No record can name a file outside the folder.
        if named.is_relative_to(self._images) and named.is_file():
            yield named, Still(str(named), image.file, "").read()
        if (path := self._search(self._images, image.sha256)) is not None:
            yield path, Still(str(path), image.file, "").read()

    def _search(self, images: Path, sha256: str) -> Path | None:
        """Files may have been renamed or sorted since. Each is hashed once at most."""
        with self._lock:
            if self._unhashed is None:
                self._unhashed = (Path(still.path) for still in stills_under(images))
            while sha256 not in self._by_hash and (path := next(self._unhashed, None)):
                self._by_hash[_hash_of(path)] = path
            return self._by_hash.get(sha256)


def _hash_of(path: Path) -> str:
    try:
        return hashlib.sha256(read_image_bytes(path)).hexdigest()
    except (BoxwrightError, OSError, ValueError):
        return ""
