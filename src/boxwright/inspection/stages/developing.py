"""The stage that turns a raw Bayer frame into colour."""

from dataclasses import dataclass, replace

from boxwright.inspection.causes import Cause
from boxwright.inspection.stages.stage import InspectedImage
from boxwright.media.bayer import demosaic


@dataclass(frozen=True)
class DevelopRawFrame:
    """It comes first, since a mosaic looks sharp to the image checks however blurred it is."""

    pattern: str
    name: str = "develop"
    usual_cause: Cause = Cause.UNREADABLE_IMAGE

    def __call__(self, image: InspectedImage) -> InspectedImage:
        return replace(image, developed=demosaic(image.pixels, self.pattern))
