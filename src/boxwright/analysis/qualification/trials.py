"""Judging labelled parts, as they were photographed and with worse images, within a time budget."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from boxwright.analysis.disturbances import DISTURBANCES
from boxwright.analysis.qualification.labelled_parts import LabelledPart
from boxwright.analysis.truth import failing_boxes
from boxwright.arrays import Array
from boxwright.inspection.engine import Engine
from boxwright.inspection.result import VerdictWord
from boxwright.inspection.stages import InspectedImage
from boxwright.media.bayer import demosaic, mosaic_of
from boxwright.media.images import full_scale
from boxwright.progress import Progress
from boxwright.quality.limits import FrameLimits, ImageLimits
from boxwright.quality.measures import ImageMeasures
from boxwright.quality.refusals import ImageCheck
from boxwright.sources.frame import Frame
from boxwright.threads import map_ahead

# It takes the pixels, and `bits` by name.
Change: TypeAlias = Callable[..., Array]

T = TypeVar("T")
R = TypeVar("R")


class DisturbanceLevel(NamedTuple):
    """One of `DISTURBANCES`, at one strength."""

    disturbance: str
    strength: float

    def change_for(self, part: LabelledPart, view: int) -> Change:
        """Aim at a view's defects. A part keeps its noise and directions at every strength."""
        centres = (part.boxes[view][:, :2] + part.boxes[view][:, 2:]) / 2
        apply = DISTURBANCES[self.disturbance].apply
        return partial(apply, strength=self.strength, seed=part.seed, at=centres)


class MeasuredView(NamedTuple):
    """An image's measures by region. `table` is the place of its limits in `ImageLimits.frames`.

    It has no measures if the limits refuse it unmeasured, as they do an image of another size.
    """

    table: int
    measures: dict[str, ImageMeasures]
    presence: dict[str, float]

    def checked_by(self, tables: Sequence[FrameLimits]) -> ImageCheck:
        """Hold the measures against these `ImageLimits.frames`."""
        limits = tables[self.table]
        check = limits.compare(self.measures)
        if limits.presence and self.presence:
            check += limits.presence.compare(self.presence)
        return check


@dataclass(frozen=True)
class Trial:
    """One verdict on one part. Its measures tell what tighter limits would have said.

    `defects` has the boxes of each view: those that it fails for, or else those that are labelled.
    """

    part: LabelledPart
    verdict: VerdictWord
    cause: str | None = None
    error: str | None = None
    measured: tuple[MeasuredView, ...] = ()
    defects: tuple[Array, ...] = field(default=(), compare=False)

    def is_refused_by(self, tables: Sequence[FrameLimits]) -> bool:
        """Whether these `ImageLimits.frames` would make the part an ERROR."""
        if not all(view.measures for view in self.measured):
            return True
        checks = [view.checked_by(tables) for view in self.measured]
        if self.verdict == "FAIL":
            return not all(check.may_be_a_defect for check in checks)
        return not all(checks)


