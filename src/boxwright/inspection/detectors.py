"""The stages that detect: with a model of ours, with any callable, or from given detections."""

import functools
import hashlib
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.errors import BoxwrightError, FileError, InputError, WrongTypeError, did_you_mean
from boxwright.inspection.causes import Cause, FaultError
from boxwright.inspection.guards import (
    ModelIdentity,
    check_rules_suit,
    check_run_fits,
    check_run_reaches,
    refuse_another_model,
    setup_hash,
)
from boxwright.inspection.judging import NEAR_MISS_SHARE
from boxwright.inspection.stages import InspectedImage, Stage
from boxwright.models.detector import Detector, ModelFile
from boxwright.models.function_file import FunctionFile
from boxwright.models.load import open_model
from boxwright.models.model import Model
from boxwright.models.run_settings import RunSettings
from boxwright.models.tiling import TileChoice, run_on_tiles
from boxwright.recipes.regions import hold_inspected_pixels
from boxwright.recipes.rules import Rules
from boxwright.storage.files import StrPath
from boxwright.threads import CORES

# Half-precision networks overshoot the range of a score by about this much.
_SCORE_SLACK = 0.001
# Boxes in shares of the image overshoot 1 a little. No real defect ends so near the corner.
_LARGEST_SHARE = 1.5


class Detecting(NamedTuple):
    """The stage that finds detections, whose they are, and how they are made if that is known."""

    stage: Stage
    identity: ModelIdentity
    run: RunSettings | None = None

    @property
    def takes_any_image(self) -> bool:
        """Whether there is a detector to run, and not only its earlier results."""
        return isinstance(self.stage, RunModel | RunCallable)


AnyDetector: TypeAlias = StrPath | ModelFile | Detector | Detecting
# One for all views, or a dict by the names of views, in which `OTHER_VIEWS` stands for the rest.
Detectors: TypeAlias = AnyDetector | Mapping[str, AnyDetector]
OTHER_VIEWS = "*"

T = TypeVar("T")


def models_for(rules: Rules | None, given: Detectors | None) -> Detectors:
    """Return the models that were given, or else those of the job that the recipe is from."""
    if given is not None:
        return given
    if rules is None or rules.job is None:
        raise InputError("give `model`. Only a job from `boxwright pack` brings its own")
    return rules.job.models()


def given_by_view(rules: Rules, given: Mapping[str, T]) -> dict[str | None, T]:
    """Say which of what was given is for each of `rules.each_view`, or raise."""
    for name in given:
        if name != OTHER_VIEWS and name not in rules.views:
            hint = did_you_mean(str(name), list(rules.views))
            raise InputError(f"{rules.file.path} has no table [views.{name}] for its model. {hint}")
    by_view: dict[str | None, T] = {}
    for view in rules.each_view:
        key = view if view is not None and view in given else OTHER_VIEWS
        if key not in given:
            raise InputError(f"no model is given for the view {view}" if view else "give a model")
        by_view[view] = given[key]
    return by_view


@contextmanager
def naming_view(view: str | None) -> Iterator[None]:
    """Have a refusal say which view it is about."""
    try:
        yield
    except InputError as error:
        if view is None:
            raise
        if isinstance(error, FileError):
            cause = f"for the view {view}, {error.cause}"
            raise FileError(error.file, cause, error.cure, error.line) from error
        raise InputError(f"for the view {view}: {error}") from error


def detecting_by_view(rules: Rules, models: Detectors) -> dict[str | None, Detecting]:
    """Prepare each view's detector. Views that have the same one share it, and its lock."""
    given = given_by_view(rules, models if isinstance(models, Mapping) else {OTHER_VIEWS: models})
    if not rules.views:
        return {None: detecting_with(rules, given[None])}
    detecting: dict[str | None, Detecting] = {}
    opened: dict[str, Model] = {}
    locks: dict[int, threading.Lock] = {}
    for view, model in given.items():
        own = rules.each_view[view]
        with naming_view(view):
            if isinstance(model, Detecting) and model.run is not None:
                check_run_fits(own, model.run)
            if isinstance(model, str | os.PathLike | ModelFile):
                file = model if isinstance(model, ModelFile) else ModelFile(model)
                key = repr((file, own.model))
                opened[key] = opened.get(key) or open_for(own, file)
                found = _running_model(own, opened[key], Path(file.path).name)
            else:
                found = detecting_with(own, model)
        if isinstance(found.stage, RunCallable) and found is not model:
            lock = locks.setdefault(id(model), threading.Lock())
            found = found._replace(stage=replace(found.stage, one_at_a_time=lock))
        detecting[view] = found
    return detecting


