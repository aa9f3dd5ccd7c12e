"""`export_dataset`: plans what a trainer can hold of a dataset, and writes all of it or nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from boxwright.boxes.oriented import cropped_to_images
from boxwright.datasets import oriented
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery import manifest_text
from boxwright.datasets.files.folders import MANIFEST
from boxwright.datasets.formats import clips, coco, darknet, dota, labelme, ultralytics, voc
from boxwright.datasets.formats.writing import Export, ImageFiles
from boxwright.datasets.formats.yolo import box_shares
from boxwright.datasets.load import as_dataset
from boxwright.datasets.tiling import Cutout, Tiling, cut_into_tiles
from boxwright.datasets.trainers import READABLE_SUFFIXES, Depths, measure_depths
from boxwright.errors import InputError, OutputExistsError
from boxwright.progress import Progress, silent
from boxwright.storage.files import StrPath, new_folder, refuse_to_replace

Format = Literal[
    "clips",
    "darknet",
    "ultralytics",
    "coco",
    "voc",
    "labelme",
    "ultralytics-obb",
    "dota",
    "folders",
]

_WRITERS = {
    "clips": clips.write,
    "darknet": darknet.write,
    "ultralytics": ultralytics.write,
    "coco": coco.write,
    "voc": voc.write,
    "labelme": labelme.write,
    "ultralytics-obb": ultralytics.write,
    "dota": dota.write,
    "folders": clips.write_class_folders,
}

_YOLO_FORMATS = ("clips", "darknet", "ultralytics", "ultralytics-obb")
_ORIENTED_FORMATS = ("ultralytics-obb", "dota")
_FORMATS_WITH_UNLABELLED = ("clips", "labelme")
_MOST_BITS = 16
# Where pixels are kept, only so many images are looked at, to say whether they have over 8 bits.
_DEPTH_SAMPLE = 8


@dataclass(frozen=True)
class ExportOptions:
    """The format, and what is done to the images and labels on the way."""

    to: str
    tiling: Tiling | None = None
    bits: int | None = None
    copy: bool = True
    boxes_only: bool = False

    def __post_init__(self) -> None:
        if self.bits is not None and self.bits not in range(1, _MOST_BITS + 1):
            raise InputError(f"bits must be from 1 to {_MOST_BITS}, such as 12, not {self.bits!r}")

    @property
    def trainer(self) -> str | None:
        """The trainer that the format is for, if it is for one alone."""
        name = self.to.removesuffix("-obb")
        return name if name in READABLE_SUFFIXES else None


@dataclass(frozen=True)
class ExportPlan:
    """The dataset as it will be written, where its pixels come from, and the notes so far."""

    options: ExportOptions
    dataset: Dataset
    image_files: ImageFiles
    notes: list[str]


@dataclass(frozen=True)
class Exported:
    """What was written. `notes` say what the format could not hold, and what was done about it.

    `bits` is the depth by which images were scaled to 8 bits, if any were. It and `tiling` are
    what the trained model must be run with.

    Examples:
        >>> bw.export_dataset("project", "as-voc", "voc").images
        24
    """

    path: Path
    format: str
    images: int
    boxes: int
    notes: list[str]
    bits: int | None = None
    tiling: Tiling | None = None

    def as_json(self) -> dict[str, Any]:
        """Return what `convert --json` prints.

        Keys:
            - `path`, `format`, `images`, `boxes`: what was written.
            - `notes`: what the format could not hold, as sentences.
            - `bits`, `tile`, `overlap`: what to run the trained model with, or null if not used.
        """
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
    copy: bool = True,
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
        to: "clips", "darknet", "ultralytics", "coco", "voc", "labelme", "ultralytics-obb",
            "dota", or "folders" of good and bad parts.
        copy: if False, make hard links where the drive allows. That saves room, but editing an
            exported image in place then changes its source too.
        force: replace the whole folder if it exists. A folder that holds the source data or the
            working folder is never replaced.
        extra_files: the contents of more files to put in the folder, by name.
        progress: a function such as `tqdm`, to show how far the writing is.
        tile: cut images and labels into the tiles of `detect_tiled`: a side, or width and height.
        overlap: the least number of pixels that neighbouring tiles share. The default is 64, or a
            quarter of a tile under 86 pixels. A box no longer than this is whole in some tile.
        empty_tiles: the share of the tiles without a defect to keep; 0.2 by default.
        seed: the same seed keeps the same empty tiles.
        bits: the depth of 16-bit images, such as 12, by which they are scaled to 8 bits. For
            Darknet and Ultralytics the default is the least depth that holds all of them. For the
            other formats it is to keep their values.

    Returns:
        What was written. It has the `path`, the numbers of `images` and `boxes`, and `notes` on
            anything that the format could not hold.

    Notes:
        - **Names.** If a format puts all clips in one folder and file names repeat, every image is
          named `<clip>__<stem>`. `boxwright-export.json` records the clips, so they come back on
          loading. Gaps in the class ids get names such as `unused_0` where a format needs them.
        - **Masks.** In YOLO labels a mask becomes one polygon, and then every box is written as a
          polygon. In LabelMe it becomes grouped polygons, or with holes a `mask` shape, which needs
          LabelMe 5.4. In the two oriented formats it becomes the smallest rectangle around it.
        - **Darknet and Ultralytics.** A box whose centre or size lies beyond the image is clipped,
          and so is an oriented box for Ultralytics. File types that the trainer would skip become
          PNG. Without a validation split, the training images are listed for validation too.
        - **VOC** coordinates are written counting from 1. Each file says so, and reads back as it
          was.
        - **Tiles** are PNG files named `<image>__tile_<x>_<y>`, in their image's clip and split. A
          piece of a defect is a sliver if it has under a quarter of the area of the largest piece.
          A tile that shows only slivers is left out. In other tiles, slivers are labelled too.
        - **Depth.** In scaling, `2**bits - 1` becomes white. A higher value stops the export.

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


def plan_export(dataset: Dataset, options: ExportOptions, progress: Progress) -> ExportPlan:
    """Cut the dataset into tiles if asked, and drop what the format would make a wrong answer."""
    notes: list[str] = []
    all_paths = dataset.images.path.tolist()

    dataset = _without_unboxed_parts(dataset, options, notes)

    # An image without sound labels must not pass for a good part. Clips can say "unlabelled".
    stays_unlabelled = (dataset.images.label_path == "") & (options.to in _FORMATS_WITH_UNLABELLED)
    is_usable = dataset.images.labelled | (dataset.images.defect != "") | stays_unlabelled
    left_out = int((~is_usable).sum())
    dataset = dataset[is_usable]

    if options.to in _ORIENTED_FORMATS and oriented.is_oriented(dataset):
        dataset = replace(dataset, segmentations=None)  # Tiles then cut the corners themselves.

    cutouts: list[Cutout] | None = None
    if options.tiling and len(dataset):
        tiles = cut_into_tiles(dataset, options.tiling, progress)
        if not len(tiles.dataset):
            raise InputError(
                "no tile shows a defect, and no empty one is kept: raise `empty_tiles`"
            )
        dataset, cutouts = tiles.dataset, tiles.cutouts
        notes += tiles.notes
    if options.boxes_only:  # After the cutting, since masks give the pieces tighter boxes.
        dataset = replace(oriented.without_corners(dataset), segmentations=None)
    if options.to in _ORIENTED_FORMATS or oriented.is_oriented(dataset):
        dataset = _as_oriented_boxes(dataset, options, notes)

    if options.to in _YOLO_FORMATS:
        had_boxes = dataset.batch.counts > 0
        dataset = _within_yolo_limits(dataset, options.trainer is not None, notes)
        lost_all_boxes = had_boxes & (dataset.batch.counts == 0)
        left_out += int(lost_all_boxes.sum())
        dataset = dataset[~lost_all_boxes]
        if cutouts is not None:
            cutouts = [cutouts[number] for number in np.flatnonzero(~lost_all_boxes)]
    if left_out:
        notes.append(
            f"{left_out:,} images without sound labels were left out, "
            "or they would train as good parts."
        )
    if not len(dataset):
        raise InputError(f"there is no labelled image to write from {dataset.root}")

    depths = _images_to_scale(all_paths, options, notes, progress)
    image_files = ImageFiles(
        paths=dataset.images.path.tolist(),
        cutouts=cutouts,
        trainer=options.trainer,
        bits=_scaling_depth(depths, options, notes),
        to_scale=frozenset(depths.bits_by_path),
        copy=options.copy,
    )
    return ExportPlan(options, dataset, image_files, notes)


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
        is_flat = to not in ("clips", "folders")
        clip_of = dict(zip(export.stems, dataset.images.clip, strict=True)) if is_flat else {}
        defect_of = {
            path.with_suffix("").as_posix(): dataset.images.defect[image]
            for image, path in export.placed.items()
            if dataset.images.defect[image]
        }
        export.write(MANIFEST, manifest_text(to, clip_of, defect_of))
    boxes = 0 if to == "folders" else len(dataset.class_id)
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


def _without_unboxed_parts(dataset: Dataset, options: ExportOptions, notes: list[str]) -> Dataset:
    """Leave out the bad parts without boxes, where a trainer would learn them as good ones."""
    is_unboxed = dataset.images.defect != ""
    can_hold_them = options.to in (*_FORMATS_WITH_UNLABELLED, "folders") and not options.tiling
    if can_hold_them or not is_unboxed.any():
        return dataset
    what = "tiles" if options.tiling else f"the format {options.to}"
    if not len(dataset.class_id):
        raise InputError(
            f"the bad parts of {dataset.root} have no boxes, and {what} cannot do without. "
            'Write whole images with `to="folders"`, or with `to="labelme"` to draw their boxes'
        )
    notes.append(
        f"{is_unboxed.sum():,} bad parts without boxes were left out, "
        f"since in {what} they would train as good parts."
    )
    return dataset[~is_unboxed]


def _as_oriented_boxes(dataset: Dataset, options: ExportOptions, notes: list[str]) -> Dataset:
    """Give every row four corners, which most formats then write as a polygon."""
    if dataset.segmentations is not None and not oriented.is_oriented(dataset):
        notes.append("Each mask became the smallest rectangle, at any angle, around it.")
    corners = oriented.oriented_boxes_of(dataset)
    if options.trainer == "ultralytics":  # It discards the whole image for a corner outside.
        inside = cropped_to_images(corners, dataset.images.size_wh[dataset.batch.frame_index])
        if cut := int((inside != corners).any(axis=(1, 2)).sum()):
            notes.append(f"{cut:,} oriented boxes reach outside their image, and were cut to it.")
        corners = inside
    return oriented.as_oriented(dataset, corners)


def _images_to_scale(
    paths: list[str], options: ExportOptions, notes: list[str], progress: Progress
) -> Depths:
    """All images of the source count, so that its depth does not depend on which are written."""
    if options.trainer or options.bits:
        return measure_depths(paths, progress)
    sample = paths[:: len(paths) // _DEPTH_SAMPLE + 1]
    if options.to not in ("clips", "folders") and measure_depths(sample, silent).bits:
        notes.append(
            "Images with more than 8 bits kept their values, which most trainers misread. "
            "To scale them as a model is fed, give the camera's depth, such as `bits=12`."
        )
    return Depths({})


def _scaling_depth(depths: Depths, options: ExportOptions, notes: list[str]) -> int | None:
    if depths.bits is None:
        if options.bits:
            notes.append("No image has more than 8 bits, so `bits` changed nothing.")
        return None
    bits = int(options.bits or min(depths.bits, _MOST_BITS))
    notes.append(
        f"Images were scaled from {bits} bits to 8, as a model is fed. "
        f"Run the trained model with `bits={bits}`."
    )
    if options.bits is None:
        notes.append(
            f"{bits} bits is the least depth that holds every image. "
            "If the camera has more, export again with its `bits`."
        )
    return bits


def _within_yolo_limits(dataset: Dataset, for_trainer: bool, notes: list[str]) -> Dataset:
    """Clip the boxes that reach too far outside their image, and drop those without area."""
    found = dataset.batch.detections
    size_wh = dataset.images.size_wh[dataset.batch.frame_index]
    shares = box_shares(found.xyxy, size_wh)
    # Ultralytics discards the whole image for one value beyond this. Darknet clips anyway.
    is_beyond_trainer = (shares < 0) | (shares > 1.01)
    # Boxwright's own reader would take such values for pixels.
    is_beyond_reader = np.abs(shares) >= 2
    is_too_far = np.asarray((is_beyond_trainer if for_trainer else is_beyond_reader).any(axis=1))
    clipped = np.clip(found.xyxy, 0, np.tile(size_wh, 2))
    xyxy = np.where(is_too_far[:, None], clipped, found.xyxy)
    has_area = np.asarray((xyxy[:, 2:] - xyxy[:, :2] > size_wh * 1e-9).all(axis=1))
    if cut := int((is_too_far & has_area).sum()):
        notes.append(
            f"{cut:,} boxes reach so far outside their image that they were clipped to it."
        )
    if flat := int((~has_area).sum()):
        notes.append(f"{flat:,} boxes without area were left out: YOLO labels cannot hold them.")
    batch = replace(dataset.batch, detections=replace(found, xyxy=xyxy))
    return replace(dataset, batch=batch).keep_boxes(has_area)
