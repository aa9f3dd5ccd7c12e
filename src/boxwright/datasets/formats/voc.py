"""Pascal VOC: one XML file per image.

The devkit counts pixels from 1, but labelImg and CVAT do not, and nothing in a file says which.
Coordinates are therefore taken as they stand, unless the caller says `one_based`. What we write
counts from 1, as trainers expect, and each file says so.
"""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames
from boxwright.datasets.discovery.folders import SPLITS, Folder, stem
from boxwright.datasets.discovery.pairing import clip_of
from boxwright.datasets.formats.reading import (
    BadRecord,
    PixelBoxes,
    Reading,
    missing_images,
    number,
    real_size,
    stated_size,
)
from boxwright.datasets.formats.writing import Export
from boxwright.datasets.image_table import ImageRow, Images
from boxwright.datasets.problems import Problem
from boxwright.errors import FileError, InputError, NotFoundError
from boxwright.storage.files import MB, read_bytes, read_start, read_text

MAX_XML_BYTES = 10 * MB
MAX_XML_DEPTH = 32

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ONE_BASED = "Boxwright: pixels count from 1"
_FLAGS = ("difficult", "truncated")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def is_annotation_file(path: str) -> bool:
    """Whether an XML file is VOC's, and not a project's or another tool's."""
    return bool(
        re.search(rb"(?i)<(!DOCTYPE )?annotation\b|^$", read_start(path, 4096).replace(b"\0", b""))
    )


class _Object(NamedTuple):
    image: int
    name: str
    line: int
    xyxy: list[float]
    flags: dict[str, bool]


def read(root: Path, files: list[str], reading: Reading, *, whole_folder: bool = True) -> Dataset:
    """The given XML files. Ids follow a names file if there is one, and else the sorted names."""
    boxes, finder, splits = PixelBoxes(), _ImageFinder(reading), _splits(root, reading)
    rows, missing, found = list[ImageRow](), [], list[_Object]()
    for file in reading.progress(files, "Reading labels", len(files)):
        try:
            annotation, lines = _parsed(file)
            path, exists = finder.image_for(file, _text(annotation, "filename"))
            width, height = (
                number(_text(annotation, f"size/{side}") or 0, side) for side in ("width", "height")
            )
            stated = width, height
            size = real_size(path, stated, file, boxes.problems) if exists else stated_size(stated)
        except (FileError, NotFoundError) as error:
            boxes.problems.append(Problem.from_error(error, "unreadable-label", file))
            path, exists = finder.image_for(file, "")
            if exists and (size := real_size(path, (0, 0), file, boxes.problems)):
                rows.append((path, file, clip_of(os.path.dirname(path), root), "", size, False))
        except BadRecord as bad:
            boxes.refuse(bad, file, "")
        else:
            if size:
                missing += [path] * (not exists)
                found += _objects(annotation, lines, len(rows), file, boxes, reading.one_based)
                split = splits.get(stem(os.path.basename(file)), "")
                rows.append((path, file, clip_of(os.path.dirname(path), root), split, size, True))
    boxes.problems += missing_images(missing, len(rows), str(root))
    for path in finder.unclaimed() if whole_folder else ():
        if size := real_size(path, (0, 0), "", boxes.problems):
            rows.append((path, "", clip_of(os.path.dirname(path), root), "", size, False))

    top = reading.listings[str(root)]
    listed = reading.names or ClassNames.from_files([top.join(name) for name in top.names_files])
    names = listed.resolved(np.empty(0, int), boxes.problems) or sorted({o.name for o in found})
    ids = {name: class_id for class_id, name in reversed(list(enumerate(names)))}
    for image, name, line, xyxy, flags in found:
        try:
            if name not in ids:
                cause = f"class {name!r} is not among the {listed.describe()}"
                raise BadRecord("bad-class", cause, "Correct its spelling, or add the name")
            boxes.add(image, ids[name], xyxy, line, **flags)
        except BadRecord as bad:
            boxes.refuse(bad, rows[image][1], "", line or None)
            boxes.spoilt.add(image)
    return boxes.dataset(root, "voc", names, Images.from_rows(rows))


def _objects(
    annotation: Element, lines: list[int], image: int, file: str, boxes: PixelBoxes, one_based: bool
) -> Iterator[_Object]:
    one_based = one_based or _text(annotation, "source/annotation") == _ONE_BASED
    for element, line in zip(annotation.findall("object"), lines, strict=True):
        try:
            if not (name := _text(element, "name")):
                raise BadRecord("bad-class", "an object has no name", "Give it its class")
            x1, y1, x2, y2 = (
                number(_text(element, f"bndbox/{key}") or None, key) for key in _CORNERS
            )
        except BadRecord as bad:
            boxes.refuse(bad, file, "", line or None)
            boxes.spoilt.add(image)
        else:
            flags = {key: True for key in _FLAGS if _text(element, key).lower() in ("1", "true")}
            yield _Object(image, name, line, [x1 - one_based, y1 - one_based, x2, y2], flags)


