"""Guards: what `Engine.open` refuses, so that no PASS rests on the wrong recipe, model or frame."""

import hashlib
import itertools
import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from boxwright.detections.container import Detections
from boxwright.errors import FileError, InputError
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.stages import InspectedImage
from boxwright.masks.regions import DEFAULT_LEVEL
from boxwright.models.anomalib import OWN_THRESHOLD
from boxwright.models.layouts.maps import ANOMALIB, CLASSIFIER, SEGMENTATION
from boxwright.models.run_settings import MOST_SAMPLED_SHRINK, RunSettings
from boxwright.models.settings import LEFT_TO_THE_MODEL, DetectorSettings
from boxwright.quality.limits import FrameLimits
from boxwright.recipes.regions import absent_view, are_inspected
from boxwright.recipes.rules import Rules, command_to_teach
from boxwright.recipes.tables import Guard, Parts
from boxwright.sources.frame import pixel_hash

# So many frames are remembered, in 2.4 MB: a day's parts at one a second.
REMEMBERED_FRAMES = 100_000
_NO_PART = -1  # No name has this hash.
# Frames of one camera that are cut to their parts differ a little in size.
_SIZE_SLACK = 1.1
# `tune` of 0.2 wrote a recipe that missed its goal, and said so only in its opening comment.
_MISSED_GOAL = "No threshold meets the"
_NO_COUNT = "does not say how many images a part has, so one that lost a view would pass"
_COUNT_CURE = "Under [parts], write a line such as images = 2, or min_images = 2 if it varies"
_ONE_SCALE = (
    "mm_per_pixel is one camera's scale, and the part has several images. Give each view its "
    "own, in a table such as [views.top]. One view with pattern = '.' stands for all images"
)


# The recipe by itself


def check_recipe(rules: Rules) -> None:
    """Raise if the recipe could pass a bad part, whichever model runs it."""
    _refuse_ignored_keys(rules.parts)
    frames = rules.image.frames if rules.image else []
    has_limits = bool(frames) and all(map(_has_a_limit, frames))
    if not has_limits and "image" not in rules.unguarded:
        cause = "has no image limits, so a dark image or an empty belt would pass"
        raise _not_taught(rules, cause, "image")
    if rules.parts.pattern:
        require_image_count(rules)
    if rules.view is not None:
        raise InputError(f"these are the rules of the view {rules.view} alone. Give the recipe")
    if (rules.parts.images or rules.parts.min_images or 1) > 1 and _has_one_scale(rules):
        raise InputError(f"{rules.file.path}: {_ONE_SCALE}")
    opening = itertools.takewhile(lambda line: line.startswith("#"), rules.file.text.splitlines())
    if _MISSED_GOAL in " ".join(line.strip("# ") for line in opening):
        cause = "misses the goal that it was tuned for, as its first lines say"
        cure = f'Tune again, or accept that rate by deleting the sentence "{_MISSED_GOAL}..."'
        raise FileError(rules.file.path, cause, cure)


def _has_one_scale(rules: Rules) -> bool:
    return bool(rules.table.mm_per_pixel or rules.table.calibration)


def _has_a_limit(frame: FrameLimits) -> bool:
    return any(table.ranges for table in (frame, *frame.regions))


def require_image_count(rules: Rules) -> None:
    """Raise unless a recipe that groups files into parts says how many each part has."""
    if not (rules.parts.images or rules.parts.min_images):
        raise FileError(rules.file.path, _NO_COUNT, _COUNT_CURE)


def _refuse_ignored_keys(rule: Parts) -> None:
    """Raise if `[parts]` has a key that would have no effect, since its writer relies on it."""
    keys: tuple[str, ...]
    if rule.track_class:
        keys = "by", "pattern", "images", "min_images", "views_overlap"
        reason = "with track_class, where each track is one part"
    else:
        keys, reason = ("min_frames", "patience", "belt"), "without track_class"
    for key in keys:
        if getattr(rule, key) != getattr(Parts(), key):
            raise InputError(
                f"the recipe's parts.{key} would be ignored {reason}. Remove it from [parts]"
            )


def _not_taught(rules: Rules, cause: str, guard: Guard) -> FileError:
    return FileError(
        rules.file.path,
        cause,
        f"Run {command_to_teach(rules.file.path)}, or {_waiver(rules, guard)}",
    )