def detecting_with(rules: Rules, model: AnyDetector) -> Detecting:
    """Prepare a model's file, a loaded model or any other callable to run for this recipe."""
    if isinstance(model, Detecting):
        return model
    if isinstance(model, str | os.PathLike):
        model = ModelFile(model)
    if isinstance(model, ModelFile):
        return _running_model(rules, open_for(rules, model), Path(model.path).name)
    if isinstance(model, Model):
        return _running_model(rules, model, model.name)
    if not callable(model):
        raise WrongTypeError(
            f"model must be a file, or a callable from an image to Detections, not {model!r}"
        )
    return _running_callable(rules, model)


def open_for(rules: Rules, file: ModelFile) -> Model:
    """Load a model's file with the recipe's settings, and its class names if none are given."""
    file = replace(file, names=file.names or rules.model.names)
    return open_model(file, rules.detector_settings, rules.lowest_threshold)


def given_detections(rules: Rules, run: RunSettings | None) -> Detecting:
    """Prepare for detections that the caller brings, and that `run` made if that is known."""
    if run is None:
        name = "the given detections"
        identity = ModelIdentity(name, hashlib.sha256(name.encode()).hexdigest(), "function")
    else:
        check_run_fits(rules, run)
        identity = _identity_of("the model that made these detections", run)
    return Detecting(CheckGiven(rules.lowest_threshold, run), identity, run)


def _running_model(rules: Rules, model: Model, name: str) -> Detecting:
    """The user's model stays as it is. Its own confidence could drop what the recipe counts."""
    identity = _identity_of(name, model.run_settings)
    refuse_another_model(rules, name, model.sha256)
    rules.check_classes(model.class_names)
    check_rules_suit(rules, model.layout, model.mask_level)
    # Weaker boxes suppress no stronger ones. Across tiles they would be joined to them.
    has_near_misses = not (rules.model.tile or rules.parts.track_class)
    keep_from = NEAR_MISS_SHARE * rules.lowest_threshold if has_near_misses else None
    model = model.with_settings(rules.detector_settings, rules.lowest_threshold, keep_from)
    # A second core hashes the frame meanwhile, and a helper would have to queue for it.
    model.prepares_on_one_core = CORES <= 2
    stage = RunModel(model, rules.lowest_threshold, skips_tiles=_may_skip_tiles(rules))
    return Detecting(stage, identity, model.run_settings)


def _may_skip_tiles(rules: Rules) -> bool:
    """A tracked part is followed through all of the frame."""
    return bool(rules.model.tile) and not rules.parts.track_class


def _tiles_needed_by(image: InspectedImage) -> TileChoice | None:
    if not image.regions:
        return None
    return functools.partial(hold_inspected_pixels, regions=image.regions)


def _identity_of(name: str, run: RunSettings) -> ModelIdentity:
    setup = setup_hash([run.class_names, run.detector.size, run.detector.layout])
    return ModelIdentity(name, run.model_sha256, "model", setup, run.model_sha256)


def _running_callable(rules: Rules, detector: Detector) -> Detecting:
    """We cannot see a callable's weights. It may state their hash in an attribute `sha256`."""
    if isinstance(detector, FunctionFile):
        weights, code = detector.sha256, detector.code_sha256
        identity = ModelIdentity(detector.name, weights or code, "function", code[:16], weights)
        return Detecting(RunCallable(detector, rules), identity)
    inner: object = detector
    while isinstance(inner, functools.partial):
        inner = inner.func
    named = inner if hasattr(inner, "__qualname__") else type(inner)
    name = f"{getattr(named, '__module__', '')}.{getattr(named, '__qualname__', '')}"
    stated = getattr(detector, "sha256", None)
    weights_sha256 = stated if isinstance(stated, str) else None
    sha256 = weights_sha256 or hashlib.sha256(name.encode()).hexdigest()
    identity = ModelIdentity(name, sha256, "function", weights_sha256=weights_sha256)
    return Detecting(RunCallable(detector, rules), identity)


@dataclass(frozen=True)
class RunModel:
    """Runs one of our own models, which checks its output itself.

    What scores under `lowest_threshold` is set apart, so that it cannot reach a verdict.
    """

    model: Model
    lowest_threshold: float
    skips_tiles: bool = False
    name: str = "detect"
    usual_cause: Cause = Cause.DETECTOR_FAILED

    def __call__(self, image: InspectedImage) -> InspectedImage:
        model, _ = self.model.side_by_side(image.at_once)
        if self.skips_tiles:
            found = model.on_needed_tiles(image.pixels, _tiles_needed_by(image))
        else:
            found = model(image.to_sample)
        image = replace(image, found=found, run=found.made_by)
        if found.confidence is None or not len(found):
            return image
        is_faint = found.confidence < self.lowest_threshold
        if not is_faint.any():
            return image
        return replace(image, found=found[~is_faint], faint=found[is_faint])


