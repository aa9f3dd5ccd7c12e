"""Noticing predictions that were read in another way than they were meant.

A wrong reading looks like a poor model. It shows itself when another reading of the same numbers
fits the labels far better.
"""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats.yolo_lines import MAX_LABEL_BYTES, BadLine, split_fields
from boxwright.datasets.predictions.columns import Columns
from boxwright.datasets.problems import Problem, Severity
from boxwright.errors import FileError, NotFoundError
from boxwright.storage.files import read_text

YOLO_COLUMNS = Columns.parse("class cx cy w h confidence")
# So many boxes do not fit another reading by chance.
CONVINCING_BOXES = 5

_IMAGES_SAMPLED = 40
_BOXES_SAMPLED = 100
_SAME_OBJECT_IOU = 0.5
_FAR_BETTER = 3
# Once so many labels have their own class predicted, a shift is not worth looking for.
_AGREEING_LABELS = 20
# A box that passes the edge by this share of the image is not just rounded.
_FAR_OUTSIDE = 0.05
_USUAL_COLUMNS = [
    Columns.parse(f"{order.format(box)} {unit}")
    for unit in ("", "pixels")
    for order in ("class {} confidence", "class confidence {}", "{} confidence class", "class {}")
    for box in ("cx cy w h", "x1 y1 x2 y2", "x1 y1 w h")
]


class _SampledFile(NamedTuple):
    lines: list[list[str]]
    size_wh: tuple[int, int]
    true_boxes: Array


class _Fit(NamedTuple):
    """How many labels a reading finds, and how many of its boxes make no sense."""

    found: int
    senseless: int


def misread_columns(
    source: Path, files: dict[int, str], truth: Dataset, columns: Columns | None
) -> list[Problem]:
    """Report it if other columns fit far better. `files` has each image's text file."""
    sample = _sampled_files(files, truth)
    lines = sum(len(file.lines) for file in sample)
    if columns is None:
        lengths = {len(fields) for file in sample for fields in file.lines}
        used = YOLO_COLUMNS if 6 in lengths else Columns(YOLO_COLUMNS.order[:5])
        if not lengths & {5, 6}:
            return []
    else:
        used = columns
    fit = _fit(used, sample)
    labels = sum(len(file.true_boxes) for file in sample)
    finds_enough = labels > 0 and fit.found * _FAR_BETTER > labels
    if not lines or finds_enough or not (labels or fit.senseless):
        return []

    fits = {other: _fit(other, sample) for other in _USUAL_COLUMNS}
    best = max(fits, key=lambda other: (fits[other].found, -fits[other].senseless))
    severity: Severity = "warning"
    if fits[best].found and fits[best].found >= _FAR_BETTER * fit.found:
        evidence = f"finds {fit.found} of {labels} sampled labels, and {str(best)!r} finds "
        evidence += str(fits[best].found)
        if columns is None and fits[best].found >= CONVINCING_BOXES:
            severity = "error"
    elif fit.senseless >= max(lines / 5, 2) and not fits[best].senseless:
        evidence = f"makes no sense of {fit.senseless} of {lines} sampled lines, unlike "
        evidence += repr(str(best))
    else:
        return []
    message = f"was read as {str(used)!r}, which {evidence}"
    cure = f"State the columns, as in --columns {str(best)!r}"
    return [Problem(str(source), None, "implausible-columns", severity, message, cure)]


def _sampled_files(files: dict[int, str], truth: Dataset) -> list[_SampledFile]:
    counts = truth.batch.counts
    images = [image for image in files if counts[image]] or list(files)
    sample = []
    for image in images[:: len(images) // _IMAGES_SAMPLED + 1]:
        try:
            text = read_text(files[image], MAX_LABEL_BYTES)
        except (FileError, NotFoundError):  # The reader has reported it.
            continue
        lines = [
            fields for fields in map(split_fields, text.splitlines()[:_BOXES_SAMPLED]) if fields
        ]
        width, height = truth.images.size_wh[image].tolist()
        true_boxes = truth.batch.detections.xyxy[_first_rows(truth, image)]
        sample.append(_SampledFile(lines, (width, height), true_boxes))
    return sample


def _fit(columns: Columns, sample: list[_SampledFile]) -> _Fit:
    found = 0
    senseless = 0
    for lines, size_wh, true_boxes in sample:
        boxes = [box for fields in lines if (box := _sensible_box(columns, fields, size_wh))]
        senseless += len(lines) - len(boxes)
        if boxes and len(true_boxes):
            overlap = box_iou(true_boxes, np.array(boxes) * np.tile(size_wh, 2))
            found += int((overlap.max(axis=1) >= _SAME_OBJECT_IOU).sum())
    return _Fit(found, senseless)


def _sensible_box(
    columns: Columns, fields: list[str], size_wh: tuple[int, int]
) -> list[float] | None:
    """A line's corners as shares of the image, if it has a class and a box in the image."""
    try:
        written_class, numbers = columns.split(fields)
    except BadLine:
        return None
    x, y, width, height = columns.box(numbers, size_wh)
    corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    is_inside = min(corners) > -_FAR_OUTSIDE and max(corners) < 1 + _FAR_OUTSIDE
    has_a_pixel = min(width * size_wh[0], height * size_wh[1]) >= 1
    has_a_class = not written_class.rstrip("0").partition(".")[2].isdecimal()
    return corners if is_inside and has_a_pixel and has_a_class else None


def class_offsets(found: Dataset, truth: Dataset) -> Counter[int]:
    """For a sample of the labels that were found: the predicted class id minus the true one."""
    offsets: Counter[int] = Counter()
    images = np.flatnonzero((found.batch.counts > 0) & (truth.batch.counts > 0)).tolist()
    predicted, labelled = found.batch.detections, truth.batch.detections
    for image in images[:: len(images) // _IMAGES_SAMPLED + 1]:
        rows, true_rows = _first_rows(found, image), _first_rows(truth, image)
        is_on_it = box_iou(labelled.xyxy[true_rows], predicted.xyxy[rows]) >= _SAME_OBJECT_IOU
        scores = 1 if predicted.confidence is None else predicted.confidence[rows]
        surest = np.where(is_on_it, scores, -np.inf).argmax(axis=1)
        differences = found.class_id[rows][surest] - truth.class_id[true_rows]
        offsets.update(differences[is_on_it.any(axis=1)].tolist())
        if offsets[0] >= _AGREEING_LABELS:
            break
    return offsets


def shifted_classes(source: Path, found: Dataset, truth: Dataset) -> list[Problem]:
    """Report it if nearly every object that was found has the class next to its true one."""
    offsets = class_offsets(found, truth)
    for offset, direction in ((1, "higher"), (-1, "lower")):
        if offsets[offset] >= max(CONVINCING_BOXES, 0.8 * offsets.total()):
            message = (
                f"gives {offsets[offset]} of {offsets.total()} sampled labels a class id that is "
                f"one {direction} than theirs: the two sides may count their classes differently"
            )
            cure = "Save the predictions with the truth's class ids, or with class names"
            return [Problem(str(source), None, "shifted-classes", "warning", message, cure)]
    return []


def _first_rows(dataset: Dataset, image: int) -> slice:
    start, stop = dataset.batch.offsets[image : image + 2].tolist()
    return slice(start, min(stop, start + _BOXES_SAMPLED))
