"""The engine: the stages for each image, and then the verdict on the part. It writes nothing."""

import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple, Self

from boxwright.detections.container import Detections
from boxwright.frozen_mapping import FrozenMapping
from boxwright.inspection.causes import Fault
from boxwright.inspection.check_results import settle_codes
from boxwright.inspection.checking import CheckImage, CheckPresence
from boxwright.inspection.detectors import (
    CheckGiven,
    Detecting,
    Detectors,
    RunModel,
    detecting_by_view,
    models_for,
    naming_view,
)
from boxwright.inspection.guards import (
    CheckSight,
    ModelIdentity,
    RepeatedFrames,
    check_model,
    check_one_depth,
    check_recipe,
    fault_of_views,
)
from boxwright.inspection.judging import Measure, defects_in, judge, near_miss_of
from boxwright.inspection.parts import Part, View
from boxwright.inspection.reference_parts import run_reference_parts
from boxwright.inspection.result import BrokenRules, Defects, ImageRecord, PartResult
from boxwright.inspection.stages import (
    CheckCoverage,
    DevelopRawFrame,
    InspectedImage,
    LocatePart,
    Stage,
    examine,
    milliseconds_since,
)
from boxwright.locating.pose import Pose
from boxwright.recipes.regions import absent_view
from boxwright.recipes.rules import Rules
from boxwright.threads import CORES, map_ahead

# A clip can be thousands of frames. Only so many of a part's images are kept to be drawn.
MAX_PICTURES = 8


class Outcome(NamedTuple):
    """A part's result, and its images in the order of `result.images`, to draw pictures from."""

    result: PartResult
    images: Sequence[InspectedImage]


def stages_for(rules: Rules, detect: Stage) -> tuple[Stage, ...]:
    """List the stages that each image goes through, in order."""
    stages: list[Stage] = []
    if rules.model.bayer is not None:
        reads_all = rules.reference is not None or bool(rules.checks)
        stages.append(DevelopRawFrame(rules.model.bayer, whole=reads_all))
    if rules.image is not None:
        stages.append(CheckImage(rules.image, rules.model.bits))
    if rules.reference is not None:
        stages.append(LocatePart(rules.reference))
    else:
        stages.append(CheckCoverage(is_frame_whole=rules.states_frame_size))
    if rules.image is not None:
        stages.append(CheckPresence(rules.image, rules.model.bits, rules.checks))
    return (*stages, detect, Measure(rules))


def _proven_shapes(
    rules: Rules, detecting: Mapping[str | None, Detecting]
) -> dict[str | None, list[tuple[int, ...]]]:
    """Run the reference parts. They try the rules and the detector, and not the image limits."""
    stages = {}
    for view, own in rules.each_view.items():
        runs = detecting[view].takes_any_image
        detect = detecting[view].stage if runs else CheckGiven(own.lowest_threshold)
        # New limits, as after a change of lamp, need not fit pictures that were taken before it.
        stages[view] = [stage for stage in stages_for(own, detect) if stage.name != "check"]
    with_detector = {view for view, each in detecting.items() if each.takes_any_image}
    return run_reference_parts(rules, stages, with_detector)


