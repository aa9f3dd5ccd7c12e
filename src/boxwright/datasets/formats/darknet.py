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
    options: dict[str, tuple[str, int]] = {}
    for line, text in enumerate(read_text(file, MB).splitlines(), 1):
        key, _, value = text.partition("=")
        if value.strip() and not key.lstrip().startswith(("#", ";")):
            options.setdefault(key.strip().lower(), (value.strip(), line))
    images = SplitImages(file.parent, reading)
    bases = [file.parent, file.parent.parent, Path.cwd()]

    def find(key: str) -> Path | None:
        found = locate(options[key][0], bases) if key in options else None
        if key in options and found is None:
            message, line = f"{key} is {options[key][0]}, which is not there", options[key][1]
            images.problems.append(
                Problem(str(file), line, "missing-file", "warning", message, "Correct the path")
            )
        return found

    for key, split in SPLITS.items():
        if listed := find(key):
            images.add(listed, split)
    for key, (value, line) in options.items():
        if key in SPLITS and key not in _DARKNET_KEYS and "valid" not in options:
            message = f"has `{key}`, which was loaded, but which Darknet ignores"
            cure = "Write it as `valid`"
        elif key not in (*SPLITS, *_DARKNET_KEYS) and value.lower().endswith(".txt"):
            message = f"has the unknown key `{key[:30]}`, so {value[:200]} was not loaded"
            cure = "Name it `train`, `valid` or `test`"
        else:
            continue
        images.problems.append(Problem(str(file), line, "unknown-key", "warning", message, cure))
    names = reading.names
    if names is None:
        found = find("names")
        names = ClassNames.from_files([str(found)]) if found else _names_in(file.parent, reading)
    stated, at = options.get("classes", ("", 0))
    if stated and names.names and stated.split()[0] != str(len(names.names)):
        message = f"says classes = {stated}, but there are {names.describe()}"
        images.problems.append(
            Problem(str(file), at, "names", "warning", message, "Make them agree")
        )
    return _dataset(file, images, names)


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
