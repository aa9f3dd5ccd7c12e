"""`LiveView`: a camera's image and its measures, for setting up. It is made on request."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

from boxwright.arrays import Array
from boxwright.background import give_way
from boxwright.errors import InputError
from boxwright.inspection.engine import Engine
from boxwright.inspection.stages import InspectedImage, examine
from boxwright.media.reduced import as_jpeg, reduced
from boxwright.quality.measures import measure_image
from boxwright.sources.frame import Frame
from boxwright.station.recent_parts import SCREEN_SIDE

_QUALITY = 85


@dataclass(frozen=True, eq=False)
class LiveView:
    """An image for setting up. No part is judged on it.

    Attributes:
        camera: the camera's name, or None for an image that was handed in.
        image: its pixels, grey or RGB. A raw Bayer frame has been developed.
        measures: its brightness, sharpness and so on, as in a record. Empty if it has none.
        nearness: for each measure with a limit, 0 at its usual value and 1 at the limit.
        refusal: why no part could pass on it, whatever the detector found, or None.
        name: the frame's name, in which a recipe's patterns for views are looked for.
    """

    camera: str | None
    image: Array
    measures: Mapping[str, float]
    nearness: Mapping[str, float]
    refusal: str | None
    name: str = ""

    @classmethod
    def of(cls, camera: str | None, frame: Frame, view: int, engine: Engine | None) -> Self:
        """Take a frame through the stages that come before the detector."""
        give_way()
        frame = replace(frame, sha256="")  # No record names it, so it need not be hashed.
        bits, image = None, InspectedImage(frame)
        if engine is not None:
            bits = engine.rules.rules_of_image(view, frame.name).model.bits
            own = engine.stages_of(view, frame.name)
            stages = list(takewhile(lambda stage: stage.name != "detect", own))
            image = examine(engine.rules, stages, frame, view)
        fault = image.fault or image.doubt
        refusal = None if fault is None else fault.message
        if image.check is not None and image.check.measures:
            check = image.check
            return cls(
                camera, image.pixels, check.measures_as_json(), check.nearness, refusal, frame.name
            )
        try:
            measures = measure_image(image.pixels, bits=bits).as_json()
        except InputError:
            measures = {}
        return cls(camera, image.pixels, measures, {}, refusal, frame.name)

    @property
    def size_wh(self) -> tuple[int, int]:
        """The image's own size, in which regions are given."""
        return self.image.shape[1], self.image.shape[0]

    def jpeg(self) -> bytes:
        """Encode the image for a screen, with nothing drawn on it. It may be scaled."""
        give_way()
        pixels = reduced(self.image, SCREEN_SIDE)
        give_way()
        return as_jpeg(pixels, _QUALITY)
