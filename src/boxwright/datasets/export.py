"""`export_dataset`: writes a dataset for a trainer, all of it or nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.folders import MANIFEST
from boxwright.datasets.discovery.layouts import manifest_text
from boxwright.datasets.export_plan import ExportOptions, ExportPlan, plan_export
from boxwright.datasets.formats import clips, coco, darknet, dota, labelme_writer, ultralytics, voc
from boxwright.datasets.formats.writing import Export
from boxwright.datasets.load import as_dataset
from boxwright.datasets.tiling.settings import Tiling
from boxwright.errors import InputError, OutputExistsError
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath, new_folder, refuse_to_replace

Format = Literal[
    "clips", "darknet", "ultralytics", "coco", "voc", "labelme", "ultralytics-obb", "dota"
]

_WRITERS = {
    "clips": clips.write,
    "darknet": darknet.write,
    "ultralytics": ultralytics.write,
    "coco": coco.write,
    "voc": voc.write,
    "labelme": labelme_writer.write,
    "ultralytics-obb": ultralytics.write,
    "dota": dota.write,
}


@dataclass(frozen=True)
class Exported:
    """What was written. `notes` say what the format could not hold, and what was done about it.

    `bits` is the depth by which images were scaled to 8 bits, if any were. It and `tiling` are
    what the trained model must be run with.
    """

    path: Path
    format: str
    images: int
    boxes: int
    notes: list[str]
    bits: int | None = None
    tiling: Tiling | None = None

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "path": str(self.path),
            "format": self.format,
            "images": self.images,
            "boxes": self.boxes,
            "notes": self.notes,
            "bits": self.bits,
            "tile": list(self.tiling.tile_wh) if self.tiling else None,
            "overlap": list(self.tiling.overlap_xy) if self.tiling else None,
        }


def export_dataset(
    dataset: Dataset | StrPath,
    path: StrPath,
    to: Format,
    *,
    copy: bool = False,
    force: bool = False,
    extra_files: Mapping[str, bytes] | None = None,
    progress: Progress = silent,
    tile: int | tuple[int, int] | None = None,
    overlap: int | tuple[int, int] | None = None,
    empty_tiles: float | None = None,
    seed: int = 0,
    bits: int | None = None,
) -> Exported:
    """Write a dataset in another format, keeping its class ids, splits and good images.

    Image files stay as they are, unless they are cut into tiles or the trainer would misread them.

    Args:
        dataset: a dataset or its path.
        path: the folder to write. It appears only once it is complete.
        to: "clips", "darknet", "ultralytics", "coco", "voc", "labelme", "ultralytics-obb" or
            "dota".
        copy: copy the images. Otherwise they are hard links where the drive allows.
        force: replace the folder if it exists.
        extra_files: the contents of more files to put in the folder, by name.
        progress: a function such as `tqdm`, to show how far the writing is.
        tile: cut images and labels into the tiles of `detect_tiled`: a side, or width and height.
        overlap: the least number of pixels that neighbouring tiles share; 64 by default.
        empty_tiles: the share of the tiles without a defect to keep; 0.2 by default.
        seed: the same seed keeps the same empty tiles.
        bits: the depth of 16-bit images, such as 12, by which they are scaled to 8 bits. For
            Darknet and Ultralytics the default is the least depth that holds all of them. For the
            other formats it is to keep their values.

    Returns:
        What was written. It has the `path`, the numbers of `images` and `boxes`, and `notes` on
            anything that the format could not hold.

    Examples:
        >>> exported = bw.export_dataset("project", "as-coco", "coco")
        >>> exported.images, exported.boxes
        (24, 15)
    """
    dataset = as_dataset(dataset)
    if to not in _WRITERS:
        raise InputError(f"unknown format {to!r}: use {', '.join(_WRITERS)}")
    tiling = Tiling.from_arguments(tile, overlap, empty_tiles, seed)
    options = ExportOptions(to, tiling=tiling, bits=bits, copy=copy)
    check_destination(dataset, Path(path), force)
    plan = plan_export(dataset, options, progress)
    return write_export(plan, Path(path), extra_files or {}, progress)


def write_export(
    plan: ExportPlan, path: Path, extra_files: Mapping[str, bytes], progress: Progress
) -> Exported:
    """Write what was planned, in place of what is at `path`. Call `check_destination` first."""
    dataset, to, image_files = plan.dataset, plan.options.to, plan.image_files
    destination = path.resolve()
    with new_folder(destination) as folder:
        export = Export(dataset, folder, destination, image_files, progress, list(plan.notes))
        _WRITERS[to](export)
        image_files.finish(progress)
        export.lose(
            image_files.converted,
            f"images became PNG files, since {to.capitalize()} skips their type",
        )
        if to in ("coco", "voc"):
            sources = map(image_files.source_of, range(len(dataset)))
            absent = sum(not os.path.isfile(source) for source in sources)
            export.lose(absent, "images are not on disk, so only their labels were written")
        for name, content in extra_files.items():
            export.write(name, content)
        clip_of = {} if to == "clips" else dict(zip(export.stems, dataset.images.clip, strict=True))
        export.write(MANIFEST, manifest_text(to, clip_of))
    boxes = len(dataset.class_id)
    return Exported(
        path, to, len(dataset), boxes, export.notes, image_files.bits, plan.options.tiling
    )


def check_destination(dataset: Dataset, destination: Path, force: bool) -> None:
    """Raise unless the folder may be written. Not even `force` replaces source data."""
    if destination.exists():
        objection = _why_never_replaced(dataset, destination.resolve())
        if objection:
            raise OutputExistsError(f"{destination} {objection}. Choose another folder")
    refuse_to_replace(destination, force)


def _why_never_replaced(dataset: Dataset, folder: Path) -> str | None:
    files = [file for file in (*dataset.images.path, *dataset.images.label_path) if file]
    sources = {str(dataset.root), *map(os.path.dirname, files), *filter(os.path.islink, files)}
    if any(Path(source).resolve().is_relative_to(folder) for source in sources):
        return "holds the source data"
    is_in_source = folder.is_relative_to(dataset.root.resolve())
    has_content = folder.is_dir() and any(folder.iterdir())
    if is_in_source and has_content and not (folder / MANIFEST).exists():
        return "is a part of the source"
    if Path.cwd().is_relative_to(folder):
        return "holds the working folder"
    return None
