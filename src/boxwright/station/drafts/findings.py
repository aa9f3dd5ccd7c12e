"""What a detector found in an image, kept for every threshold at which it would find the same."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from boxwright.detections.container import Detections
from boxwright.inspection.causes import FaultError
from boxwright.inspection.detectors import CheckGiven, RunModel
from boxwright.inspection.judging import with_class_names
from boxwright.inspection.stages import InspectedImage, Stage, run_stage
from boxwright.models.box_reader import BoxReader
from boxwright.models.run_settings import RunSettings
from boxwright.recipes.rules import Rules

# A model is run down to this score. A threshold under it has the model run again.
LOWEST_SCORE = 0.05

_MOST_OF_AN_IMAGE = 4


@dataclass(frozen=True, eq=False)
class Findings:
    """One run of a detector on one image.

    Attributes:
        found: the detections, weak ones included.
        named: the same, each with its class's name.
        run: the model and the settings that found them, if they are known.
        settings: all but the threshold that the run depended on.
        lowest, highest: it stands for a run with any lowest threshold between these two.
        scores: by class, from the lowest.
    """

    found: Detections
    named: Detections = field(repr=False)
    run: RunSettings | None
    settings: str
    lowest: float
    highest: float
    scores: dict[str, list[float]] = field(repr=False)


class Finder:
    """Stands in for one view's detecting stage, and runs that only for what is not known yet."""

    def __init__(self, rules: Rules, stage: Stage, model_sha256: str) -> None:
        self._rules, self._stage, self._threshold = rules, stage, rules.lowest_threshold
        settings = rules.detector_settings
        if not isinstance(stage, RunModel) or len(stage.model.class_names) == 1:
            settings = settings.model_copy(update={"every_class": None})
        # The regions decide which tiles are run.
        regions = [vars(each) | {"points": each.points.tolist()} for each in rules.regions]
        self.settings = f"{model_sha256}{rules.view}{settings}{regions if settings.tile else ''}"
        # Across tiles, weak boxes are joined to strong ones, and so change their sizes.
        self._joins_weak_boxes = (
            isinstance(stage, RunModel)
            and settings.tile is not None
            and isinstance(stage.model.reader, BoxReader)
        )

    def recall(self, known: list[Findings]) -> Findings | None:
        """Return the findings that stand for a run under these rules, if there are any."""
        for each in known:
            if each.lowest <= self._threshold <= each.highest and each.settings == self.settings:
                return each
        return None

    def find(self, image: InspectedImage, known: list[Findings]) -> Findings:
        """Recall them, or run the detector and add to `known`. Raise a `FaultError` if it fails."""
        if findings := self.recall(known):
            return findings
        if not (self._joins_weak_boxes and self._deepest(known)):
            known[:] = [self._run_deep(image), *known][:_MOST_OF_AN_IMAGE]
        if findings := self.recall(known):
            return findings
        exact = self._findings(self._run(self._stage, image), self._threshold, self._threshold)
        deepest = self._deepest(known)
        others = [each for each in known if each is not deepest][: _MOST_OF_AN_IMAGE - 2]
        known[:] = [exact, *filter(None, [deepest]), *others]
        return exact

    def as_found(self, image: InspectedImage, findings: Findings) -> InspectedImage:
        """Give an image what the real stage would have given it."""
        found = findings.found
        if isinstance(self._stage, RunModel) and found.confidence is not None and len(found):
            found = found[found.confidence >= self._threshold]
        return replace(image, found=found, run=findings.run)

    def with_weak(self, known: list[Findings]) -> Detections:
        """Return what a run under these rules finds, and the weaker detections too."""
        findings, deepest = self.recall(known), self._deepest(known)
        if findings is None:
            return Detections.empty()
        if findings.highest == math.inf or deepest is None or deepest.found.confidence is None:
            return findings.found
        weak = deepest.found[deepest.found.confidence < self._threshold]
        return Detections.merge([findings.found, weak])

    def _deepest(self, known: list[Findings]) -> Findings | None:
        deep = (each for each in known if each.highest == math.inf)
        return next((each for each in deep if each.settings == self.settings), None)

    def _run_deep(self, image: InspectedImage) -> Findings:
        stage, floor = self._stage, min(LOWEST_SCORE, self._threshold)
        if isinstance(stage, RunModel):
            model = replace(stage.model, confidence=floor)
            stage = replace(stage, model=model, lowest_threshold=floor)
        image = self._run(stage, image)
        assert image.found is not None
        if image.run is not None:  # It may have a cut of its own, or a table that was full.
            floor = max(floor, image.run.built_in_cut or 0, *image.run.confidence.values())
        if not isinstance(stage, RunModel) and run_stage(CheckGiven(floor), image).fault:
            floor = self._threshold
        floor = min(floor, self._threshold)
        if self._joins_weak_boxes and image.found.confidence is not None and len(image.found):
            floor = max(floor, float(image.found.confidence.max()) + 1e-6)
        return self._findings(image, floor, math.inf)

    def _run(self, stage: Stage, image: InspectedImage) -> InspectedImage:
        image = run_stage(stage, image)
        if image.fault is not None:
            raise FaultError(image.fault.cause, image.fault.message)
        return image

    def _findings(self, image: InspectedImage, lowest: float, highest: float) -> Findings:
        assert image.found is not None
        named = with_class_names(self._rules, image.found)
        return Findings(
            image.found, named, image.run, self.settings, lowest, highest, scores_of(named)
        )


def scores_of(found: Detections) -> dict[str, list[float]]:
    """Sort the scores of detections that have class names."""
    scores = defaultdict(list)
    if found.confidence is not None:
        names = found.data["class_name"].tolist()
        for name, score in sorted(zip(names, found.confidence.tolist(), strict=True)):
            scores[name].append(score)
    return dict(scores)
