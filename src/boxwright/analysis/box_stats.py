"""The Bounding Box Visualizer's figures: counts, sizes and positions of a dataset's boxes."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from boxwright.arrays import Array, offsets_of
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import as_dataset
from boxwright.storage.files import StrPath


@dataclass(frozen=True)
class ClassStats:
    """One class. Sizes are image pixels, and None without boxes."""

    class_id: int
    name: str
    boxes: int
    images: int
    clips: int
    median_width: float | None
    median_height: float | None
    smallest_side: float | None


@dataclass(frozen=True)
class ClipStats:
    """One clip. Good images are labelled and have no boxes."""

    name: str
    images: int
    good_images: int
    unlabelled_images: int
    boxes: int
    bad_images_without_boxes: int


@dataclass(frozen=True)
class BoxStats:
    """Totals, and per box its class, its size in pixels and its centre as a share of the image.

    Examples:
        >>> bw.box_statistics("project").classes[0].boxes
        6
    """

    classes: list[ClassStats]
    clips: list[ClipStats]
    class_id: Array
    sizes: Array
    centres: Array

    def as_json(self) -> dict[str, Any]:
        """Return the counts, as `boxes --json` prints them.

        Keys:
            - `images`, `boxes`: the totals.
            - `good_images`: images that are labelled, and have no boxes.
            - `bad_images_without_boxes`: images that only a folder or a tag marks as bad.
            - `unlabelled_images`: images without labels, or with labels that could not all be read.
            - `classes`: each with `class_id`, `name`, `boxes`, `images` and `clips`, and in image
              pixels `median_width`, `median_height` and `smallest_side`.
            - `clips`: each with its `name` and the five totals.
            - `errors`: the images that could not be decoded. Only the command gives this key.
        """
        totals = ("images", "good_images", "unlabelled_images", "boxes", "bad_images_without_boxes")
        return {
            **{key: sum(getattr(clip, key) for clip in self.clips) for key in totals},
            "classes": [asdict(entry) for entry in self.classes],
            "clips": [asdict(entry) for entry in self.clips],
        }


def box_statistics(dataset: Dataset | StrPath) -> BoxStats:
    """Count and measure a dataset's boxes, by class and by clip.

    Args:
        dataset: a dataset or its path.

    Returns:
        The statistics. `classes` has the counts and typical sizes for each class, `clips` has the
            counts for each clip, and `as_json()` adds the totals.

    Examples:
        >>> statistics = bw.box_statistics("project")
        >>> [(entry.name, entry.boxes) for entry in statistics.classes]
        [('scratch', 6), ('pit', 6), ('stain', 3)]
        >>> statistics.as_json()["good_images"]
        12
    """
    dataset = as_dataset(dataset)
    images, batch, class_id = dataset.images, dataset.batch, dataset.class_id
    xyxy, image = batch.detections.xyxy, batch.frame_index
    sizes = xyxy[:, 2:] - xyxy[:, :2]
    clip_names, clip = np.unique(images.clip, return_inverse=True)

    by_class = np.argsort(class_id, kind="stable")
    starts = offsets_of(np.bincount(class_id, minlength=len(dataset.class_names)))
    classes = []
    for number, name in dataset.classes.items():
        rows = by_class[starts[number] : starts[number + 1]]
        shown_in = np.unique(image[rows])
        measures: list[Any] = [None] * 3
        if len(rows):
            measures = np.round([*np.median(sizes[rows], axis=0), sizes[rows].min()], 2).tolist()
        counts = len(rows), len(shown_in), len(np.unique(clip[shown_in]))
        classes.append(ClassStats(number, name, *counts, *measures))

    is_unboxed = images.defect != ""
    columns = (None, dataset.is_good, ~(images.labelled | is_unboxed), batch.counts, is_unboxed)
    totals = [np.bincount(clip, column, len(clip_names)).astype(int).tolist() for column in columns]
    clips = [ClipStats(*row) for row in zip(clip_names.tolist(), *totals, strict=True)]
    return BoxStats(
        classes, clips, class_id, sizes, (xyxy[:, :2] + sizes / 2) / images.size_wh[image]
    )
