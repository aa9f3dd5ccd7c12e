"""Pictures of one image: its labels, a close-up of one box, and its grid."""

import numpy as np
from PIL import Image

from boxwright.analysis.network_view import NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.media.images import large_images_allowed, to_8bit
from boxwright.render.draw import color_canvas, colors_of, draw_detections, paste
from boxwright.render.text import label_tile

_SMALLEST_PICTURE = 640
_GRID_PICTURE = 1000
_GRID_COLOR = (0, 170, 255)
_LETTERBOX_GREY = 128


def labelled_picture(pixels: Array, detections: Detections, max_side: int) -> Array:
    """The image with its boxes. A small one is enlarged first, so that labels do not bury it."""
    height, width = pixels.shape[:2]
    longest = max(height, width)
    zoom = min(max(_SMALLEST_PICTURE // longest, 1), max_side / longest)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    scaled = detections.scale(size[0] / width, size[1] / height)
    return draw_detections(_resized(pixels, size), scaled)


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
    part = _resized(pixels[y : y + extent[1], x : x + extent[0]], (fitted[0], fitted[1]))
    shown = detections.move(-x, -y, image_shape=tuple(extent[::-1])).scale(*(fitted / extent))
    return draw_detections(part, shown, False, thickness=2)


def grid_picture(pixels: Array, detections: Detections, view: NetworkInput, stride: int) -> Array:
    """The network's input, enlarged, under one stride's grid, with each box's cell filled."""
    image_wh = np.array(pixels.shape[1::-1])
    scale, offset = view.placement(image_wh)
    seen = np.full((*view.size_wh[::-1], 3), _LETTERBOX_GREY, np.uint8)
    width, height = np.round(image_wh * scale).astype(int).tolist()
    paste(seen, color_canvas(_resized(pixels, (width, height), smooth=True)), *offset.astype(int))

    zoom = max(_GRID_PICTURE // max(view.size_wh), 1)
    canvas, step = seen.repeat(zoom, axis=0).repeat(zoom, axis=1), stride * zoom
    for lines in (canvas[::step], canvas[:, ::step]):
        lines[:] = lines // 2 + np.array(_GRID_COLOR) // 2

    placed = detections.clip(tuple(image_wh)).scale(*scale)
    placed = placed.move(*offset, image_shape=view.size_wh[::-1])
    corners = placed.xyxy.reshape(-1, 2, 2)
    boxes = PlacedBoxes(corners.mean(axis=1), corners[:, 1] - corners[:, 0], np.zeros(len(placed)))
    for (x, y), color in zip(boxes.cells(stride) * step, colors_of(placed), strict=True):
        cell = canvas[y : y + step, x : x + step]
        cell[:] = cell // 2 + np.array(color) // 2
    canvas = draw_detections(canvas, placed.scale(zoom))
    caption = label_tile("{}x{}, stride {}".format(*view.size_wh, stride), 16, (30, 41, 59))
    banner = np.full((len(caption), canvas.shape[1], 3), (30, 41, 59), np.uint8)
    paste(banner, caption, 0, 0)
    return np.vstack([banner, canvas])


def _resized(pixels: Array, size_wh: tuple[int, int], *, smooth: bool = False) -> Array:
    """Enlarging shows the pixels as they are, unless `smooth`; shrinking averages them."""
    if size_wh == pixels.shape[1::-1]:
        return pixels
    blocky = size_wh[0] > pixels.shape[1] and not smooth
    method = Image.Resampling.NEAREST if blocky else Image.Resampling.BILINEAR
    with large_images_allowed:
        return np.asarray(Image.fromarray(to_8bit(pixels)).resize(size_wh, method, reducing_gap=3))