@dataclass(frozen=True)
class Engine:
    """A recipe and its detectors. It has no state, so threads and Ray's workers can share it.

    `stages` and `models` are those of each of `rules.each_view`, and `model` stands for all.
    """

    rules: Rules
    stages: Mapping[str | None, tuple[Stage, ...]]
    models: Mapping[str | None, ModelIdentity]
    model: ModelIdentity
    class_names: tuple[str, ...] = ()  # Those of its models. A function has none.

    @classmethod
    def open(cls, rules: Rules, model: Detectors | None = None) -> Self:
        """Load the models, and raise unless the recipe's guards allow verdicts with them.

        This is the one way in: whatever judges parts gets its engine here. A job's own models
        serve unless others are given.
        """
        check_recipe(rules)
        detecting = detecting_by_view(rules, models_for(rules, model))
        for view, own in rules.each_view.items():
            with naming_view(view):
                check_model(own, detecting[view].identity)
                check_one_depth(own, detecting[view].run)
        proven, stages = _proven_shapes(rules, detecting), {}
        for view, own in rules.each_view.items():
            sight = CheckSight(own, proven[view])
            with naming_view(view):
                sight.check_stated_sizes(detecting[view].run)
            stages[view] = (*stages_for(own, detecting[view].stage), sight)
        models = {view: each.identity for view, each in detecting.items()}
        names = [name for each in detecting.values() if each.run for name in each.run.class_names]
        engine = cls(rules, stages, models, ModelIdentity.of_all(models), tuple(names))
        if engine._examines_views_together:
            engine.prepare_to_share_cores()
        return engine

    @property
    def can_share_cores(self) -> bool:
        """Whether images gain by being examined side by side. A user's detector takes turns."""
        return all(isinstance(stage, RunModel) for stage in self._detecting_stages)

    def prepare_to_share_cores(self) -> None:
        """Open each model for a single core too, so that no part has to wait for that."""
        for stage in self._detecting_stages:
            if isinstance(stage, RunModel):
                stage.model.session.on_one_core()

    @property
    def _detecting_stages(self) -> list[Stage]:
        return [stage for own in self.stages.values() for stage in own if stage.name == "detect"]

    @property
    def _examines_views_together(self) -> bool:
        """With a core for each, a large model would keep the part waiting beside a small one."""
        parts = self.rules.parts
        has_several = (parts.images or parts.min_images or len(self.rules.views)) > 1
        return has_several and self.can_share_cores and len(set(self.models.values())) == 1

    @property
    def model_matches_recipe(self) -> bool | None:
        """Whether these are the models that the recipe names. It is None if that is not known."""
        pairs = [
            (own.model.sha256, self.models[view].weights_sha256)
            for view, own in self.rules.each_view.items()
        ]
        return None if any(None in pair for pair in pairs) else all(a == b for a, b in pairs)

    def stages_of(self, position: int, name: str) -> tuple[Stage, ...]:
        """List the stages for one of a part's images. One that is of no view is never measured."""
        return self.stages.get(self.rules.rules_of_image(position, name).view, ())

    def has_judged(self, result: PartResult) -> bool:
        """Whether this very model, read in this way, and this recipe gave the result."""
        theirs = result.model_sha256, result.model_setup, result.recipe_sha256
        ours = self.model.sha256, self.model.setup, self.rules.sha256
        return theirs == ours and not self.model.is_anonymous

    def inspect(self, part: Part, repeats: RepeatedFrames | None = None) -> Outcome:
        """Examine each view of a part, and judge it. Only stored files go without `repeats`."""
        return self.conclude_new(part, self.examine_views(part.views), repeats)

    def examine_views(
        self, views: Sequence[View], parts_at_once: int = 1
    ) -> Iterator[InspectedImage]:
        """Take a part's views through the stages, in order. Alone, they go side by side."""
        is_alone = parts_at_once == 1
        workers = min(len(views), CORES) if is_alone and self._examines_views_together else 1

        def examine_one(numbered: tuple[int, View]) -> InspectedImage:
            number, view = numbered
            stages = self.stages_of(number, view.name)
            return examine(self.rules, stages, view, number, at_once=workers * parts_at_once)

        if workers > 1:
            return map_ahead(examine_one, enumerate(views), workers)
        return map(examine_one, enumerate(views))

    def conclude_new(
        self, part: Part, examined: Iterable[InspectedImage], repeats: RepeatedFrames | None
    ) -> Outcome:
        """Check examined images for repeats, and judge their part. Parts must come in order."""
        images = (self._unless_repeated(image, repeats, part.name) for image in examined)
        return self.conclude(part.name, images, part.fault)

    def examine(
        self,
        view: View,
        number: int = 0,
        repeats: RepeatedFrames | None = None,
        *,
        part: str = "",
        found: Detections | None = None,
    ) -> InspectedImage:
        """Take one view through the stages.

        Args:
            view: the image, or its file.
            number: its position in its part.
            repeats: the frames that this camera or caller has given before.
            part: the name of its part.
            found: its detections, if the engine was opened for given ones.
        """
        image = examine(self.rules, self.stages_of(number, view.name), view, number, found)
        return self._unless_repeated(image, repeats, part)

    def _unless_repeated(
        self, image: InspectedImage, repeats: RepeatedFrames | None, part: str
    ) -> InspectedImage:
        if repeats is None or "repeats" in self.rules.unguarded:
            return image
        return repeats.check(image, part)

    def conclude(
        self, part: str, examined: Iterable[InspectedImage], fault: Fault | None = None
    ) -> Outcome:
        """Judge a part from its examined images, which may be produced one at a time."""
        images = _keeping_few_pixels(examined)
        started = time.perf_counter()
        name, images = settle_codes(self.rules, images, part)
        judgement = judge(self.rules, images, fault or fault_of_views(self.rules, images))
        views = [(image.view, image.frame.name) for image in images]
        defects = [defect for image in images for defect in defects_in(self.rules, image)]
        near_miss = near_miss_of(self.rules, images) if judgement.verdict == "PASS" else None
        warnings = dict.fromkeys(warning for image in images for warning in image.warnings)
        if judgement.fault is None and (absent := absent_view(self.rules.regions, "ignore", views)):
            warnings[absent] = None
        now = datetime.now().astimezone()
        result = PartResult(
            id=uuid.uuid4().hex,
            part=name,
            given_name=None if name == part else part,
            verdict=judgement.verdict,
            time=now.replace(microsecond=now.microsecond // 1000 * 1000),
            rules=BrokenRules(judgement.broken),
            checks=tuple(check for image in images for check in image.checks),
            defects=Defects(defects),
            error=judgement.fault.message if judgement.fault else None,
            cause=judgement.fault.cause.value if judgement.fault else None,
            images=tuple(map(self._record_of, images)),
            model=self.model.name,
            model_sha256=self.model.sha256,
            model_setup=self.model.setup,
            model_matches_recipe=self.model_matches_recipe,
            recipe_sha256=self.rules.sha256,
            near_miss=near_miss,
            unguarded=self.rules.unguarded,
            warnings=tuple(warnings),
            timings_ms=_summed_timings(images, milliseconds_since(started)),
        )
        return Outcome(result, images)

    def _record_of(self, image: InspectedImage) -> ImageRecord:
        measures = None if image.check is None else FrozenMapping(image.check.measures_as_json())
        # The pose is rounded as it is stored, so that a record equals itself when it is read back.
        pose = None if image.pose is None else Pose.from_json(image.pose.as_json())
        record = ImageRecord(image.frame.name, image.frame.sha256, measures=measures, pose=pose)
        view = self.rules.rules_of_image(image.view, image.frame.name).view
        if view is None:
            return record
        model = self.models[view]
        return replace(record, view_name=view, model=model.name, model_sha256=model.sha256)


def _keeping_few_pixels(examined: Iterable[InspectedImage]) -> Sequence[InspectedImage]:
    """Keep the pixels of the first images, and after those only of a few that show something."""
    images: list[InspectedImage] = []
    kept_later = 0
    for image in examined:
        if len(images) < MAX_PICTURES:
            images.append(image)
        elif _shows_something(image) and kept_later < MAX_PICTURES:
            images.append(image)
            kept_later += 1
        else:
            images.append(image.without_pixels())
    return images


def _shows_something(image: InspectedImage) -> bool:
    return bool(image.counted) or not all(check.passed for check in image.checks)


def _summed_timings(images: Sequence[InspectedImage], judging_ms: float) -> FrozenMapping[float]:
    sums: Counter[str] = Counter()
    for image in images:
        sums.update(image.timings_ms)
    timings = {**sums, "judge": judging_ms}
    timings["total"] = sum(timings.values())
    return FrozenMapping({stage: round(spent, 3) for stage, spent in timings.items()})
