"""Finding the image of each label file, for formats that have one file per image."""

import os
from pathlib import Path

from boxwright.datasets.discovery.folders import Folder, Listings, stem
from boxwright.datasets.discovery.image_search import ImageSearch, place_of
from boxwright.datasets.discovery.pairing import IMAGE_FOLDERS, folded


class ImagesOfLabelFiles:
    """Finds the images of label files, and remembers which it has given out.

    Their common stem counts for more than the name inside the file, which is often stale.
    """

    def __init__(self, root: Path, images_folder: Path | None, listings: Listings) -> None:
        self._root = root
        self._images_folder = images_folder
        self._listings = listings
        self._search = ImageSearch(listings, below=[images_folder or root])
        self._nearby: dict[str, dict[str, str]] = {}
        self._claimed: set[str] = set()

    def find(self, file: str, written: str) -> str | None:
        """The image of a label file that names it as `written`, or None if it is not on disk."""
        folder, name = os.path.split(file)
        written = written.replace("\\", "/")
        written_name = written.rpartition("/")[2]
        if folder not in self._nearby:
            self._nearby[folder] = self._images_near(folder)
        nearby = self._nearby[folder]
        path = nearby.get(written_name) if stem(written_name) == stem(name) else None
        path = path or nearby.get(stem(name)) or self._farther(folder, name, written)
        if path:
            self._claimed.add(path)
        return path

    def unclaimed(self) -> list[str]:
        """The images near the label files that none of them was for."""
        folders = {os.path.dirname(path) for path in self._claimed}
        folders |= {os.path.dirname(p) for near in self._nearby.values() for p in near.values()}
        claimed_stems = {os.path.splitext(path)[0] for path in self._claimed}
        return sorted(
            folder.join(name)
            for folder in map(self._listings.__getitem__, folders)
            for name in folder.images
            if folder.join(stem(name)) not in claimed_stems
        )

    def _farther(self, folder: str, name: str, written: str) -> str | None:
        """For a file with no image of its stem nearby: the one that it names, or one elsewhere."""
        written_name = written.rpartition("/")[2]
        as_written = os.path.normpath(os.path.join(folder, written))
        if written and not self._images_folder and os.path.isfile(as_written):
            return as_written
        if path := self._nearby[folder].get(stem(written_name)):
            return path
        place = os.path.relpath(folder, self._root)
        suffix = os.path.splitext(written_name)[1] or ".jpg"
        path = self._search.find(f"{place}/{stem(name)}{suffix}")
        return path or self._search.find(f"{place}/{written_name}")

    def _images_near(self, folder: str) -> dict[str, str]:
        """The images that belong with a folder of labels, by name and by stem."""
        images: dict[str, str] = {}
        for place in reversed(self._places(folder)):
            for name in place.images:
                images[name] = place.join(name)
                images[stem(name)] = place.join(name)
        return images

    def _places(self, folder: str) -> list[Folder]:
        """The folder itself, and the `images` that mirrors it. The first goes first."""
        if self._images_folder:
            return self._with_subfolders(str(self._images_folder))
        parts = Path(folder).parts
        named = [at for at, part in enumerate(parts) if part.lower() == "annotations"]
        at = named[-1] if named else len(parts) - 1
        parent = self._listings[str(Path(*parts[:at] or parts))]
        places = [self._listings[folder]]
        for name in _image_folders_for(parts[at], parent):
            places += self._with_subfolders(os.path.join(parent.join(name), *parts[at + 1 :]))
        return places

    def _with_subfolders(self, path: str) -> list[Folder]:
        """Images are often sorted into a folder per class. That is safe while no stem repeats."""
        folders = self._listings.walk(path)
        stems = [stem(name) for folder in folders for name in folder.images]
        return folders if len(set(stems)) == len(stems) else folders[:1]


def _image_folders_for(label_folder: str, parent: Folder) -> list[str]:
    """Those beside a folder of labels: `val_images` for `val_labels`, or else plain `images`."""
    place = place_of(folded(label_folder))
    others = [name for name in parent.folders if name != label_folder]
    twins = [name for name in others if place and place_of(folded(name)) == place]
    return twins or [name for name in parent.folders if name.lower() in IMAGE_FOLDERS]
