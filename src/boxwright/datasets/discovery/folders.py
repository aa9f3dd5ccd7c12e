"""Listing what a project's folders hold."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from boxwright.datasets.discovery.class_names import is_names_file
from boxwright.errors import FileError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.storage.files import PICTURES_MARKER

MAX_DEPTH = 16
# In every dataset that we write. It holds the clips, which flat folders cannot.
MANIFEST = "boxwright-export.json"
SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}

_SUFFIXES = frozenset(suffix[1:] for suffix in IMAGE_SUFFIXES)
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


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


class Listings:
    """Folders by path, each read from disk once. Hidden files and system litter are left out."""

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
            if real in seen or (depth and self[path].is_our_output):
                continue
            if depth > MAX_DEPTH:
                cause = f"lies more than {MAX_DEPTH} folders deep"
                raise FileError(path, cause, "Pass the project's own folder")
            seen.add(real)
            found.append(self[path])
            pending += [(self[path].join(name), depth + 1) for name in self[path].folders[::-1]]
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
        if name[0] == "." or name in _LITTER:
            folder.is_our_output |= name == PICTURES_MARKER
        elif name == MANIFEST:
            folder.is_our_output = folder.is_export = True
        elif is_folder:
            folder.folders.append(name)
        elif suffix in _SUFFIXES:
            folder.images.append(name)
        elif is_names_file(name):
            folder.names_files.append(name)
        elif suffix == "txt":
            folder.texts[before] = name
        else:
            folder.others.append(name)
    return folder