class _ImageFinder:
    """Finds an XML file's image by their common stem, and only then by the often stale name."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._by_stem: dict[str, dict[str, str]] = {}
        self._claimed: set[str] = set()

    def image_for(self, file: str, filename: str) -> tuple[str, bool]:
        folder, name = os.path.split(file)
        if folder not in self._by_stem:
            places = self._places(folder)
            self._by_stem[folder] = {
                stem(image): f.join(image) for f in places[::-1] for image in f.images
            }
        filename = filename.replace("\\", "/").rpartition("/")[2]
        path = self._by_stem[folder].get(stem(name)) or self._by_stem[folder].get(stem(filename))
        if path is None:
            return os.path.join(
                os.path.dirname(folder), "JPEGImages", filename or f"{stem(name)}.jpg"
            ), False
        self._claimed.add(path)
        return path, True

    def unclaimed(self) -> list[str]:
        return sorted(
            {path for paths in self._by_stem.values() for path in paths.values()} - self._claimed
        )

    def _places(self, folder: str) -> list[Folder]:
        listings, parts = self._reading.listings, Path(folder).parts
        if self._reading.images_folder:
            return self._with_subfolders(str(self._reading.images_folder))
        at = max(
            (i for i, part in enumerate(parts) if part.lower() == "annotations"),
            default=len(parts) - 1,
        )
        parent = listings[str(Path(*parts[:at] or parts))]
        mirrors = [name for name in parent.folders if name.lower() in ("jpegimages", "images")]
        mirrored = (os.path.join(parent.join(name), *parts[at + 1 :]) for name in mirrors)
        return [listings[folder], *(f for path in mirrored for f in self._with_subfolders(path))]

    def _with_subfolders(self, path: str) -> list[Folder]:
        """Images are often sorted into a folder per class. That is safe while no stem repeats."""
        folders = self._reading.listings.walk(path)
        stems = [stem(name) for folder in folders for name in folder.images]
        return folders if len(set(stems)) == len(stems) else folders[:1]


def _parsed(file: str) -> tuple[Element, list[int]]:
    """The root element with lower-case tags, and the line of each object (0 if that is unclear)."""
    content, depth = read_bytes(file, MAX_XML_BYTES), 0
    try:
        for event, element in iterparse(io.BytesIO(content.lstrip()), ("start", "end")):
            depth += 1 if event == "start" else -1
            element.tag = element.tag.rpartition("}")[2].lower()
            if depth > MAX_XML_DEPTH:
                raise FileError(
                    file, f"is nested more than {MAX_XML_DEPTH} levels deep", "Check the file"
                )
    except DefusedXmlException:
        raise FileError(
            file, "defines XML entities, which are never expanded", "Remove its DOCTYPE"
        ) from None
    except FileError:
        raise
    except (ParseError, LookupError, ValueError) as error:
        line = getattr(error, "position", (None,))[0]
        raise FileError(
            file, f"is not valid XML ({error})", "Correct it, and save it as UTF-8", line
        ) from None
    count = len(element.findall("object"))
    if element.tag != "annotation" or element.find("*/object") is not None:
        raise FileError(
            file,
            "is not an <annotation> with its <object>s directly inside",
            "Export it as Pascal VOC",
        )
    lines = [
        n
        for n, text in enumerate(content.splitlines(), 1)
        for _ in re.findall(rb"(?i)<object\b", text)
    ]
    return element, lines if len(lines) == count else [0] * count


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _splits(root: Path, reading: Reading) -> dict[str, str]:
    """Each stem's split, from `ImageSets/Main`."""
    folder = reading.listings[str(root / "ImageSets" / "Main")]
    return {
        line.strip(): SPLITS[key]
        for key in reversed(SPLITS)
        if key in folder.texts
        for line in read_text(folder.join(folder.texts[key]), 100 * MB).splitlines()
    }


def write(export: Export) -> None:
    """Coordinates keep their decimals, as in CVAT's files."""
    dataset, images = export.dataset, export.dataset.images
    names = list(dataset.classes.values())
    if len(set(names)) < len(names) or any(
        _NOT_IN_XML.search(n) or n != " ".join(n.splitlines()).strip() for n in names
    ):
        raise InputError(
            "VOC goes by class name, and these repeat or hold control characters: rename them"
        )
    export.lose_columns(*_FLAGS)
    lists: dict[str, list[str]] = {}
    for image, name in enumerate(export.track(export.stems)):
        path = export.place_image(image, Path("JPEGImages", name), required=False)
        export.write(Path("Annotations", f"{name}.xml"), _xml(dataset, image, path.name))
        lists.setdefault(images.split[image] or "default", []).append(f"{name}\n")
    for split, lines in lists.items():
        export.write(Path("ImageSets", "Main", f"{split}.txt"), "".join(lines))
    export.write_names("classes.names")


def _xml(dataset: Dataset, image: int, filename: str) -> str:
    def add(parent: Element, **children: object) -> None:
        for tag, value in children.items():
            SubElement(parent, tag).text = str(value)

    annotation, found = Element("annotation"), dataset.batch.detections
    add(annotation, folder="JPEGImages", filename=filename)
    add(SubElement(annotation, "source"), annotation=_ONE_BASED)
    width, height = dataset.images.size_wh[image]
    add(SubElement(annotation, "size"), width=width, height=height, depth=3)
    for row in range(*dataset.batch.offsets[image : image + 2]):
        element = SubElement(annotation, "object")
        add(element, name=dataset.class_names[dataset.class_id[row]])
        add(element, **{key: int(key in found.data and found.data[key][row]) for key in _FLAGS})
        corners = (
            f"{value:.3f}".rstrip("0").rstrip(".")
            for value in found.xyxy[row].round(3) + np.array([1, 1, 0, 0])
        )
        add(SubElement(element, "bndbox"), **dict(zip(_CORNERS, corners, strict=True)))
    indent(annotation)
    return tostring(annotation, "unicode") + "\n"
