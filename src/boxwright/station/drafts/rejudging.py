"""`Rejudge`: gives a kept part the verdict that an engine would, without doing any work twice.

Every verdict comes from the engine's own stages and judge. What they gave is remembered with all
that it depended on, so an edit has only the steps after it done again:

| After a change of | This is done again |
|---|---|
| regions, checks or image limits | the image is read, and goes through all but the detector |
| sizes or counts | its detections are measured and judged |
| thresholds | it is judged, if other detections now reach them |

Where nothing but the number of detections decides, parts with equal numbers share one judgement.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boxwright.analysis.truth import without_checks_on_pixels
from boxwright.background import give_way
from boxwright.inspection.causes import Cause
from boxwright.inspection.detectors import RunModel
from boxwright.inspection.engine import Engine, Outcome
from boxwright.inspection.guards import fault_of_views
from boxwright.inspection.judging import Measure, judge
from boxwright.inspection.stages import InspectedImage, examine, run_stage
from boxwright.recipes.check_kinds import CodeCheck, WidthCheck
from boxwright.recipes.rules import ClassRule, Rules
from boxwright.records.pictures import views_to_show
from boxwright.sources.frame import Frame
from boxwright.station.drafts.findings import Finder, Findings, scores_of
from boxwright.station.drafts.kept_parts import KeptPart
from boxwright.station.jobs import detecting_stage, sight_stage

_MOST_JUDGEMENTS = 100_000
_MOST_RANKINGS = 3
# A part is judged ahead of time at so many of its best scores.
_MOST_STEPS = 16

# Gives the threshold of a view's class.
_Thresholds: TypeAlias = Callable[[str | None, str], float]
# Gives a view's image its findings, and measures them.
_Give: TypeAlias = Callable[[str | None, InspectedImage, Findings], InspectedImage]


class Judged(NamedTuple):
    """A verdict, the reasons for it, and the position of the image that shows them best."""

    verdict: str
    reasons: str
    image: int


class _Seen(NamedTuple):
    """A part's images with blank pixels: as they came to the detector, and as they were judged."""

    looks: str
    views: list[str | None]
    before_detector: list[InspectedImage]
    at_the_end: Sequence[InspectedImage]


class _Ranked(NamedTuple):
    """For each image and class, the scores that a threshold is held against.

    With `kind`, they are of what would count at any threshold, and parts of one kind are judged
    alike. Without it, they are all of the part's scores.
    """

    counting: str
    findings: list[Findings | None]
    scores: list[dict[str, list[float]]]
    kind: Hashable | None
    can_be_prepared: bool


@dataclass(frozen=True)
class _Detect:
    """The stage that takes the detector's place."""

    finder: Finder
    known: list[Findings]
    before: list[InspectedImage]
    name: str = "detect"
    usual_cause: Cause = Cause.BAD_DETECTIONS

    def __call__(self, image: InspectedImage) -> InspectedImage:
        self.before.append(image)
        return self.finder.as_found(image, self.finder.find(image, self.known))


