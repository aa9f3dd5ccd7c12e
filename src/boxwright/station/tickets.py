"""`Ticket`: one part on its way from the trigger to its result."""

import hashlib
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from boxwright.errors import InputError, WrongTypeError
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.engine import Outcome
from boxwright.inspection.guards import RepeatedFrames
from boxwright.inspection.parts import Part
from boxwright.inspection.result import PartResult, TagValue
from boxwright.inspection.stages import InspectedImage
from boxwright.media.images import decode_image
from boxwright.sources.files import given_view
from boxwright.sources.frame import Frame, pixel_hash
from boxwright.station.jobs import Job


class ImageFile(NamedTuple):
    """The bytes of an image file that was handed in. They are decoded when their turn comes."""

    name: str
    content: bytes

    def decoded(self) -> Frame:
        """Whatever the bytes are, the frame has either pixels or an error."""
        started = time.perf_counter()
        pixels = error = None
        try:
            pixels = decode_image(self.content, self.name)
        except Exception as failure:
            error = str(failure) or f"{self.name}: {type(failure).__name__}"
        sha256 = hashlib.sha256(self.content).hexdigest()
        read_ms = (time.perf_counter() - started) * 1000
        return Frame(0, None, self.name, "", None, pixels, error, sha256, read_ms)


class Examined(NamedTuple):
    """A part whose images have been through the stages, and that has yet to be judged."""

    part: Part
    images: list[InspectedImage]


def submitted_views(images: Any) -> list[Frame | ImageFile | None]:
    """Copy one image, each in a list, or each in a dict by its name."""
    if not isinstance(images, Mapping):
        listed = images if isinstance(images, list | tuple) else [images]
        images = {f"view{number}": image for number, image in enumerate(listed)}
    if not images:
        raise InputError("a part needs at least one image")
    views: list[Frame | ImageFile | None] = []
    for name, image in images.items():
        if isinstance(image, bytes | bytearray | memoryview):
            views.append(ImageFile(str(name), bytes(image)))
        elif isinstance(view := given_view(image, str(name)), Frame):
            views.append(view)
        else:
            raise WrongTypeError("the station opens no files for a caller. Pass the file's bytes")
    return views


