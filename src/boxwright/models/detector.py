"""What a detector is, and the one that runs a model file as its `DetectorSettings` say."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Protocol, Self

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.media.bayer import demosaic
from boxwright.media.images import checked_image, full_scale
from boxwright.models.description import ModelDescription, tried_on
from boxwright.models.load import open_model
from boxwright.models.model import (
    Confidence,
    Model,
    check_loaded_as,
    detect_each,
    network_of,
    on_one_core,
    run_on_tiles,
)
from boxwright.models.network import ModelFile
from boxwright.models.settings import DetectorSettings
from boxwright.models.side_by_side import runs_at_once
from boxwright.models.tiling import checked_overlap

__all__ = ["Detector", "ModelDetector", "ModelFile"]


class Detector(Protocol):
    """Any callable from an RGB or grey image to its detections."""

    def __call__(self, image: Array, /) -> Detections: ...


@dataclass(frozen=True)
class ModelDetector:
    """A model that is run on the whole frame or on tiles, and whose boxes may then be combined.

    A call changes nothing in it, so several threads may share one detector.
    """

    model: Model
    settings: DetectorSettings

    def __post_init__(self) -> None:
        check_loaded_as(self.model, self.settings)
        if self.settings.tile:
            checked_overlap(self.settings.tile, self.settings.overlap)
            # Both are slow the first time, and the first part on a line must not wait for them.
            network_of(self.model).images_per_run()
            network_of(self.model).on_one_core()

    @classmethod
    def open(cls, file: ModelFile, settings: DetectorSettings, confidence: Confidence) -> Self:
        """Load the model, and set it to keep the scores of `confidence` and more."""
        return cls(open_model(file, settings, confidence), settings)

    @property
    def settings_in_effect(self) -> DetectorSettings:
        """The settings, with the model's own size, NMS threshold and layout filled in."""
        own = {
            "size": self.model.size_wh,
            "iou": self.model.iou,
            "layout": self.model.layout,
            "every_class": self.model.reports_every_class,
        }
        return self.settings.model_copy(update=own)

    def developed(self, image: Array) -> Array:
        """Give the frame as the model gets it: a raw Bayer frame becomes RGB."""
        pixels = checked_image(image)
        return pixels if self.settings.bayer is None else demosaic(pixels, self.settings.bayer)

    def __call__(self, image: Array, *, bgr: bool = False) -> Detections:
        """Find the detections in one frame."""
        settings = self.settings
        pixels = self.developed(image)
        bgr = bgr and settings.bayer is None
        if settings.tile:
            # The depth is the frame's: judged tile by tile, a dark tile would be brightened.
            model = copy(self.model)
            model.bits = model.bits or full_scale(pixels).bit_length()
            found = run_on_tiles(model, pixels, settings.tile, settings.overlap, bgr)
        else:
            found = self.model(pixels, bgr=bgr)
        return self._combined(found)

    @property
    def frames_per_run(self) -> int:
        """How many frames fill a fixed batch. With tiles, those of one frame fill it."""
        return 1 if self.settings.tile else network_of(self.model).images_per_run()

    def detect_each(self, images: Sequence[Array]) -> list[Detections]:
        """Find the detections in several frames, which may share a batch."""
        if self.settings.tile:
            return [self(image) for image in images]
        developed = [self.developed(image) for image in images]
        return [self._combined(found) for found in detect_each(self.model, developed)]

    def side_by_side(self, calls: int | None) -> tuple[Self, int]:
        """For so many calls, give the detector to make them on, and how many to make at once."""
        workers = runs_at_once(network_of(self.model), calls)
        return (self if workers == 1 else replace(self, model=on_one_core(self.model))), workers

    def _combined(self, found: Detections) -> Detections:
        gap = self.settings.combine_gap
        return found if gap is None else found.with_combined(gap)

    def describe(self, image: Array | None = None) -> ModelDescription:
        """Describe the model. An image is run as any frame would be, with tiles if they are set."""
        description = self.model.describe()
        if image is None:
            return description
        return tried_on(description, image, self, self.settings.tile)
