"""What a detector is, and the one that runs a model file as its `DetectorSettings` say."""

from copy import copy
from dataclasses import dataclass
from typing import Protocol, Self

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.media.bayer import demosaic
from boxwright.media.images import checked_image, full_scale
from boxwright.models.description import ModelDescription, tried_on
from boxwright.models.load import open_model
from boxwright.models.model import Confidence, Model, check_loaded_as, run_on_tiles
from boxwright.models.network import ModelFile
from boxwright.models.settings import DetectorSettings
from boxwright.models.tiles import checked_overlap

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
        return found if settings.combine_gap is None else found.with_combined(settings.combine_gap)

    def describe(self, image: Array | None = None) -> ModelDescription:
        """Describe the model. An image is run as any frame would be, with tiles if they are set."""
        description = self.model.describe()
        if image is None:
            return description
        return tried_on(description, image, self, self.settings.tile)
