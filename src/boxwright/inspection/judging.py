"""The judge: from a detector's findings to those that count, and so to PASS, FAIL or ERROR."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.detections.sizes import Sizes, sizes_of
from boxwright.errors import InputError, MissingFieldError
from boxwright.inspection.causes import Cause, Fault, FaultError
from boxwright.inspection.check_results import IN_PLACE, with_checks
from boxwright.inspection.result import BrokenRule, Defect, VerdictWord
from boxwright.inspection.stages import InspectedImage
from boxwright.recipes.regions import PlacedRegion, are_inspected
from boxwright.recipes.rules import ClassRule, Rules

logger = logging.getLogger(__name__)

# A near miss scores at least this share of its class's threshold.
NEAR_MISS_SHARE = 0.5
# Without this, a defect of exactly the least size in millimetres could round to under it.
_ROUNDING = 1e-9


class Judgement(NamedTuple):
    """The verdict, with the rules that were broken or else the fault that stood in its way.

    A FAIL has no broken rules if it comes from its images' `checks` alone.
    """

    verdict: VerdictWord
    broken: tuple[BrokenRule, ...] = ()
    fault: Fault | None = None


def judge(rules: Rules, images: Sequence[InspectedImage], fault: Fault | None = None) -> Judgement:
    """Give the verdict. A PASS needs images, each of them measured without a fault or a doubt."""
    if fault is None and not images:
        fault = Fault(Cause.WRONG_IMAGE_COUNT, "it has no images")
    for image in images:
        if image.fault is not None or image.counted is None or not _is_checked(rules, image):
            unmeasured = Fault(Cause.INTERNAL_ERROR, f"{image.frame.name} was not measured")
            fault = fault or image.fault or unmeasured
    if fault is not None:
        return Judgement("ERROR", fault=fault)
    tallies = _tallies(rules, images)
    broken = tuple(rule for tally in tallies for rule in tally.broken_rules())
    if broken or not all(check.passed for image in images for check in image.checks):
        return Judgement("FAIL", broken)
    doubts = [*(image.doubt for image in images), *(tally.doubt() for tally in tallies)]
    doubt = next(filter(None, doubts), None)
    return Judgement("PASS") if doubt is None else Judgement("ERROR", fault=doubt)


def _is_checked(rules: Rules, image: InspectedImage) -> bool:
    return len(image.checks) == len(rules.for_view(image.view, image.frame.name).checks)


class _Tally:
    """How many of each class some images show: in all, in the fullest, and in checks' places."""

    def __init__(self, rules: Rules, classes: Iterable[str]) -> None:
        self._rules = rules
        self._in_all = Counter(dict.fromkeys(classes, 0))
        self._in_fullest: Counter[str] = Counter()
        self._in_places: Counter[str] = Counter()

    def add(self, names: Array, is_in_place: Array) -> None:
        counts = Counter(names.tolist())
        self._in_all.update(counts)
        self._in_fullest |= counts
        self._in_places.update(names[is_in_place].tolist())

    def broken_rules(self) -> Iterator[BrokenRule]:
        """Defects are always summed over the images, since each may show one that others miss."""
        rules = self._rules
        for name, in_all in self._in_all.items():
            rule = rules.rule_for(name)
            found = loose = in_all - self._in_places[name]
            if rule.required:
                found = self._in_fullest[name] if rules.parts.views_overlap else in_all
            if found < rule.required:
                yield BrokenRule(name, "required", rule.required, found, rules.view)
            elif loose and rule.allowed is not None and found > rule.allowed:
                yield BrokenRule(name, "allowed", rule.allowed, found, rules.view)

    def doubt(self) -> Fault | None:
        """Four images of one screw also sum to four."""
        if self._rules.parts.views_overlap is not None or self._rules.parts.track_class:
            return None
        for name in self._in_all:
            if self._in_fullest[name] < (required := self._rules.rule_for(name).required):
                message = (
                    f"no image shows the {required} of {name} that are required, and the images "
                    "may show the same ones. Write views_overlap = true or false under [parts]"
                )
                return Fault(Cause.WRONG_IMAGE_COUNT, message)
        return None


