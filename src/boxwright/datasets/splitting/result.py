"""What `split_dataset` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.datasets.dataset import Dataset


@dataclass(frozen=True)
class Contents:
    """What one split holds. `boxes` has the number of each class's, by class id."""

    groups: int
    images: int
    good_images: int
    boxes: dict[int, int]


@dataclass(frozen=True)
class Split:
    """The dataset with its new splits, and what still connects them.

    `shared_clips` have images in more than one split. A dataset's only clip is not among them:
    it is just the folder that holds everything. `look_alikes` are pairs of images in different
    splits that are the same picture, or None if that was not looked for. `unlabelled` counts the
    images that are in no split, for lack of sound labels.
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
        """The classes that have boxes, but none in some split."""
        present = [set(self[split].class_id.tolist()) for split in self.shares]
        lacking = set.union(*present) - set.intersection(*present)
        return [self.dataset.class_names[class_id] for class_id in sorted(lacking)]

    def as_json(self) -> dict[str, Any]:
        """The balance reached and the leaks left, as plain data."""
        splits = {}
        for name, share in self.shares.items():
            contents = contents_of(self, name)
            splits[name] = {
                "wanted_share": share,
                "groups": contents.groups,
                "images": contents.images,
                "good_images": contents.good_images,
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


def contents_of(split: Split, name: str) -> Contents:
    """Count what `train`, `val` or `test` holds."""
    part = split[name]
    counts = np.bincount(part.class_id, minlength=len(part.class_names))
    return Contents(
        groups=split.groups[name],
        images=len(part),
        good_images=int((part.batch.counts == 0).sum()),
        boxes=dict(enumerate(counts.tolist())),
    )
