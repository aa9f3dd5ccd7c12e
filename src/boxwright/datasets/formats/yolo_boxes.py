"""From the rows of YOLO label files to checked boxes in pixels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array, offsets_of, owners
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import MAX_CLASSES, ClassNames
from boxwright.datasets.discovery.folders import ImageFile
from boxwright.datasets.formats.yolo_lines import LabelRows
from boxwright.datasets.image_table import Images
from boxwright.datasets.problems import Problem, Severity
from boxwright.detections.batch import DetectionsBatch
from boxwright.detections.container import Detections
from boxwright.errors import FileError, NotFoundError
from boxwright.media.image_size import image_size
from boxwright.progress import Progress

# A box may hang over the edge, but one that is twice the image is in another unit.
_LARGEST_SHARE = 2


def read_labelled_images(
    root: Path, layout: str, files: Sequence[ImageFile], names: ClassNames, progress: Progress
) -> Dataset:
    """Read each image's size and its label file. What is unsound becomes a problem."""
    rows, records, ends = LabelRows(), [], [0]
    for path, label, clip, split in progress(files, "Reading labels", len(files)):
        try:
            size_wh = image_size(path)
        except (FileError, NotFoundError) as error:
            rows.problems.append(Problem.from_error(error, "unreadable-image", path))
            continue
        labelled = bool(label) and rows.read(label, path)
        records.append((path, label, clip, split, size_wh, labelled))
        ends.append(len(rows.lines))
    return checked_dataset(root, layout, Images.from_rows(records), np.array(ends), rows, names)


def checked_dataset(
    root: Path, layout: str, images: Images, offsets: Array, rows: LabelRows, names: ClassNames
) -> Dataset:
    """The sound rows as a dataset, in which image i has the rows `offsets[i]:offsets[i + 1]`."""
    rows.settle_seven_fields()
    values, lines = np.array(rows.values).reshape(-1, 5), np.array(rows.lines, np.int64)
    image_of = owners(offsets)
    confidence = _column(rows.confidence, len(lines), 1.0)
    problems = rows.problems

    def report(row: int, kind: str, severity: Severity, message: str, cure: str) -> None:
        label, image = images.label_path[image_of[row]], images.path[image_of[row]]
        problems.append(Problem(label, int(lines[row]), kind, severity, message, cure, image))

    sound, class_names = _sound_rows(values, confidence, rows, names, report)
    if 2 * len(rows.polygons) <= len(lines):
        message = "was read as a polygon, though most lines are boxes"
        cure = "Check that it is not two lines run together"
        for row in (row for row in rows.polygons if sound[row]):
            report(row, "odd-polygon", "warning", message, cure)

    class_id, centres, sizes = values[:, 0], values[:, 1:3], values[:, 3:]
    size_wh = images.size_wh[image_of[sound]]
    centre, half = centres[sound] * size_wh, sizes[sound] * size_wh / 2
    tracker_id = _column(rows.tracker_id, len(lines), -1)
    detections = Detections(
        np.hstack([centre - half, centre + half]),
        class_id[sound],
        None if confidence is None else confidence[sound],
        None if tracker_id is None else tracker_id[sound].clip(max=2**53).astype(np.int64),
    )
    labelled = images.labelled.copy()
    labelled[image_of[~sound]] = False
    batch = DetectionsBatch(detections, offsets_of(sound)[offsets])
    images = replace(images, labelled=labelled)
    shapes = None
    if rows.polygons:
        shapes = np.full(len(lines), None)
        for row, points in rows.polygons.items():
            if sound[row]:
                ring = np.reshape(points, (-1, 2)) * images.size_wh[image_of[row]]
                shapes[row] = [ring.ravel()]
        shapes = shapes[sound]
    return Dataset(root, layout, class_names, images, batch, lines[sound], problems, shapes)


def _sound_rows(
    values: Array,
    confidence: Array | None,
    rows: LabelRows,
    names: ClassNames,
    report: Callable[[int, str, Severity, str, str], None],
) -> tuple[Array, list[str]]:
    """Flags the rows that pass, and gives the class names. Each other row is reported once."""
    sound = np.ones(len(values), bool)

    def refuse(bad: Any, kind: str, message: Callable[[int], str], cure: str) -> None:
        for row in np.flatnonzero(bad & sound).tolist():
            report(row, kind, "error", message(row), cure)
        sound[bad] = False

    refuse(
        ~np.isfinite(values).all(axis=1),
        "bad-line",
        lambda _: "has a value that is NaN or infinite",
        "Correct or delete the line",
    )
    values[~sound] = 0
    class_id, sizes = values[:, 0], values[:, 3:]
    refuse(
        np.isin(np.arange(len(values)), list(rows.undecided)),
        "bad-line",
        lambda _: "has 7 fields: either a triangle, or a box with a confidence and a track id",
        "Repeat a triangle's last point, or remove the track id",
    )
    refuse(
        (class_id % 1 != 0) | (class_id < 0) | (class_id >= MAX_CLASSES),
        "bad-class",
        lambda row: f"class {class_id[row]:g} is not a whole number from 0 to {MAX_CLASSES - 1:,}",
        "Put the class id first on the line",
    )
    refuse(
        (sizes <= 0).any(axis=1),
        "bad-size",
        lambda row: f"the box is {sizes[row, 0]:g} wide and {sizes[row, 1]:g} high",
        "Draw it again with a size over 0, or delete the line",
    )
    refuse(
        (np.abs(values[:, 1:]) >= _LARGEST_SHARE).any(axis=1),
        "pixel-coordinates",
        lambda row: f"{' '.join(f'{v:g}' for v in values[row, 1:])} looks like pixels",
        "Divide x and width by the image's width, and y and height by its height",
    )
    if confidence is not None:
        refuse(
            (confidence < 0) | (confidence > 1),
            "bad-line",
            lambda row: f"ends in {confidence[row]:g}, which is not a confidence from 0 to 1",
            "Remove the extra column",
        )
    class_names = names.resolved(np.unique(class_id[sound]).astype(np.int64), rows.problems)
    refuse(
        ~np.isin(class_id, [i for i, name in enumerate(class_names) if name]),
        "bad-class",
        lambda row: f"class {class_id[row]:g} is not among the {names.describe()}",
        "Correct the id, counting from 0, or add the name",
    )
    return sound, class_names


def _column(by_row: dict[int, float], count: int, default: float) -> Array | None:
    if not by_row:
        return None
    column = np.full(count, default, np.float64)
    column[list(by_row)] = list(by_row.values())
    return column
