"""What a detector found in an image, kept for every threshold at which it would find the same."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from boxwright.arrays import Array
from boxwright.background import giving_way
from boxwright.detections.container import Detections
from boxwright.inspection.causes import Cause, FaultError
from boxwright.inspection.detectors import CheckGiven, RunModel
from boxwright.inspection.judging import with_class_names
from boxwright.inspection.stages import InspectedImage, Stage, run_stage
from boxwright.models.box_reader import BoxReader
from boxwright.models.run_settings import RunSettings
from boxwright.models.tiling import run_on_tiles
from boxwright.recipes.rules import Rules

# A model is run down to this score. A threshold under it has the model run again.
LOWEST_SCORE = 0.05

_MOST_OF_AN_IMAGE = 3


@dataclass(frozen=True, eq=False)
class Findings:
    """One run of a detector on one image.

    Attributes:
        found: the detections, weak ones included.
        named: the same, each with its class's name.
        scores: by class, from the lowest.
        run: the model and the settings that found them, if they are known.
        settings: all but the threshold that the run depended on.
        lowest: it holds for any threshold from this one up. With None, it is for one threshold.
        tiles: what each tile gave, if weak boxes would change the strong ones that they join.
    """

    found: Detections
    named: Detections = field(repr=False)
    scores: dict[str, list[float]] = field(repr=False)
    run: RunSettings | None
    settings: str
    lowest: float | None
    tiles: "_Tiles | None" = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class _Tiles:
    """The boxes of each tile, all of their scores in order, and the joinings made so far."""

    image_shape: tuple[int, ...]
    boxes: list[Detections]
    scores: list[float]
    joined: dict[int, Findings] = field(default_factory=dict)

    @classmethod
    def of(cls, image_shape: tuple[int, ...], boxes: list[Detections]) -> Self:
        scores = (each.confidence.tolist() for each in boxes if each.confidence is not None)
        return cls(image_shape, boxes, sorted(score for own in scores for score in own))


class Finder:
    """Stands in for one view's detecting stage, and runs that only for what is not known yet."""

    def __init__(self, rules: Rules, stage: Stage, model_sha256: str) -> None:
        self._rules, self._stage, self._threshold = rules, stage, rules.lowest_threshold
        settings = rules.detector_settings
        if not isinstance(stage, RunModel) or len(stage.model.class_names) == 1:
            settings = settings.model_copy(update={"every_class": None})
        self.settings = f"{model_sha256}{rules.view}{settings}"

    def recall(self, known: list[Findings]) -> Findings | None:
        """Return what a run under these rules would find, if that can be told without one."""
        deep = self._deep_enough(known)
        if deep is None or deep.tiles is None:
            return deep
        weaker = bisect_left(deep.tiles.scores, self._threshold)
        if weaker not in deep.tiles.joined:
            found = self._joined(deep.tiles, self._threshold)
            deep.tiles.joined[weaker] = self._findings(found, deep.run, None)
        return deep.tiles.joined[weaker]

    def find(self, image: InspectedImage, known: list[Findings]) -> Findings:
        """Recall that, or run the detector and add to `known`. Raise if the detector fails."""
        if self._deep_enough(known) is None:
            # Without regions no tile is skipped, so the findings hold for any that a draft draws.
            image = replace(image, regions=())
            try:
                deep = self._run(image, min(LOWEST_SCORE, self._threshold))
            except FaultError:  # A box that is too weak to count must not make it an ERROR.
                deep = self._run(image, self._threshold)
            known[:] = [deep, *known][:_MOST_OF_AN_IMAGE]
        findings = self.recall(known)
        assert findings is not None
        return findings

    def as_found(self, image: InspectedImage, findings: Findings) -> InspectedImage:
        """Give an image what the real stage would have given it."""
        found = findings.found
        if isinstance(self._stage, RunModel):
            found = _from_score(found, self._threshold)
        return replace(image, found=found, run=findings.run)

    def with_weak(self, known: list[Findings]) -> Detections:
        """Return what a run under these rules finds, and the weaker detections too."""
        findings, deep = self.recall(known), self._deep_enough(known)
        if findings is None or deep is None:
            return Detections.empty()
        if findings is deep or deep.found.confidence is None:
            return findings.found
        weak = deep.found[deep.found.confidence < self._threshold]
        return Detections.merge([findings.found, weak])

    def _deep_enough(self, known: list[Findings]) -> Findings | None:
        for each in known:
            reaches = each.lowest is not None and each.lowest <= self._threshold
            if reaches and each.settings == self.settings:
                return each
        return None

    def _run(self, image: InspectedImage, floor: float) -> Findings:
        stage = self._stage
        if isinstance(stage, RunModel):
            model = replace(stage.model, confidence=floor)
            stage = replace(stage, model=model, lowest_threshold=floor)
            if model.settings.tile and isinstance(model.reader, BoxReader):
                stage = _KeepingTiles(stage)
        image = run_stage(stage, image)
        if image.fault is not None:
            raise FaultError(image.fault.cause, image.fault.message)
        assert image.found is not None
        if image.run is not None:  # It may have a cut of its own, or a table that was full.
            floor = max(floor, image.run.built_in_cut or 0, *image.run.confidence.values())
        if not isinstance(self._stage, RunModel) and run_stage(CheckGiven(floor), image).fault:
            floor = self._threshold
        findings = self._findings(image.found, image.run, min(floor, self._threshold))
        if isinstance(stage, _KeepingTiles):
            return replace(findings, tiles=_Tiles.of(image.to_sample.shape, stage.boxes))
        return findings

    def _joined(self, tiles: _Tiles, threshold: float) -> Detections:
        settings = self._rules.model
        assert settings.tile is not None
        boxes = [_from_score(each, threshold) for each in tiles.boxes]
        blank = np.broadcast_to(np.uint8(0), tiles.image_shape)
        return run_on_tiles(blank, lambda views: boxes, settings.tile, settings.overlap)

    def _findings(
        self, found: Detections, run: RunSettings | None, lowest: float | None
    ) -> Findings:
        named = with_class_names(self._rules, found)
        return Findings(found, named, scores_of(named), run, self.settings, lowest)


@dataclass(frozen=True)
class _KeepingTiles:
    """Runs a model on tiles as its own stage would, and keeps what each tile gave."""

    stage: RunModel
    boxes: list[Detections] = field(default_factory=list)
    name: str = RunModel.name
    usual_cause: Cause = RunModel.usual_cause

    def __call__(self, image: InspectedImage) -> InspectedImage:
        settings = self.stage.model.settings
        assert settings.tile is not None
        on_one_tile = replace(self.stage.model, settings=settings.model_copy(update={"tile": None}))

        def find_in_each(views: list[Array]) -> list[Detections]:
            self.boxes.extend(map(on_one_tile, giving_way(views)))
            return self.boxes

        found = run_on_tiles(image.pixels, find_in_each, settings.tile, settings.overlap)
        return replace(image, found=found, run=found.made_by)


def scores_of(found: Detections) -> dict[str, list[float]]:
    """Sort the scores of detections that have class names."""
    scores = defaultdict(list)
    if found.confidence is not None:
        names = found.data["class_name"].tolist()
        for name, score in sorted(zip(names, found.confidence.tolist(), strict=True)):
            scores[name].append(score)
    return dict(scores)


def _from_score(found: Detections, threshold: float) -> Detections:
    if found.confidence is None or not len(found):
        return found
    return found[found.confidence.astype(float) >= threshold]
