"""The ways in: `load_dataset` and `load_predictions`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from boxwright.datasets.class_folders import with_class_folders
from boxwright.datasets.dataset import Dataset, with_fields
from boxwright.datasets.discovery import read_any
from boxwright.datasets.files.folders import ClassNames
from boxwright.datasets.formats.reading import LabelFormat, LoadContext
from boxwright.datasets.label_checks import basic_problems
from boxwright.datasets.oriented import with_corners_found
from boxwright.datasets.predictions.columns import LineColumns, shifted_classes
from boxwright.datasets.predictions.read import read_predictions
from boxwright.datasets.problems import Problem, worst_first
from boxwright.errors import FileError, InputError, NotFoundError, WrongTypeError
from boxwright.progress import Progress, silent
from boxwright.storage.files import PARTIAL_PREFIX, StrPath


def load_dataset(
    path: StrPath,
    *,
    strict: bool = True,
    names: StrPath | Sequence[str] | None = None,
    images: StrPath | None = None,
    one_based: bool = False,
    format: LabelFormat | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read a dataset's labels and the sizes of its images.

    The layout is recognised by itself. It may be clips, Darknet, Ultralytics, COCO, VOC, CVAT,
    LabelMe, DOTA, mask images, a CSV table, or just folders of good and bad parts.

    Args:
        path: the dataset's folder, or the file that describes it.
        strict: raise on the first error. If False, load what is sound and list the rest in
            `problems`; an image with an unsound label then counts as not `labelled`.
        names: the class names, or their file, in place of any that the dataset has. For COCO, give
            one name for each category, in the order of their ids.
        images: the images' folder, for labels that lie apart from it.
        one_based: VOC's coordinates count from 1, as in the original devkit.
        format: which labels to read from a folder that has several kinds, or leaves a doubt:
            `yolo`, `coco`, `voc`, `cvat`, `labelme`, `dota`, `masks` or `csv`.
        progress: a function such as `tqdm`, to show how far the reading is.

    Returns:
        The dataset, with its boxes in pixels.

    Notes:
        Images are not decoded, except for mask images. Hidden files, Boxwright's own pictures, and
        the caches and charts of trainers are ignored. Any other image that is not loaded gets a
        warning.

        - **Names files** are `*.names`, `classes.txt`, `names.txt`, `labels.txt`, `class_names.txt`
          and `_darknet.labels`. If there are several, they must agree. Without one, YOLO's classes
          are `class_0` and so on, and formats that name their classes sort the names. COCO's ids
          are kept, gaps included.
        - **Paths in lists** are tried as written, and then without their leading folders. So a
          dataset from another machine loads, and a copy reads its own files. If several images have
          one name, their folders decide.
        - **YOLO.** A file with only a comment is unlabelled, unless the comment says `good` or the
          like. A spreadsheet's `#N/A` is an error. If all label files are empty, any other format
          goes before them. A `data.yaml` with `kpt_shape` is refused; without that file, lines with
          keypoints load as boxes, with a warning.
        - **LabelMe and CVAT.** Closed shapes other than upright rectangles become masks, and
          cuboids their extent. Lines and points become masks 10 pixels wide. Shapes with the same
          label and group are one object. An image without shapes is a bad part if it has a tag such
          as `ng` or a class's name. It stays good with `ok` or `checked`, and any other tag makes
          it unlabelled.
        - **CVAT for video.** Frames are named `frame_000000.png` and so on. A frame that a track
          skips is unlabelled. Export a project with several tasks in the format for images.
        - **LabelMe's embedded images** are read by `Sample.read_image`. To draw them or run a model
          on them, write them out with `export_dataset`.
        - **Oriented boxes.** A dataset has `corners` if all its polygons are convex with four
          points, and some are turned. DOTA's labels are recognised by a folder `labelTxt`, or by
          their lines. Its result files are not read.
        - **Mask images.** A mask's name may end in `_mask`, `_gt`, `_label` or `_seg`. Pixels that
          touch at a corner are connected. An image without a mask is unlabelled, unless its folder
          says good or bad. A legend (`labelmap.txt`, `label_colors.txt`, `_classes.csv` or
          `class_dict.csv`) must name every value. Without one, a single value is the class
          `defect`, and each of several indices, greys or colours is a class, which `names` names in
          rising order.
        - **CSV.** A table of boxes has `filename`, `class`, `xmin`, `ymin`, `xmax` and `ymax`, in
          pixels. A table of run lengths has `ImageId`, `ClassId` and `EncodedPixels`. A row with
          only an image's name marks a good part. An image without a row is unlabelled, except
          beside a table of run lengths that has no empty row and whose images are all on disk.
        - **Folders of good and bad parts.** Case, digits and words such as `images` do not count,
          so `1_OK_images` is good. Beside label files, such folders count if all folders are of
          this kind. An image in `ng/` with an empty label is then a bad part without boxes.
        - **COCO, VOC, CVAT and LabelMe** state each image's size, so they load without their
          images, with a warning. If an image is there, its real size is used.

    Examples:
        >>> dataset = bw.load_dataset("project")
        >>> len(dataset), dataset.class_names
        (24, ['scratch', 'pit', 'stain'])
        >>> dataset.clips
        ['monday', 'tuesday', 'wednesday']
    """
    if format is not None and format not in get_args(LabelFormat):
        raise InputError(f"unknown format {format!r}: use {', '.join(get_args(LabelFormat))}")
    folder = None if images is None else _existing(images)
    reading = LoadContext(_given_names(names), folder, one_based, progress, format)
    dataset = with_corners_found(read_any(_existing(path), reading))
    # A detector that found nothing in a folder of bad parts has still looked at them.
    are_labels = dataset.format != "detections" and dataset.batch.detections.confidence is None
    # Our own exports say in full what is good: a tile of a bad part may well be.
    is_complete = dataset.format != "folders" and reading.listings[str(dataset.root)].is_export
    dataset = with_class_folders(dataset, as_labels=are_labels and not is_complete)
    return _finished(dataset, basic_problems(dataset), strict)


