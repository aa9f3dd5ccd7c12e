"""`load_dataset`: recognises a dataset by its layout and reads it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from boxwright.datasets.basic_checks import basic_problems
from boxwright.datasets.class_names import ClassNames
from boxwright.datasets.clips import LAYOUT, read_clips
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.folders import Listings
from boxwright.datasets.problems import worst_first
from boxwright.errors import FileError, NotFoundError
from boxwright.files import StrPath
from boxwright.progress import Progress, silent


def load_dataset(
    path: StrPath,
    *,
    strict: bool = True,
    names: StrPath | Sequence[str] | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Read a project's labels and image sizes. No image is decoded.

    Args:
        path: the project's folder, or one clip's.
        strict: raise on the first error. If False, load what is sound and list the rest in
            `problems`; an image with an unsound label then counts as not `labelled`.
        names: the class names, or their file, in place of any that the project has.
        progress: told how far the reading is.
    """
    root = Path(os.path.abspath(path))
    if not root.exists():
        raise NotFoundError(f"{path}: no such file or folder")
    if not root.is_dir():
        raise FileError(path, "is not a folder", LAYOUT)
    dataset = read_clips(root, Listings(), _given_names(names), progress)
    problems = worst_first(dataset.problems + basic_problems(dataset))
    if strict and problems and problems[0].severity == "error":
        raise problems[0].as_error()
    return replace(dataset, problems=problems)


def _given_names(names: StrPath | Sequence[str] | None) -> ClassNames | None:
    if isinstance(names, str | os.PathLike):
        return ClassNames.from_files([os.fspath(names)])
    return None if names is None else ClassNames([str(name) for name in names])
