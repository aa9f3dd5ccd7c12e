"""`cut_into_tiles`: a dataset whose images are the tiles of another's. No pixel is read here.

Each tile of a labelled image is one of three kinds:

- It shows a defect, or a good piece of one. It is kept, and its slivers are labelled too, since
  a trainer would learn an unlabelled one as background.
- A box touches it, but it shows no more than slivers. It is left out: there is too little to
  learn from, and it is not a good part either.
- No box touches it. It is empty, and a share of the empty tiles is kept.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array, objects, offsets_of
from boxwright.boxes.tile_grid import tile_flags, tile_windows
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.oriented import without_corners
from boxwright.datasets.tiling.pieces import Piece, cut_defect, cut_oriented_box
from boxwright.datasets.tiling.settings import Tiling, tile_path
from boxwright.detections.batch import DetectionsBatch
from boxwright.progress import Progress


class Cutout(NamedTuple):
    """Where a tile's pixels are: x1, y1, x2, y2 in the image at `path`, of size `image_wh`."""

    path: str
    image_wh: tuple[int, int]
    window: tuple[int, int, int, int]


@dataclass(frozen=True)
class Tiles:
    """The tiles as a dataset, where each one's pixels are, and what the user should know."""

    dataset: Dataset
    cutouts: list[Cutout]
    notes: list[str]


class _Label(NamedTuple):
    """A piece, and the row of the source's batch that it is a piece of."""

    row: int
    piece: Piece


@dataclass(frozen=True, slots=True)
class _Tile:
    image: int
    window: tuple[int, int, int, int]
    labels: list[_Label]


def cut_into_tiles(dataset: Dataset, tiling: Tiling, progress: Progress) -> Tiles:
    """Cut the labels along the grid of `detect_tiled`. Tiles keep their image's clip and split."""
    if dataset.segmentations is not None:  # Masks are cut pixel for pixel, and leave no corners.
        dataset = without_corners(dataset)
    usable: list[_Tile] = []
    left_out = 0
    for image in progress(range(len(dataset)), "Cutting labels", len(dataset)):
        width, height = dataset.images.size_wh[image].tolist()
        windows = tile_windows((width, height), tiling.tile_wh, tiling.overlap_xy)
        tiles = _usable_tiles(dataset, image, windows)
        usable += tiles
        left_out += len(windows) - len(tiles)

    source_image = np.array([tile.image for tile in usable], np.intp)
    has_labels = np.array([bool(tile.labels) for tile in usable], bool)
    is_empty = dataset.images.labelled[source_image] & ~has_labels
    keep = ~is_empty | _share_of(is_empty, dataset.images.split[source_image], tiling)
    kept = [usable[number] for number in np.flatnonzero(keep)]

    flags = tile_flags(tiling.tile_wh, tiling.overlap_xy)
    notes = [
        f"{len(dataset):,} images became {len(kept):,} tiles, with {(is_empty & keep).sum():,} of "
        f"the {is_empty.sum():,} empty ones. Run the trained model with {flags}."
    ]
    if left_out:
        notes.append(
            f"{left_out:,} tiles were left out: they show too little of a defect to learn from, "
            "and are not good parts either."
        )
    whole = {label.row for tile in kept for label in tile.labels if not label.piece.is_cut}
    if never_whole := len(dataset.class_id) - len(whole):
        notes.append(
            f"{never_whole:,} boxes are whole in no tile. "
            "A box is always whole in one if --overlap is at least its longer side."
        )
    return Tiles(_as_dataset(dataset, kept), [_cutout(dataset, tile) for tile in kept], notes)


