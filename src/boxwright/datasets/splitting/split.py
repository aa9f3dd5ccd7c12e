"""`split_dataset`: train, validation and test sets between which nothing leaks."""

from dataclasses import replace
from typing import get_args

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.checks.look_alikes import find_look_alikes
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.groups import numbered
from boxwright.datasets.load import as_dataset
from boxwright.datasets.splitting.balance import assign_groups
from boxwright.datasets.splitting.grouping import GroupBy, groups_by_name, joined_groups
from boxwright.datasets.splitting.result import Split
from boxwright.errors import InputError
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath

_MAX_BALANCED_CLASSES = 100


def split_dataset(
    dataset: Dataset | StrPath,
    val: float = 0.2,
    test: float = 0.0,
    *,
    by: GroupBy = "clip",
    pattern: str | None = None,
    seed: int = 0,
    find_duplicates: bool = True,
    progress: Progress = silent,
) -> Split:
    """Share out a dataset's labelled images among training, validation and testing.

    Groups such as clips stay whole, so that similar frames do not land on both sides, and the
    classes stay in proportion. No file is written; `export_dataset` does that.

    Args:
        dataset: a dataset or its path. Its present splits, if any, are ignored.
        val: the share for validation.
        test: the share for testing.
        by: what stays together. It is a "clip", a set of "duplicates", or with "image" nothing.
        pattern: in place of `by`, a regular expression. Images stay together if its first group
            finds the same text in their file names.
        seed: the same seed gives the same split.
        find_duplicates: decode the images, to report the same picture in two splits.
        progress: a function such as `tqdm`, to show how far the decoding is.

    Returns:
        The split. Index it with "train", "val" or "test" for one part. Its `dataset` has all of
            them, and `shared_clips` and `look_alikes` list what lies in two splits.

    Examples:
        >>> split = bw.split_dataset("project", val=0.33, find_duplicates=False)
        >>> len(split["train"]), len(split["val"])
        (16, 8)
        >>> exported = bw.export_dataset(split.dataset, "training", "ultralytics")
    """
    source = as_dataset(dataset)
    shares = _shares(val, test)
    if by not in get_args(GroupBy) or (pattern and by != "clip") or seed < 0:
        raise InputError("group by clip, duplicates or image, or by a pattern; seeds are 0 or more")
    dataset = source[source.images.labelled]
    images = dataset.images

    # Decoding takes minutes, so whatever can be refused is refused before it.
    group = groups_by_name(images, by, pattern)
    _check_enough_groups(group, shares)
    picture = None
    if find_duplicates or by == "duplicates":
        picture = numbered(find_look_alikes(dataset, progress).near.tolist())
        if by == "duplicates":
            group = joined_groups(group, picture)
            _check_enough_groups(group, shares)

    contents, weights = _contents(dataset, group)
    split_of_group = assign_groups(contents, weights, np.array(list(shares.values())), seed)
    split = split_of_group[group]
    split_names = np.array(list(shares), object)
    return Split(
        dataset=replace(dataset, images=replace(images, split=split_names[split])),
        shares=shares,
        groups=dict(zip(shares, np.bincount(split_of_group).tolist(), strict=True)),
        shared_clips=_shared_clips(dataset, split),
        look_alikes=None if picture is None else _shared_pictures(dataset, picture, split),
        unlabelled=len(source) - len(dataset),
    )


def _shares(val: float, test: float) -> dict[str, float]:
    """The share of each split that gets any."""
    if not (val >= 0 and test >= 0 and 0 < val + test < 1):
        raise InputError("val and test are shares, such as 0.2, and must leave some for training")
    shares = {"train": 1 - val - test, "val": val, "test": test}
    return {name: share for name, share in shares.items() if share}


def _check_enough_groups(group: Array, shares: dict[str, float]) -> None:
    count = group.max(initial=-1) + 1
    if count < len(shares):
        raise InputError(
            f"{count} group(s) of labelled images cannot fill {len(shares)} splits. "
            "Group them more finely, with --pattern, --by duplicates or --by image"
        )


def _contents(dataset: Dataset, group: Array) -> tuple[Array, Array]:
    """Each group's images, good images and boxes per class; and the weight of each of those."""
    images = np.bincount(group)
    good_images = np.bincount(group, weights=dataset.batch.counts == 0)
    group_of_box = group[dataset.batch.frame_index]
    commonest_first = np.argsort(-np.bincount(dataset.class_id), kind="stable")
    boxes = [
        np.bincount(group_of_box[dataset.class_id == class_id], minlength=len(images))
        for class_id in commonest_first[:_MAX_BALANCED_CLASSES]
    ]
    contents = np.column_stack([images, good_images, *boxes])
    contents = contents[:, contents.any(axis=0)]

    # The share of images is what was asked for, and weighs half as much as all the rest together.
    weights = np.ones(contents.shape[1])
    weights[0] = len(weights) / 2
    return contents, weights


def _shared_clips(dataset: Dataset, split: Array) -> list[str]:
    if len(dataset.clips) == 1:
        return []
    clip = dataset.images.clip
    return sorted({clip[image] for image, _ in _pairs_across_splits(numbered(clip), split)})


def _shared_pictures(dataset: Dataset, picture: Array, split: Array) -> list[tuple[str, str]]:
    names = [dataset.name_of(path) for path in dataset.images.path]
    return [(names[a], names[b]) for a, b in _pairs_across_splits(picture, split)]


def _pairs_across_splits(key: Array, split: Array) -> list[tuple[int, int]]:
    """Pair the first image of each key with every image of that key in another split."""
    _, first_of_key, key_number = np.unique(key, return_index=True, return_inverse=True)
    first = first_of_key[key_number]
    others = np.flatnonzero(split != split[first])
    return list(zip(first[others].tolist(), others.tolist(), strict=True))