def _tallies(rules: Rules, images: Sequence[InspectedImage]) -> list[_Tally]:
    """The top's classes are counted over the whole part, but in a view that has its own counts."""
    shared = {
        name: [key for key in rules.classes if key in view.classes and key not in view.own_counts]
        for name, view in rules.views.items()
    }
    whole = _Tally(rules, itertools.chain(*shared.values()) if shared else rules.classes)
    of_views = {
        name: _Tally(view, (key for key in view.classes if key not in shared[name]))
        for name, view in rules.views.items()
    }
    for image in images:
        assert image.counted is not None
        names, is_in_place = image.counted.data["class_name"], _are_in_place(image.counted)
        if shared and (view := rules.for_view(image.view, image.frame.name).view):
            is_own = ~np.isin(names, shared[view])
            of_views[view].add(names[is_own], is_in_place[is_own])
            names, is_in_place = names[~is_own], is_in_place[~is_own]
        whole.add(names, is_in_place)
    return [whole, *of_views.values()]


# What counts


@dataclass(frozen=True)
class Measure:
    """The stage that fills in `counted`, with class names and sizes in its `data`, and `checks`."""

    rules: Rules
    name: str = "measure"
    usual_cause: Cause = Cause.BAD_DETECTIONS

    def __call__(self, image: InspectedImage) -> InspectedImage:
        assert image.found is not None
        rules = self.rules.for_view(image.view, image.frame.name)
        if rules.calibration is not None and image.frame.image is not None:
            try:
                rules.calibration.check_frame(image.to_sample.shape)
            except InputError as error:
                raise FaultError(Cause.WRONG_IMAGE_SIZE, str(error)) from None
        counted = counted_among(rules, image.found, image.regions)
        if doubt := _doubt_about_sizes(rules, counted):
            image = replace(image, doubt=image.doubt or doubt)
        return with_checks(rules, image, counted)


def counted_among(
    rules: Rules, detections: Detections, regions: Sequence[PlacedRegion] = ()
) -> Detections:
    """Keep what scores enough and lies in the regions, combine it, and keep what is large enough.

    Combining comes before size, so that the fragments of a long scratch are measured together.
    """
    found = with_class_names(rules, detections)
    assert found.confidence is not None
    thresholds = [rule.threshold for rule in _rule_of_each(rules, found)]
    found = found[found.confidence.astype(float) >= thresholds]
    if regions:
        found = found[are_inspected(found, regions)]
    if rules.model.combine_gap is not None:
        # A loose screw must not become one with the screw beside it.
        is_wanted = np.isin(found.data["class_name"], list(rules.checks.wanted_classes))
        is_defect = are_defects(rules, found) & ~is_wanted
        combined = found[is_defect].with_combined(rules.model.combine_gap)
        found = Detections.merge([combined, found[~is_defect]])

    sizes, own_rules = sizes_of(found), _rule_of_each(rules, found)
    is_too_small = _are_under(sizes, [rule.least_px for rule in own_rules])
    if any(any(rule.least_mm) for rule in rules.classes.values()):
        in_mm = rules.ruler.sizes(found, sizes)
        is_too_small |= _are_under(in_mm, [rule.least_mm for rule in own_rules])
    return replace(found, data=found.data | sizes._asdict())[~is_too_small]


def _are_under(sizes: Sizes, least: Sequence[tuple[float, ...]]) -> Array:
    """A size that is not known is not too small: in doubt, a defect counts."""
    return np.asarray((np.column_stack(sizes) + _ROUNDING < np.reshape(least, (-1, 3))).any(axis=1))


def _doubt_about_sizes(rules: Rules, counted: Detections) -> Fault | None:
    """What counts only because it cannot be measured must not help a part to pass."""
    sized = [name for name, rule in rules.classes.items() if any(rule.least_mm)]
    if rules.calibration is None or not sized or not len(counted):
        return None
    names = counted.data["class_name"]
    is_unmeasured = np.isin(names, sized) & np.isnan(_sizes_in_mm(rules, counted).length)
    if not is_unmeasured.any():
        return None
    message = f"a {names[is_unmeasured][0]} lies outside the calibrated area, and has no size"
    return Fault(Cause.REGION_OUTSIDE_IMAGE, message)


def _sizes_in_mm(rules: Rules, counted: Detections) -> Sizes:
    return rules.ruler.sizes(counted, Sizes(*(counted.data[key] for key in Sizes._fields)))


def _are_in_place(found: Detections) -> Array:
    return np.asarray(found.data.get(IN_PLACE, np.zeros(len(found), bool)))


def are_defects(rules: Rules, found: Detections) -> Array:
    """Flag the detections that are not things which are meant to be there."""
    is_defect = np.array([rule.is_defect for rule in _rule_of_each(rules, found)], bool)
    return np.asarray(is_defect & ~_are_in_place(found))


def _rule_of_each(rules: Rules, found: Detections) -> list[ClassRule]:
    names = found.data["class_name"].tolist()
    by_name = {name: rules.rule_for(name) for name in dict.fromkeys(names)}
    return [by_name[name] for name in names]


