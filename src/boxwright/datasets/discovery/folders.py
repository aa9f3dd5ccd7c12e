"""Listing what a project's folders hold."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from boxwright.errors import FileError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.storage.files import PICTURES_MARKER

MAX_DEPTH = 16
# In every dataset that we write. It holds the clips, which flat folders cannot.
MANIFEST = "boxwright-export.json"
SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}

_SUFFIXES = frozenset(suffix[1:] for suffix in IMAGE_SUFFIXES)
_NAMES_FILES = ("classes.txt", "names.txt", "labels.txt", "_darknet.labels")
_SYSTEM_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
# DarkMark keeps resized and tiled copies of a project's images and labels here.
_DARKMARK_CACHE = "darkmark_image_cache"
_DARKNET_PICTURE = re.compile(r"chart(_.+)?\.png|predictions\.(jpg|png)")
_DARKNET_CHART = re.compile(r"chart(_yolo.*)?\.png")
_MASKS_FOLDER = re.compile(r"(?i)masks?|ground[ _-]?truth|gt|segmentation(class|object|s)?")


class ImageFile(NamedTuple):
    """An image and its label file, which is "" if it has none."""

    path: str
    label: str
    clip: str
    split: str = ""


@dataclass
class Folder:
    """The names in one folder, sorted, by kind. `texts` maps each `.txt` file's stem to it."""

    path: str
    images: list[str] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    names_files: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    is_our_output: bool = False
    is_export: bool = False

    def join(self, name: str) -> str:
        """The path of something in this folder."""
        return f"{self.path}{os.sep}{name}"

    def with_suffix(self, *suffixes: str) -> list[str]:
        """The paths of the `others` that end in one of the suffixes."""
        return [self.join(name) for name in self.others if name.lower().endswith(suffixes)]


def stem(name: str) -> str:
    """A file name without its suffix."""
    return name.rpartition(".")[0] or name


def is_masks_folder(name: str) -> bool:
    """Whether a folder of this name holds mask images."""
    return bool(_MASKS_FOLDER.fullmatch(name))


def refuse_drawn_pictures(path: Path) -> None:
    """Raise if `path` is among pictures that Boxwright drew, which must not be labelled."""
    real = path.resolve()
    if any(os.path.exists(folder / PICTURES_MARKER) for folder in (real, *real.parents)):
        cause = "has Boxwright's own boxes drawn in, and a model trained on it would learn those"
        raise FileError(path, cause, "Pass the original images")


class Listings:
    """Folders by path, each read from disk once.

    Hidden files, system litter, and the pictures and copies that trainers make are left out.
    """

    def __init__(self) -> None:
        self._folders: dict[str, Folder] = {}

    def __getitem__(self, path: str) -> Folder:
        if path not in self._folders:
            self._folders[path] = _list(path)
        return self._folders[path]

    def walk(self, root: str) -> list[Folder]:
        """`root` and all under it, parents first. Links are followed, but not in circles."""
        found: list[Folder] = []
        seen: set[str] = set()
        pending = [(root, 0)]
        while pending:
            path, depth = pending.pop()
            real = os.path.realpath(path)
            if real in seen or (path != root and self[path].is_our_output):
                continue
            if depth > MAX_DEPTH:
                cause = f"lies more than {MAX_DEPTH} folders deep"
                raise FileError(path, cause, "Pass the project's own folder")
            seen.add(real)
            found.append(self[path])
            for name in reversed(self[path].folders):
                pending.append((self[path].join(name), depth + 1))
        return found


def _list(path: str) -> Folder:
    folder = Folder(path)
    try:
        with os.scandir(path) as entries:
            listed = sorted((entry.name, entry.is_dir()) for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return folder
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}", "Check the folder") from error
    for name, is_folder in listed:
        before, _, suffix = name.rpartition(".")
        suffix = suffix.lower()
        if name[0] == "." or name in _SYSTEM_LITTER or name == _DARKMARK_CACHE:
            if name == PICTURES_MARKER:
                folder.is_our_output = True
        elif name == MANIFEST:
            folder.is_our_output = True
            folder.is_export = True
        elif is_folder:
            folder.folders.append(name)
        elif suffix in _SUFFIXES:
            folder.images.append(name)
        elif suffix == "names" or name.lower() in _NAMES_FILES:
            folder.names_files.append(name)
        elif suffix == "txt":
            folder.texts[before] = name
        else:
            folder.others.append(name)
    if drawn := _drawn_by_a_trainer(folder):
        folder.images = [name for name in folder.images if name not in drawn]
    return folder


def _drawn_by_a_trainer(folder: Folder) -> set[str]:
    """The charts and previews in a folder. Only the files around them tell them from parts."""
    is_an_ultralytics_run = "args.yaml" in folder.others and "weights" in folder.folders
    if is_an_ultralytics_run:
        return set(folder.images)
    if folder.with_suffix(".cfg", ".data", ".weights"):
        pattern = _DARKNET_PICTURE
    elif folder.names_files or folder.texts or (folder.folders and len(folder.images) <= 2):
        pattern = _DARKNET_CHART
    else:
        return set()
    return {
        name for name in filter(pattern.fullmatch, folder.images) if stem(name) not in folder.texts
    }
