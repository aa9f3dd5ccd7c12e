"""`Dataset`: images on disk and their boxes, as columns."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from boxwright.arrays import Array, Index, gather_ranges, selected_rows
from boxwright.datasets.problems import Problem
from boxwright.detections.adapters.reading import named
from boxwright.detections.batch import DetectionsBatch
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.files import made_unique, safe_name
from boxwright.media.images import read_image


@dataclass(frozen=True, eq=False)
class Sample:
    """One image of a dataset. It is a good part only if it is `labelled` and has no detections."""

    path: Path
    clip: str
    split: str
    size_wh: tuple[int, int]
    labelled: bool
    detections: Detections

    def read_image(self) -> Array:
        """Upright pixels: (H, W, 3) RGB or (H, W) grey. 16-bit grey keeps its values."""
        return read_image(self.path)


@dataclass(frozen=True, eq=False)
class Images:
    """One row per image. Text columns are object arrays.

    `labelled` says that the image has labels, even if none are boxes, and that all could be read.
    `label_path` is the file that holds them. `split` is "" where the source names none.
    """

    path: Array
    label_path: Array
    clip: Array
    split: Array
    size_wh: Array
    labelled: Array

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[str, str, str, str, tuple[int, int], bool]]) -> Self:
        """From one tuple per image, in the order of the fields."""
        text = (np.array([row[column] for row in rows], object) for column in range(4))
        path, label_path, clip, split = text
        size_wh = np.array([row[4] for row in rows], np.int64).reshape(-1, 2)
        return cls(path, label_path, clip, split, size_wh, np.array([row[5] for row in rows], bool))

    def take(self, rows: Array) -> Self:
        """The given rows."""
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images and their boxes. `ds[i]` is a `Sample`; any other index gives a smaller dataset.

    Attributes:
        root: the folder that the dataset was read from.
        format: the layout that it was recognised as.
        class_names: the name of each class id; "" for an id that no class has.
        images: the per-image columns.
        batch: all boxes, in pixels, one frame per image.
        lines: each box's line in its label file; 0 where the format has no lines.
        problems: what was found wrong while loading.
    """

    root: Path
    format: str
    class_names: list[str]
    images: Images
    batch: DetectionsBatch
    lines: Array
    problems: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.batch)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Sample: ...
    @overload
    def __getitem__(self, index: slice | list[int] | list[bool] | Array) -> Self: ...
    def __getitem__(self, index: Index) -> Sample | Self:
        picked = selected_rows(index, len(self))
        if isinstance(index, int | np.integer):
            return self._sample(int(picked[0]))
        rows, _ = gather_ranges(self.batch.offsets, picked)
        return replace(
            self, images=self.images.take(picked), batch=self.batch[picked], lines=self.lines[rows]
        )

    def __iter__(self) -> Iterator[Sample]:
        return map(self._sample, range(len(self)))

    def __repr__(self) -> str:
        return (
            f"Dataset({self.format}: {len(self)} images in {len(self.clips)} clips, "
            f"{len(self.class_id)} boxes, {len(self.classes)} classes)"
        )

    @property
    def clips(self) -> list[str]:
        """The names of the clips, sorted."""
        return sorted(set(self.images.clip.tolist()))

    @property
    def classes(self) -> dict[int, str]:
        """Class names by id, without the ids that no class has."""
        return {class_id: name for class_id, name in enumerate(self.class_names) if name}

    @property
    def class_id(self) -> Array:
        """The class of every box."""
        assert self.batch.detections.class_id is not None
        return self.batch.detections.class_id

    def name_of(self, path: str) -> str:
        """A path as the user knows it: from the dataset's root, with forward slashes."""
        return path.removeprefix(os.path.join(self.root, "")).replace(os.sep, "/")

    def unique_names(self) -> list[str]:
        """A relative path without suffix for each image, `<clip>/<stem>`, to name outputs by.

        No two are equal, even where letter case does not count.
        """
        return made_unique(
            "/".join(map(safe_name, [*clip.split("/"), Path(path).stem]))
            for clip, path in zip(self.images.clip, self.images.path, strict=True)
        )

    def filter(
        self,
        *,
        clips: Iterable[str] | str | None = None,
        classes: Iterable[str | int] | str | int | None = None,
    ) -> Self:
        """The images of some clips, or those that show some classes, with only those boxes.

        Images without the classes are left out, so none passes for a good part by losing its boxes.
        """
        result = self
        if clips is not None:
            known = self.clips
            wanted = {_known(clip, known, "clip") for clip in _several(clips)}
            result = result[np.array([clip in wanted for clip in result.images.clip], bool)]
        if classes is not None:
            result = result.keep_boxes(np.isin(result.class_id, self.class_ids(classes)))
            result = result[result.batch.counts > 0]
        return result

    def keep_boxes(self, keep: Array) -> Self:
        """All images, with the boxes whose flag is set."""
        return replace(self, batch=self.batch.filter(keep), lines=self.lines[keep])

    def class_ids(self, classes: Iterable[str | int] | str | int) -> list[int]:
        """The ids of classes given by name or id. A name wins over an id spelt the same."""
        known, ids = self.classes, []
        for wanted in _several(classes):
            by_name = [i for i, name in known.items() if name == wanted]
            by_id = [i for i in known if str(i) == str(wanted)]
            if not by_name and not by_id:
                _known(str(wanted), list(known.values()), "class")
            ids += by_name or by_id
        return ids

    def _sample(self, image: int) -> Sample:
        detections = self.batch[image]
        start, stop = self.batch.offsets[image : image + 2]
        detections.data |= named(self.class_id[start:stop], self.class_names)
        images = self.images
        width, height = images.size_wh[image].tolist()
        return Sample(
            path=Path(images.path[image]),
            clip=images.clip[image],
            split=images.split[image],
            size_wh=(width, height),
            labelled=bool(images.labelled[image]),
            detections=detections,
        )


def _several(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | int | np.integer) else list(values)


def _known(name: str, known: list[str], what: str) -> str:
    if name in known:
        return name
    close = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known[:20])}"
    raise InputError(f"the dataset has no {what} {name!r}. {hint}")