def _usable_tiles(dataset: Dataset, image: int, windows: Array) -> list[_Tile]:
    """One image's tiles with their labels, without those that are neither bad nor surely good."""
    first_row, end_row = dataset.batch.offsets[image : image + 2].tolist()
    found = dataset.batch.detections
    masks = dataset[image].detections.mask if dataset.segmentations is not None else None
    pieces: dict[int, list[_Label]] = defaultdict(list)
    slivers: dict[int, list[_Label]] = defaultdict(list)
    is_touched = np.zeros(len(windows), bool)
    for row in range(first_row, end_row):
        segmentation = None if dataset.segmentations is None else dataset.segmentations[row]
        mask = None if masks is None else masks[[row - first_row]]
        if found.corners is None:
            defect = cut_defect(found.xyxy[row], segmentation, mask, windows)
        else:
            defect = cut_oriented_box(found.corners[row], windows)
        is_touched[defect.touched_tiles] = True
        if not defect.pieces:  # Its box is outside the image, so the defect could be anywhere.
            is_touched[:] = True
        for piece in defect.pieces:
            pieces[piece.tile].append(_Label(row, piece))
        for sliver in filter(_is_a_pixel_thick, defect.slivers):
            slivers[sliver.tile].append(_Label(row, sliver))

    tiles = []
    for tile, window in enumerate(windows.tolist()):
        if tile in pieces:
            labels = sorted(pieces[tile] + slivers[tile], key=lambda label: label.row)
            tiles.append(_Tile(image, tuple(window), labels))
        elif not is_touched[tile]:
            tiles.append(_Tile(image, tuple(window), []))
    return tiles


def _is_a_pixel_thick(piece: Piece) -> bool:
    x1, y1, x2, y2 = piece.xyxy.tolist()
    return bool(round(min(x2 - x1, y2 - y1), 2) >= 1)


def _share_of(is_empty: Array, split: Array, tiling: Tiling) -> Array:
    """Flag a share of each split's empty tiles. It is rounded up, so that each split has some."""
    rng = np.random.default_rng(tiling.seed)
    chosen = np.zeros(len(is_empty), bool)
    for name in sorted(set(split)):
        empty = np.flatnonzero(is_empty & (split == name))
        count = math.ceil(round(tiling.empty_share * len(empty), 6))
        chosen[rng.permutation(empty)[:count]] = True
    return chosen


def _cutout(dataset: Dataset, tile: _Tile) -> Cutout:
    width, height = dataset.images.size_wh[tile.image].tolist()
    return Cutout(dataset.images.path[tile.image], (width, height), tile.window)


def _as_dataset(source: Dataset, tiles: list[_Tile]) -> Dataset:
    images = source.images.take(np.array([tile.image for tile in tiles], np.intp))
    windows = np.array([tile.window for tile in tiles], np.int64).reshape(-1, 4)
    corners = windows[:, :2].tolist()
    paths = [tile_path(path, x, y) for path, (x, y) in zip(images.path, corners, strict=True)]
    images = replace(
        images,
        path=objects(paths),
        size_wh=windows[:, 2:] - windows[:, :2],
        id=objects([None] * len(tiles)),
    )

    rows = np.array([label.row for tile in tiles for label in tile.labels], np.intp)
    pieces = [label.piece for tile in tiles for label in tile.labels]
    found = source.batch.detections[rows]
    data = dict(found.data)
    if "area" in data:
        data["area"] = np.array([piece.area for piece in pieces])
    if "truncated" in data:
        is_cut = np.array([piece.is_cut for piece in pieces], bool)
        data["truncated"] = np.logical_or(data["truncated"], is_cut)
    xyxy = np.reshape([piece.xyxy for piece in pieces], (-1, 4))
    oriented = None if found.corners is None else np.array([piece.corners for piece in pieces])
    found = replace(found, xyxy=xyxy, data=data, corners=oriented)
    batch = DetectionsBatch(found, offsets_of([len(tile.labels) for tile in tiles]))

    segmentations = None
    if source.segmentations is not None:
        segmentations = objects([piece.segmentation for piece in pieces])
    return replace(
        source, images=images, batch=batch, lines=source.lines[rows], segmentations=segmentations
    )
