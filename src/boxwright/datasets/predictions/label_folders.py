"""Predictions as a folder of text files, one per image, without the images."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames
from boxwright.datasets.discovery.folders import Folder
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.formats.yolo_boxes import checked_dataset
from boxwright.datasets.formats.yolo_lines import FORM, LabelRows
from boxwright.datasets.formats.yolo_tails import stated_tails
from boxwright.datasets.predictions import placing
from boxwright.datasets.predictions.columns import EXAMPLE, Columns, Translator
from boxwright.datasets.predictions.matching import NO_MATCH, match_images
from boxwright.datasets.predictions.plausibility import misread_columns
from boxwright.datasets.problems import Problem


def holds_labels_alone(folders: list[Folder]) -> bool:
    """Whether it is text files, or an empty `labels`; or `labels` beside drawn pictures."""
    top, *below = folders
    if any(folder.images for folder in below):
        return False
    if top.images:
        return "labels" in top.folders
    if any(folder.texts for folder in folders):
        return True
    has_labels_folder = any(Path(folder.path).name == "labels" for folder in folders)
    return has_labels_folder and not any(folder.others for folder in folders)


def read(
    root: Path, folders: list[Folder], truth: Dataset, reading: Reading, columns: Columns | None
) -> Dataset:
    """Read the files. An image without one has no detections, as Ultralytics saves them."""
    files = [folder.join(name) for folder in folders for name in folder.texts.values()]
    matches = match_images(truth, files, by_clip=_names_clips(root, folders))
    file_of = {
        image: file
        for image, file in zip(matches.tolist(), files, strict=True)
        if image != NO_MATCH
    }
    matched = np.array(list(file_of), np.intp)
    images = placing.images_of(truth, root).take(matched)
    names = reading.names or _class_names(folders, truth)
    translator = None if columns is None else Translator(columns, names.names)

    rows = LabelRows()
    offsets = [0]
    for row, file in enumerate(reading.progress(file_of.values(), "Reading labels", len(file_of))):
        translate = None
        if translator:
            translate = partial(translator.translate, tuple(images.size_wh[row].tolist()))
        images.label_path[row] = file
        images.labelled[row] = rows.read(file, images.path[row], translate)
        offsets.append(len(rows.lines))

    tails = None
    if translator:
        names = replace(names, names=translator.names)
        tails = stated_tails(rows.tails)
    found = checked_dataset(root, "labels", images, np.array(offsets), rows, names, tails)
    problems = [
        *map(_with_columns_as_cure, found.problems),
        *misread_columns(root, file_of, truth, columns),
        *placing.unmatched(files, matches),
        *placing.absent_clips(truth, images.clip, root),
    ]
    return placing.placed(replace(found, problems=problems), matched, truth, root, covers_all=True)


def _names_clips(root: Path, folders: list[Folder]) -> bool:
    """A folder under the root that is not `labels` names a clip, and must then be the image's."""
    with_files = (Path(folder.path).relative_to(root) for folder in folders if folder.texts)
    return any(name != "labels" for path in with_files for name in path.parts)


def _class_names(folders: list[Folder], truth: Dataset) -> ClassNames:
    """The names listed among the predictions, or else the truth's."""
    listed = ClassNames.in_folders(folders)
    if listed.names or placing.is_numbered(truth):
        return listed
    return ClassNames(truth.class_names)


def _with_columns_as_cure(problem: Problem) -> Problem:
    """Labels in another form have to be rewritten, but predictions can be described."""
    is_about_the_form = problem.cure.startswith((FORM, "Put the class", "Remove the extra"))
    if is_about_the_form or problem.kind == "pixel-coordinates":
        return replace(problem, cure=f"State the columns, as in --columns {EXAMPLE!r}")
    return problem
