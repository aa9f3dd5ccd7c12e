"""What each tile shows of one labelled defect."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.oriented import extent_of, oriented_area
from boxwright.boxes.oriented_crop import cropped
from boxwright.masks.coco_segmentation import has_shape
from boxwright.masks.compact_mask import CompactMask

# A piece is a sliver if it has under this share of the area of its defect's largest piece.
# Measured against the whole defect, every piece of a long scratch would be one.
SLIVER_SHARE = 0.25
# Labels are rounded decimals, so a box that ends on a seam may pass it by this many pixels.
_ROUNDING = 0.01


@dataclass(frozen=True)
class Piece:
    """The part of a defect that one tile shows, in the tile's pixels.

    `segmentation` is in COCO's form, or None for a plain box. An oriented box has `corners`.
    """

    tile: int
    xyxy: Array
    area: float
    is_cut: bool
    segmentation: Any = None
    corners: Array | None = None


@dataclass(frozen=True)
class CutDefect:
    """A defect's pieces, and all tiles that its box touches, even where its mask does not."""

    pieces: list[Piece]
    slivers: list[Piece]
    touched_tiles: Array


def cut_defect(
    xyxy: Array, segmentation: Any, mask: CompactMask | None, windows: Array
) -> CutDefect:
    """Cut one label along the tiles at `windows`. `mask` holds its `segmentation` as pixels."""
    if mask is None or not has_shape(segmentation) or not mask.area[0]:
        touched = _tiles_touching(xyxy, windows)
        found = [_box_piece(xyxy, tile, windows[tile]) for tile in touched.tolist()]
    else:
        mask_xyxy = mask.xyxy[0]
        extent = np.hstack([np.minimum(xyxy, mask_xyxy)[:2], np.maximum(xyxy, mask_xyxy)[2:]])
        touched = _tiles_touching(extent, windows)
        found = [
            _mask_piece(xyxy, segmentation, mask, tile, windows[tile]) for tile in touched.tolist()
        ]
        found = [piece for piece in found if piece.area]
    return _sorted_out(found, touched)


def cut_oriented_box(corners: Array, windows: Array) -> CutDefect:
    """Cut one oriented box along the tiles at `windows`."""
    touched = _tiles_touching(extent_of(corners[None])[0], windows)
    found = []
    for tile in touched.tolist():
        visible = cropped(corners, windows[tile])
        if visible is None:
            continue
        in_tile = (visible - windows[tile, :2])[None]
        area = float(oriented_area(in_tile)[0])
        is_cut = bool(
            np.abs(corners.clip(*windows[tile].reshape(2, 2)) - corners).max() > _ROUNDING
        )
        found.append(Piece(tile, extent_of(in_tile)[0], area, is_cut, corners=in_tile[0]))
    return _sorted_out(found, touched)


def _sorted_out(found: list[Piece], touched: Array) -> CutDefect:
    least_area = SLIVER_SHARE * max((piece.area for piece in found), default=0)
    pieces = [piece for piece in found if piece.area >= least_area]
    slivers = [piece for piece in found if piece.area < least_area]
    return CutDefect(pieces, slivers, touched)


def _tiles_touching(xyxy: Array, windows: Array) -> Array:
    """The tiles that a box reaches into. A box without area touches those that it lies in."""
    start, end = xyxy[:2], xyxy[2:]
    tile_start, tile_end = windows[:, :2], windows[:, 2:]
    reaches_in = (end > tile_start + _ROUNDING) & (start < tile_end - _ROUNDING)
    lies_within = (start >= tile_start) & (end <= tile_end)
    return np.flatnonzero((reaches_in | lies_within).all(axis=1))


def _clipped_to_tile(xyxy: Array, window: Array) -> Array:
    corner, far_corner = np.tile(window[:2], 2), np.tile(window[2:], 2)
    return np.clip(xyxy.astype(float), corner, far_corner) - corner


def _box_piece(xyxy: Array, tile: int, window: Array) -> Piece:
    visible = _clipped_to_tile(xyxy, window)
    size = visible[2:] - visible[:2]
    is_cut = bool((size < xyxy[2:] - xyxy[:2] - _ROUNDING).any())
    return Piece(tile, visible, float(size.prod()), is_cut)


def _mask_piece(
    xyxy: Array, segmentation: Any, mask: CompactMask, tile: int, window: Array
) -> Piece:
    """A whole defect keeps its own box and polygons. A cut one gets those of its visible pixels."""
    x1, y1, x2, y2 = window.tolist()
    visible = mask.with_offset(-x1, -y1, (y2 - y1, x2 - x1))
    area = float(visible.area[0])
    has_polygons = not isinstance(segmentation, Mapping)
    box = _box_piece(xyxy, tile, window)
    if box.is_cut or area < mask.area[0]:
        shape = _as_segmentation(visible, has_polygons)
        return Piece(tile, visible.xyxy[0].astype(float), area, True, shape)
    if has_polygons:
        # Without the rounding, the subtraction's last digit would move pixels along the outline.
        rings = [(np.reshape(ring, (-1, 2)) - (x1, y1)).round(6) for ring in segmentation]
        shape = [ring.clip(0, (x2 - x1, y2 - y1)).ravel().tolist() for ring in rings]
    else:
        shape = visible.to_coco_rle()[0]
    return Piece(tile, box.xyxy, area, False, shape)


def _as_segmentation(mask: CompactMask, prefer_polygons: bool) -> Any:
    """Some trainers read only polygons, so polygons stay polygons. COCO's cannot have holes."""
    if prefer_polygons:
        (parts,) = mask.to_polygons()
        if all(len(rings) == 1 for rings in parts):
            return [outline.ravel().tolist() for (outline,) in parts]
    return mask.to_coco_rle()[0]