def load_predictions(
    path: StrPath,
    truth: Dataset | StrPath,
    *,
    strict: bool = True,
    names: StrPath | Sequence[str] | None = None,
    columns: str | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read a detector's saved output, and match it to the images of a labelled dataset.

    Images are matched by COCO id, or by clip and file name. Classes are matched by name if both
    sides have names, and otherwise by id.

    Args:
        path: the output of `boxwright detect`, a folder of six-column label files, COCO results,
            Darknet's `result.json`, or any dataset.
        truth: the labelled dataset, or its path.
        strict: raise on the first error. If False, load what is sound and list the rest in
            `problems`.
        names: the names of the predicted classes, or their file.
        columns: the fields of text files that are not in YOLO's order `class cx cy w h confidence`,
            such as "class confidence x1 y1 x2 y2 pixels". The class may then be a name.
        progress: a function such as `tqdm`, to show how far the reading is.

    Returns:
        A dataset with the images of `truth`, in the same order, and the predictions as its boxes.
            An image that the predictions do not cover is not `labelled`.

    Notes:
        The words of `columns` are `class`; a box as `cx cy w h`, `x1 y1 x2 y2` or `x1 y1 w h`; and
        optionally `confidence`, `track`, and `_` for a column to skip. A last word `pixels` says
        that the box is not in shares of the image. If the predictions for a sample of 40 images
        find under a third of the labels, the other usual orders are tried. An order that finds
        three times as many is reported.

        A file's suffix does not count in matching. Of several images with one name, the one whose
        path ends most like the prediction's is taken. Once any prediction's path includes its clip,
        all must. A video's frames are named `<video>/000000.jpg` and so on. COCO results are
        matched by `file_name` if all have one. Otherwise they go by the image's id, or by its file
        name if the truth has no ids.

        Ultralytics' `predictions.json` counts classes from 1 since version 8.3, and from 0 before.
        If its ids fit both ways, the way that agrees better with the labels is taken.

    Examples:
        >>> truth = bw.load_dataset("project")
        >>> predicted = bw.load_predictions("detections.jsonl", truth)
        >>> len(predicted), predicted[3].path == truth[3].path
        (24, True)
    """
    source = _existing(path)
    truth = as_dataset(truth)
    stated = None if columns is None else LineColumns.parse(columns)
    reading = LoadContext(_given_names(names), progress=progress)
    found = with_corners_found(read_predictions(source, truth, reading, stated))
    return _finished(found, shifted_classes(source, found, truth), strict)


def as_dataset(given: Dataset | StrPath, *, strict: bool = True) -> Dataset:
    """A dataset as it is, or loaded from its path."""
    if isinstance(given, Dataset):
        return given
    if not isinstance(given, str | os.PathLike):
        raise WrongTypeError(f"expected a Dataset or its path, not {type(given).__name__}")
    return load_dataset(given, strict=strict)


def _existing(path: StrPath) -> Path:
    absolute = Path(os.path.abspath(path))
    if not absolute.exists():
        raise NotFoundError(f"{path}: no such file or folder")
    if any(part.startswith(PARTIAL_PREFIX) for part in absolute.parts):
        raise FileError(
            path, "was left by an export that did not finish", "Delete it, and export again"
        )
    return absolute


def _finished(dataset: Dataset, more: list[Problem], strict: bool) -> Dataset:
    problems = worst_first(dataset.problems + more)
    if strict and problems and problems[0].severity == "error":
        raise problems[0].as_error()
    return with_fields(dataset, problems=problems)


def _given_names(names: StrPath | Sequence[str] | None) -> ClassNames | None:
    if isinstance(names, str | os.PathLike):
        return ClassNames.from_files([os.fspath(names)])
    return None if names is None else ClassNames([str(name) for name in names])
