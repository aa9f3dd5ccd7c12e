"""Finding images that are not where their labels say, as after a move from another machine."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from boxwright.datasets.discovery.folders import SPLITS, Folder, Listings, is_masks_folder, stem
from boxwright.datasets.discovery.pairing import folded
from boxwright.errors import FileError

# Words in folder names that say what kind of file is inside, and not whose it is.
_KINDS_OF_FILE = re.compile(r"(jpeg)?images?|imgs?|labels?|annotations?|anns?|xmls?|jsons?|default")
# Label Studio puts this before the name of each uploaded file.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class _Candidate(NamedTuple):
    path: str
    suffix: str
    place: tuple[str, ...]


class ImageSearch:
    """Looks images up by name, at any depth `below` some folders and directly `within` others.

    The folders in a written path choose among images of one name. They also rule an image out:
    `cam_b/001.jpg` is never `cam_a/001.jpg`. Nothing is listed until the first search.
    """

    def __init__(
        self, listings: Listings, *, below: Sequence[Path] = (), within: Sequence[Path] = ()
    ) -> None:
        self._listings = listings
        self._below = below
        self._within = within

    def find(self, written: str, split: str = "") -> str | None:
        """The one image that fits a written path best, if any. It is not of another `split`."""
        return self._best(written, split)[0]

    def find_all(self, written: Sequence[str], split: str = "") -> list[str | None]:
        """As `find`, but an image that several paths lead to goes to the best, or to none."""
        if not self._by_stem:
            return [None] * len(written)
        results = {name: self._best(name, split) for name in written}
        best_fit: dict[str | None, tuple[int, ...]] = {}
        for path, fit in results.values():
            best_fit[path] = max(fit, best_fit.get(path, ()))
        claims = Counter(results.values())
        return [
            path if fit == best_fit[path] and claims[path, fit] == 1 else None
            for path, fit in map(results.__getitem__, written)
        ]

    def _best(self, written: str, split: str) -> tuple[str | None, tuple[int, ...]]:
        """The image, and how well it fits, where more is better."""
        folder, _, name = folded(written).replace("\\", "/").rpartition("/")
        wanted = place_of(folder)
        fits: dict[str, tuple[int, ...]] = {}
        for path, suffix, place in self._named(name):
            shared = min(len(wanted), len(place))
            if shared and wanted[-shared:] != place[-shared:]:
                continue
            splits = {SPLITS[word] for word in place if word in SPLITS}
            if split and splits and split not in splits:
                continue
            fit = (place == wanted, shared, split in splits, name.endswith(suffix))
            fits[path] = max(fit, fits.get(path, ()))
        best = max(fits.values(), default=())
        winners = [path for path, fit in fits.items() if fit == best]
        return (winners[0], best) if len(winners) == 1 else (None, ())

    def _named(self, name: str) -> list[_Candidate]:
        """The images with that stem, or else with the stem that it had before an upload."""
        before_upload = _UPLOAD_PREFIX.sub("", unquote(name))
        for key in (stem(name), name, stem(unquote(name)), stem(before_upload)):
            if key in self._by_stem:
                return self._by_stem[key]
        return []

    @cached_property
    def _by_stem(self) -> dict[str, list[_Candidate]]:
        by_stem = defaultdict(list)
        for top in (*self._below, *self._within):
            for folder in self._folders_of(top):
                relative = Path(folder.path).relative_to(top)
                if any(map(is_masks_folder, relative.parts)):
                    continue
                place = place_of(folded(relative.as_posix()))
                for name in folder.images:
                    key, suffix = os.path.splitext(folded(name))
                    by_stem[key].append(_Candidate(folder.join(name), suffix, place))
        return dict(by_stem)

    def _folders_of(self, top: Path) -> list[Folder]:
        try:
            if top in self._below:
                return self._listings.walk(str(top))
            return [self._listings[str(top)]]
        except FileError:  # The images are then reported as missing.
            return []


@lru_cache(maxsize=1024)
def place_of(folder: str) -> tuple[str, ...]:
    """The words that tell a folder from others: `val_images` and `val_labels` are one place."""
    words = re.findall(r"[^\W_]+", folder)
    return tuple(SPLITS.get(word, word) for word in words if not _KINDS_OF_FILE.fullmatch(word))


def labels_apart(root: Path, images_folder: Path, listings: Listings) -> dict[str, str]:
    """For YOLO labels under `root` whose images lie elsewhere: each image's label file."""
    labels = [
        folder.join(name) for folder in listings.walk(str(root)) for name in folder.texts.values()
    ]
    search = ImageSearch(listings, below=[images_folder])
    images = search.find_all([os.path.relpath(label, root) for label in labels])
    return {image: label for image, label in zip(images, labels, strict=True) if image}
