"""The kinds of check: count, size, distance, width and code."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from boxwright.arrays import Array
from boxwright.errors import did_you_mean
from boxwright.metrology.widths import outer_edges
from boxwright.recipes.checks import (
    OUTSIDE_CALIBRATION,
    Check,
    PlacedCheck,
    Reading,
    Scene,
    limits_text,
)
from boxwright.recipes.regions import are_inside
from boxwright.sources.frame import check_pattern
from boxwright.storage.tables import (
    FROM_LIST,
    ONE_OR_MANY,
    Box,
    Count,
    Flag,
    Line,
    SettingError,
    Text,
    one_of,
    with_cure,
)

_LengthUnit: TypeAlias = Annotated[str, one_of("mm", "px")]

_UNITS_OF_SIZE = {
    "length": ("mm", "px"),
    "width": ("mm", "px"),
    "area": ("mm2", "px2"),
    "angle": ("deg",),
}
# In a shape that is less oblong than this, noise decides which side is the long one.
_LEAST_OBLONG = 1.1
# A line must hold two edges, with some ground before, between and after them.
_SHORTEST_LINE_PX = 5
_LONGEST_PART_NAME = 200


class _Magnitude(Check):
    """A check whose value is never negative, so that `min = 0` alone is no limit."""

    def check_limits(self) -> None:
        super().check_limits()
        if self.max is None and self.min is not None and self.min <= 0:
            cause = f"is {self.min:g}, so {self.name!r} could never fail"
            raise SettingError(cause, "Raise it, or add max", "min")


class CountCheck(PlacedCheck, _Magnitude):
    """The number of detections of a class whose centres lie in a place.

    Attributes:
        class_name: the class to count. It is no defect inside the place. Outside all its places it
            is a defect, unless its own table has `allowed` or `ignore`.

    Notes:
        No doubt helps a part to pass:

        - Two detections of a class, where over half of the smaller lies in the other, count as one
          towards a `min` and as two against a `max`. So long things that lie side by side at a
          slant need oriented boxes or masks.
        - A box that has a higher score in another class does not count towards a `min`.
        - A detection in overlapping places that each have a `min` counts in the place whose middle
          is nearest. It counts in both if one place lies within another with a greater `min`, or
          within the whole image, since the outer place is then a total.
        - If regions hide over half of the place, the recipe is refused or the part is an ERROR.

        `combine_gap` never joins a class that has a `min`.
    """

    needs_pixels: ClassVar[bool] = False

    kind: str = "count"
    class_name: Text = Field(alias="class")
    min: Count | None = None
    max: Count | None = None

    def measure(self, scene: Scene) -> Reading:
        """Give the number of rows that `Checklist` has sorted into this place."""
        return Reading(len(scene.rows_of[self.name]))

    def complaint(self, value: Any) -> str:
        """Word it as "0 screws, 1 wanted"."""
        noun = self.class_name
        if value != 1 and noun[-1:].isalpha() and not noun.endswith("s"):
            noun += "es" if noun.endswith(("x", "ch", "sh")) else "s"
        return f"{value} {noun}, {limits_text(self.min, self.max) if self.max != 0 else 0} wanted"


class SizeCheck(_Magnitude):
    """The length, width, area or angle of what a count check found. Of several, the worst.

    Attributes:
        of: the name of the count check whose detections are measured. A detection that reaches the
            image's edge has no size.
        size: `"length"` or `"width"`, the sides of the box or of the smallest rectangle around a
            mask; `"area"`; or `"angle"`, that of the longer side from the part's x axis,
            counter-clockwise. An angle needs both limits, and a mask or an oriented box that is
            over 1.1 times as long as it is wide.
        unit: `"mm"` or `"px"`; for an area `"mm2"` or `"px2"`; for an angle `"deg"`.
    """

    needs_pixels: ClassVar[bool] = False

    kind: str = "size"
    of: Text
    size: Annotated[Literal["length", "width", "area", "angle"], one_of(*_UNITS_OF_SIZE)]
    unit: Annotated[str, one_of("mm", "px", "mm2", "px2", "deg")]

    @property
    def builds_on(self) -> Sequence[str]:
        """The count check that finds what is measured."""
        return (self.of,)

    def measure(self, scene: Scene) -> Reading:
        """Measure each detection, and give the one that is nearest a limit or furthest past it."""
        readings = [self._of_one(scene, row) for row in scene.rows_of[self.of]]
        return min(readings, key=self._margin, default=Reading(None, f"{self.of} is empty"))

    def check_limits(self) -> None:
        """Also raise unless the unit suits the size. An angle goes round, so it needs both."""
        if self.unit not in _UNITS_OF_SIZE[self.size]:
            units = " or ".join(f'"{unit}"' for unit in _UNITS_OF_SIZE[self.size])
            raise SettingError(f"is {self.unit!r}", f"Write {units} for {self.size}", "unit")
        if self.size == "angle" and (
            self.min is None or self.max is None or self.max - self.min >= 180
        ):
            cure = "Give it min and max, less than 180 apart, since an axis has no direction"
            raise SettingError(f"lets every angle pass in {self.name!r}", cure)
        super().check_limits()

    def _of_one(self, scene: Scene, row: int) -> Reading:
        shape = scene.shapes[row]
        if scene.is_cut_off[row]:
            return Reading(None, "cut off by the image's edge", shape)
        if self.size == "angle":
            return self._angle(scene, row)._replace(points=shape)
        sizes = scene.sizes_mm if self.unit.startswith("mm") else scene.sizes_px
        return Reading(float(getattr(sizes, self.size)[row]), OUTSIDE_CALIBRATION, shape)

    def _angle(self, scene: Scene, row: int) -> Reading:
        """The long side's angle from the part's own x axis, counter-clockwise on the screen."""
        found = scene.found
        if found.corners is None and (found.mask is None or not found.mask.area[row]):
            return Reading(None, "an upright box has no angle: use oriented boxes or masks")
        x, y, length, width, radians = scene.rectangles[row].tolist()
        if length <= _LEAST_OBLONG * width:
            return Reading(None, "it has no long side")
        axis = math.radians(scene.pose.angle) if scene.pose else 0.0
        degrees = math.degrees(-radians - axis)
        if scene.ruler.calibration is not None:
            degrees = _angle_on_plane(scene, x, y, axis, -radians)
        middle = ((self.min or 0) + (self.max or 0)) / 2
        return Reading((degrees - middle + 90) % 180 - 90 + middle, OUTSIDE_CALIBRATION)

    def _margin(self, reading: Reading) -> float:
        if not isinstance(reading.value, float) or math.isnan(reading.value):
            return -math.inf
        over_min = math.inf if self.min is None else reading.value - self.min
        return min(over_min, math.inf if self.max is None else self.max - reading.value)


def _angle_on_plane(scene: Scene, x: float, y: float, start: float, end: float) -> float:
    """Perspective changes angles. These two are in radians, counter-clockwise on the screen."""
    turns = (start, start + math.pi / 2, end)
    steps = [(x, y), *((x + math.cos(turn), y - math.sin(turn)) for turn in turns)]
    origin, *others = (complex(*point) for point in scene.ruler.to_mm(np.array(steps)).tolist())
    first, upward, last = (point - origin for point in others)
    # The plane's own axes may be mirrored, so it is asked which way is counter-clockwise.
    sign = math.copysign(1, (upward / first).imag)
    return sign * math.degrees(math.atan2((last / first).imag, (last / first).real))


class DistanceCheck(_Magnitude):
    """The distance between the centres of what two count checks found.

    Attributes:
        between: the names of two count checks. Each must find exactly one thing, which must not
            reach the image's edge.
        unit: `"mm"` or `"px"`.
    """

    needs_pixels: ClassVar[bool] = False

    kind: str = "distance"
    between: Annotated[
        tuple[str, str], FROM_LIST, with_cure('Name two count checks, as in ["hole A", "hole B"]')
    ]
    unit: _LengthUnit

    @property
    def builds_on(self) -> Sequence[str]:
        """The two count checks."""
        return self.between

    def measure(self, scene: Scene) -> Reading:
        """Give no value unless each of the two found exactly one thing, and that is in view."""
        rows = []
        for name in self.between:
            found = scene.rows_of[name]
            if len(found) != 1:
                return Reading(None, f"{name} has {len(found)}" if found else f"{name} is empty")
            if scene.is_cut_off[found[0]]:
                return Reading(None, f"{name} is cut off by the image's edge")
            rows.append(found[0])
        if rows[0] == rows[1]:
            return Reading(None, "both places hold the same thing")
        return scene.distance(scene.centres.take(rows, axis=0), self.unit)

    @model_validator(mode="after")
    def _check_ends_differ(self) -> Self:
        if self.between[0] == self.between[1]:
            raise SettingError("names one check twice", "Name two count checks", "between")
        return self


class WidthCheck(_Magnitude):
    """The distance between the first and the last strong edge along a line.

    Attributes:
        line: `[x1, y1, x2, y2]`, drawn square across both edges. Regions do not apply to it.
        unit: `"mm"` or `"px"`.
    """

    kind: str = "width"
    line: Box
    unit: _LengthUnit

    @property
    def points(self) -> list[list[float]]:
        """The line's two ends."""
        return [list(self.line[:2]), list(self.line[2:])]

    def measure(self, scene: Scene) -> Reading:
        """Find the two edges, to a fraction of a pixel."""
        assert scene.pixels is not None
        edges = outer_edges(scene.pixels, *scene.places[self.name].tolist())
        if edges is None:
            return Reading(None, "no two clear edges")
        return scene.distance(edges, self.unit)

    @model_validator(mode="after")
    def _check_line(self) -> Self:
        if math.dist(*self.points) < _SHORTEST_LINE_PX:
            cure = "Write [x1, y1, x2, y2], from before the first edge to past the last"
            raise SettingError("is too short to cross two edges", cure, "line")
        return self