@dataclass(eq=False)
class Ticket:
    """One part in the station. It is changed only under the lock of the `Line` that holds it.

    Attributes:
        part: its name.
        job: the job that was in use when it came, which alone judges it.
        tags: for its record.
        taken_at: when it came, by the line's clock.
        due: its deadline, by the same.
        views: its images, with None for each that has yet to come.
        cameras: the name of each view's camera. It is empty if the images were handed in.
        id: that of its record.
        fault: makes it an ERROR, whatever the `outcome`.
        outcome: what the job made of it.
        held_until: it gets no result before this time, in case its frame proves to be another's.
        is_done: whether its result is settled.
        challenge: its name as a challenge part, if it is one.
        busy_seconds: how long it kept the judges from other parts. Parts side by side share that.
    """

    part: str
    job: Job | None
    tags: Mapping[str, TagValue]
    taken_at: float
    due: float
    views: list[Frame | ImageFile | None] = field(default_factory=list)
    cameras: tuple[str, ...] = ()
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    future: Future[PartResult] = field(default_factory=Future)
    fault: Fault | None = None
    outcome: Outcome | None = None
    held_until: float = 0.0
    is_done: bool = False
    challenge: str | None = None
    busy_seconds: float = 0.0

    @property
    def is_open(self) -> bool:
        """Whether its images are still to decide its result."""
        return not self.is_done and self.fault is None

    @property
    def missing_cameras(self) -> list[str]:
        """The cameras whose frames have yet to come."""
        return [name for name, view in zip(self.cameras, self.views, strict=False) if view is None]

    @property
    def files(self) -> dict[int, bytes]:
        """The bytes of the images that came as files, by their place in the part."""
        numbered = enumerate(self.views)
        return {number: view.content for number, view in numbered if isinstance(view, ImageFile)}

    @property
    def image_bytes(self) -> int:
        """The memory that the pixels of its frames take."""
        if self.outcome is None:
            arrays = [view.image for view in self.views if isinstance(view, Frame)]
        else:
            images = self.outcome.images
            arrays = [each for image in images for each in (image.frame.image, image.developed)]
        return sum(array.nbytes for array in arrays if array is not None)

    def give(self, view: int, frame: Frame) -> None:
        """Give the part one of its frames, unless it has its result."""
        if not self.is_done:
            camera = self.cameras[view]
            self.views[view] = frame if self.job is None else self.job.named_for_view(camera, frame)

    def fail(self, fault: Fault) -> None:
        """Make the part an ERROR, unless it has its result. The first fault stays."""
        if self.is_open:
            self.fault = fault

    def hold(self, until: float) -> None:
        """Keep its result back until then at least."""
        self.held_until = max(self.held_until, until)

    def examined(self, parts_at_once: int = 1) -> Examined | None:
        """Take the part's views through its job's stages, unless it is an ERROR already."""
        if self.fault is not None or self.job is None:
            return None
        frames = [view.decoded() if isinstance(view, ImageFile) else view for view in self.views]
        part = Part(self.part, [frame for frame in frames if frame is not None])
        for camera, frame in zip(self.cameras, frames, strict=bool(self.cameras)):
            if frame is not None and part.fault is None:
                part = replace(part, fault=self.job.fault_of_frame(camera, frame))
        return Examined(part, list(self.job.engine.examine_views(part.views, parts_at_once)))

    def concluded(
        self, examined: Examined | None, repeats: RepeatedFrames | None
    ) -> Outcome | None:
        """Judge what `examined` gave. Every earlier part must have been through this."""
        if examined is not None and self.job is not None:
            return self.job.engine.conclude_new(*examined, repeats)
        for view in self.views:
            if isinstance(view, Frame):
                remember_unjudged(repeats, view)
        return None

    def final_outcome(self) -> Outcome:
        """Return the outcome, or an ERROR with whatever evidence there is."""
        result, images = self._outcome_or_error()
        if self.challenge is not None:
            result = replace(result, challenge=self.challenge)
            if result.passed:  # It is known to be bad, so nothing may ever hear of a PASS.
                message = f"the challenge part {self.challenge} passed, and is known to be bad"
                result = as_error(result, Fault(Cause.CHALLENGE_PASSED, message))
        cameras = [
            name for name, view in zip(self.cameras, self.views, strict=False) if view is not None
        ]
        if len(cameras) == len(result.images):
            named = zip(result.images, cameras, strict=True)
            records = tuple(replace(image, camera=camera) for image, camera in named)
            result = replace(result, images=records)
        return Outcome(result, images)

    def _outcome_or_error(self) -> Outcome:
        if self.outcome is not None:
            result, images = self.outcome
            return Outcome(result if self.fault is None else as_error(result, self.fault), images)
        assert self.fault is not None
        if self.job is None:
            return Outcome(bare_error(self.part, self.fault), [])
        unexamined = [_unexamined(view, n) for n, view in enumerate(self.views) if view is not None]
        return self.job.engine.conclude(self.part, unexamined, self.fault)


def remember_unjudged(repeats: RepeatedFrames | None, frame: Frame) -> None:
    """Note a frame that the engine will not see, so that no later part passes on a replay of it."""
    if repeats is not None and frame.image is not None:
        repeats.remember([pixel_hash(frame.image)])


def as_error(result: PartResult, fault: Fault) -> PartResult:
    """Turn a result into an ERROR. What was found stays in it."""
    return replace(result, verdict="ERROR", rules=(), error=fault.message, cause=fault.cause.value)


def bare_error(part: str, fault: Fault) -> PartResult:
    """Make the ERROR of a part that no job has seen."""
    now = datetime.now().astimezone()
    return PartResult(
        id=uuid.uuid4().hex,
        part=part,
        verdict="ERROR",
        time=now.replace(microsecond=now.microsecond // 1000 * 1000),
        rules=(),
        defects=(),
        error=fault.message,
        cause=fault.cause.value,
        images=(),
        model="",
        model_sha256="",
        model_setup="",
        model_matches_recipe=None,
        recipe_sha256="",
        live=True,
    )


def _unexamined(view: Frame | ImageFile, number: int) -> InspectedImage:
    if isinstance(view, ImageFile):
        sha256 = hashlib.sha256(view.content).hexdigest()
        view = Frame(0, None, view.name, "", None, None, sha256=sha256)
    elif view.sha256 is None and view.image is not None:
        view = replace(view, sha256=pixel_hash(view.image))
    return InspectedImage(view, number, bayer=view.bayer)
