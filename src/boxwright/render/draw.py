"""Drawing detections on an image."""

from collections.abc import Sequence

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.detections.class_colors import class_color
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.media.images import checked_image, to_8bit
from boxwright.render.text import Color, label_tile


def draw_detections(
    image: Array,
    detections: Detections,
    labels: Sequence[str] | bool = True,
    *,
    bgr: bool = False,
    thickness: int | None = None,
    out: Array | None = None,
) -> Array:
    """A colour copy of `image` with masks, boxes and labels, legible at any resolution.

    Args:
        image: RGB or grey, 8 or 16 bits.
        detections: coloured by `data["color"]` if they have it, and otherwise by class.
        labels: one text per box; True for track id, class and confidence; False for none.
        bgr: the image is in OpenCV's channel order, and so is the result.
        thickness: of the lines, in pixels.
        out: the (H, W, 3) uint8 array to draw in. Passing `image` itself saves the copy.
    """
    canvas = color_canvas(image, out)
    if detections.mask is not None:
        draw_masks(canvas, detections, bgr=bgr, out=canvas)
    texts = default_labels(detections) if labels is True else labels or []
    if labels is not False and len(texts) != len(detections):
        raise InputError(f"{len(texts)} labels were given for {len(detections)} boxes")
    usual_thickness, text_size = pen_sizes(canvas)
    thickness = usual_thickness if thickness is None else thickness
    colors, corners = colors_of(detections), pixel_corners(detections.xyxy, canvas)
    for box, color in zip(corners, colors, strict=True):
        outline(canvas, box, color[::-1] if bgr else color, thickness)
    for box, color, text in zip(corners, colors, texts, strict=False):
        if text:
            _put_label(canvas, box, label_tile(str(text), text_size, color, bgr), thickness)
    return canvas


def draw_masks(
    image: Array,
    detections: Detections,
    opacity: float = 0.45,
    *,
    bgr: bool = False,
    out: Array | None = None,
) -> Array:
    """As `draw_detections`, but only the masks, blended straight from their runs."""
    masks, canvas = detections._masks("draw_masks"), color_canvas(image, out)
    if not 0 <= opacity <= 1:
        raise InputError(f"opacity must be from 0 to 1, not {opacity}")
    if len(masks):
        if masks.image_shape != canvas.shape[:2]:
            raise InputError(
                f"the masks are for an image of shape {masks.image_shape}, not {canvas.shape[:2]}"
            )
        colors = np.array(colors_of(detections), np.uint8)[:, :: -1 if bgr else 1]
        _native.blend_masks(*masks._runs, colors, round(opacity * 256), canvas)
    return canvas


def color_canvas(image: Array, out: Array | None = None) -> Array:
    """The image in 8 bits and three channels, in `out` or in a fresh array."""
    pixels = to_8bit(checked_image(image))
    shape = (*pixels.shape[:2], 3)
    if out is None:
        out = np.empty(shape, np.uint8)
    elif out.shape != shape or out.dtype != np.uint8 or not out.flags.carray:
        raise InputError(f"out must be a writable, contiguous uint8 array of shape {shape}")
    if pixels.ndim == 2:
        np.stack([pixels] * 3, axis=2, out=out)
    elif out is not pixels:
        out[:] = pixels
    return out


def pen_sizes(canvas: Array) -> tuple[int, int]:
    """Line thickness and text height that stay legible when the picture is fitted to a screen."""
    height, width = canvas.shape[:2]
    side = min(max(height, width), 8 * min(height, width))
    return max(round(side / 420), 1), max(round(side / 60), 11)


def colors_of(detections: Detections) -> list[Color]:
    """Each row's RGB colour."""
    if "color" in detections.data:
        return [
            (r, g, b) for r, g, b in np.clip(detections.data["color"], 0, 255).astype(int).tolist()
        ]
    ids = [0] * len(detections) if detections.class_id is None else detections.class_id.tolist()
    return [class_color(class_id) for class_id in ids]


def default_labels(detections: Detections) -> list[str]:
    """Such as `#7 scratch 0.93`, with the parts that the detections have."""
    parts = []
    if detections.tracker_id is not None:
        parts.append([f"#{track}" for track in detections.tracker_id.tolist()])
    if (names := detections.data.get("class_name", detections.class_id)) is not None:
        parts.append([str(name) for name in names])
    if detections.confidence is not None:
        parts.append([f"{score:.2f}" for score in detections.confidence.tolist()])
    return [" ".join(row) for row in zip(*parts, strict=True)] or [""] * len(detections)


def pixel_corners(xyxy: Array, canvas: Array) -> list[list[int]]:
    """Whole-pixel corners, held near the canvas so that no slice wraps around."""
    reach = 2 * max(canvas.shape)
    return np.rint(np.clip(xyxy.astype(np.float64), -reach, reach)).astype(np.int64).tolist()


def outline(canvas: Array, box: Sequence[int], color: Color, thickness: int) -> None:
    """A frame just outside the box, so that it hides no pixel of a small defect."""
    height, width = canvas.shape[:2]
    x1, y1, x2, y2 = box
    if x2 < 0 or y2 < 0 or x1 > width or y1 > height:
        return
    # At the image's edge there is no outside, and the frame moves in.
    left, top = max(x1 - thickness, 0), max(y1 - thickness, 0)
    right, bottom = min(x2 + thickness, width), min(y2 + thickness, height)
    canvas[top : top + thickness, left:right] = color
    canvas[max(bottom - thickness, 0) : bottom, left:right] = color
    canvas[top:bottom, left : left + thickness] = color
    canvas[top:bottom, max(right - thickness, 0) : right] = color


def paste(canvas: Array, tile: Array, x: int, y: int) -> None:
    """Put a tile with its corner at x, y, moved as far as needed to lie on the canvas."""
    tile = tile[: canvas.shape[0], : canvas.shape[1]]
    x = min(max(x, 0), canvas.shape[1] - tile.shape[1])
    y = min(max(y, 0), canvas.shape[0] - tile.shape[0])
    canvas[y : y + tile.shape[0], x : x + tile.shape[1]] = tile


def _put_label(canvas: Array, box: Sequence[int], tile: Array, thickness: int) -> None:
    """Above the box; with no room there, under it; with none there either, inside."""
    x1, y1, x2, y2 = box
    if x2 < 0 or y2 < 0 or x1 > canvas.shape[1] or y1 > canvas.shape[0]:
        return
    y = y1 - thickness - len(tile)
    if y < 0:
        y = y2 + thickness if y2 + thickness + len(tile) <= len(canvas) else y1
    paste(canvas, tile, x1 - thickness, y)
