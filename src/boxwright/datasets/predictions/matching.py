"""Matching files that were named elsewhere, such as predictions, to a dataset's images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.folders import stem
from boxwright.datasets.formats.writing import flat_prefix

NO_MATCH = -1

_NOT_A_CLIP = frozenset({"images", "jpegimages", "labels", "annotations", ".", "..", ""})
# How many parts of a path have matched: the stem alone, or its folder as well.
_STEM_ALONE = 1
_STEM_AND_CLIP = 2


def match_images(dataset: Dataset, paths: Sequence[str], *, by_clip: bool = False) -> Array:
    """The image that each path stands for, or `NO_MATCH`. No image is matched twice.

    A path must have the image's stem. Of several such images it takes the one whose folders end
    most like its own. If any path shows its clip that way, or with `by_clip`, all must: otherwise
    `part_001` of a clip that the dataset lacks would pass for `part_001` of another. Either side
    may have the names of a flat export.
    """
    index = _Index(dataset)
    matches = np.full(len(paths), NO_MATCH)
    lengths = np.zeros(len(paths), int)
    for row, path in enumerate(paths):
        candidates, length = index.look_up(_parts(path))
        if len(candidates) == 1:
            matches[row] = candidates[0]
            lengths[row] = length
    if by_clip or (lengths >= _STEM_AND_CLIP).any():
        matches[lengths == _STEM_ALONE] = NO_MATCH

    # An image goes to the path that matches it at the greatest length, and to none in a tie.
    slots = len(dataset) + 1  # The last one is where `NO_MATCH` points.
    longest = np.zeros(slots, int)
    np.maximum.at(longest, matches, lengths)
    matches[lengths < longest[matches]] = NO_MATCH
    claims = np.bincount(matches % slots, minlength=slots)
    matches[claims[matches] > 1] = NO_MATCH
    return matches


class _Index:
    """A dataset's images by the endings of their paths, and by their names in a flat export."""

    def __init__(self, dataset: Dataset) -> None:
        self._by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_flat_name: dict[str, list[int]] = defaultdict(list)
        prefixes = {clip: flat_prefix(clip).casefold() for clip in dataset.clips}
        images = dataset.images
        for image, (path, clip) in enumerate(zip(images.path, images.clip, strict=True)):
            parts = _parts(path)
            name = parts[-1]
            clip_folders = clip.casefold().split("/")
            endings = {parts[start:] for start in range(len(parts))}
            endings.add((*clip_folders, name))
            endings.add((*clip_folders, name.removeprefix(prefixes[clip])))
            for ending in endings:
                self._by_ending[ending].append(image)
            self._by_flat_name[prefixes[clip] + name].append(image)

    def look_up(self, parts: tuple[str, ...]) -> tuple[list[int], int]:
        """The images that share the longest ending with a path, and that ending's length."""
        for length in range(len(parts), 0, -1):
            if candidates := self._by_ending.get(parts[-length:]):
                return candidates, length
        # A flat name shows its clip as well as a folder does.
        return self._by_flat_name.get(parts[-1], []), _STEM_AND_CLIP


def _parts(path: str) -> tuple[str, ...]:
    """The folders of a path that may name a clip, and its stem."""
    *folders, name = Path(path).as_posix().casefold().replace("\\", "/").split("/")
    return (*(folder for folder in folders if folder not in _NOT_A_CLIP), stem(name))
