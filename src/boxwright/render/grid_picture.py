"""A picture of what a network sees of an image, under the grid of one stride."""

import numpy as np

from boxwright.analysis.network_view import NetworkInput, PlacedBoxes
from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.drawing.draw import color_canvas, colors_of, draw_detections, paste
from boxwright.drawing.pictures import resized
from boxwright.drawing.text import label_tile

_GRID_PICTURE = 1000
_GRID_COLOR = (0, 170, 255)
_LETTERBOX_GREY = 128


def grid_picture(pixels: Array, detections: Detections, view: NetworkInput, stride: int) -> Array:
    """The network's input, enlarged, under one stride's grid, with each box's cell filled."""
    image_wh = np.array(pixels.shape[1::-1])
    scale, offset = view.placement(image_wh)
    seen = np.full((*view.size_wh[::-1], 3), _LETTERBOX_GREY, np.uint8)
    width, height = np.round(image_wh * scale).astype(int).tolist()
    paste(seen, color_canvas(resized(pixels, (width, height), smooth=True)), *offset.astype(int))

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
