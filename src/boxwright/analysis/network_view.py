"""A dataset's boxes as a network sees them: clipped, then stretched or letterboxed to its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boxwright.arrays import Array, as_input_size, as_integers
from boxwright.darknet.network import Network, read_network
from boxwright.datasets.dataset import Dataset
from boxwright.errors import InputError
from boxwright.storage.files import StrPath

DEFAULT_STRIDES = (8, 16, 32)
# Labels are rounded decimals. Without this, a centre at exactly 0.5 could land in either cell.
_NOISE = 1e-9
# In the same way, a side that equals the stride must not come out as under it.
_SIZE_NOISE = 1e-5


@dataclass(frozen=True)
class NetworkInput:
    """The size that images are brought to, how, and the strides of the grids laid over it."""

    size_wh: tuple[int, int]
    letterbox: bool
    strides: tuple[int, ...]
    network: Network | None = None

    @classmethod
    def of(
        cls,
        size_wh: tuple[int, int] | None,
        cfg: StrPath | None,
        letterbox: bool | None,
        strides: Sequence[int] | None = None,
    ) -> Self:
        """From a size, a `.cfg`, or both. What is given overrides what the `.cfg` says."""
        size = None if size_wh is None else as_input_size(size_wh)
        network = None if cfg is None else read_network(cfg, size)
        if network is not None:
            if strides is not None:
                raise InputError("a cfg has its own strides: give either the cfg or the strides")
            size, strides = network.size_wh, [head.stride for head in network.heads]
            letterbox = network.letterbox if letterbox is None else letterbox
        if size is None:
            raise InputError("give the network's input size (--size 416x416) or its cfg (--cfg)")
        steps = as_integers(DEFAULT_STRIDES if strides is None else strides, "strides")
        if steps.ndim != 1 or not 0 < len(steps) <= 16 or steps.min() < 1:
            raise InputError("give 1 to 16 strides, each 1 or more, such as 8,16,32")
        return cls(as_input_size(size), bool(letterbox), tuple(np.unique(steps).tolist()), network)

    def placement(self, image_wh: Array) -> tuple[Array, Array]:
        """Each image's scale and offset, x and y, in the input. Letterboxing is Darknet's."""
        size = np.array(self.size_wh)
        if not self.letterbox:
            return size / image_wh, np.zeros(image_wh.shape)
        scale = (size / image_wh).min(axis=-1, keepdims=True)
        fitted = np.maximum(np.floor(image_wh * scale + _NOISE), 1)
        return fitted / image_wh, (size - fitted) // 2


@dataclass(frozen=True)
class PlacedBoxes:
    """The centre, size and image of every box, in one pixel space."""

    centres: Array
    sizes: Array
    image: Array

    @classmethod
    def in_images(cls, dataset: Dataset) -> Self:
        """In their own image's pixels, clipped to it as trainers do."""
        image = dataset.batch.frame_index
        xyxy = np.clip(dataset.batch.detections.xyxy, 0, np.tile(dataset.images.size_wh[image], 2))
        return cls((xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2], image)

    def in_input(self, view: NetworkInput, image_wh: Array) -> Self:
        """In the pixels of the network's input."""
        scale, offset = (part[self.image] for part in view.placement(image_wh))
        return type(self)(self.centres * scale + offset, self.sizes * scale, self.image)

    def zoomed(self, factor: float) -> Self:
        """With every image enlarged by one factor."""
        return type(self)(self.centres * factor, self.sizes * factor, self.image)

    def thinner_than(self, pixels: float) -> Array:
        """Flags the boxes whose short side is under `pixels`."""
        return np.minimum(self.sizes[:, 0], self.sizes[:, 1]) < pixels - _SIZE_NOISE

    def cells(self, stride: int | Array, rows: Array | slice = slice(None)) -> Array:
        """The column and row of the cell that holds each box's centre."""
        return (self.centres[rows] / stride + _NOISE).astype(np.int64)
