"""`DraftImage`: an image to draw regions on, with its detections, in the regions' coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from PIL import Image

from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.detections.container import Detections
from boxwright.detections.sizes import sizes_of
from boxwright.drawing.draw import color_canvas
from boxwright.drawing.pictures import resized
from boxwright.errors import InputError, NotFoundError
from boxwright.inspection.judging import are_defects, with_class_names
from boxwright.inspection.result import CheckResult
from boxwright.inspection.stages import InspectedImage
from boxwright.locating.pose import Pose
from boxwright.media.images import decode_image, encode_picture
from boxwright.recipes.regions import PlacedRegion, are_inspected
from boxwright.recipes.ruler import shapes_of
from boxwright.recipes.rules import Rules
from boxwright.sources.frame import Frame, ViewName, names_view
from boxwright.station.drafts.findings import Findings
from boxwright.station.drafts.rejudging import Rejudge

DetectionState: TypeAlias = Literal["counts", "weak", "ignored", "small", "harmless"]

_LONGEST_SIDE = 1600
_MOST_SHOWN = 300
# The same false alarm gets a slightly different box on the next part.
_MARGIN_SHARE, _LEAST_MARGIN = 0.15, 3.0
_LIES_WITHIN = 0.999
# A box without area would overlap nothing, not even itself.
_OUTWARD = np.array([-0.5, -0.5, 0.5, 0.5])


class ShownDetection(NamedTuple):
    """A detection, and what the draft makes of it. `outline` is its four corners."""

    class_name: str
    score: float
    box: list[float]
    outline: list[list[float]]
    length_px: float
    width_px: float
    area_px: float
    state: DetectionState


@dataclass(frozen=True, eq=False)
class DraftImage:
    """An image as a draft sees it. With a fixture, all of it is as it lies on the reference.

    Attributes:
        id: names the image, for as long as the draft lasts.
        part: the name of its part, or None for a live image.
        position: its place among its part's images, from 0.
        size_wh: that of the image, or of the fixture's reference.
        view: the recipe's view that it is of, if the recipe has any.
        views: what a region's `views` may have in order to apply to it.
        problem: why its part could not pass, whatever was found.
        can_draw: false if a fixture did not locate the part.
        detections: the best first, down to a low score.
        checks: what each of the draft's checks measures in it.
        measures: its brightness, sharpness and so on, if the recipe has image limits.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     result = station.submit(bw.read_image("bad.jpg")).result()
        ...     image = station.jobs.draft(1).image(result.id)
        >>> image.detections[0].class_name, image.detections[0].state
        ('pit', 'counts')
    """

    id: str
    part: str | None
    position: int
    size_wh: tuple[int, int]
    view: str | None
    views: list[ViewName]
    problem: str | None
    can_draw: bool
    detections: list[ShownDetection]
    checks: tuple[CheckResult, ...]
    measures: Mapping[str, float]
    _image: InspectedImage = field(repr=False)
    _found: Detections = field(repr=False)

    @classmethod
    def of(
        cls,
        image_id: str,
        part: str | None,
        rejudge: Rejudge,
        frame: Frame,
        position: int,
        known: list[Findings],
    ) -> Self:
        """Examine a frame under a draft. `known` are the detector's runs on it so far."""
        if frame.image is None:
            raise NotFoundError(f"this image cannot be read: {frame.error}")
        rules = rejudge.rules.rules_of_image(position, frame.name)
        image = checked = rejudge.examine(frame, position, known)
        if image.fault is not None:  # One that the limits refuse can still be drawn on.
            image = rejudge.examine(frame, position, known, with_limits=False)
        found = Detections.empty()
        if image.found is not None:
            found = with_class_names(rules, rejudge.finders[rules.view].with_weak(known))
        if found.confidence is not None:
            found = found[np.argsort(-found.confidence, kind="stable")[:_MOST_SHOWN]]
        size_wh = image.to_sample.shape[1], image.to_sample.shape[0]
        if image.pose is not None and rules.reference is not None:
            height, width = decode_image(rules.reference.content, rules.reference.path).shape[:2]
            size_wh = width, height
        named = rejudge.rules.views_of_regions
        fitting = [
            one for one in named if one != position and names_view(one, position, frame.name)
        ]
        problem = checked.fault or checked.doubt
        return cls(
            id=image_id,
            part=part,
            position=position,
            size_wh=size_wh,
            view=rules.view,
            views=[position, *fitting],
            problem=None if problem is None else problem.message,
            can_draw=rules.reference is None or image.pose is not None,
            detections=_shown(rules, image, found),
            checks=image.checks,
            measures={} if checked.check is None else checked.check.measures_as_json(),
            _image=image,
            _found=found,
        )

    @property
    def name(self) -> str:
        """The frame's name, in which a recipe's patterns for views are looked for."""
        return self._image.frame.name

    def jpeg(self) -> bytes:
        """Encode it for a screen, with nothing drawn on it. It may be scaled."""
        zoom = min(_LONGEST_SIDE / max(self.size_wh), 1)
        pixels, pose = self._image.pixels, self._image.pose
        own_size = _scaled(pixels.shape[1::-1], zoom)
        picture = color_canvas(resized(pixels, own_size))
        if pose is not None:
            size = _scaled(self.size_wh, zoom)
            to_full_size = np.append(np.divide(self.size_wh, size), 1)
            to_own_size = np.divide(own_size, pixels.shape[1::-1])[:, None]
            matrix = (to_own_size * pose.matrix * to_full_size).ravel().tolist()
            moved = Image.fromarray(picture).transform(
                size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
            )
            picture = np.asarray(moved)
        return encode_picture(picture)[0]

    def box_over(self, number: int) -> list[float]:
        """Give a box that, as a region to ignore, leaves no pixel of one detection to count."""
        if not 0 <= number < len(self._found):
            raise NotFoundError(f"this image has no detection {number}")
        found, pose = self._found[[number]], self._image.pose
        boxes = [found.xyxy[0], *([] if found.mask is None else found.mask.xyxy)]
        corners = np.array([[(x1, y1), (x2, y1), (x2, y2), (x1, y2)] for x1, y1, x2, y2 in boxes])
        points = _on_reference(corners.reshape(-1, 2), pose)
        least, most = points.min(axis=0), points.max(axis=0)
        margin = np.maximum(_MARGIN_SHARE * (most - least), _LEAST_MARGIN)
        x1, y1, x2, y2 = np.hstack([np.floor(least - margin), np.ceil(most + margin)]).tolist()
        region = PlacedRegion("ignore", np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)]))
        if are_inspected(found, [region if pose is None else region.moved_to(pose)]).any():
            raise InputError("no box covers this detection. Draw a region over it")
        return [x1, y1, x2, y2]