class Rejudge:
    """Judges by one engine. The judgements of `earlier`, from before an edit, may still hold."""

    def __init__(self, engine: Engine, earlier: "Rejudge | None" = None) -> None:
        self.engine, self.rules = engine, engine.rules
        views = self.rules.each_view
        self.finders = {
            view: Finder(own, detecting_stage(engine, view), engine.models[view].sha256)
            for view, own in views.items()
        }
        self._thresholds = {
            view: ({name: rule.threshold for name, rule in own.classes.items()}, _usual(own))
            for view, own in views.items()
        }
        self._looks = _looks_of(self.rules)
        self.counting = f"{self._looks}{engine.model}{_counting_of(engine)}"
        checks = [check for own in views.values() for check in own.checks]
        self._goes_by_numbers = not checks and not any(
            own.calibration or own.model.combine_gap is not None for own in views.values()
        )
        # The built-in checks on pixels take no notice of detections. A user's own kind may.
        self._can_do_without_pixels = all(
            not check.needs_pixels or type(check) in (CodeCheck, WidthCheck) for check in checks
        )
        self._judgements: dict[Hashable, Judged] = {}
        if earlier is not None and earlier.counting == self.counting:
            self.counting = earlier.counting  # The very same string is quick to compare.
            if len(earlier._judgements) < _MOST_JUDGEMENTS:
                self._judgements = earlier._judgements
        if earlier is not None and earlier._looks == self._looks:
            self._looks = earlier._looks

    def inspect(self, part: KeptPart, frames: Sequence[Frame], *, remember: bool = True) -> Outcome:
        """Take a part's frames through every stage."""
        images, before_detector = [], []
        for number, frame in enumerate(frames):
            came: list[InspectedImage] = []
            known = part.findings_of(number)
            image = self.examine(frame, number, known, came, with_limits=not part.is_reference)
            images.append(image)
            before_detector.append(_with_blank_pixels(came[0] if came else image))
        if remember:
            at_the_end = [_with_blank_pixels(image) for image in images]
            views = list(map(self._view_of, images))
            part.memory["seen"] = _Seen(self._looks, views, before_detector, at_the_end)
        return self._concluded(part, images)

    def examine(
        self,
        frame: Frame,
        number: int,
        known: list[Findings],
        came: list[InspectedImage] | None = None,
        *,
        with_limits: bool = True,
    ) -> InspectedImage:
        """Take one frame through the stages. Reference parts go without the image limits."""
        view = self.rules.rules_of_image(number, frame.name).view
        stages = [
            _Detect(self.finders[view], known, [] if came is None else came)
            if stage.name == "detect"
            else stage
            for stage in self.engine.stages_of(number, frame.name)
            if with_limits or stage.name != "check"
        ]
        return examine(self.rules, stages, frame, number)

    def has_other_findings_than(self, other: "Rejudge") -> bool:
        """Whether the two run a model in different ways, whatever their thresholds."""
        return any(
            own.settings != other.finders[view].settings for view, own in self.finders.items()
        )

    def recall(self, part: KeptPart) -> Judged | None:
        """Judge a part without its pixels or a detector, or return None if either is needed."""
        seen: _Seen | None = part.memory.get("seen")
        if seen is None or (ranked := self._ranked(part, seen)) is None:
            return None
        return self._judged(part, seen, ranked, self._threshold_of, self._as_found)

    def prepare(self, part: KeptPart) -> None:
        """Judge a part ahead of time at the thresholds at which its verdict could change.

        Those are its own scores, for all classes together and for each class alone.
        """
        seen: _Seen | None = part.memory.get("seen")
        ranked = None if seen is None else self._ranked(part, seen)
        if seen is None or ranked is None or not ranked.can_be_prepared:
            return
        scored = [(s, name) for own in ranked.scores for name, each in own.items() for s in each]
        steps = [(math.inf, name) for name in {name for _, name in scored}]
        steps += sorted(scored, reverse=True)[:_MOST_STEPS]
        for score, name in steps:
            for moved in (None, name):
                give_way()
                threshold_of = partial(self._moved_threshold_of, moved, score)
                self._judged(part, seen, ranked, threshold_of, partial(self._as_at, threshold_of))

    def _judged(
        self, part: KeptPart, seen: _Seen, ranked: _Ranked, threshold_of: _Thresholds, detect: _Give
    ) -> Judged | None:
        counts = []
        for view, by_class in zip(seen.views, ranked.scores, strict=True):
            pairs = (
                (name, len(scores) - bisect_left(scores, threshold_of(view, name)))
                for name, scores in by_class.items()
            )
            counts.append(tuple(pair for pair in pairs if pair[1]))
        key = ranked.kind or (part.id, *ranked.findings), *counts
        if key not in self._judgements and self._can_do_without_pixels:
            images = self._measured(part, seen, ranked.findings, detect)
            self._judgements[key] = judged_of(self._concluded(part, images))
        return self._judgements.get(key)

    def _threshold_of(self, view: str | None, name: str) -> float:
        own, usual = self._thresholds[view]
        return own.get(name, usual)

    def _moved_threshold_of(
        self, moved: str | None, score: float, view: str | None, name: str
    ) -> float:
        return score if moved in (None, name) else self._threshold_of(view, name)

    def _ranked(self, part: KeptPart, seen: _Seen) -> _Ranked | None:
        if seen.looks != self._looks:
            return None
        findings: list[Findings | None] = []
        for image, view in zip(seen.before_detector, seen.views, strict=True):
            if image.fault is not None or view not in self.finders:
                findings.append(None)
            elif found := self.finders[view].recall(part.findings_of(image.view)):
                findings.append(found)
            else:
                return None
        earlier: list[_Ranked] = part.memory.get("ranked", [])
        for known in earlier:
            if known.counting == self.counting and known.findings == findings:
                return known
        scores, kind = [{} if each is None else each.scores for each in findings], None
        images = self._measured(part, seen, findings, partial(self._as_at, lambda *_: 0.0))
        is_sound = all(image.fault is None and image.counted is not None for image in images)
        if is_sound and self._goes_by_numbers:
            scores = [scores_of(image.counted) for image in images if image.counted is not None]
            doubts = [image.doubt for image in images]
            kind = part.is_reference, fault_of_views(self.rules, images), *seen.views, *doubts
        is_deep = all(each is not None and each.lowest is not None for each in findings)
        known = _Ranked(self.counting, findings, scores, kind, is_sound and is_deep)
        part.memory["ranked"] = [known, *earlier][:_MOST_RANKINGS]
        return known

    def _measured(
        self, part: KeptPart, seen: _Seen, findings: Sequence[Findings | None], detect: _Give
    ) -> list[InspectedImage]:
        """Take the remembered images through the stages that follow the detector."""
        images = []
        for number, found in enumerate(findings):
            image, view = seen.before_detector[number], seen.views[number]
            if found is not None:
                image = self._with_checks_on_pixels(
                    detect(view, image, found), seen.at_the_end[number]
                )
                if image.fault is None and not part.is_reference:
                    image = run_stage(sight_stage(self.engine, view), image)
            images.append(replace(image, found=None))  # No near miss is looked for.
        return images

    def _as_found(self, view: str | None, image: InspectedImage, found: Findings) -> InspectedImage:
        return run_stage(self._measure, self.finders[view].as_found(image, found))

    def _as_at(
        self, threshold_of: _Thresholds, view: str | None, image: InspectedImage, found: Findings
    ) -> InspectedImage:
        """Measure as if the thresholds were others."""
        named = found.named
        if named.confidence is not None and len(named):
            thresholds = [threshold_of(view, name) for name in named.data["class_name"].tolist()]
            named = named[named.confidence.astype(float) >= thresholds]
        return run_stage(self._measure_at_any_score, replace(image, found=named, run=found.run))

    def _with_checks_on_pixels(self, image: InspectedImage, last: InspectedImage) -> InspectedImage:
        """They give what they gave the last time."""
        checks = self.rules.for_view(image.view, image.frame.name).checks
        if image.fault is not None or len(image.checks) == len(checks):
            return image
        if last.fault is not None:
            return replace(image, fault=last.fault)
        shown = [zip(each.checks, each.check_outlines, strict=True) for each in (last, image)]
        by_name = {check.name: (check, outline) for pairs in shown for check, outline in pairs}
        results, outlines = zip(*(by_name[check.name] for check in checks), strict=True)
        return replace(image, checks=results, check_outlines=outlines)

    @cached_property
    def _measure(self) -> Measure:
        return Measure(without_checks_on_pixels(self.rules))

    @cached_property
    def _measure_at_any_score(self) -> Measure:
        def lowered(own: Rules) -> Rules:
            classes = {name: replace(rule, threshold=0) for name, rule in own.classes.items()}
            return replace(own, threshold=0, classes=classes)

        return Measure(self._measure.rules.with_each_view(lowered))

    def _concluded(self, part: KeptPart, images: Sequence[InspectedImage]) -> Outcome:
        if not part.is_reference:
            return self.engine.conclude(part.arrived_as, images)
        # As when an engine is opened, no code is held against a reference part's name.
        outcome, (verdict, broken, fault) = (
            self.engine.conclude("", images),
            judge(self.rules, images),
        )
        result = replace(
            outcome.result,
            verdict=verdict,
            rules=broken,
            checks=tuple(check for image in images for check in image.checks),
            error=None if fault is None else fault.message,
        )
        return Outcome(result, images)

    def _view_of(self, image: InspectedImage) -> str | None:
        return self.rules.rules_of_image(image.view, image.frame.name).view


