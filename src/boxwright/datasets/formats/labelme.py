"""LabelMe and X-AnyLabeling: one JSON file per image, with a list of shapes."""

import os
import re
from pathlib import Path
from typing import Any

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames
from boxwright.datasets.discovery.folders import Folder, is_masks_folder, stem
from boxwright.datasets.discovery.label_file_images import ImagesOfLabelFiles
from boxwright.datasets.discovery.pairing import clip_of
from boxwright.datasets.formats.embedded_images import MAX_LABELME_BYTES, from_base64
from boxwright.datasets.formats.labelme_shapes import NOT_CLASSES, add_shapes
from boxwright.datasets.formats.named_boxes import NamedBoxes
from boxwright.datasets.formats.reading import (
    BadRecord,
    Reading,
    missing_images,
    number,
    real_size,
    stated_size,
)
from boxwright.datasets.problems import Problem
from boxwright.errors import FileError, NotFoundError
from boxwright.media.images import decode_image
from boxwright.storage.files import read_json, read_start

_OWN_KEYS = re.compile(rb'"shapes"\s*:\s*\[|"image(Path|Data)"\s*:')
# The folders in which LabelMe's converters draw the labels.
_OWN_OUTPUT = re.compile(r"(?i)_json$|visuali[sz]ation$")


def is_annotation_file(path: str) -> bool:
    """Whether a JSON file starts as LabelMe's do."""
    return bool(_OWN_KEYS.search(read_start(path, 16384).replace(b"\0", b"")))


def files_in(folders: list[Folder]) -> list[str]:
    """LabelMe's files, with any others named after an image: those may be damaged ones."""
    candidates = [path for folder in folders for path in folder.with_suffix(".json")]
    if not any(map(is_annotation_file, candidates)):
        return []
    image_stems = {stem(name) for folder in folders for name in folder.images}
    return [
        path
        for path in candidates
        if stem(os.path.basename(path)) in image_stems or is_annotation_file(path)
    ]


def read(root: Path, files: list[str], reading: Reading, *, whole_folder: bool = True) -> Dataset:
    """Read the given files. With `whole_folder`, images without a file load as unlabelled."""
    reader = _Reader(root, reading)
    for file in reading.progress(files, "Reading labels", len(files)):
        reader.add_file(file)
    gathered = reader.gathered
    if whole_folder:
        for path in sorted({*reader.images.unclaimed(), *_untouched_images(root, reader, reading)}):
            gathered.add_unlabelled(path, reader.clip_of(path))
    gathered.problems.extend(missing_images(reader.missing, len(gathered.rows), str(root)))
    if reader.embedded:
        message = (
            f"has {len(reader.embedded):,} image(s) only inside their label files, "
            f"such as {Path(reader.embedded[0]).name}"
        )
        cure = "To draw them or run a model, write them out with `boxwright convert`"
        gathered.problems.append(
            Problem(str(root), None, "embedded-image", "warning", message, cure)
        )
    return gathered.dataset(root, "labelme", reading.names or _listed_names(root, files, reading))


def _untouched_images(root: Path, reader: "_Reader", reading: Reading) -> list[str]:
    """The images of folders in which nobody has labelled anything yet."""
    begun = {os.path.dirname(row[0]) for row in reader.gathered.rows}
    paths: list[str] = []
    for folder in reading.listings.walk(str(reading.images_folder or root)):
        names = Path(os.path.relpath(folder.path, reading.images_folder or root)).parts
        is_derived = any(is_masks_folder(name) or _OWN_OUTPUT.search(name) for name in names)
        if folder.path not in begun and not is_derived:
            paths += map(folder.join, folder.images)
    return paths


def _listed_names(root: Path, files: list[str], reading: Reading) -> ClassNames:
    """The names files at the top or among the labels, without LabelMe's two special names."""
    paths = sorted({str(root), *map(os.path.dirname, files)})
    listed = ClassNames.in_folders([reading.listings[path] for path in paths])
    if NOT_CLASSES.isdisjoint(listed.names):
        return listed
    return ClassNames([name for name in listed.names if name not in NOT_CLASSES], listed.file)


class _Reader:
    """Adds one file after another to `gathered`, and notes the images that are not on disk."""

    def __init__(self, root: Path, reading: Reading) -> None:
        self.gathered = NamedBoxes()
        self.images = ImagesOfLabelFiles(root, reading.images_folder, reading.listings)
        self.missing: list[str] = []
        self.embedded: list[str] = []
        self._root = root
        self._clips: dict[str, str] = {}

    def clip_of(self, image: str) -> str:
        folder = os.path.dirname(image)
        if folder not in self._clips:
            self._clips[folder] = clip_of(folder, self._root)
        return self._clips[folder]

    def add_file(self, file: str) -> None:
        try:
            content = _content_of(file)
            path, size_wh = self._image_of(file, content)
        except (FileError, NotFoundError) as error:
            self.gathered.problems.append(Problem.from_error(error, "unreadable-label", file))
            self._add_image_of_unsound(file)
            return
        except BadRecord as bad:
            self.gathered.boxes.refuse(bad, file, "")
            self._add_image_of_unsound(file)
            return
        if size_wh is None:
            return
        image = self.gathered.add_image((path, file, self.clip_of(path), "", size_wh, True))
        add_shapes(self.gathered, image, content["shapes"])
        flags = content.get("flags")
        if not content["shapes"] and isinstance(flags, dict):
            self.gathered.doubt_tags(image, [name for name, is_set in flags.items() if is_set])

    def _add_image_of_unsound(self, file: str) -> None:
        if path := self.images.find(file, ""):
            self.gathered.add_unlabelled(path, self.clip_of(path), file)

    def _image_of(self, file: str, content: dict[str, Any]) -> tuple[str, tuple[int, int] | None]:
        """The image's path and size. The size is None if the image is there but unreadable."""
        written = str(content.get("imagePath") or "").replace("\\", "/")
        stated = (
            number(content.get("imageWidth") or 0, "imageWidth"),
            number(content.get("imageHeight") or 0, "imageHeight"),
        )
        if path := self.images.find(file, written):
            return path, real_size(path, stated, file, self.gathered.problems)

        path = os.path.splitext(file)[0] + (os.path.splitext(written)[1] or ".png")
        if content.get("imageData"):
            height, width = decode_image(from_base64(content["imageData"], file), file).shape[:2]
            self.embedded.append(path)
            return path, (width, height)
        size_wh = stated_size(stated)
        self.missing.append(path)
        return path, size_wh


def _content_of(file: str) -> dict[str, Any]:
    content = read_json(file, MAX_LABELME_BYTES)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise FileError(file, "has no list of `shapes`", "Save it again from LabelMe")
    return content