def _waiver(rules: Rules, guard: Guard) -> str:
    words = json.dumps([*rules.unguarded, guard])
    return f"waive this guard with unguarded = {words} at the recipe's top"


# The model


@dataclass(frozen=True)
class ModelIdentity:
    """Which model judged a part.

    Attributes:
        name: the name of its file, or of the callable.
        sha256: the hash of its files, of the callable's name, or of the saved detections.
        kind: a "model" that Boxwright loaded, now or for a saved run; a user's own "function"; or
            saved "predictions" that do not say what made them.
        setup: a hash of how it was read: its class names, input size and layout.
        weights_sha256: the hash to compare with the recipe's, or None if that is not known.
    """

    name: str
    sha256: str
    kind: Literal["model", "function", "predictions"]
    setup: str = ""
    weights_sha256: str | None = None

    @property
    def is_anonymous(self) -> bool:
        """Whether other detectors can have this same identity."""
        return self.kind == "function" and self.weights_sha256 is None

    @classmethod
    def of_all(cls, models: Mapping[str | None, Self]) -> Self:
        """Give one identity to the models of a recipe's views."""
        first, *others = models.values()
        if all(model == first for model in others):
            return first
        name = ", ".join(f"{view}={model.name}" for view, model in models.items())
        sha256 = hashlib.sha256(" ".join(m.sha256 for m in models.values()).encode()).hexdigest()
        setup = setup_hash([model.setup for model in models.values()])
        is_anonymous = any(model.is_anonymous for model in models.values())
        return cls(name, sha256, "function" if is_anonymous else "model", setup)


def setup_hash(setup: list[Any]) -> str:
    """Hash the settings by which a model's output is read."""
    return hashlib.sha256(json.dumps(setup).encode()).hexdigest()[:16]


def check_model(rules: Rules, model: ModelIdentity) -> None:
    """Raise unless this is the model that the recipe's thresholds are for.

    A file is known by its hash. A function may have none, and then the reference parts vouch for
    it in the place of the model that the recipe names.
    """
    refuse_another_model(rules, model.name, model.weights_sha256)
    if "model" in rules.unguarded:
        return
    if rules.model.sha256 is None:
        if model.kind == "model":
            raise _not_taught(rules, "names no model, so any other would be trusted too", "model")
    elif model.weights_sha256 is None:
        cause = f"was tuned for one model, and nothing shows that it made {model.name}"
        if model.kind == "predictions":
            cure = f"Make them with `boxwright detect`, or {_waiver(rules, 'model')}"
            raise FileError(rules.file.path, cause, cure)
        if not _has_bad_reference(rules):
            cause = f"was tuned for one model, and has no bad reference part to try {model.name} on"
            raise _not_taught(rules, cause, "model")


def _has_bad_reference(rules: Rules) -> bool:
    """A part that is bad in another view says nothing of this view's detector."""
    bad = [part for part in rules.reference_parts if part.is_bad]
    if rules.view is None:
        return bool(bad)
    return any(
        image.found and rules.table.view_of(position, image.file) == rules.view
        for part in bad
        for position, image in enumerate(part.images)
    )


def refuse_another_model(rules: Rules, name: str, sha256: str | None) -> None:
    """Raise if the recipe names a model, and this is known to be another. No waiver lifts this."""
    if None not in (rules.model.sha256, sha256) and rules.model.sha256 != sha256:
        raise InputError(
            f"{name} is not the model that {rules.file.path.name} was tuned for, so its "
            "thresholds may pass bad parts. Use that model, or tune again"
        )


def check_one_depth(rules: Rules, run: RunSettings | None) -> None:
    """Raise unless the image limits and the model take the same value for white.

    The depth under `[image]` may have been learnt from a few glints, so it is never handed to the
    model, which would then see every frame too dark.
    """
    used = rules.model.bits if run is None else run.detector.bits
    others = {frame.bits for frame in rules.frames if frame.bits not in (None, 8, used)}
    if others and (used is not None or run is not None):
        cause = f"has bits = {others.pop()} under [image], and {used or 'none'} for the model"
        cure = "State one depth under [model]: the one that the model was trained with"
        raise FileError(rules.file.path, cause, cure)


