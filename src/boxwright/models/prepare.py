"""From an image to a network's input, and from the input's pixels back to the image's."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.media.images import checked_image, full_scale

Resize = Literal["stretch", "letterbox", "darknet-letterbox"]

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PADDING = {"stretch": 0.0, "letterbox": 114 / 255, "darknet-letterbox": 0.5}
_LUMA = (0.299, 0.587, 0.114)


class Placement(NamedTuple):
    """Where an image of `image_wh` lies in an input of `input_wh`."""

    image_wh: tuple[int, int]
    input_wh: tuple[int, int]
    corner: tuple[int, int]
    inner_wh: tuple[int, int]

    def to_image(self, xyxy: Array) -> Array:
        """Boxes in the input's pixels, as boxes clipped to the image."""
        (width, height), (inner_width, inner_height) = self.image_wh, self.inner_wh
        boxes = (xyxy - np.array(self.corner * 2, float)) * (
            (width / inner_width, height / inner_height) * 2
        )
        return np.minimum(np.maximum(boxes, 0, out=boxes), self.image_wh * 2, out=boxes)


@dataclass(frozen=True)
class Preparation:
    """What a network wants. Values run from 0 to 1, before any `imagenet` normalisation."""

    channels: int
    resize: Resize
    imagenet: bool = False

    def placement(self, image_wh: tuple[int, int], input_wh: tuple[int, int]) -> Placement:
        """Ultralytics rounds a letterboxed size and Darknet truncates it; both centre it."""
        (width, height), (full_width, full_height) = image_wh, input_wh
        if self.resize == "stretch":
            return Placement(image_wh, input_wh, (0, 0), input_wh)
        scale = min(full_width / width, full_height / height)
        width, height = (
            max(round(side * scale) if self.resize == "letterbox" else int(side * scale + 1e-9), 1)
            for side in image_wh
        )
        return Placement(
            image_wh,
            input_wh,
            ((full_width - width) // 2, (full_height - height) // 2),
            (width, height),
        )

    def apply(
        self, image: Array, input_wh: tuple[int, int], *, bgr: bool = False, bits: int | None = None
    ) -> tuple[Array, Placement]:
        """The (1, channels, H, W) float32 input. White is `2**bits - 1`, or else `full_scale`."""
        pixels = checked_image(image)
        if pixels.dtype not in (np.uint8, np.uint16):
            raise InputError(f"a model takes uint8 or uint16 images, not {pixels.dtype}")
        white = full_scale(pixels) if bits is None or pixels.dtype == np.uint8 else 2**bits - 1
        if pixels.dtype == np.uint16 and pixels.max() > white:
            raise InputError(f"the image has values over {white}, so it has more than {bits} bits")
        if not pixels[0].flags.c_contiguous:
            pixels = np.ascontiguousarray(pixels)
        pixels = pixels[:, :, None] if pixels.ndim == 2 else pixels
        placement = self.placement((pixels.shape[1], pixels.shape[0]), input_wh)
        out = np.empty((1, self.channels, *input_wh[::-1]), np.float32)
        rules = _plane_rules(self, pixels.shape[2], bgr, white)
        _native.prepare_input(pixels, rules, *placement.corner, *placement.inner_wh, out[0])
        return out, placement


@lru_cache(maxsize=64)
def _plane_rules(preparation: Preparation, channels: int, bgr: bool, white: int) -> Array:
    """Per plane: the weight of each of the image's channels, an offset, and the padding value."""
    planes = preparation.channels
    weights = np.tile([1.0, 0, 0], (planes, 1))
    if channels == 3:
        weights = (np.eye(3) if planes == 3 else np.array([_LUMA]))[:, :: -1 if bgr else 1]
    mean, deviation = (
        (_IMAGENET_MEAN, _IMAGENET_DEVIATION) if preparation.imagenet else ((0.0,) * 3, (1.0,) * 3)
    )
    offset = -np.array(mean[:planes])
    rules = np.column_stack([weights / white, offset, _PADDING[preparation.resize] + offset])
    return np.ascontiguousarray(rules / np.array(deviation[:planes])[:, None], np.float32)