def with_class_names(rules: Rules, detections: Detections) -> Detections:
    """Return a checked copy that has scores, class names, and ids that go with the names."""
    if not len(detections):
        return replace(Detections.empty(), data={"class_name": np.empty(0, str)})
    if detections.confidence is None:
        raise MissingFieldError("a recipe goes by confidence, and confidence is None")
    if "class_name" in detections.data:
        names = np.asarray(detections.data["class_name"], str)
    else:
        names = _names_from_ids(rules, detections)
    class_id = detections.class_id
    if class_id is None:
        class_id = np.unique(names, return_inverse=True)[1]
    data = {key: column for key, column in detections.data.items() if key != IN_PLACE}
    return replace(detections, class_id=class_id, data=data | {"class_name": names})


def _names_from_ids(rules: Rules, detections: Detections) -> Array:
    by_id = {rule.id: name for name, rule in rules.classes.items() if rule.id is not None}
    ids = [-1] * len(detections) if detections.class_id is None else detections.class_id.tolist()
    unknown = set(ids) - by_id.keys()
    if rules.classes and unknown:
        raise InputError(
            f"class id {min(unknown)} has no name: give the detections "
            "data['class_name'], or the recipe's classes an id"
        )
    return np.array([by_id.get(class_id, f"class_{class_id}") for class_id in ids])


# What goes on record


def defects_in(rules: Rules, image: InspectedImage) -> list[Defect]:
    """List the defects that counted in one image, as they go on record."""
    if image.counted is None or not len(image.counted):
        return []
    rules = rules.for_view(image.view, image.frame.name)
    is_defect = are_defects(rules, image.counted)
    if not is_defect.any():
        return []
    found = image.counted[is_defect]
    in_mm = np.column_stack(_sizes_in_mm(rules, found))
    defects = []
    for row, (xyxy, confidence, _, _) in enumerate(found):
        length, width, area = (float(found.data[key][row]) for key in ("length", "width", "area"))
        mm = [None if math.isnan(size) else round(size, 4) for size in in_mm[row].tolist()]
        corners = None if found.corners is None else found.corners[row].round(2).tolist()
        defect = Defect(
            image=image.frame.name,
            class_name=str(found.data["class_name"][row]),
            confidence=float(confidence),
            xyxy=tuple(xyxy.astype(float).round(2).tolist()),
            length_px=round(length, 4),
            width_px=round(width, 4),
            area_px=round(area, 4),
            length_mm=mm[0],
            width_mm=mm[1],
            area_mm2=mm[2],
            corners=None if corners is None else tuple(map(tuple, corners)),
        )
        defects.append(defect)
    return defects


def near_miss_of(rules: Rules, images: Sequence[InspectedImage]) -> Defect | None:
    """Find the detection that came nearest to counting. No verdict uses it."""
    if rules.parts.track_class:  # A tracked part has none.
        return None
    shares = []
    try:
        for image in images:
            own = rules.for_view(image.view, image.frame.name)
            for miss in _near_misses_in(own, image):
                shares.append((miss.confidence / own.rule_for(miss.class_name).threshold, miss))
    except Exception:  # A detection too weak to count must not make an ERROR of its part.
        logger.debug("The near misses could not be measured", exc_info=True)
        return None
    return max(shares, key=lambda pair: pair[0])[1] if shares else None


def _near_misses_in(rules: Rules, image: InspectedImage) -> list[Defect]:
    lowered = _lowered(rules)
    weak = [_under_threshold(rules, found) for found in (image.found, image.faint) if found]
    misses = []
    for found in filter(len, weak):
        counted = counted_among(lowered, found, image.regions)
        if checks := lowered.checks:
            # A faint screw in its hole is no near miss, but one where none may lie is.
            is_wanted = np.isin(counted.data["class_name"], list(checks.wanted_classes))
            counted.data[IN_PLACE] = checks.sort(counted, image.pose).is_in_place & is_wanted
        misses += defects_in(rules, replace(image, counted=counted))
    return misses


def _under_threshold(rules: Rules, detections: Detections) -> Detections:
    found = with_class_names(rules, detections)
    assert found.confidence is not None
    thresholds = [rules.rule_for(name).threshold for name in found.data["class_name"].tolist()]
    scores = found.confidence.astype(float)
    return found[(scores < thresholds) & (scores / NEAR_MISS_SHARE >= thresholds)]


def _lowered(rules: Rules) -> Rules:
    classes = {name: replace(rule, threshold=0) for name, rule in rules.classes.items()}
    return replace(rules, threshold=0, classes=classes)
