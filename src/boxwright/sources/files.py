"""Frames from an image, a folder, a dataset or a video."""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.files.folders import MANIFEST, entries_of, walk_folders
from boxwright.datasets.files.pairing import clip_of, without_split_folders
from boxwright.datasets.formats.reading import LabelFormat
from boxwright.datasets.groups import in_split
from boxwright.datasets.load import load_dataset
from boxwright.errors import FileError, InputError, NotFoundError
from boxwright.media.images import (
    IMAGE_SUFFIXES,
    UNREAD_IMAGE_SUFFIXES,
    checked_image,
    decode_image,
    read_image_bytes,
)
from boxwright.media.pixels import copy_as_rgb
from boxwright.media.video import VIDEO_SUFFIXES, decode_video, video_facts
from boxwright.sources.frame import Frame
from boxwright.storage.files import PICTURES_MARKER, StrPath, file_sha256
from boxwright.threads import read_ahead

# Pictures that cannot be read as one image. Each still gets a frame, with an error.
_PICTURE_SUFFIXES = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *UNREAD_IMAGE_SUFFIXES)


def is_picture(name: str) -> bool:
    """Whether a file of this name may show a part, whether or not its format can be read.

    >>> [is_picture(name) for name in ("a.PNG", "a.gif", "a.txt", ".a.png")]
    [True, True, False, False]
    """
    return name.lower().endswith(_PICTURE_SUFFIXES) and not name.startswith(".")


@dataclass
class Listing:
    """The names of one folder's pictures, in counting order, and of its folders.

    It `is_our_output` if Boxwright marked it as an export, or as pictures that it drew.
    """

    path: str
    pictures: list[str]
    folders: list[str]
    is_our_output: bool

    def join(self, name: str) -> str:
        """The path of something in this folder."""
        return f"{self.path}{os.sep}{name}"


def list_folder(path: str) -> Listing:
    """List a folder. One that is not there is empty."""
    entries = entries_of(path)
    files = [name for name, is_folder in entries if not is_folder]
    return Listing(
        path,
        pictures=sorted(filter(is_picture, files), key=in_counting_order),
        folders=[name for name, is_folder in entries if is_folder],
        is_our_output=MANIFEST in files or PICTURES_MARKER in files,
    )


class Still(NamedTuple):
    """One image file of a source, not yet read."""

    path: str
    name: str
    clip: str

    def read(self, index: int = 0, *, decode: bool = True) -> Frame:
        """Read the file once, to hash and decode it. A bad file gives a frame with an error."""
        started = time.perf_counter()
        sha256 = image = error = None
        try:
            if self.path.lower().endswith(VIDEO_SUFFIXES):
                raise FileError(self.path, "is a video among images", "Pass it alone")
            content = read_image_bytes(self.path)
            sha256 = hashlib.sha256(content).hexdigest()
            if decode:
                image = decode_image(content, self.path)
        except Exception as failure:  # No file, whatever it needs or breaks, may end a run.
            error = str(failure) or f"{self.path}: {type(failure).__name__}"
        read_ms = (time.perf_counter() - started) * 1000
        path = Path(self.path)
        return Frame(index, path, self.name, self.clip, None, image, error, sha256, read_ms)


def read_again(frame: Frame) -> Frame:
    """Bring back the pixels of a frame that let them go. Its file must still be the same."""
    if frame.image is not None or frame.error is not None or not frame.has_own_file:
        return frame
    again = Still(str(frame.path), frame.name, frame.clip).read(frame.index)
    if again.sha256 != frame.sha256:
        return replace(frame, error=f"{frame.name} was replaced or removed after it was taken")
    return again


