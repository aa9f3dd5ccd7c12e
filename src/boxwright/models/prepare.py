"""From an image to a network's input, and from the input's pixels back to the image's."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.masks.encode import from_windows
from boxwright.masks.regions import MapGrid, Regions
from boxwright.media.bayer import Pixels, checked_pixels, for_kernel

Resize: TypeAlias = Literal["stretch", "letterbox", "darknet-letterbox", "corner-letterbox"]
ChannelOrder: TypeAlias = Literal["rgb", "bgr"]
PerChannel: TypeAlias = tuple[float, float, float]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

# The level of a score that is about the whole image, and has no outline of its own.
NO_LEVEL = np.inf

_PADDING = {
    "stretch": 0.0,
    "letterbox": 114 / 255,
    "darknet-letterbox": 0.5,
    "corner-letterbox": 114 / 255,
}
_LUMA = (0.299, 0.587, 0.114)


class Placement(NamedTuple):
    """Where an image of `image_wh` lies in an input of `input_wh`."""

    image_wh: tuple[int, int]
    input_wh: tuple[int, int]
    corner: tuple[int, int]
    inner_wh: tuple[int, int]

    @property
    def shrink_xy(self) -> tuple[float, float]:
        """How many of the image's pixels go into one of the input's, across and down."""
        return self.image_wh[0] / self.inner_wh[0], self.image_wh[1] / self.inner_wh[1]

    def to_image(self, xyxy: Array) -> Array:
        """Turn boxes in the input's pixels into the image's pixels, without clipping them."""
        return (xyxy - np.array(self.corner * 2, float)) * (self.shrink_xy * 2)

    def grid_of(self, map_shape: tuple[int, ...]) -> MapGrid:
        """Lay the image on a map that covers the network's input. Padding is left out."""
        (left, top), (width, height) = self.corner, self.inner_wh
        cells = np.array(map_shape[-2:][::-1] * 2)
        window = np.array([left, top, left + width, top + height]) * cells / (self.input_wh * 2)
        return MapGrid.of(tuple(window.tolist()), self.image_wh[::-1])

    def over_whole_image(self, scores: Array, class_id: Array) -> Regions:
        """Make a region of all the image's pixels for each score."""
        windows = np.tile([0, 0, *self.image_wh], (len(scores), 1))
        return Regions.of(from_windows(windows), scores, class_id, NO_LEVEL)


@dataclass(frozen=True)
class Preparation:
    """What a network wants as its input.

    Pixels are scaled to run from 0 to 1. Then `mean` is subtracted and the rest is divided by
    `deviation`; both list the channels in the network's own `channel_order`.
    """

    channels: int = 3
    resize: Resize = "stretch"
    antialias: bool = False
    channel_order: ChannelOrder = "rgb"
    mean: PerChannel = (0.0, 0.0, 0.0)
    deviation: PerChannel = (1.0, 1.0, 1.0)

    def placement(self, image_wh: tuple[int, int], input_wh: tuple[int, int]) -> Placement:
        """Work out where an image of this size goes in the input."""
        if self.resize == "stretch":
            return Placement(image_wh, input_wh, (0, 0), input_wh)
        scale = min(input_wh[0] / image_wh[0], input_wh[1] / image_wh[1])
        width = self._whole_pixels(image_wh[0] * scale)
        height = self._whole_pixels(image_wh[1] * scale)
        corner = (input_wh[0] - width) // 2, (input_wh[1] - height) // 2
        if self.resize == "corner-letterbox":
            corner = 0, 0
        return Placement(image_wh, input_wh, corner, (width, height))

    def _whole_pixels(self, side: float) -> int:
        """Ultralytics rounds a letterboxed side, while Darknet and YOLOX truncate it."""
        return max(round(side) if self.resize == "letterbox" else int(side + 1e-9), 1)

    def apply(
        self,
        image: Pixels,
        input_wh: tuple[int, int],
        *,
        bgr: bool = False,
        bits: int | None = None,
        on_one_core: bool = False,
    ) -> tuple[Array, Placement]:
        """Make the (1, channels, H, W) float32 input. 16-bit pixels need `bits`."""
        pixels = checked_pixels(image)
        if pixels.dtype not in (np.uint8, np.uint16):
            raise InputError(f"a model takes uint8 or uint16 images, not {pixels.dtype}")
        white = _white_of(pixels, bits)
        placement = self.placement((pixels.shape[1], pixels.shape[0]), input_wh)
        out = np.empty((1, self.channels, *input_wh[::-1]), np.float32)
        rules = _plane_rules(self, 1 if len(pixels.shape) == 2 else 3, bgr, white)
        window = (*placement.corner, *placement.inner_wh)
        _native.prepare_input(
            *for_kernel(pixels), rules, *window, self.antialias, not on_one_core, out[0]
        )
        return out, placement


def _white_of(pixels: Pixels, bits: int | None) -> int:
    """A depth that was guessed from the frame would let one hot pixel darken all the others."""
    if pixels.dtype == np.uint8:
        return 255
    if bits is None:
        raise InputError(
            "the image is stored in 16 bits, and the camera's depth is not stated. "
            "Give `bits`, such as 12; in a recipe, write it under [model]"
        )
    white: int = 2**bits - 1
    if pixels.max() > white:
        raise InputError(f"the image has values over {white}, so it has more than {bits} bits")
    return white


@lru_cache(maxsize=64)
def _plane_rules(preparation: Preparation, channels: int, bgr: bool, white: int) -> Array:
    """Per plane: the weight of each of the image's channels, an offset, and the padding value."""
    planes = preparation.channels
    if channels == 1:
        weights = np.tile([1.0, 0, 0], (planes, 1))
    else:
        weights = np.eye(3) if planes == 3 else np.array([_LUMA])
        if bgr:
            weights = weights[:, ::-1]
        if preparation.channel_order == "bgr":
            weights = weights[::-1]
    offset = -np.array(preparation.mean[:planes])
    deviation = np.array(preparation.deviation[:planes])
    rules = np.column_stack([weights / white, offset, _PADDING[preparation.resize] + offset])
    return np.ascontiguousarray(rules / deviation[:, None], np.float32)
