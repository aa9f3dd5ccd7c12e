"""What every format's writer is given: a hidden folder to fill, and a list for what is lost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from boxwright.darknet.names import names_text
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import filled
from boxwright.datasets.formats.embedded_images import embedded_image
from boxwright.datasets.formats.image_files import ImageFiles
from boxwright.datasets.oriented import is_oriented
from boxwright.progress import Progress
from boxwright.storage.files import made_unique, safe_name

T = TypeVar("T")


def flat_prefix(clip: str) -> str:
    """What starts the names of a clip's images in a folder that they share with other clips."""
    return safe_name(f"{clip}__")


@dataclass
class Export:
    """One export under way. Paths are relative to `folder`, which will become `destination`."""

    dataset: Dataset
    folder: Path
    destination: Path
    image_files: ImageFiles
    progress: Progress
    notes: list[str] = field(default_factory=list)
    _made: set[Path] = field(default_factory=set)

    @cached_property
    def stems(self) -> list[str]:
        """Names for one flat folder: the images' own, or if any two clash, `<clip>__<stem>`."""
        images = self.dataset.images
        stems = [safe_name(Path(path).stem) for path in images.path]
        # Trainers take some names for their own files, and so do we.
        taken = {"classes", "names", "labels"}
        if len(taken | {stem.casefold() for stem in stems}) < len(stems) + len(taken):
            self.notes.append("File names repeat, so each image's name now starts with its clip.")
            pairs = zip(images.clip, stems, strict=True)
            stems = [safe_name(flat_prefix(clip) + stem) for clip, stem in pairs]
        return made_unique(stems)

    @cached_property
    def splits(self) -> list[str]:
        """Each image's split, for trainers that need one. Without any, it is `train`."""
        splits = [split or "train" for split in self.dataset.images.split]
        if "val" not in splits:
            self.notes.append(
                "There is no validation split, so the training images stand in for it and scores "
                "will flatter. Use `boxwright split` to make one."
            )
        return splits

    def track(self, items: Iterable[T]) -> Iterable[T]:
        """Shows progress over one item per image."""
        return self.progress(items, "Writing", len(self.dataset))

    def lose(self, count: int, what: str) -> None:
        """Say what the format cannot hold, if there is any."""
        if count:
            self.notes.append(f"{count:,} {what}.")

    def lose_columns(self, *kept: str) -> None:
        """Say which of the optional columns are lost, given those that the format keeps."""
        found, shapes = self.dataset.batch.detections, self.dataset.segmentations

        def flagged(column: str) -> int:
            return sum(map(bool, found.data.get(column, ())))

        scored = 0 if found.confidence is None else len(found)
        tracked = 0 if found.tracker_id is None else len(found)
        masks = 0 if shapes is None else sum(map(bool, shapes))
        without_shapes = "masks were reduced to their boxes"
        if is_oriented(self.dataset):
            without_shapes = "oriented boxes were reduced to their upright extents"
        losses = {
            "iscrowd": (flagged("iscrowd"), "crowd regions became ordinary boxes"),
            "difficult": (flagged("difficult"), "boxes lost their `difficult` flag"),
            "truncated": (flagged("truncated"), "boxes lost their `truncated` flag"),
            "confidence": (scored, "boxes lost their confidence"),
            "tracker_id": (tracked, "boxes lost their track id"),
            "masks": (masks, without_shapes),
        }
        for column, (count, what) in losses.items():
            if column not in kept:
                self.lose(count, what)

    def write(self, path: str | Path, content: str | bytes) -> None:
        """One file. The whole folder is renamed into place, so this one need not be."""
        data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        self._prepared(Path(path)).write_bytes(data)

    def write_names(self, path: str) -> None:
        """The class names, one per line, with every id in its place."""
        names = self.dataset.class_names
        self.lose(names.count(""), "unused class ids got names such as unused_0, so that ids stay")
        self.write(path, names_text(filled(names)))

    def place_image(self, image: int, stem: Path, *, required: bool = True) -> Path:
        """Put an image at `stem` plus a suffix, and return that path.

        Unless it is `required`, an image that is not on disk only gets its name.
        """
        source = Path(self.dataset.images.path[image])
        is_whole = self.image_files.cutouts is None
        may_be_embedded = self.dataset.format == "labelme" and is_whole and not source.exists()
        if may_be_embedded and (content := embedded_image(self.dataset.images.label_path[image])):
            path = stem.with_name(stem.name + source.suffix.lower())
            self.write(path, content)
            return path
        suffix = self.image_files.place(image, self.folder / stem, required=required)
        return stem.with_name(stem.name + suffix)

    def _prepared(self, path: Path) -> Path:
        target = self.folder / path
        if target.parent not in self._made:
            target.parent.mkdir(parents=True, exist_ok=True)
            self._made.add(target.parent)
        return target