def _shown(rules: Rules, image: InspectedImage, found: Detections) -> list[ShownDetection]:
    if not len(found):
        return []
    assert found.confidence is not None
    outlines = _on_reference(shapes_of(found), image.pose)
    boxes = np.hstack([outlines.min(axis=1), outlines.max(axis=1)])
    sizes = np.column_stack(sizes_of(found)).round(2).tolist()
    columns = (
        found.data["class_name"].tolist(),
        found.confidence.tolist(),
        boxes.round(2).tolist(),
        outlines.round(2).tolist(),
        *zip(*sizes, strict=True),
        _states(rules, image, found),
    )
    return [ShownDetection(*row) for row in zip(*columns, strict=True)]


def _states(rules: Rules, image: InspectedImage, found: Detections) -> list[DetectionState]:
    """What counted may have been combined from several detections, so it is told by its box."""
    assert found.confidence is not None
    names, counted = found.data["class_name"], image.counted
    is_counted: Array = np.zeros(len(found), bool)
    is_defect: Array = np.zeros(len(found), bool)
    if counted is not None and len(counted):
        lies_in = (
            box_iou(found.xyxy + _OUTWARD, counted.xyxy + _OUTWARD, over="smaller") > _LIES_WITHIN
        )
        lies_in &= names[:, None] == counted.data["class_name"]
        is_counted[:] = lies_in.any(axis=1)
        is_defect[:] = (lies_in & are_defects(rules, counted)).any(axis=1)
    states: list[DetectionState] = []
    for row, is_inspected in enumerate(are_inspected(found, image.regions)):
        rule = rules.classes.get(str(names[row]))
        threshold = rules.threshold if rule is None else rule.threshold
        if not is_inspected:
            states.append("ignored")
        elif float(found.confidence[row]) < (threshold or 0):
            states.append("weak")
        elif counted is not None and not is_counted[row]:
            states.append("small")
        else:
            states.append("counts" if is_defect[row] or counted is None else "harmless")
    return states


def _on_reference(points: Array, pose: Pose | None) -> Array:
    return np.asarray(points, float) if pose is None else pose.to_reference(points)


def _scaled(size_wh: tuple[int, ...], zoom: float) -> tuple[int, int]:
    return max(round(size_wh[0] * zoom), 1), max(round(size_wh[1] * zoom), 1)
