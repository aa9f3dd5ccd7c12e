"""`split_dataset`: train, validation and test sets between which nothing leaks."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.groups import keys_by_pattern, numbered, recording_numbers
from boxwright.datasets.load import as_dataset
from boxwright.datasets.look_alikes import LookAlikes, find_look_alikes
from boxwright.datasets.tiling import image_of_tile
from boxwright.errors import InputError
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath

_MAX_BALANCED_CLASSES = 100

GroupBy = Literal["clip", "duplicates", "image"]

# Few, lumpy groups need a search; many small ones balance by themselves.
_SEARCH_LIMIT = 200
_MAX_SWAPS = 100
# A class that a split lacks can be neither learnt nor measured there.
_ABSENCE_COST = 0.5
_ROUNDING = 1e-12


@dataclass(frozen=True)
class SplitContents:
    """What one split holds: `boxes` by class id, and bad parts without boxes by `defects`."""

    groups: int
    images: int
    good_images: int
    boxes: dict[int, int]
    defects: dict[str, int]


@dataclass(frozen=True)
class Split:
    """The dataset with its new splits, and what still connects them.

    `shared_clips` have images in more than one split. A dataset's only clip is not among them:
    it is just the folder that holds everything. `look_alikes` are pairs of images in different
    splits that are the same picture, or None if that was not looked for. There are any only if
    keeping them together would have left too little to split. `unlabelled` counts the images that
    are in no split, for lack of sound labels.

    Examples:
        >>> bw.split_dataset("project", val=0.33, find_duplicates=False)["val"].clips
        ['tuesday']
    """

    dataset: Dataset
    shares: dict[str, float]
    groups: dict[str, int]
    shared_clips: list[str]
    look_alikes: list[tuple[str, str]] | None
    unlabelled: int = 0

    def __getitem__(self, split: str) -> Dataset:
        """One split: `train`, `val` or `test`."""
        return self.dataset.filter(splits=split)

    @property
    def classes_not_in_every_split(self) -> list[str]:
        """The classes, and the defects without boxes, that some split lacks."""
        parts = [self[split] for split in self.shares]
        class_ids = _not_in_all([set(part.class_id.tolist()) for part in parts])
        defects = _not_in_all([set(part.images.defect) - {""} for part in parts])
        return [*(self.dataset.class_names[class_id] for class_id in class_ids), *defects]

    def as_json(self) -> dict[str, Any]:
        """Return the balance and the leaks. `split --json` adds the keys of `Exported.as_json`.

        Keys:
            - `splits`: for each split by name, its `wanted_share`, `groups`, `images`,
              `good_images`, `bad_images_without_boxes` by defect, `boxes`, and `classes` with their
              boxes.
            - `leaks`: the `clips` that lie in two splits, and the pairs of `look_alikes` that do.
              The pairs are null if they were not looked for.
        """
        splits = {}
        for name, share in self.shares.items():
            contents = contents_of(self, name)
            splits[name] = {
                "wanted_share": share,
                "groups": contents.groups,
                "images": contents.images,
                "good_images": contents.good_images,
                "bad_images_without_boxes": contents.defects,
                "boxes": sum(contents.boxes.values()),
                "classes": [
                    {"class_id": class_id, "name": class_name, "boxes": contents.boxes[class_id]}
                    for class_id, class_name in self.dataset.classes.items()
                ],
            }
        return {
            "splits": splits,
            "leaks": {"clips": self.shared_clips, "look_alikes": self.look_alikes},
        }


def contents_of(split: Split, name: str) -> SplitContents:
    """Count what `train`, `val` or `test` holds."""
    part = split[name]
    counts = np.bincount(part.class_id, minlength=len(part.class_names))
    return SplitContents(
        groups=split.groups[name],
        images=len(part),
        good_images=int(part.is_good.sum()),
        boxes=dict(enumerate(counts.tolist())),
        defects=dict(Counter(filter(None, part.images.defect))),
    )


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
    classes stay in proportion. Groups that share a picture stay together too. A folder that is
    named by class is no clip. No file is written; `export_dataset` does that.

    Args:
        dataset: a dataset or its path. Its present splits, if any, are ignored.
        val: the share for validation.
        test: the share for testing.
        by: what stays together. It is a "clip", or with "duplicates" or "image" only copies.
        pattern: in place of `by`, a regular expression. Images stay together if its first group
            finds the same text in their file names.
        seed: the same seed gives the same split.
        find_duplicates: decode the images, to keep copies of a picture in one split.
        progress: a function such as `tqdm`, to show how far the decoding is.

    Returns:
        The split. Index it with "train", "val" or "test" for one part. Its `dataset` has all of
            them, and `shared_clips` and `look_alikes` list what lies in two splits.

    Notes:
        Two images count as copies if their 32x32 thumbnails agree, so an image that was saved again
        or resized is found. Images of one size must also agree in thumbnails of up to 256x256.
        Different parts on one fixture can count as copies if they differ too little to show there.

        Copies are parted only if joining their groups would leave too little to split. The tiles of
        one image stay together, by their names.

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
    dataset = source[source.images.labelled | (source.images.defect != "")]
    images = dataset.images

    # Decoding takes minutes, so whatever can be refused is refused before it.
    group = _groups_by_name(dataset, by, pattern)
    _check_enough_groups(group, shares)
    picture = None
    if find_duplicates or by == "duplicates":
        look_alikes = find_look_alikes(dataset, progress)
        picture = numbered(look_alikes.near.tolist())
        if by == "duplicates":
            group = joined_groups(group, picture)
            _check_enough_groups(group, shares)
        else:
            group = _with_copies_joined(group, look_alikes, shares)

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


def _not_in_all(sets: list[set[Any]]) -> list[Any]:
    return sorted(set.union(*sets) - set.intersection(*sets))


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
            'Group them more finely, with `pattern`, `by="duplicates"` or `by="image"`'
        )


def _with_copies_joined(group: Array, look_alikes: LookAlikes, shares: dict[str, float]) -> Array:
    """Join the groups that share a picture; or else a file; as long as the rest can be split.

    One frame of an empty belt in every clip would make all clips one group.
    """
    for picture in (look_alikes.near, look_alikes.exact):
        joined = joined_groups(group, picture)
        sizes = np.bincount(joined)
        outside_largest = 1 - sizes.max() / len(group)
        leaves_enough = outside_largest >= (1 - shares["train"]) / 2
        if len(sizes) >= len(shares) and (leaves_enough or sizes.max() == np.bincount(group).max()):
            return joined
    return group


def _contents(dataset: Dataset, group: Array) -> tuple[Array, Array]:
    """Each group's images, good images, boxes per class and unboxed defects; and their weights."""
    images = np.bincount(group)
    good_images = np.bincount(group, weights=dataset.is_good)
    group_of_box = group[dataset.batch.frame_index]
    commonest_first = np.argsort(-np.bincount(dataset.class_id), kind="stable")
    boxes = [
        np.bincount(group_of_box[dataset.class_id == class_id], minlength=len(images))
        for class_id in commonest_first[:_MAX_BALANCED_CLASSES]
    ]
    defect = dataset.images.defect
    unboxed = [
        np.bincount(group, weights=defect == name)
        for name, _ in Counter(filter(None, defect)).most_common(_MAX_BALANCED_CLASSES)
    ]
    contents = np.column_stack([images, good_images, *boxes, *unboxed])
    contents = contents[:, contents.any(axis=0)]

    # The share of images is what was asked for, and weighs half as much as all the rest together.
    weights = np.ones(contents.shape[1])
    weights[0] = len(weights) / 2
    return contents, weights