@dataclass(frozen=True)
class RunCallable:
    """Runs a user's detector, on tiles if the recipe says so, and trusts nothing that it returns.

    It gets one image at a time, since few frameworks' models are safe from several threads.
    """

    detector: Detector
    rules: Rules
    name: str = "detect"
    usual_cause: Cause = Cause.DETECTOR_FAILED
    one_at_a_time: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, image: InspectedImage) -> InspectedImage:
        tile, overlap = self.rules.model.tile, self.rules.model.overlap
        if tile:
            needed = _tiles_needed_by(image) if _may_skip_tiles(self.rules) else None
            find_in_each = functools.partial(map, self._detect)
            found = run_on_tiles(image.pixels, find_in_each, tile, overlap, needed=needed)
        else:
            found = self._detect(image.pixels)
        return replace(image, found=found, run=found.made_by)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunCallable, (self.detector, self.rules)  # Each of Ray's workers has its own lock.

    def _detect(self, pixels: Array) -> Detections:
        with self.one_at_a_time:
            # A detector that draws on its input must not change the evidence, nor the next tile.
            given = self.detector(pixels.copy())
            found = _checked(given, pixels.shape, self.rules.lowest_threshold)
        if (run := given.made_by) is not None:  # It wraps a model of ours.
            # One with several stages states all of their hashes, and is pinned by that.
            if run.model_sha256 not in str(getattr(self.detector, "sha256", "")):
                refuse_another_model(self.rules, "the model in the detector", run.model_sha256)
            check_run_reaches(self.rules, run)
            found.made_by = run
        return found


@dataclass(frozen=True)
class CheckGiven:
    """Stands in for a detector that has been run already, and trusts its result as little."""

    lowest_threshold: float
    run: RunSettings | None = None
    name: str = "detect"
    usual_cause: Cause = Cause.BAD_DETECTIONS

    def __call__(self, image: InspectedImage) -> InspectedImage:
        shape = None if image.frame.image is None else image.to_sample.shape
        found = _checked(image.found, shape, self.lowest_threshold)
        return replace(image, found=found, run=self.run)


def _checked(found: Any, image_shape: tuple[int, ...] | None, threshold: float) -> Detections:
    """Return a copy of what a user's detector gave, or raise if it cannot be right."""
    if not isinstance(found, Detections):
        message = f"the detector must return bw.Detections, not {type(found).__name__}"
        raise FaultError(Cause.BAD_DETECTIONS, message)
    found = _checked_copy(found)
    if nonsense := _nonsense_in(found, image_shape, threshold):
        raise FaultError(Cause.BAD_DETECTIONS, f"the detector gave {nonsense}")
    return found


def _checked_copy(found: Detections) -> Detections:
    """Columns can be assigned to, and a detector may reuse their memory for the next image."""
    try:
        return replace(found)[np.arange(len(found))]
    except BoxwrightError as error:
        raise FaultError(
            Cause.BAD_DETECTIONS, f"the detector's result is broken: {error}"
        ) from None


def _nonsense_in(
    found: Detections, image_shape: tuple[int, ...] | None, threshold: float
) -> str | None:
    """Name a result that rules on scores, sizes or regions would take for a good part."""
    if not len(found):
        return None
    if found.confidence is None:
        return "boxes without a confidence"
    if found.confidence.min() < -_SCORE_SLACK or found.confidence.max() > 1 + _SCORE_SLACK:
        return "scores outside 0 to 1"
    shape = None if image_shape is None else image_shape[:2]
    if found.mask is not None and shape not in (None, found.mask.image_shape):
        return f"masks of shape {found.mask.image_shape} for an image of shape {shape}"
    boxes = found.xyxy[found.confidence >= threshold]
    if not len(boxes):
        return None
    if (boxes[:, 2:] < boxes[:, :2]).any():
        return "a box whose second corner lies before its first. Boxes are x1, y1, x2, y2"
    if (boxes[:, 2:] < 0).any() or (shape and (boxes[:, :2] > shape[::-1]).any()):
        size = f"{shape[1]}x{shape[0]} " if shape else ""
        return f"a box that lies wholly outside the {size}image"
    if np.abs(boxes).max() <= _LARGEST_SHARE and boxes.dtype.kind == "f" and (boxes % 1).any():
        return "boxes that look like shares of the image. Give them in pixels"
    return None
