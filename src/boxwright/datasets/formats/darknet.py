"""Darknet's training layout: a `.data` file, lists of images, and each label beside its image."""

import os
from pathlib import Path

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames
from boxwright.datasets.discovery.folders import SPLITS, Folder, stem
from boxwright.datasets.discovery.image_lists import SplitImages, locate
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.formats.writing import Export
from boxwright.datasets.formats.yolo_text import label_texts
from boxwright.datasets.problems import Problem
from boxwright.errors import FileError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.storage.files import MB, read_start, read_text

# The keys of a `.data` file that may name a text file.
_DARKNET_KEYS = ("train", "valid", "test", "names", "labels", "map", "difficult")


def lists_in(folder: Folder) -> list[Path]:
    """`train.txt` and its like, unless they are the labels of images so named."""
    images = {stem(name) for name in folder.images}
    keys = [key for key in folder.texts if key.lower() in SPLITS and key not in images]
    keys = [key for key in keys if _names_images(folder.join(folder.texts[key]))]
    keys.sort(key=lambda key: list(SPLITS).index(key.lower()))
    return [Path(folder.join(folder.texts[key])) for key in keys]


def _names_images(file: str) -> bool:
    start = read_start(file, 4096).lower().replace(b"\0", b"")
    return any(suffix.encode() in start for suffix in IMAGE_SUFFIXES)


def read_lists(lists: list[Path], reading: Reading) -> Dataset:
    """The images that list files name, with the class names found beside the lists."""
    root = lists[0].parent
    images = SplitImages(root, reading)
    for file in lists:
        images.add(file, SPLITS.get(file.stem.lower(), ""))
    return _dataset(lists[0], images, reading.names or _names_in(root, reading))


def read_data(file: Path, reading: Reading) -> Dataset:
    """What a `.data` file points at."""
    data = _DataFile(file)
    images = SplitImages(file.parent, reading)
    for key, split in SPLITS.items():
        if listed := data.path_of(key):
            images.add(listed, split)
    names = reading.names
    if names is None:
        found = data.path_of("names")
        names = ClassNames.from_files([str(found)]) if found else _names_in(file.parent, reading)
    data.check_keys()
    data.check_class_count(names)
    images.problems.extend(data.problems)
    return _dataset(file, images, names)


class _DataFile:
    """The `key = value` lines of a `.data` file. Of a repeated key, the first counts."""

    def __init__(self, file: Path) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._values: dict[str, str] = {}
        self._lines: dict[str, int] = {}
        for line, text in enumerate(read_text(file, MB).splitlines(), 1):
            key, _, value = text.partition("=")
            key = key.strip().lower()
            if value.strip() and not key.startswith(("#", ";")) and key not in self._values:
                self._values[key] = value.strip()
                self._lines[key] = line

    def path_of(self, key: str) -> Path | None:
        """The file that a key names, if the key is given and the file is there."""
        if key not in self._values:
            return None
        folder = self._file.parent
        found = locate(self._values[key], [folder, folder.parent, Path.cwd()])
        if found is None:
            message = f"{key} is {self._values[key]}, which is not there"
            self._warn(key, "missing-file", message, "Correct the path")
        return found

    def check_keys(self) -> None:
        """Warn of lists of images under keys that Darknet does not know."""
        for key, value in self._values.items():
            if key in _DARKNET_KEYS:
                continue
            if key in SPLITS and "valid" not in self._values:
                message = f"has `{key}`, which was loaded, but which Darknet ignores"
                self._warn(key, "unknown-key", message, "Write it as `valid`")
            elif key not in SPLITS and value.lower().endswith(".txt"):
                message = f"has the unknown key `{key[:30]}`, so {value[:200]} was not loaded"
                self._warn(key, "unknown-key", message, "Name it `train`, `valid` or `test`")

    def check_class_count(self, names: ClassNames) -> None:
        """Warn if `classes` is not the number of names."""
        stated = self._values.get("classes")
        if stated and names.names and stated.split()[0] != str(len(names.names)):
            message = f"says classes = {stated}, but there are {names.describe()}"
            self._warn("classes", "names", message, "Make them agree")

    def _warn(self, key: str, kind: str, message: str, cure: str) -> None:
        line = self._lines[key]
        self.problems.append(Problem(str(self._file), line, kind, "warning", message, cure))


def _names_in(root: Path, reading: Reading) -> ClassNames:
    return ClassNames.in_folders(reading.listings.walk(str(root)))


def _dataset(source: Path, images: SplitImages, names: ClassNames) -> Dataset:
    if not images:
        detail = f" ({images.problems[0].message})" if images.problems else ""
        raise FileError(source, f"leads to no images{detail}", "Correct the paths in it")
    return images.dataset("darknet", names)


def write(export: Export) -> None:
    """Paths are absolute, since Darknet reads relative ones from wherever it is started."""
    texts, home = label_texts(export, polygons=False), export.destination
    lists: dict[str, list[str]] = {"train": []}
    for image, (name, split) in enumerate(
        export.track(zip(export.stems, export.splits, strict=True))
    ):
        path = export.place_image(image, Path("obj", name))
        export.write(Path("obj", f"{name}.txt"), texts[image])
        lists.setdefault("valid" if split == "val" else split, []).append(f"{home / path}\n")
    for key, lines in lists.items():
        export.write(f"{key}.txt", "".join(lines))
    export.write_names("obj.names")
    (export.folder / "backup").mkdir()
    options = {
        "classes": len(export.dataset.class_names),
        "valid": home / "train.txt",
        **{key: home / f"{key}.txt" for key in lists},
        "names": home / "obj.names",
        "backup": home / "backup",
    }
    export.write("obj.data", "".join(f"{key} = {value}\n" for key, value in options.items()))

    if any(character.isspace() for character in os.fspath(home)):
        export.notes.append(
            "Darknet deletes the spaces in obj.data's paths: use a folder without any."
        )