def _shared_clips(dataset: Dataset, split: Array) -> list[str]:
    if len(set(dataset.images.recording)) == 1:
        return []
    pairs = _pairs_across_splits(recording_numbers(dataset), split)
    return sorted({dataset.images.recording[image] for image, _ in pairs})


def _shared_pictures(dataset: Dataset, picture: Array, split: Array) -> list[tuple[str, str]]:
    names = [dataset.name_of(path) for path in dataset.images.path]
    return [(names[a], names[b]) for a, b in _pairs_across_splits(picture, split)]


def _pairs_across_splits(key: Array, split: Array) -> list[tuple[int, int]]:
    """Pair the first image of each key with every image of that key in another split."""
    _, first_of_key, key_number = np.unique(key, return_index=True, return_inverse=True)
    first = first_of_key[key_number]
    others = np.flatnonzero(split != split[first])
    return list(zip(first[others].tolist(), others.tolist(), strict=True))


def _groups_by_name(dataset: Dataset, by: GroupBy, pattern: str | None) -> Array:
    """Group the images as far as that can be done without decoding them.

    Tiles of one image overlap, so they always stay together.
    """
    images = dataset.images
    if pattern:
        group = numbered(keys_by_pattern(images.path, pattern))
    else:
        group = recording_numbers(dataset) if by == "clip" else numbered(images.path)
    stems = [image_of_tile(path) for path in images.path]
    if not any(stems):
        return group
    originals = [
        path if stem is None else (clip, stem)
        for path, clip, stem in zip(images.path, images.clip, stems, strict=True)
    ]
    return joined_groups(group, numbered(originals))