def check_run_fits(rules: Rules, run: RunSettings) -> None:
    """Raise if detections were made in another way than the recipe would make them."""
    check_run_reaches(rules, run)
    for key in _settings_that_must_agree(rules.model):
        used, wanted = getattr(run.detector, key), getattr(rules.model, key)
        if used != wanted:
            raise InputError(
                f"the detections were made with {key} {_shown(used)}, and the recipe has "
                f"{_shown(wanted)}. Detect again as the recipe says, or add that under [model]"
            )
    if run.detector.combine_gap is not None and not rules.has_only_thresholds:
        raise InputError(
            "the detections were combined before the recipe's thresholds and regions were "
            "applied. Detect again without combining"
        )
    check_rules_suit(rules, run.detector.layout, run.detector.mask_level or DEFAULT_LEVEL)


def check_run_reaches(rules: Rules, run: RunSettings) -> None:
    """Raise if a run has dropped detections that the recipe would count."""
    run.check_reaches(rules.lowest_threshold)
    cuts = [(name, run.lowest_score_of(i)) for i, name in enumerate(run.class_names)]
    for name, cut in cuts or [("", max(run.confidence.values()))]:
        least = rules.classes[name].threshold if name in rules.classes else rules.lowest_threshold
        if cut > least:
            raise InputError(
                f"the detections have only scores of {cut:g} and more, and the recipe counts "
                f"from {least:g}. Detect with a lower confidence"
            )
    if rules.needs_every_class and len(run.class_names) != 1 and not run.detector.every_class:
        raise InputError(
            "the detections have only each box's best class, which could hide a defect. Detect "
            "with `boxwright detect --every-class`, or with a model from recipe.load_model"
        )


def _settings_that_must_agree(recipe: DetectorSettings) -> list[str]:
    """Combining and `every_class` have rules of their own, and overlap matters only to tiles."""
    skipped = {"combine_gap", "every_class"}
    skipped |= {key for key in LEFT_TO_THE_MODEL if getattr(recipe, key) is None}
    if recipe.tile is None:
        skipped.add("overlap")
    return [key for key in DetectorSettings.model_fields if key not in skipped]


def _shown(setting: Any) -> str:
    return "none" if setting is None else json.dumps(setting)


def check_rules_suit(rules: Rules, layout: str | None, mask_level: float | None) -> None:
    """Raise if a rule could pass over a score that reaches the threshold.

    `mask_level` is the one in effect, or None if the model has no map of scores.
    """
    if layout in (ANOMALIB.name, CLASSIFIER.name):
        _check_none_are_allowed(rules, layout)
    has_sizes = any(rule.has_least_size for rule in rules.classes.values())
    if layout not in (ANOMALIB.name, SEGMENTATION.name) or not (
        has_sizes or rules.regions or rules.checks.counts
    ):
        return
    if mask_level is None:
        return
    threshold = rules.lowest_threshold
    if threshold < mask_level:
        raise InputError(
            f"the recipe counts from {threshold:g}, and regions are outlined from {mask_level:g}. "
            "One that is too small, or lies where nothing counts, would hide a larger and fainter "
            f"one. Write mask_level = {threshold!r} under [model], or raise the threshold"
        )
    if layout == ANOMALIB.name and threshold > max(mask_level, OWN_THRESHOLD):
        raise InputError(
            f"the recipe counts from {threshold:g}, which is meant for an image's score. Where the "
            "worst anomaly is too small to count, or lies where nothing counts, the others are "
            "judged by their peaks in the map, which are often lower. Lower the threshold to "
            f"{max(mask_level, OWN_THRESHOLD):g}, or remove the rules on sizes and regions"
        )


def _check_none_are_allowed(rules: Rules, layout: str) -> None:
    for check in rules.checks.counts:
        if check.max != 0:
            raise InputError(
                f"the check {check.name!r} allows some {check.class_name}, and with the layout "
                f"{layout} one detection can stand for the whole frame. Use a detector to count"
            )
    for name, rule in rules.classes.items():
        if rule.is_defect and rule.allowed:
            raise InputError(
                f"the recipe allows {rule.allowed} of {name}, and with the layout {layout} one "
                "detection can stand for the whole frame, however bad it is. Leave that key out"
            )


