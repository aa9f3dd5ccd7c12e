"""Images named by lists, as Darknet's and Ultralytics' splits are, perhaps on another machine."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames
from boxwright.datasets.discovery.folders import Folder, ImageFile
from boxwright.datasets.discovery.image_search import ImageSearch, labels_apart
from boxwright.datasets.discovery.pairing import Pairing
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.formats.yolo_boxes import read_labelled_images
from boxwright.datasets.problems import Problem
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.storage.files import MB, read_text

MAX_LIST_BYTES = 500 * MB


def locate(written: str, bases: list[Path]) -> Path | None:
    """A path from a file: as written, from each base, or with its start left off.

    Lists outlive moves: `C:\\darknet\\data\\obj` is found as `obj` beside the list.
    """
    return next((path for path in _guesses(written, bases) if os.path.exists(path)), None)


def _guesses(written: str, bases: list[Path]) -> Iterator[Path]:
    path = Path(written.replace("\\", "/"))
    parts = path.parts[-16:]
    as_written = [base / path for base in bases]
    tails = [bases[0].joinpath(*parts[start:]) for start in range(1, len(parts) - 1)]
    # A last part alone proves little: a missing `valid/images` is not the `images` that is there.
    name = [bases[0] / path.name] if path.suffix and len(parts) > 1 else []
    # A copied dataset still names the original. Its own files are the ones that were asked for.
    names_the_original = path.is_absolute() and not path.is_relative_to(bases[0])
    if not names_the_original:
        guesses = as_written + tails + name
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        guesses = tails + as_written + name
    else:
        guesses = tails + name + as_written
    return (Path(os.path.abspath(guess)) for guess in guesses)


class SplitImages:
    """Gathers the images of each split. One that two splits name belongs to the first."""

    def __init__(self, root: Path, reading: Reading) -> None:
        self.problems: list[Problem] = []
        self._root = root
        self._reading = reading
        elsewhere = [reading.images_folder] if reading.images_folder else []
        self._search = ImageSearch(reading.listings, below=elsewhere)
        self._split_of: dict[str, str] = {}
        self._sources: set[Path] = set()

    def __len__(self) -> int:
        return len(self._split_of)

    def add(self, source: Path, split: str) -> None:
        """All images under a folder, or all that a list file names."""
        if source in self._sources:  # `val` the same as `train` is how one says "no validation".
            return
        self._sources.add(source)
        if source.is_dir():
            folders = self._reading.listings.walk(str(source))
            paths = [folder.join(name) for folder in folders for name in folder.images]
            paths = paths or self._images_of_labels_in(folders)
        else:
            paths = list(self._listed(source, split))
        for path in paths:
            first = self._split_of.setdefault(path, split)
            if first != split:
                message, cure = f"is in both {first} and {split}", "Remove it from one of them"
                self.problems.append(
                    Problem(path, None, "split-leak", "warning", message, cure, path)
                )

    def dataset(self, layout: str, names: ClassNames) -> Dataset:
        """The images with their labels."""
        listings = self._reading.listings
        pairing = Pairing(self._root, listings, self._apart)
        by_folder = defaultdict(list)
        for path in sorted(self._split_of):
            folder, name = os.path.split(path)
            by_folder[folder].append(name)
        files: list[ImageFile] = []
        for folder, listed in by_folder.items():
            # All of the folder is paired, so that the labels of unlisted images are no orphans.
            paired = pairing.pair(listings[folder], sorted({*listed, *listings[folder].images}))
            for file in paired:
                if file.path in self._split_of:
                    files.append(file._replace(split=self._split_of[file.path]))
            if unlisted := len(paired) - len(listed):
                message = f"holds {unlisted:,} image(s) that are not listed: not loaded"
                cure = "If they belong to this set, add them to a list"
                self.problems.append(
                    Problem(folder, None, "unlisted-images", "warning", message, cure)
                )
        pairing.report_orphans()
        dataset = read_labelled_images(self._root, layout, files, names, self._reading.progress)
        dataset.problems.extend(self.problems + pairing.problems)
        return dataset

    def _images_of_labels_in(self, folders: list[Folder]) -> list[str]:
        """The images that lie elsewhere, and whose labels are in these folders."""
        paths = {folder.path for folder in folders}
        return [image for image, label in self._apart.items() if os.path.dirname(label) in paths]

    @cached_property
    def _apart(self) -> dict[str, str]:
        folder = self._reading.images_folder
        return labels_apart(self._root, folder, self._reading.listings) if folder else {}

    def _listed(self, file: Path, split: str) -> Iterator[str]:
        """The images that a list names. A folder that has been located once is tried first."""
        bases = [file.parent, self._root, self._root.parent, Path.cwd()]
        folders: dict[str, str] = {}
        for line, text in enumerate(read_text(file, MAX_LIST_BYTES).splitlines(), 1):
            written = text.strip().strip('"').replace("\\", "/")
            if not written or written.startswith("#"):
                continue
            folder, _, name = written.rpartition("/")
            path = os.path.join(folders.get(folder, ""), name)
            if folder not in folders or not os.path.exists(path):
                found = locate(written, bases) or self._search.find(written, split)
                if found is None:
                    message = f"names {written[:200]}, which is not there"
                    cure = "Correct the path, or name the images' folder with --images"
                    self.problems.append(
                        Problem(str(file), line, "missing-image", "error", message, cure)
                    )
                    continue
                path = str(found)
                folders[folder] = os.path.dirname(path)
            yield path