def judged_of(outcome: Outcome) -> Judged:
    """Keep of an outcome what a list of flips shows."""
    result = outcome.result
    return Judged(result.verdict, result.reasons, next(iter(views_to_show(result)), 0))


def _usual(rules: Rules) -> float:
    """The threshold for a class that has no table."""
    return rules.lowest_threshold if rules.classes or rules.threshold is None else rules.threshold


def _looks_of(rules: Rules) -> str:
    """Write down all that the stages which need pixels depend on."""
    unseen: dict[str, Any] = dict.fromkeys(("threshold", "classes", "reference_parts"), True)
    unseen["views"] = {"__all__": {"threshold", "classes"}}
    references = [each.sha256 for each in rules.references.values()]
    return f"{rules.table.model_dump_json(exclude=unseen, fallback=str)}{references}"


def _counting_of(engine: Engine) -> str:
    """Write down what else but the thresholds decides what a detection does to a verdict."""
    described = []
    for view, own in engine.rules.each_view.items():
        rules = {name: replace(rule, threshold=0) for name, rule in own.classes.items()}
        stage = detecting_stage(engine, view)
        if isinstance(stage, RunModel) and stage.model.class_names:
            # Then a table for each class that states only thresholds changes nothing.
            rules = {name: rule for name, rule in rules.items() if rule != ClassRule(0)}
        described.append((rules, sorted(own.own_counts), set(sight_stage(engine, view).proven)))
    return str((described, [replace(rule, threshold=0) for rule in _shared(engine.rules)]))


def _shared(rules: Rules) -> list[ClassRule]:
    """The rules of the classes that are counted over all of a part's views."""
    return list(rules.classes.values()) if rules.views else []


def _with_blank_pixels(image: InspectedImage) -> InspectedImage:
    """Keep an image's shape, in no memory."""
    if image.frame.image is None:
        return image
    blank = np.broadcast_to(np.uint8(0), image.to_sample.shape)
    return InspectedImage(
        replace(image.frame, image=blank),
        image.view,
        image.regions,
        image.size_wh,
        pose=image.pose,
        checks=image.checks,
        check_outlines=image.check_outlines,
        fault=image.fault,
        doubt=image.doubt,
    )
