"""Pictures of one image: its labels, and a close-up of one box."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.detections.container import Detections
from boxwright.drawing.draw import (
    color_canvas,
    draw_detections,
    draw_masks,
    paste,
    pen_sizes,
    stroke,
)
from boxwright.drawing.text import Color, label_tile
from boxwright.masks.compact_mask import CompactMask
from boxwright.media.images import large_images_allowed, to_8bit

_SMALLEST_PICTURE = 640
# How many places are tried for a note's text, each a line further from its outline.
_ROWS_TRIED = 8
_TINT = 0.3


class Note(NamedTuple):
    """An outline, or with two points a dimension line, and the text to put beside it."""

    points: Array | None
    color: Color
    text: str = ""
    is_tinted: bool = False


def labelled_picture(
    pixels: Array,
    detections: Detections,
    max_side: int,
    outlines: Sequence[tuple[Array, Color]] = (),
    notes: Sequence[Note] = (),
    labels: Sequence[str] | bool = True,
    size_wh: tuple[int, int] | None = None,
) -> Array:
    """Draw the image with its boxes, over any outlines, which are points and a colour.

    The `notes` go on top, the first uppermost. A small image is enlarged first, so that labels
    do not bury it. If the pixels have been reduced, `size_wh` is the image's own size.
    """
    height, width = pixels.shape[:2]
    longest = max(height, width)
    zoom = min(max(_SMALLEST_PICTURE // longest, 1), max_side / longest)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    width, height = size_wh or (width, height)
    scale = size[0] / width, size[1] / height
    canvas = color_canvas(resized(pixels, size))
    if outlines:
        rings = [np.vstack([points, points[:1]]) * scale for points, _ in outlines]
        stroke(canvas, rings, [color for _, color in outlines])
    draw_detections(canvas, detections.scale(*scale), labels, out=canvas)
    if notes:
        _draw_notes(canvas, notes, scale)
    return canvas


def _draw_notes(canvas: Array, notes: Sequence[Note], scale: tuple[float, float]) -> None:
    thickness, text_size = pen_sizes(canvas)
    paths = [
        np.zeros((1, 2)) if note.points is None else _path(note.points * scale, text_size / 2)
        for note in notes
    ]
    drawn = [number for number, note in enumerate(notes) if note.points is not None][::-1]
    if tinted := [number for number in drawn if notes[number].is_tinted]:
        masks = CompactMask.from_polygons(
            [paths[n] for n in tinted], (len(canvas), canvas.shape[1])
        )
        colors = np.array([notes[n].color for n in tinted])
        areas = Detections(masks.xyxy, data={"color": colors}, mask=masks)
        draw_masks(canvas, areas, _TINT, out=canvas)
    if drawn:
        stroke(canvas, [paths[n] for n in drawn], [notes[n].color for n in drawn])
    taken: list[Array] = []
    tiles = []
    for note, path in zip(notes, paths, strict=True):
        if note.text:
            tile = label_tile(note.text, text_size, note.color)
            taken.append(_free_box(path, tile.shape[1::-1], canvas.shape[1::-1], thickness, taken))
            tiles.append(tile)
    for tile, (x, y, _, _) in zip(tiles[::-1], taken[::-1], strict=True):
        paste(canvas, tile, int(x), int(y))


def _path(points: Array, tick: float) -> Array:
    """Close an outline. A dimension line gets a tick across each end."""
    if len(points) != 2:
        return np.vstack([points, points[:1]])
    start, end = points
    across = (end - start)[::-1] * (1, -1) * tick / (np.hypot(*(end - start)) or 1)
    return np.array([start - across, start + across, start, end, end - across, end + across])


def _free_box(
    path: Array, size: Sequence[int], canvas_size: Sequence[int], gap: int, taken: list[Array]
) -> Array:
    """Find room for a text, over its path or else under it, where it hides no other text."""
    (left, top), (_, bottom) = path.min(axis=0), path.max(axis=0)
    rows = np.arange(_ROWS_TRIED) * size[1]
    tops = np.column_stack([top - gap - size[1] - rows, bottom + gap + rows]).ravel()
    corners = np.column_stack([np.full(len(tops), left), tops]).round()
    corners = corners.clip(0, np.maximum(np.subtract(canvas_size, size), 0))
    boxes = np.hstack([corners, corners + size])
    overlaps = box_iou(boxes, np.reshape(taken, (-1, 4))).sum(axis=1)
    return np.asarray(boxes[overlaps.argmin()])


def crop(pixels: Array, box: Array, margin: float = 0.15) -> Array:
    """The pixels of a box and a margin, as a share of its longer side, around it."""
    height, width = pixels.shape[:2]
    pad = max(margin * (box[2:] - box[:2]).max(), 4)
    x1, y1 = np.clip(np.floor(box[:2] - pad), 0, (width - 1, height - 1)).astype(int)
    x2, y2 = np.clip(np.ceil(box[2:] + pad), (x1 + 1, y1 + 1), (width, height)).astype(int)
    return pixels[y1:y2, x1:x2]


def close_up(pixels: Array, detections: Detections, box: Array, side: int = 200) -> Array:
    """A square picture around `box`, with the detections that show in it outlined."""
    size = np.array(pixels.shape[1::-1])
    reach = max(2.2 * (box[2:] - box[:2]).max(), 48)
    extent = np.minimum(np.ceil(reach), size).astype(int)
    x, y = np.clip((box[:2] + box[2:] - extent) / 2, 0, size - extent).astype(int).tolist()
    fitted = np.maximum(np.round(extent * side / extent.max()), 1).astype(int)
    part = resized(pixels[y : y + extent[1], x : x + extent[0]], (fitted[0], fitted[1]))
    shown = detections.move(-x, -y, image_shape=tuple(extent[::-1])).scale(*(fitted / extent))
    return draw_detections(part, shown, False, thickness=2)


def resized(pixels: Array, size_wh: tuple[int, int], *, smooth: bool = False) -> Array:
    """Enlarging shows the pixels as they are, unless `smooth`; shrinking averages them."""
    if size_wh == pixels.shape[1::-1]:
        return pixels
    blocky = size_wh[0] > pixels.shape[1] and not smooth
    method = Image.Resampling.NEAREST if blocky else Image.Resampling.BILINEAR
    with large_images_allowed:
        return np.asarray(Image.fromarray(to_8bit(pixels)).resize(size_wh, method, reducing_gap=3))
