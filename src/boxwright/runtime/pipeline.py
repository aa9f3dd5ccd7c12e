"""Everything between a frame and its record: the model, tiling and combining."""

from dataclasses import dataclass, replace
from functools import partial

from boxwright.arrays import Array
from boxwright.datasets.formats.records import FrameRecord
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.media.images import full_scale
from boxwright.runtime.frames import Frame
from boxwright.runtime.models.model import Model
from boxwright.runtime.tiles import check_overlap, detect_tiled

DEFAULT_OVERLAP = 64


@dataclass(frozen=True)
class Pipeline:
    """A model, run whole or in `tile`s, whose boxes are then combined across `combine_gap`."""

    model: Model
    tile: tuple[int, int] | None = None
    overlap: int = DEFAULT_OVERLAP
    combine_gap: float | None = None

    def __post_init__(self) -> None:
        if self.tile:
            check_overlap(self.tile, self.overlap)
        if not (self.combine_gap is None or self.combine_gap >= 0):
            raise InputError("the gap for combining must be 0 or more pixels")

    def __call__(self, image: Array, *, bgr: bool = False) -> Detections:
        """The frame's detections."""
        if self.tile:
            # The depth is the frame's: judged tile by tile, a dark tile would be brightened.
            model = replace(self.model, bits=self.model.bits or full_scale(image).bit_length())
            found = detect_tiled(image, partial(model, bgr=bgr), self.tile, self.overlap)
        else:
            found = self.model(image, bgr=bgr)
        return found if self.combine_gap is None else found.with_combined(self.combine_gap)

    def record(self, frame: Frame) -> FrameRecord:
        """The frame's record. Whatever goes wrong becomes its error, and never an empty result."""
        place = frame.index, frame.name, frame.clip, frame.time
        if frame.image is None:
            return FrameRecord(*place, None, None, frame.error)
        try:
            return FrameRecord(
                *place, (frame.image.shape[1], frame.image.shape[0]), self(frame.image)
            )
        except Exception as error:
            return FrameRecord(*place, None, None, str(error) or type(error).__name__)