def joined_groups(first: Array, second: Array) -> Array:
    """Keep together the images that either grouping keeps together.

    >>> joined_groups(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])).tolist()
    [0, 0, 0, 1]
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Each image links its group of the first kind to its group of the second.
    count = len(first)
    links = coo_array((np.ones(count, bool), (first, count + second)), shape=(2 * count, 2 * count))
    _, component = connected_components(links, directed=False)
    return numbered(component[first].tolist())


def assign_groups(contents: Array, weights: Array, shares: Array, seed: int) -> Array:
    """Return the split of each group. No split stays empty.

    Args:
        contents: (groups, kinds) amounts, such as images and boxes of each class.
        weights: how much each kind's balance matters.
        shares: what each split should get of every kind.
        seed: picks among the results that are about as good.
    """
    rng = np.random.default_rng(seed)
    balance = _Balance(contents / contents.sum(axis=0), weights, shares)
    if len(contents) > _SEARCH_LIMIT:
        return balance.first_guess(rng)
    attempts = max(_SEARCH_LIMIT // len(contents), 2)
    results = [balance.improved(balance.first_guess(rng)) for _ in range(attempts)]
    return min(results, key=balance.total_cost)


@dataclass(frozen=True)
class _Balance:
    """`amounts[group, kind]` is the group's share of that kind. Kind 0 is the images."""

    amounts: Array
    weights: Array
    shares: Array

    def first_guess(self, rng: np.random.Generator) -> Array:
        """Give each group, large ones first, to the split that lacks most of what it has."""
        held = np.zeros((len(self.shares), self.amounts.shape[1]))
        split_of = np.empty(len(self.amounts), np.intp)
        roughly_size = self.amounts.max(axis=1) * rng.uniform(0.3, 1, len(self.amounts))
        for group in np.argsort(-roughly_size, kind="stable"):
            amount = self.amounts[group]
            fullness = (held + amount / 2) / self.shares[:, None]
            split_of[group] = (fullness * amount * self.weights).sum(axis=1).argmin()
            held[split_of[group]] += amount

        for empty_split in np.setdiff1d(np.arange(len(self.shares)), split_of):
            in_fullest = np.flatnonzero(split_of == np.bincount(split_of).argmax())
            smallest = in_fullest[self.amounts[in_fullest, 0].argmin()]
            split_of[smallest] = empty_split
        return split_of

    def improved(self, split_of: Array) -> Array:
        """Make the best swap between any two splits, for as long as one lowers the cost."""
        for _ in range(_MAX_SWAPS):
            pairs = itertools.combinations(range(len(self.shares)), 2)
            swaps = [self._best_swap(split_of, a, b) for a, b in pairs]
            change, swapped = min(swaps, key=lambda swap: swap[0])
            if change >= -_ROUNDING:
                break
            split_of = swapped
        return split_of

    def total_cost(self, split_of: Array) -> float:
        """How far all splits are from their shares."""
        costs = [
            self._cost(self.amounts[split_of == split].sum(axis=0), split)
            for split in range(len(self.shares))
        ]
        return float(sum(costs))

    def _cost(self, held: Array, split: int) -> Array:
        share = self.shares[split]
        imbalance = (held - share) ** 2 / share
        absence = _ABSENCE_COST * share * (held < _ROUNDING)
        return ((imbalance + absence) * self.weights).sum(axis=-1)

    def _best_swap(self, split_of: Array, a: int, b: int) -> tuple[float, Array]:
        """Swap a group of split `a` with one of `b`. Return the change in cost, and the result.

        Each side also has a last row that stands for no group, so a group can simply move.
        """
        in_a, in_b = np.flatnonzero(split_of == a), np.flatnonzero(split_of == b)
        nothing = np.zeros(self.amounts.shape[1])
        from_a = np.vstack([self.amounts[in_a], nothing])
        from_b = np.vstack([self.amounts[in_b], nothing])
        gain_of_a = from_b - from_a[:, None]
        cost = self._cost(from_a.sum(axis=0) + gain_of_a, a)
        cost += self._cost(from_b.sum(axis=0) - gain_of_a, b)
        change = cost - cost[-1, -1]

        # A split's only group may be swapped, but not given away.
        if len(in_a) == 1:
            change[0, -1] = np.inf
        if len(in_b) == 1:
            change[-1, 0] = np.inf

        row, column = np.unravel_index(change.argmin(), change.shape)
        swapped = split_of.copy()
        if row < len(in_a):
            swapped[in_a[row]] = b
        if column < len(in_b):
            swapped[in_b[column]] = a
        return float(change[row, column]), swapped
