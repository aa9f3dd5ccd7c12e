"""Matching files that were named elsewhere, such as predictions, to a dataset's images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.folders import stem
from boxwright.datasets.formats.writing import flat_prefix

_NOT_A_CLIP = frozenset({"images", "jpegimages", "labels", "annotations", ".", "..", ""})


def match_images(dataset: Dataset, paths: Sequence[str], *, by_clip: bool = False) -> Array:
    """The image that each path stands for, or -1. No image is matched twice.

    A path must have the image's stem. Of several such images it takes the one whose folders end
    most like its own. If any path shows its clip that way, or with `by_clip`, all must: otherwise
    `part_001` of a clip that the dataset lacks would pass for `part_001` of another. Either side
    may have the names of a flat export.
    """
    by_ending, by_flat_name = _indexes(dataset)
    found, lengths = np.full(len(paths), -1), np.zeros(len(paths), int)
    for row, parts in enumerate(map(_parts, paths)):
        for length in range(len(parts), 0, -1):
            if candidates := by_ending.get(parts[-length:]):
                break
        else:  # A flat name shows its clip as well as a folder does.
            candidates, length = by_flat_name.get(parts[-1], []), 2
        if len(candidates) == 1:
            found[row], lengths[row] = candidates[0], length
    if by_clip or (lengths > 1).any():
        found[lengths == 1] = -1
    longest = np.zeros(len(dataset) + 1, int)
    np.maximum.at(longest, found, lengths)
    found[lengths < longest[found]] = -1
    found[np.bincount(found + 1)[found + 1] > 1] = -1
    return found


def _indexes(dataset: Dataset) -> tuple[dict[tuple[str, ...], list[int]], dict[str, list[int]]]:
    """Images by the endings of their paths, and by the names that a flat export gives them."""
    by_ending, by_flat_name = defaultdict(list), defaultdict(list)
    prefixes = {clip: flat_prefix(clip).casefold() for clip in dataset.clips}
    images = dataset.images
    for image, (path, clip) in enumerate(zip(images.path, images.clip, strict=True)):
        parts, folders = _parts(path), clip.casefold().split("/")
        endings = {parts[-length:] for length in range(1, len(parts) + 1)}
        endings |= {
            (*folders, name) for name in (parts[-1], parts[-1].removeprefix(prefixes[clip]))
        }
        for ending in endings:
            by_ending[ending].append(image)
        by_flat_name[prefixes[clip] + parts[-1]].append(image)
    return by_ending, by_flat_name


def _parts(path: str) -> tuple[str, ...]:
    *folders, name = Path(path).as_posix().casefold().replace("\\", "/").split("/")
    return (*(folder for folder in folders if folder not in _NOT_A_CLIP), stem(name))
