"""What a detector is, and the one that runs a model file as its `DetectorSettings` say."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.media.images import checked_image, full_scale
from boxwright.models.darknet_model import Names
from boxwright.models.load import load_model
from boxwright.models.model import Confidence, Model
from boxwright.models.settings import DetectorSettings
from boxwright.models.tiles import check_overlap, detect_tiled
from boxwright.storage.files import StrPath


class Detector(Protocol):
    """Any callable from an RGB or grey image to its detections."""

    def __call__(self, image: Array, /) -> Detections: ...


@dataclass(frozen=True)
class ModelFile:
    """Where a model is, and how it is opened. The fields are arguments of `load_model`."""

    path: StrPath
    weights: StrPath | None = None
    names: Names = None
    layout: str | None = None
    provider: str = "cpu"
    threads: int = 0


@dataclass(frozen=True)
class ModelDetector:
    """A model that is run on the whole frame or on tiles, and whose boxes may then be combined."""

    model: Model
    settings: DetectorSettings

    def __post_init__(self) -> None:
        if self.settings.tile:
            check_overlap(self.settings.tile, self.settings.overlap)

    @classmethod
    def open(cls, file: ModelFile, settings: DetectorSettings, confidence: Confidence) -> Self:
        """Load the model, and set it to keep the scores of `confidence` and more."""
        model = load_model(
            file.path,
            file.weights,
            confidence=confidence,
            iou=settings.iou,
            names=file.names,
            layout=file.layout,
            size_wh=settings.size,
            bits=settings.bits,
            provider=file.provider,
            threads=file.threads,
        )
        model.every_class = bool(settings.every_class)
        return cls(model, settings)

    @property
    def settings_in_effect(self) -> DetectorSettings:
        """The settings, with the model's own values where they were left to it."""
        own = {
            "size": self.model.size_wh,
            "iou": self.model.iou,
            "every_class": self.model.reports_every_class,
        }
        return self.settings.model_copy(update=own)

    def __call__(self, image: Array, *, bgr: bool = False) -> Detections:
        """Find the detections in one frame."""
        tile, gap = self.settings.tile, self.settings.combine_gap
        if tile:
            pixels = checked_image(image)
            # The depth is the frame's: judged tile by tile, a dark tile would be brightened.
            model = replace(self.model, bits=self.model.bits or full_scale(pixels).bit_length())
            found = detect_tiled(pixels, partial(model, bgr=bgr), tile, self.settings.overlap)
        else:
            found = self.model(image, bgr=bgr)
        return found if gap is None else found.with_combined(gap)
