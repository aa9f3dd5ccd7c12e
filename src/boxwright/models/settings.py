"""`DetectorSettings`: the one list of the settings that change what a model finds.

The same table is a recipe's `[model]`, a part of `run.json`, and what the command line's flags
fill in. A field that is added here is recorded by `detect`, written into the recipe by `tune`,
and compared by `inspect `detections``.
"""

from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from boxwright.boxes.tile_grid import DEFAULT_OVERLAP
from boxwright.models.layouts import LAYOUTS
from boxwright.models.layouts.layout import SlotRule
from boxwright.models.prepare import ChannelOrder, Resize
from boxwright.storage.tables import (
    Amount,
    Flag,
    Share,
    Size,
    Table,
    between,
    one_of,
    with_cure,
)

BayerPattern: TypeAlias = Literal["RGGB", "BGGR", "GRBG", "GBRG"]
Activation: TypeAlias = Literal["softmax", "sigmoid", "none"]


def _for_each_channel(value: Any) -> Any:
    """One number stands for all three channels. NumPy's numbers become Python's."""
    numbers = np.asarray(value, object).ravel().tolist()
    numbers = [number.item() if isinstance(number, np.generic) else number for number in numbers]
    return tuple(numbers * 3 if len(numbers) == 1 else numbers)


def _one_number_if_equal(value: Any) -> Any:
    """An overlap of [64, 64] is the same setting as 64, and must compare as equal to it."""
    if not isinstance(value, list | tuple):
        return value
    return value[0] if len(value) == 2 and value[0] == value[1] else tuple(value)


def _as_words(value: Any) -> Any:
    """One class or several, by name or by number. Their order does not matter."""
    classes = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(one, str | int) and not isinstance(one, bool) for one in classes):
        return value
    return tuple(sorted({str(one) for one in classes}))


_Classes: TypeAlias = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(_as_words),
    with_cure('Write a class\'s name or number, such as "OK" or 0, a list of them, or "none"'),
]
_Level: TypeAlias = Annotated[float, between(0.001, 1)]
_Pixels: TypeAlias = Annotated[int, Field(ge=0, le=10**9)]
_Overlap: TypeAlias = Annotated[
    _Pixels | tuple[_Pixels, _Pixels],
    BeforeValidator(_one_number_if_equal),
    with_cure("Write a whole number of pixels, such as 64, or [105, 59] for across and down"),
]
_ON_OUR_SCALE = "for pixels that run from 0 to 1. Divide values meant for 0 to 255 by 255"
_Mean: TypeAlias = Annotated[float, Field(ge=0, le=1)]
_Means: TypeAlias = Annotated[
    tuple[_Mean, _Mean, _Mean],
    BeforeValidator(_for_each_channel),
    with_cure(f"Write one or three numbers from 0 to 1, {_ON_OUR_SCALE}"),
]
_Deviation: TypeAlias = Annotated[float, Field(ge=1e-6, le=1)]
_Deviations: TypeAlias = Annotated[
    tuple[_Deviation, _Deviation, _Deviation],
    BeforeValidator(_for_each_channel),
    with_cure(f"Write one or three numbers over 0 and up to 1, {_ON_OUR_SCALE}"),
]


class DetectorSettings(Table):
    """How a model is run. None leaves a setting to the model, or switches it off.

    Each field's example is shown as a comment in a recipe that does not set it.

    Attributes:
        size: the network's input, as one side or `[width, height]`. By default the model's own.
        tile: run the model on tiles of this size, given as one side or `[width, height]`.
        overlap: the pixels that neighbouring tiles share, as one number or `[across, down]`.
        combine_gap: boxes of one defect class that are this many pixels apart, or closer, become
            one defect. Required and ignored classes are not combined.
        iou: the NMS threshold. By default that of the model's family.
        bits: the depth of 16-bit frames, such as 12. Such frames are refused without it.
        every_class: a box reports every class that scores enough, and not only its best. In a
            recipe it is on by default if thresholds differ by class, and always on if a harmless
            class could hide a defect.
        bayer: the frames are raw, with this colour pattern, such as `"RGGB"`.
        layout: how to read an ONNX file that does not say, such as `"yolov8"`.
        mean: subtracted from pixels that run from 0 to 1: one number, or one for each channel. This
            key and the next five are for a model that differs from its family.
        deviation: what the pixels are then divided by.
        channel_order: `"rgb"` or `"bgr"`, as the network wants it.
        resize: `"stretch"`, `"letterbox"`, `"darknet-letterbox"` or `"corner-letterbox"`.
        antialias: whether shrinking averages all pixels, as Pillow does, or samples as OpenCV does.
        class_slots: `"all"`, or `"skip-first"` or `"skip-last"` if that score is not a class.
        activation: for a segmentation model or a classifier: `"softmax"` or `"sigmoid"` if it gives
            logits, or `"none"` if it gives probabilities.
        background: such a model's class or classes that mean a good part, by name or number, or
            `"none"`.
        mask_level: the score at which the regions of a map are outlined. By default 0.5.
    """

    size: Size | None = Field(default=None, examples=["[416, 416]     # The network's input."])
    tile: Size | None = Field(default=None, examples=["640"])
    overlap: _Overlap = Field(default=DEFAULT_OVERLAP, examples=["64"])
    combine_gap: Amount | None = Field(
        default=None,
        examples=["8       # Boxes of one defect class this close together are one defect."],
    )
    iou: Share | None = Field(default=None, examples=["0.45"])
    bits: Annotated[int, between(1, 16, whole=True)] | None = Field(default=None, examples=["12"])
    every_class: Flag | None = None
    bayer: Annotated[BayerPattern, one_of(*get_args(BayerPattern))] | None = Field(
        default=None, examples=['"RGGB"        # The frames are raw, with this colour pattern.']
    )
    layout: Annotated[str, one_of(*LAYOUTS)] | None = None
    mean: _Means | None = None
    deviation: _Deviations | None = None
    channel_order: Annotated[ChannelOrder, one_of(*get_args(ChannelOrder))] | None = None
    resize: Annotated[Resize, one_of(*get_args(Resize))] | None = None
    antialias: Flag | None = None
    class_slots: Annotated[SlotRule, one_of(*get_args(SlotRule))] | None = None
    activation: Annotated[Activation, one_of(*get_args(Activation))] | None = None
    background: _Classes | None = None
    mask_level: _Level | None = None

    def with_tiles(self, tile_wh: tuple[int, int], overlap: int | tuple[int, int]) -> Self:
        """Give the same settings for a run on these tiles."""
        return self.checked(**self.model_dump() | {"tile": tile_wh, "overlap": overlap})


# A recipe that leaves one of these out gets the model's own value, which only the model knows.
LEFT_TO_THE_MODEL = ("size", "iou", "layout")
# These replace the fields of the same names in a layout's `Preparation`. They are recorded only
# when stated, so that one model's way is never forced on the next.
INPUT_HANDLING = ("mean", "deviation", "channel_order", "resize", "antialias")
# These are for the layouts whose outputs are maps or scores.
MAP_READING = ("activation", "background", "mask_level")