class CodeCheck(PlacedCheck):
    """The text of the one Data Matrix, QR or bar code in a place.

    `names_part` and `matches_part` concern the whole part, and are applied by `settle_codes`.

    Attributes:
        pattern: a regular expression that the whole text must fit. If it has a group called `part`,
            `names_part` and `matches_part` use that group. GS1 fields have no brackets, and a field
            of varying length ends in the character 0x1D.
        formats: any of `"Data Matrix"`, `"QR Code"`, `"Code 128"`, `"Code 93"`, `"EAN-13"` (also
            UPC-A, with a 0 in front), `"EAN-8"`, `"ITF-14"` and `"Code 39"`. By default all but
            Code 39.
        names_part: the text becomes the part's name, and the record keeps the earlier name as
            `given_name`. The text must be printable, and at most 200 characters long.
        matches_part: the text must equal the name that the part came with, such as the PLC's part
            number.

    Notes:
        A renamed part keeps its given name for the PLC, for resuming a run, for `replay` and for a
        shadow. A check that reads different texts in the images of one part fails.
    """

    kind: str = "code"
    pattern: Line | None = None
    formats: Annotated[list[Text], ONE_OR_MANY] | None = None
    names_part: Flag = False
    matches_part: Flag = False

    def measure(self, scene: Scene) -> Reading:
        """Read the codes whose centres lie in the place. They must all have one text."""
        from boxwright.metrology.codes import DEFAULT_FORMATS, read_codes

        assert scene.pixels is not None
        place = scene.places.get(self.name)
        box = None if place is None else _box_around(place)
        codes = read_codes(scene.pixels, box, formats=self.formats or DEFAULT_FORMATS)
        if place is not None and codes:
            centres = np.array([code.corners.mean(axis=0) for code in codes])
            codes = [codes[row] for row in np.flatnonzero(are_inside(centres, place))]
        texts = {code.text for code in codes}
        if len(texts) > 1:
            return Reading(None, f"{len(texts)} different codes")
        if not any(texts):
            return Reading(None, "no code was read")
        return Reading(codes[0].text, points=codes[0].corners)

    def accepts(self, value: Any) -> bool:
        """Whether the whole text fits the pattern, and could be a name if it is to be one."""
        return self._fits(value) and (not self.names_part or _can_be_a_name(self.part_in(value)))

    def part_in(self, text: str) -> str:
        """Give the part's name in a text that fits: the pattern's group `part`, or else all."""
        found = re.fullmatch(self.pattern, text, re.ASCII) if self.pattern else None
        return (found.groupdict().get("part", text) or "") if found else text

    def complaint(self, value: Any) -> str:
        """Quote the text, so that a control character in it shows."""
        if not self._fits(value):
            return f"{quoted(value)} does not fit {self.pattern}"
        return f"{quoted(value)} cannot name a part"

    def check_limits(self) -> None:
        """A code's limits are that it can be read, and its `pattern`."""
        for key in ("min", "max", "unit"):
            if key in self.model_fields_set:
                raise SettingError("cannot be used with a code", "Give a pattern instead", key)
        if self.pattern is not None:
            check_pattern(self.pattern, "pattern")

    @model_validator(mode="after")
    def _check_formats(self) -> Self:
        # The reader is slow to import. Only a recipe with a code waits for that, and no part does.
        from boxwright.metrology.codes import FORMATS

        for name in [""] if self.formats == [] else self.formats or ():
            if name not in FORMATS:
                raise SettingError(f"has {name!r}", did_you_mean(name, list(FORMATS)), "formats")
        return self

    def _fits(self, text: str) -> bool:
        # Without ASCII, \d would also take the digits of every other script.
        return self.pattern is None or re.fullmatch(self.pattern, text, re.ASCII) is not None


def quoted(text: str) -> str:
    """Show a code's text on one line, and only its start if it is long."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _can_be_a_name(text: str) -> bool:
    return text.isprintable() and bool(text.strip()) and len(text) <= _LONGEST_PART_NAME


def _box_around(points: Array) -> Array:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])