@dataclass(frozen=True)
class Bench:
    """The engine under test.

    `limits` are the recipe's, or else those that it would be taught. Images are measured as they
    say. Only the engine gives verdicts.
    """

    engine: Engine
    limits: ImageLimits | None

    def as_photographed(self, part: LabelledPart) -> Trial:
        """Judge the part as `inspect` would."""
        images = (self.engine.examine(view, number) for number, view in enumerate(part.views))
        return self._conclude(part, [self._measured(image) for image in images])

    def changed(self, part: LabelledPart, change: Change) -> Trial:
        """Judge the part with every view changed."""
        frames = (self.changed_frame(view.read(), n, change) for n, view in enumerate(part.views))
        images = (self.engine.examine(frame, number) for number, frame in enumerate(frames))
        return self._conclude(part, [self._measured(image) for image in images])

    def disturbed(
        self, part: LabelledPart, settings: Sequence[DisturbanceLevel]
    ) -> dict[DisturbanceLevel, Trial]:
        """Judge a bad part at each setting.

        Only the views in which something was found or labelled are disturbed. A fault strikes
        one camera, and another's tighter limits must not seem to guard it.
        """
        views: dict[DisturbanceLevel, list[_Seen]] = {setting: [] for setting in settings}
        for number, still in enumerate(part.views):
            frame = still.read()
            clean = None
            if not len(part.boxes[number]) and any(map(len, part.boxes)):
                clean = self._measured(self.engine.examine(frame, number))
            for setting, seen in views.items():
                if clean is None:
                    worse = self.changed_frame(frame, number, setting.change_for(part, number))
                    seen.append(self._measured(self.engine.examine(worse, number)))
                else:
                    seen.append(clean)
        return {setting: self._conclude(part, seen) for setting, seen in views.items()}

    def changed_frame(self, frame: Frame, position: int, change: Change) -> Frame:
        """A raw frame is changed in colour and made raw again, or its colours would mix."""
        if frame.image is None:
            return frame
        model = self.engine.rules.rules_of_image(position, frame.name).model
        bits, bayer = self._bits_of(frame.image, model.bits), model.bayer
        if bayer is None or frame.image.ndim != 2:
            return replace(frame, image=change(frame.image, bits=bits))
        return replace(
            frame, image=mosaic_of(change(demosaic(frame.image, bayer), bits=bits), bayer)
        )

    def _bits_of(self, pixels: Array, of_model: int | None) -> int:
        """The least of the depths that the recipe states which holds the image."""
        tables = self.limits.frames if self.limits else []
        stated = [of_model, *(table.bits for table in tables)]
        holding = [bits for bits in stated if bits and pixels.max() < 2**bits]
        return min(holding) if holding else full_scale(pixels).bit_length()

    def _measured(self, image: InspectedImage) -> "_Seen":
        if self.limits is None or image.fault is not None:
            return _Seen(image.without_pixels(), None)
        name, check = image.frame.name, image.check
        if check is None:
            bits = self.engine.rules.rules_of_image(image.view, name).model.bits
            check = self.limits.check(image.pixels, bits=bits, view=image.view, name=name)
            if check and (frame := self.limits.frame_for(image.view, name)):
                check += frame.check_presence(image.pixels, bits, image.pose)
        table = self.limits.view_of(image.view, name) or 0
        return _Seen(image.without_pixels(), MeasuredView(table, check.measures, check.presence))

    def _conclude(self, part: LabelledPart, views: Sequence["_Seen"]) -> Trial:
        result = self.engine.conclude(part.name, [view.image for view in views]).result
        measured = tuple(view.measured for view in views if view.measured)
        failing = (failing_boxes(self.engine.rules, view.image) for view in views)
        defects = tuple(
            boxes if len(boxes) else labelled
            for boxes, labelled in zip(failing, part.boxes, strict=True)
        )
        return Trial(part, result.verdict, result.cause, result.error, measured, defects)


class _Seen(NamedTuple):
    image: InspectedImage
    measured: MeasuredView | None


@dataclass(frozen=True)
class Budget:
    """The seconds that a whole run may take, counted from when this was made."""

    seconds: float
    progress: Progress
    _started: float = field(default_factory=time.monotonic)

    @property
    def spent(self) -> float:
        """The seconds that have passed."""
        return time.monotonic() - self._started

    def map(
        self, work: Callable[[T], R], items: Sequence[T], stage: str, *, until: float, least: int
    ) -> list[R]:
        """Do the first items, on all cores, until this share of the budget is spent.

        The first `least` are done however long they take.
        """

        def work_if_in_time(index: int) -> R | None:
            is_in_time = index < least or self.spent < until * self.seconds
            return work(items[index]) if is_in_time else None

        done = map_ahead(work_if_in_time, range(len(items)))
        in_time = itertools.takewhile(lambda result: result is not None, done)
        will_do_all = least >= len(items) or math.isinf(self.seconds)
        shown = self.progress(in_time, stage, len(items) if will_do_all else None)
        return [result for result in shown if result is not None]

    def map_all(self, work: Callable[[T], R], items: Sequence[T], stage: str) -> list[R]:
        """Do every item, whatever time is left."""
        return self.map(work, items, stage, until=0, least=len(items))