# What the network sees of a frame


@dataclass(frozen=True)
class CheckSight:
    """Doubts a frame that was shrunk past its defects, or that the model sees only in part.

    `proven` has the shapes of the bad reference parts' images. Defects have been found at those
    sizes, however far they are shrunk.
    """

    rules: Rules
    proven: Sequence[tuple[int, ...]] = ()
    name: str = "check"
    usual_cause: Cause = Cause.WRONG_IMAGE_SIZE

    def __call__(self, image: InspectedImage) -> InspectedImage:
        if image.doubt is not None:
            return image
        if message := self.shrunk_too_far(image.run, image.to_sample.shape):
            return replace(image, doubt=Fault(Cause.WRONG_IMAGE_SIZE, message))
        if message := self._unseen_edge(image):
            return replace(image, doubt=Fault(Cause.REGION_OUTSIDE_IMAGE, message))
        return image

    def check_stated_sizes(self, run: RunSettings | None) -> None:
        """Raise now if frames of the size that the recipe states would all be doubted."""
        for frame in self.rules.frames:
            if frame.size and (message := self.shrunk_too_far(run, frame.size[::-1])):
                raise InputError(message)

    def shrunk_too_far(self, run: RunSettings | None, shape: tuple[int, ...]) -> str | None:
        """Say so if defects have not been shown to outlast the shrinking of such a frame."""
        if "shrink" in self.rules.unguarded:
            return None
        if run is not None:
            shrink = run.shrink_of(shape)
            proven = max(map(run.shrink_of, self.proven), default=0)
            if shrink <= max(run.safe_shrink, proven * _SIZE_SLACK):
                return None
            how = f"is shrunk {shrink:.2g} times for the network"
        else:  # A user's detector shrinks unseen, so only its reference parts are a measure.
            longest = max((max(each[:2]) for each in self.proven), default=None)
            if not longest or self.rules.model.tile:
                return None
            if max(shape[:2]) <= longest * MOST_SAMPLED_SHRINK:
                return None
            how = "is far larger than the reference parts, and the detector may shrink it"
        cures = ["Set tile under [model]", _waiver(self.rules, "shrink")]
        if not self.rules.parts.track_class:  # A tracking recipe gets no reference parts.
            labels = "on labelled parts, or on folders ok and ng"
            cures.insert(
                1, f"prove this size with {command_to_teach(self.rules.file.path)}, {labels}"
            )
        cause = f"a {shape[1]}x{shape[0]} frame {how}, so small defects can vanish"
        return f"{cause}. {'; or '.join(cures)}"

    def _unseen_edge(self, image: InspectedImage) -> str | None:
        x, y = (0, 0) if image.run is None else image.run.blind_margin(image.to_sample.shape)
        if not (x or y):
            return None
        height, width = image.to_sample.shape[:2]
        strips = [[0, 0, x, height], [width - x, 0, width, height]] if x else []
        strips += [[0, 0, width, y], [0, height - y, width, height]] if y else []
        for name in self._defect_classes():
            edge = Detections(np.array(strips), data={"class_name": np.full(len(strips), name)})
            if are_inspected(edge, image.regions).any():
                return (
                    "the model is blind at the frame's edge. Keep the part away from it, and add "
                    f"a region to inspect within [{x}, {y}, {width - x}, {height - y}]"
                )
        return None

    def _defect_classes(self) -> Iterator[str]:
        if not self.rules.classes:
            yield ""
        yield from (name for name, rule in self.rules.classes.items() if rule.is_defect)
        yield from (check.class_name for check in self.rules.checks.counts if check.max is not None)


# The images of a part