class Source:
    """What a path holds: a video, or `stills` in a fixed order. `count` is None if not known.

    With `split`, `label_format`, or the folder of its `images`, the path is read as a dataset.
    `skipped` lists the exports of Boxwright's own that lie in a folder, and are not gone through.
    """

    def __init__(
        self,
        path: StrPath,
        split: str | None = None,
        images: Path | None = None,
        label_format: LabelFormat | None = None,
    ) -> None:
        self.path = Path(os.path.abspath(path))
        self.stills: list[Still] = []
        self.skipped: list[str] = []
        self.dataset: Dataset | None = None
        self.fps: float | None = None
        self.count: int | None
        suffix = self.path.suffix.lower()
        if not self.path.exists():
            raise NotFoundError(f"{path}: no such file or folder")
        if split or images or label_format:
            self._list_dataset(split, images, label_format)
        elif self.path.is_dir():
            self._list_folder()
        elif suffix in VIDEO_SUFFIXES:
            self.fps, self.count = video_facts(self.path)
            return
        elif suffix in _PICTURE_SUFFIXES:
            clip = clip_of(str(self.path.parent), self.path.parent)
            self.stills = [Still(str(self.path), self.path.name, clip)]
        else:
            self._list_dataset(None, None, None)
        self.count = len(self.stills)
        if not self.stills:
            raise FileError(
                path, "holds no images", "Pass an image, a folder of them, a dataset or a video"
            )

    def _list_folder(self) -> None:
        folders = walk_folders(str(self.path), list_folder)
        self.stills = _stills_in(folders, self.path)
        below = [folder.join(name) for folder in folders for name in folder.folders]
        self.skipped = [path for path in below if os.path.isfile(os.path.join(path, MANIFEST))]
        if (self.path / MANIFEST).is_file():  # An export's folders no longer show its clips.
            images = load_dataset(self.path, strict=False).images
            clips = dict(zip(images.path, images.clip, strict=True))
            self.stills = [s._replace(clip=clips.get(s.path, s.clip)) for s in self.stills]

    def _list_dataset(
        self, split: str | None, images: Path | None, label_format: LabelFormat | None
    ) -> None:
        dataset = load_dataset(self.path, strict=False, images=images, format=label_format)
        for problem in dataset.problems:
            if (problem.kind, problem.severity) == ("missing-image", "error"):
                raise problem.as_error()
        self.dataset = dataset
        wanted = dataset.images.take(in_split(dataset, split))
        clips = dict(zip(wanted.path, wanted.clip, strict=True))
        # An image that could not be loaded still needs its error on record.
        clips |= {p.file: "" for p in dataset.problems if p.kind == "unreadable-image"}
        self.stills = [Still(file, dataset.name_of(file), clip) for file, clip in clips.items()]

    def video_sha256(self) -> str | None:
        """Hash the video's file. Stills have no such hash, since each has its own."""
        if self.fps is None:
            return None
        return file_sha256(self.path)

    def frames(self, start: int = 0) -> Iterator[Frame]:
        """The frames from number `start` on. The next few are decoded while one is in use."""
        if self.fps is None:
            return read_ahead((self.stills[i].read(i) for i in range(start, len(self.stills))), 2)
        return read_ahead(self._video_frames(start))

    def _video_frames(self, start: int) -> Iterator[Frame]:
        for index, (seconds, decoded) in enumerate(decode_video(self.path, start), start):
            place = index, self.path, self.path.name, self.path.stem, seconds
            if isinstance(decoded, str):
                yield Frame(*place, image=None, error=decoded)
            else:
                yield Frame(*place, image=decoded)


def stills_under(root: Path) -> list[Still]:
    """Every picture under a folder, but for hidden ones and those that Boxwright wrote there."""
    return _stills_in(walk_folders(str(root), list_folder), root)


def _stills_in(listed: list[Listing], root: Path) -> list[Still]:
    folders = [folder for folder in listed if folder.pictures]
    clips, _ = without_split_folders(
        [clip_of(folder.path, root) for folder in folders], [""] * len(folders)
    )
    start = len(os.path.join(root, ""))
    return [
        Still(folder.join(name), folder.join(name)[start:].replace(os.sep, "/"), clip)
        for folder, clip in zip(folders, clips, strict=True)
        for name in folder.pictures
    ]


def in_counting_order(name: str) -> str:
    """Return a sort key under which `f2` comes before `f10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def read_frames(source: StrPath) -> Iterator[Frame]:
    """Read the frames of an image, a folder, a dataset or a video, one at a time.

    A frame that cannot be read does not stop the others. Video needs the `detect` extra.

    Args:
        source: the path of the image, folder, dataset or video.

    Returns:
        An iterator of frames. Each has `image`, `index`, `path`, `name`, `clip` and `time`. If a
            frame could not be read, its `image` is None and its `error` says why.

    Examples:
        >>> for frame in bw.read_frames("project/monday/images"):
        ...     print(frame.name, frame.error or frame.image.shape)
        part_1.jpg (600, 960, 3)
        part_2.jpg (600, 960, 3)
        ...
    """
    return Source(source).frames()


def given_views(images: Any, *, bgr: bool = False) -> list[Frame | Still]:
    """Make a view of one image, of each in a list, or of each in a dict by its name."""
    if isinstance(images, Mapping):
        return [given_view(image, str(name), bgr=bgr) for name, image in images.items()]
    listed = images if isinstance(images, list | tuple) else [images]
    views: list[Frame | Still] = []
    for number, image in enumerate(listed):
        is_path = isinstance(image, str | os.PathLike)
        name = Path(image).name if is_path else f"view{number}"
        if any(view.name == name for view in views):  # As in top/1.png and side/1.png.
            name = f"view{number}/{name}"
        views.append(given_view(image, name, bgr=bgr))
    return views


def given_view(image: Any, name: str, *, bgr: bool = False) -> Frame | Still:
    """Anything that is no image, such as a camera's None, becomes a frame with an error."""
    if isinstance(image, Frame):
        return image
    if isinstance(image, str | os.PathLike):
        return Still(os.path.abspath(image), name, "")
    try:
        return Frame(0, None, name, "", None, _own_copy(image, bgr))
    except (InputError, TypeError, ValueError, OSError) as error:
        return Frame(0, None, name, "", None, None, f"{name} is no usable image: {error}")


def _own_copy(image: Any, bgr: bool) -> Array:
    """Cameras reuse their buffers, and a part's picture is drawn after its verdict is given."""
    if image is None:
        raise InputError("it is None")
    pixels = checked_image(image)
    if pixels.dtype.kind not in "uif" or (
        pixels.dtype.kind == "f" and not np.isfinite(pixels).all()
    ):
        raise InputError("its pixels are not all numbers")
    return copy_as_rgb(pixels, bgr=bgr) if pixels.ndim == 3 else np.array(pixels, order="C")
