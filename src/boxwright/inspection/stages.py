"""Stages: the steps that each image goes through, and the `InspectedImage` that they hand on.

The stages that come before the detector are here, but for the image limits in `checking.py`.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.inspection.causes import Cause, Fault, FaultError
from boxwright.inspection.parts import View
from boxwright.inspection.result import CheckResult
from boxwright.locating.pose import NotLocated, Pose
from boxwright.media.bayer import Mosaic, Pixels
from boxwright.models.run_settings import RunSettings
from boxwright.quality.refusals import ImageCheck
from boxwright.recipes.regions import PlacedRegion, regions_of_view
from boxwright.recipes.rules import Reference, Rules
from boxwright.sources.files import Still
from boxwright.sources.frame import Frame, pixel_hash
from boxwright.threads import CORES

logger = logging.getLogger(__name__)

# A frame of this many bytes takes a millisecond to hash, so that is done beside the stages.
_WORTH_A_THREAD = 1_000_000
# Its threads start at their first use, and stay: a new thread takes milliseconds to get a core.
_hashers = ThreadPoolExecutor(CORES, "the hashing of frames")


@dataclass(frozen=True, eq=False)
class InspectedImage:
    """One image of a part, and what the stages so far have learnt about it.

    Attributes:
        frame: the image as its source gave it.
        view: its position among the images of its part, from 0.
        regions: the recipe's regions, where they lie in this image.
        size_wh: its width and height, which outlast its pixels. None if it was not read.
        bayer: the pattern, if the frame is a raw Bayer mosaic.
        developed: its colour image, if some stage needs all of that.
        pose: where the part lies, if the recipe has `[fixture]`.
        check: its measures and how near they are to their limits, if the recipe has `[image]`.
        found: all that the detector gave.
        run: the model and the settings that found it, if they are known.
        faint: what a model of ours found under the recipe's lowest threshold.
        counted: the detections that count, with their sizes. None until they have been measured.
        checks: the result of each check for this view.
        check_outlines: for each of those, the x, y that a picture shows of it.
        fault: what stopped the stages, which makes the part an ERROR.
        doubt: what makes the part an ERROR if it would otherwise PASS.
        warnings: remarks that do not change the verdict.
        timings_ms: the time that each stage took.
        pixels_sha256: the hash of the frame's pixels, if that has been worked out.
        at_once: how many images are being examined side by side, which share the cores.
    """

    frame: Frame
    view: int = 0
    regions: tuple[PlacedRegion, ...] = ()
    size_wh: tuple[int, int] | None = None
    developed: Array | None = None
    bayer: str | None = None
    pose: Pose | None = None
    check: ImageCheck | None = None
    found: Detections | None = None
    run: RunSettings | None = None
    faint: Detections | None = None
    counted: Detections | None = None
    checks: tuple[CheckResult, ...] = ()
    check_outlines: tuple[Array | None, ...] = ()
    fault: Fault | None = None
    doubt: Fault | None = None
    warnings: tuple[str, ...] = ()
    timings_ms: Mapping[str, float] = field(default_factory=dict)
    pixels_sha256: str | None = None
    at_once: int = 1

    @property
    def pixels(self) -> Array:
        """The image itself, grey or RGB. A stage is only ever given an image that has been read."""
        return np.asarray(self.to_sample)

    @property
    def to_sample(self) -> Pixels:
        """The same, for what reads only some pixels, or only the shape. A raw frame stays raw."""
        assert self.frame.image is not None
        if self.developed is not None:
            return self.developed
        return self.frame.image if self.bayer is None else Mosaic(self.frame.image, self.bayer)

    def without_pixels(self) -> Self:
        """Return a copy that takes little memory."""
        frame = replace(self.frame, image=None)
        return replace(self, frame=frame, developed=None, found=None, run=None, faint=None)


class Stage(Protocol):
    """One step. It holds no state between images, so threads and Ray's workers can share it.

    To make the part an ERROR, it raises a `FaultError`, or returns the image with a `fault`. Any
    other exception does the same, with the stage's `usual_cause`.
    """

    @property
    def name(self) -> str:
        """The stage's key in a record's `timings_ms`."""

    @property
    def usual_cause(self) -> Cause:
        """The cause that an unexpected exception is recorded with."""

    def __call__(self, image: InspectedImage, /) -> InspectedImage:
        """Return the image with what this stage has learnt added."""


def examine(
    rules: Rules,
    stages: Sequence[Stage],
    view: View,
    number: int = 0,
    found: Detections | None = None,
    at_once: int = 1,
) -> InspectedImage:
    """Take one image through the stages. Whatever goes wrong becomes its fault.

    `number` is its position in its part. `found` is for a stage that runs no detector.
    """
    frame = view.read() if isinstance(view, Still) else view
    timings = {"read": frame.read_ms}
    own = rules.rules_of_image(number, frame.name)
    regions = regions_of_view(own.regions, number, frame.name)
    size_wh = None if frame.image is None else (frame.image.shape[1], frame.image.shape[0])
    image = InspectedImage(
        frame, number, regions, size_wh, found=found, timings_ms=timings, at_once=at_once
    )
    if frame.image is None:
        fault = Fault(Cause.UNREADABLE_IMAGE, frame.error or "there is no image")
        return replace(image, fault=fault)
    if frame.bayer not in (None, own.model.bayer):
        stages = ()
        message = f"{frame.name} was left raw for another recipe, with bayer = {frame.bayer}"
        image = replace(image, fault=Fault(Cause.UNREADABLE_IMAGE, message))
    if frame.sha256 is not None:
        return _through_stages(stages, image, timings)
    if frame.image.nbytes < _WORTH_A_THREAD or at_once >= CORES:
        sha256 = pixel_hash(frame.image)
        image = _through_stages(stages, image, timings)
    else:
        hashing = _hashers.submit(pixel_hash, frame.image)
        image = _through_stages(stages, image, timings)
        sha256 = hashing.result()
    return replace(image, frame=replace(image.frame, sha256=sha256), pixels_sha256=sha256)


def _through_stages(
    stages: Sequence[Stage], image: InspectedImage, timings: dict[str, float]
) -> InspectedImage:
    for stage in stages:
        started = time.perf_counter()
        image = run_stage(stage, image)
        timings[stage.name] = timings.get(stage.name, 0) + milliseconds_since(started)
        if image.fault is not None:
            break
    return image


def run_stage(stage: Stage, image: InspectedImage) -> InspectedImage:
    """Take an image through one stage. Whatever goes wrong becomes its fault."""
    try:
        return stage(image)
    except FaultError as error:
        return replace(image, fault=error.fault)
    except Exception as error:
        logger.debug("The stage %s failed on %s", stage.name, image.frame.name, exc_info=True)
        return replace(image, fault=Fault(stage.usual_cause, str(error) or type(error).__name__))


def milliseconds_since(start: float) -> float:
    """Give the time since a reading of `time.perf_counter`."""
    return (time.perf_counter() - start) * 1000


@dataclass(frozen=True)
class DevelopRawFrame:
    """Has a raw Bayer frame read as colour, before checks to which any mosaic looks sharp.

    The image limits and a model develop only the pixels that they read. With `whole`, all are
    developed here, once, for the stages that need them.
    """

    pattern: str
    whole: bool = False
    name: str = "develop"
    usual_cause: Cause = Cause.UNREADABLE_IMAGE

    def __call__(self, image: InspectedImage) -> InspectedImage:
        mosaic = Mosaic(image.pixels, self.pattern)
        developed = mosaic.developed() if self.whole else None
        return replace(image, bayer=self.pattern, developed=developed)


@dataclass(frozen=True)
class CheckCoverage:
    """Refuses an image that lacks some of a region to inspect, which would pass unseen.

    Where the recipe states the frame's size, a region may be drawn past the frame's edge.
    """

    is_frame_whole: bool = False
    name: str = "check"
    usual_cause: Cause = Cause.REGION_OUTSIDE_IMAGE

    def __call__(self, image: InspectedImage) -> InspectedImage:
        shape = image.to_sample.shape
        this_image = f"this {shape[1]}x{shape[0]} image"
        for region in image.regions:
            if region.mode != "inspect" or region.lies_within(shape):
                continue
            if region.misses(shape):
                raise FaultError(self.usual_cause, f"a region to inspect lies outside {this_image}")
            if not self.is_frame_whole:
                message = (
                    f"a region to inspect is not covered by {this_image}, which may have been "
                    "cut. If it is whole, state its size under [image], or correct the region"
                )
                raise FaultError(self.usual_cause, message)
        return image


@dataclass(frozen=True)
class LocatePart:
    """Finds the part in the image, and moves the recipe's regions onto it.

    An empty nest has no defects, and neither has what lies outside the frame. Both are ERRORs.
    What must stay in the frame is each region to inspect. A class that has no such region is
    inspected on the whole part, so then the fixture's own outline must stay in it too.
    """

    reference: Reference
    name: str = "locate"
    usual_cause: Cause = Cause.PART_NOT_FOUND

    def __call__(self, image: InspectedImage) -> InspectedImage:
        pose = self.reference.fixture.search(image.pixels)
        if isinstance(pose, NotLocated):
            fault = Fault(Cause.PART_NOT_FOUND, f"the part was not located: {pose.reason}")
            return replace(image, regions=(), fault=fault)
        regions = tuple(region.moved_to(pose) for region in image.regions)
        located = replace(image, pose=pose, regions=regions)

        inspected = [region for region in regions if region.mode == "inspect"]
        if not all(region.lies_within(image.to_sample.shape) for region in inspected):
            return _outside(located, "a region to inspect")
        has_region_for_all = any(not region.classes for region in inspected)
        if self.reference.outline is not None and not has_region_for_all:
            part = PlacedRegion("inspect", pose.to_frame(self.reference.outline))
            if not part.lies_within(image.to_sample.shape):
                return _outside(located, "its outline")
        return located


def _outside(image: InspectedImage, what: str) -> InspectedImage:
    height, width = image.to_sample.shape[:2]
    message = f"the part has moved so far that {what} leaves this {width}x{height} image"
    return replace(image, fault=Fault(Cause.REGION_OUTSIDE_IMAGE, message))