def fault_of_views(rules: Rules, images: Sequence[InspectedImage]) -> Fault | None:
    """Return a fault if the part lacks a view, which then shows no defect, or mixes up scales."""
    parts, count = rules.parts, len(images)
    views = [(image.view, image.frame.name) for image in images]
    if parts.images not in (None, count):
        message = f"it has {count} image(s), and the recipe expects {parts.images}"
    elif count < (parts.min_images or 0):
        message = f"it has {count} image(s), and the recipe expects {parts.min_images} or more"
    elif parts.by == "clip" and not (parts.images or parts.min_images or _is_one_video(images)):
        message = f"the recipe {_NO_COUNT}. {_COUNT_CURE}"
    elif rules.views and (misfit := misfit_of_views(rules, views)):
        message = misfit
    elif absent := absent_view(rules.regions, "inspect", views):
        message = absent
    elif absent := _absent_taught_view(rules, views):
        message = f"it has no image for the limits of {absent} under [[image.views]]"
    elif _has_one_scale(rules) and count > 1 and not (parts.track_class or _is_one_video(images)):
        message = _ONE_SCALE
    else:
        return None
    return Fault(Cause.WRONG_IMAGE_COUNT, message)


def misfit_of_views(rules: Rules, images: Sequence[tuple[int, str]]) -> str | None:
    """Say so unless each of these positions and names is of one view, and each view has one."""
    try:
        shown = {rules.table.view_of(position, name) for position, name in images}
    except InputError as error:
        return str(error)
    absent = [name for name in rules.views if name not in shown]
    return f"it has no image of the view {absent[0]}" if absent else None


def _absent_taught_view(rules: Rules, views: Sequence[tuple[int, str]]) -> str | None:
    """Views that are named by pattern may also be kinds of part, each of which has one image."""
    taught = rules.image.views if rules.image and not rules.parts.min_images else []
    are_all_needed = len(taught) <= (rules.parts.images or 0)
    for view in taught:
        is_needed = are_all_needed or (view.position is not None and not rules.parts.images)
        if is_needed and not any(view.covers(position, name) for position, name in views):
            return view.label
    return None


def _is_one_video(images: Sequence[InspectedImage]) -> bool:
    paths = {None if image.frame.has_own_file else image.frame.path for image in images}
    return len(paths) == 1 and None not in paths


class RepeatedFrames:
    """Remembers the pixels of the latest frames. A real sensor never gives the same ones twice.

    The pixels are compared and not the files, which may differ by a time stamp. With
    `names_are_parts`, a part of one name may be inspected again; otherwise each is a new one.
    """

    def __init__(self, *, names_are_parts: bool = False) -> None:
        self._names_are_parts = names_are_parts
        # The 64-bit hashes of frames and of their parts' names. A dict takes ten times the memory.
        self._frames, self._parts, self._last_seen = np.zeros((3, REMEMBERED_FRAMES), np.int64)
        self._count = self._turn = 0
        self._lock = threading.Lock()

    def check(self, image: InspectedImage, part: str = "") -> InspectedImage:
        """Give the image a fault if another part has shown it. An earlier fault says more."""
        if image.frame.image is None:
            return image
        pixels = image.pixels_sha256 or pixel_hash(image.frame.image)
        with self._lock:
            place = known = self._place_of(pixels)
            if known is None and image.frame.sha256 not in (None, pixels):
                known = self._place_of(image.frame.sha256)  # A record knows a file by its bytes.
            first = None if known is None else int(self._parts[known])
            self._remember(place, pixels, hash(part) if first is None else first)
        is_own = first is None or (self._names_are_parts and first == hash(part))
        if is_own or image.fault is not None:
            return image
        message = (
            f"{image.frame.name} has the very pixels of an earlier frame. "
            "The camera may have frozen: restart it"
        )
        return replace(image, fault=Fault(Cause.REPEATED_FRAME, message))

    def remember(self, hashes: Iterable[str | None]) -> None:
        """Let no part pass on these images, which were seen earlier, as before a restart.

        Each is given by the hash that a record has of it, or by its `pixel_hash`.
        """
        with self._lock:
            for sha256 in filter(None, hashes):
                self._remember(self._place_of(sha256), sha256, _NO_PART)

    def _place_of(self, sha256: str | None) -> int | None:
        (places,) = np.nonzero(self._frames[: self._count] == hash(sha256))
        return int(places[0]) if len(places) else None

    def _remember(self, place: int | None, sha256: str, part: int) -> None:
        """A frame that has no place yet takes a free one, or that of the longest unseen."""
        if place is None and self._count < len(self._frames):
            place, self._count = self._count, self._count + 1
        elif place is None:
            place = int(self._last_seen.argmin())
        self._turn += 1
        self._frames[place], self._parts[place] = hash(sha256), part
        self._last_seen[place] = self._turn
