"""Judging a recipe's reference parts, which shows that it and its detector still find defects.

They catch what no hash can: a region that hides the part, a wrong tile size, a user's detector
with a high cut, or a provider that computes differently.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from boxwright.detections.container import Detections
from boxwright.errors import BoxwrightError, FileError
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.guards import misfit_of_views
from boxwright.inspection.judging import judge
from boxwright.inspection.result import BrokenRule
from boxwright.inspection.stages import InspectedImage, Stage, examine
from boxwright.media.images import decode_image
from boxwright.recipes.rules import ClassRule, Rules, or_new_parts
from boxwright.recipes.tables import KeptDetection, ReferenceImage, ReferencePart
from boxwright.sources.frame import Frame

logger = logging.getLogger(__name__)


class _Shown(NamedTuple):
    """An image of a bad reference part, as it was kept and as it is judged now."""

    kept: ReferenceImage
    image: InspectedImage


def run_reference_parts(
    rules: Rules,
    stages: Mapping[str | None, Sequence[Stage]],
    with_detector: Collection[str | None],
) -> dict[str | None, list[tuple[int, ...]]]:
    """Raise unless each bad reference part FAILs. Return the shapes that this proves in each view.

    An ERROR shows nothing of the detector, so that is refused too. A good part that no longer
    passes costs yield and ships nothing bad, so it is only logged. In a view that is not one of
    those `with_detector`, the findings that were kept with each image go through the rules.
    """
    shapes: dict[str | None, list[tuple[int, ...]]] = {view: [] for view in stages}
    shown: dict[str | None, list[_Shown]] = {view: [] for view in stages}
    rejected = []
    for part in rules.reference_parts:
        images = _examined(rules, part, stages, with_detector)
        if images is None:
            continue
        names = [(image.view, image.frame.name) for image in images]
        misfit = misfit_of_views(rules, names) if rules.views else None
        verdict, broken, fault = judge(
            rules, images, Fault(Cause.WRONG_IMAGE_COUNT, misfit) if misfit else None
        )
        if not part.is_bad:
            rejected += [_name_of(part)] if verdict != "PASS" else []
        elif verdict == "FAIL" and not _fails_only_by_checks(rules, part, images, broken):
            for image, kept in zip(images, part.images, strict=True):
                own = rules.for_view(image.view, image.frame.name)
                view = own.view
                is_as_kept = view in with_detector or part.found_with == rules.sampling
                shown[view].append(_Shown(kept, image.without_pixels()))
                if is_as_kept and _shows_sight(own, image):
                    shapes[view].append(image.to_sample.shape)
        elif fault is None:
            does = "passes" if verdict == "PASS" else "no longer finds the defect of"
            cause = f"{does} {_name_of(part)}, which is a bad reference part"
            cure = (
                "Undo what hides its defect: a region, threshold, size or tile, or the detector's "
                "own cut. If the part is good now, delete its table, "
                + or_new_parts(rules.file.path)
            )
            raise FileError(rules.file.path, cause, cure)
        else:
            cause = f"gives an ERROR for the reference part {_name_of(part)}: {fault.message}"
            raise FileError(
                rules.file.path, cause.rstrip("."), f"Mend that, {or_new_parts(rules.file.path)}"
            )
    _refuse_blind_views(rules, shown)
    if rejected:
        logger.warning(
            "%s rejects good reference parts, so expect more false rejects: %s",
            rules.file.path.name,
            ", ".join(rejected),
        )
    return shapes


def _examined(
    rules: Rules,
    part: ReferencePart,
    stages: Mapping[str | None, Sequence[Stage]],
    with_detector: Collection[str | None],
) -> list[InspectedImage] | None:
    """It is None if there is an image with neither a detector nor kept findings."""
    frames = [_read(rules, image) for image in part.images]
    images = []
    for number, (frame, kept) in enumerate(zip(frames, part.images, strict=True)):
        view = rules.rules_of_image(number, frame.name).view
        if view in stages and view not in with_detector and kept.found is None:
            return None
        found = None if view in with_detector else _detections(kept)
        images.append(examine(rules, stages.get(view, ()), frame, number, found))
    return images


def _fails_only_by_checks(
    rules: Rules,
    part: ReferencePart,
    images: Sequence[InspectedImage],
    broken: Sequence[BrokenRule],
) -> bool:
    """Whether a failed check, such as a code that was added later, hides that a defect is lost."""
    return not broken and any(
        _is_never_allowed(rules.for_view(image.view, image.frame.name), found.name)
        for image, kept in zip(images, part.images, strict=True)
        for found in kept.found or ()
    )


def _shows_sight(rules: Rules, image: InspectedImage) -> bool:
    """Whether this image of a failing part shows that defects outlast the shrinking of its frame.

    A blind detector fails an assembly too, and screws that are seen say nothing of scratches.
    """
    if not image.counted:
        return rules.view is None and not rules.checks
    defects = {name for name in rules.classes if _is_never_allowed(rules, name)}
    return not (rules.checks and defects and defects.isdisjoint(image.counted.data["class_name"]))


def _is_never_allowed(rules: Rules, name: str) -> bool:
    is_counted = any(check.class_name == name for check in rules.checks.counts)
    return rules.classes.get(name, ClassRule(0)).allowed == 0 and not is_counted


def _refuse_blind_views(rules: Rules, shown: Mapping[str | None, Sequence[_Shown]]) -> None:
    """A part that still fails in one view must not hide that another has gone blind."""
    for view in rules.views:
        once = [each.kept.file for each in shown[view] if each.kept.found]
        if once and not any(each.image.counted for each in shown[view]):
            cause = f"finds nothing any more in the view {view} of bad parts, such as in {once[0]}"
            undo = "Undo what hides it, such as a region, a threshold or a tile"
            cure = f"{undo}, {or_new_parts(rules.file.path)}"
            raise FileError(rules.file.path, cause, cure)


def findings_in(image: InspectedImage) -> list[KeptDetection]:
    """Describe what counted in an image, to be kept with it."""
    found = image.counted
    if not found:
        return []
    corners = found.corners if found.mask is None else found.mask.to_corners()
    findings = []
    for row, (xyxy, score, _, _) in enumerate(found):
        has_shape = corners is not None and np.ptp(corners[row], axis=0).all()
        points = corners[row].astype(float).round(2) if has_shape and corners is not None else None
        box = xyxy if points is None else np.hstack([points.min(axis=0), points.max(axis=0)])
        finding = KeptDetection.checked(
            name=str(found.data["class_name"][row]),
            score=min(float(np.ceil(float(score) * 1e4)) / 1e4, 1.0),  # Never under its threshold.
            box=box.astype(float).round(2).tolist(),
            corners=None if points is None else points.tolist(),
        )
        findings.append(finding)
    return findings


def _detections(image: ReferenceImage) -> Detections:
    if not image.found:
        return Detections.empty()
    corners = [each.corners or _corners_of(*each.box) for each in image.found]
    return Detections(
        corners=np.array(corners, float),
        confidence=np.array([each.score for each in image.found]),
        data={"class_name": np.array([each.name for each in image.found])},
    )


def _corners_of(x1: float, y1: float, x2: float, y2: float) -> list[tuple[float, float]]:
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def _read(rules: Rules, image: ReferenceImage) -> Frame:
    """It keeps the name that it had on the line, since views are told apart by their names."""
    content, name = rules.read_image(image), PurePosixPath(image.file).name
    try:
        pixels, error = decode_image(content, image.file), None
    except BoxwrightError as failure:
        pixels, error = None, str(failure)
    return Frame(0, None, name, "", None, pixels, error, image.sha256)


def _name_of(part: ReferencePart) -> str:
    return " + ".join(image.file for image in part.images)
