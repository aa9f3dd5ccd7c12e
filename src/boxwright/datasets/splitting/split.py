"""`split_dataset`: train, validation and test sets between which nothing leaks."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.checks.look_alikes import find_look_alikes
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.groups import keys_by_pattern, numbered
from boxwright.datasets.load import as_dataset
from boxwright.datasets.splitting.balance import assign_groups
from boxwright.errors import InputError
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath

GroupBy = Literal["clip", "duplicates", "image"]

_MAX_BALANCED_CLASSES = 100


@dataclass(frozen=True)
class Split:
    """The dataset with its new splits, and what still connects them.

    `shared_clips` have images in more than one split. `look_alikes` are pairs of images in
    different splits that are the same picture, or None if that was not looked for.
    """

    dataset: Dataset
    shares: dict[str, float]
    groups: dict[str, int]
    shared_clips: list[str]
    look_alikes: list[tuple[str, str]] | None

    def __getitem__(self, split: str) -> Dataset:
        """One split: `train`, `val` or `test`."""
        return self.dataset.filter(splits=split)

    def as_json(self) -> dict[str, Any]:
        """The balance reached and the leaks left, as plain data."""
        splits = {}
        for name, share in self.shares.items():
            part = self[name]
            counts = np.bincount(part.class_id, minlength=len(part.class_names))
            splits[name] = {
                "wanted_share": share,
                "groups": self.groups[name],
                "images": len(part),
                "good_images": int((part.batch.counts == 0).sum()),
                "boxes": len(part.class_id),
                "classes": [
                    {"class_id": i, "name": n, "boxes": int(counts[i])}
                    for i, n in part.classes.items()
                ],
            }
        return {
            "splits": splits,
            "leaks": {"clips": self.shared_clips, "look_alikes": self.look_alikes},
        }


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
    """Share out the labelled images, keeping groups whole and classes in proportion.

    Args:
        dataset: its present splits, if any, are ignored.
        val: the share for validation.
        test: the share for testing.
        by: what stays together: a clip, a set of near-duplicate images, or nothing.
        pattern: in place of `by`, a regular expression. Images stay together if its first group
            finds the same text in their file names.
        seed: the same seed gives the same split.
        find_duplicates: decode the images, to report the same picture in two splits.
        progress: told how far the decoding is.
    """
    dataset = as_dataset(dataset)
    if not (val >= 0 and test >= 0 and 0 < val + test < 1):
        raise InputError("val and test are shares, such as 0.2, and must leave some for training")
    if by not in get_args(GroupBy) or (pattern and by != "clip") or seed < 0:
        raise InputError("group by clip, duplicates or image, or by a pattern; seeds are 0 or more")
    shares = {name: s for name, s in (("train", 1 - val - test), ("val", val), ("test", test)) if s}
    dataset = dataset[dataset.images.labelled]
    images = dataset.images
    near = (
        find_look_alikes(dataset, progress).near if find_duplicates or by == "duplicates" else None
    )
    keys: Any = {"clip": images.clip, "duplicates": near, "image": images.path}[by]
    group = numbered(keys_by_pattern(images.path, pattern) if pattern else keys)
    count = group.max(initial=-1) + 1
    if count < len(shares):
        raise InputError(
            f"{count} group(s) of labelled images cannot fill {len(shares)} splits. "
            "Group them more finely, with --pattern, --by duplicates or --by image"
        )

    of_group = assign_groups(
        *_contents(dataset, group, count), np.array(list(shares.values())), seed
    )
    split = of_group[group]
    dataset = replace(dataset, images=replace(images, split=np.array(list(shares), object)[split]))
    clips = sorted({images.clip[a] for a, _ in _across(numbered(images.clip), split)})
    names = [dataset.name_of(path) for path in images.path]
    pairs = None if near is None else [(names[a], names[b]) for a, b in _across(near, split)]
    return Split(
        dataset,
        shares,
        dict(zip(shares, np.bincount(of_group).tolist(), strict=True)),
        clips,
        pairs,
    )


def _contents(dataset: Dataset, group: Array, count: int) -> tuple[Array, Array]:
    """Each group's images, good images and boxes per class; and the weight of each of those."""
    totals, owner = np.bincount(dataset.class_id), group[dataset.batch.frame_index]
    classes = np.argsort(-totals, kind="stable")[:_MAX_BALANCED_CLASSES]
    columns = [np.bincount(group), np.bincount(group, dataset.batch.counts == 0)]
    columns += [np.bincount(owner[dataset.class_id == i], minlength=count) for i in classes]
    contents = np.column_stack(columns)
    contents = contents[:, contents.any(axis=0)]
    # The share of images is what was asked for, and weighs half as much as all the rest together.
    return contents, np.array([contents.shape[1] / 2] + [1] * (contents.shape[1] - 1))


def _across(key: Array, split: Array) -> list[tuple[int, int]]:
    """Pairs of images with the same key and different splits: each with its key's first image."""
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    others = np.flatnonzero(split != split[first[inverse]])
    return list(zip(first[inverse[others]].tolist(), others.tolist(), strict=True))
