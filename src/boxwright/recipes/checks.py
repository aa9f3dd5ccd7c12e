"""`Check`: a name, a value and limits. Each kind is a subclass, which says how it is measured.

The kinds that come with Boxwright are in `check_kinds.py`. `docs/checks.md` shows how to add one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import ConfigDict, model_validator

from boxwright.arrays import Array
from boxwright.boxes.oriented import rectangles_of
from boxwright.detections.container import Detections
from boxwright.detections.sizes import Sizes
from boxwright.errors import InputError, did_you_mean
from boxwright.locating.pose import Pose
from boxwright.recipes.regions import Outline
from boxwright.recipes.ruler import Ruler, shapes_of
from boxwright.storage.tables import Line, SettingError, Table, Text, between

Value: TypeAlias = int | float | str
Limit: TypeAlias = Annotated[float, between(-1e9)]

OUTSIDE_CALIBRATION = "outside the calibrated area"

KINDS: dict[str, type["Check"]] = {}


class Reading(NamedTuple):
    """What a check measured.

    Attributes:
        value: a number or a text, or None if there was nothing to measure.
        note: why there is no value.
        points: the x, y in the frame that a picture should show, if not the check's own place.

    Examples:
        >>> bw.Reading(None, "no glue was seen").value is None
        True
    """

    value: Value | None
    note: str = "nothing to measure"
    points: Array | None = None


@dataclass(eq=False)
class Scene:
    """One image, as checks see it.

    Attributes:
        pixels: the image. It is None only for kinds that say that they do not need it.
        found: the detections that count, with `class_name`, `length`, `width` and `area` in `data`.
        pose: where the part lies, if the recipe has a fixture.
        ruler: takes pixels to millimetres.
        places: each check's `points` by its name, moved to where the part lies.
        rows_of: the rows of `found` that each count check counted, by its name.

    Examples:
        >>> scene = bw.Scene(None, bw.Detections.empty())
        >>> scene.distance(np.array([[0, 0], [3, 4]]), "px").value
        5.0
    """

    pixels: Array | None
    found: Detections
    pose: Pose | None = None
    ruler: Ruler = field(default_factory=Ruler)
    places: Mapping[str, Array] = field(default_factory=dict)
    rows_of: Mapping[str, Sequence[int]] = field(default_factory=dict)

    def distance(self, ends: Array, unit: str) -> Reading:
        """Measure between two points of the frame, in "mm" or "px"."""
        length = self.ruler.distance(ends) if unit == "mm" else math.dist(*ends.tolist())
        return Reading(length, OUTSIDE_CALIBRATION, ends)

    @cached_property
    def centres(self) -> Array:
        """The middle of each detection's box."""
        return (self.found.xyxy[:, :2].astype(float) + self.found.xyxy[:, 2:]) / 2

    @cached_property
    def shapes(self) -> Array:
        """The four corners around each detection."""
        return shapes_of(self.found)

    @cached_property
    def rectangles(self) -> Array:
        """The centre, length, width and angle of each shape."""
        return rectangles_of(self.shapes)

    @cached_property
    def sizes_px(self) -> Sizes:
        """Each detection's length, width and area in pixels."""
        return Sizes(*(self.found.data[key] for key in Sizes._fields))

    @cached_property
    def sizes_mm(self) -> Sizes:
        """The same in millimetres."""
        return self.ruler.sizes(self.found, self.sizes_px)

    @cached_property
    def is_cut_off(self) -> Array:
        """Whether each detection reaches the image's edge, so that some of it may lie beyond."""
        size = (np.inf, np.inf) if self.pixels is None else self.pixels.shape[1::-1]
        boxes = self.found.xyxy
        return np.asarray(((boxes[:, :2] <= 0) | (boxes[:, 2:] >= size)).any(axis=1))


class Check(Table):
    """`[[checks]]`: something that is measured on every part, and held against limits.

    To add a kind, subclass this with `kind` set to the word that recipes will use. Its other
    fields are the keys of its table, and its `measure` gives the value.

    Attributes:
        name: what the operator reads. Each check needs a name of its own.
        kind: `"count"`, `"size"`, `"distance"`, `"width"`, `"code"`, or a kind of your own.
        min: the least value that passes. Every kind but a code needs `min`, `max` or both.
        max: the greatest value that passes.
        unit: the value's unit. `"mm"` and `"mm2"` need a scale or a calibration. A code has none.

    Notes:
        A value is rounded to four decimals, and then held against the limits. None and NaN are no
        value, and fail the part. An exception in `measure` makes the part an ERROR. So does a place
        that is not wholly in the image, since what is not seen looks empty.

        A check at the top of a recipe is made in every image of a part. Tracked parts cannot have
        checks, since they move through every place.

        A recipe never names code, so define your class before the recipe is loaded. A program that
        lacks the class refuses the recipe, but can still sum up and review its records.

    Examples:
        >>> class Contrast(bw.Check):
        ...     kind: str = "contrast"
        ...
        ...     def measure(self, scene):
        ...         return bw.Reading(float(scene.pixels.std()))
        >>> Contrast(name="print", min=20).accepts(12.5)
        False
    """

    model_config = ConfigDict(serialize_by_alias=True)

    # Whether `measure` looks at the image itself, and not only at the detections.
    needs_pixels: ClassVar[bool] = True

    name: Line
    kind: str
    min: Limit | None = None
    max: Limit | None = None
    unit: Text = ""

    def measure(self, scene: Scene) -> Reading:
        """Take the value from one image. None and NaN mean that the check has not passed."""
        raise NotImplementedError(f"{type(self).__name__} has no method measure")

    @property
    def points(self) -> list[list[float]]:
        """The x, y of its place, as the recipe writes them. They must stay in the image."""
        return []

    @property
    def builds_on(self) -> Sequence[str]:
        """The names of the count checks whose detections it measures."""
        return ()

    def accepts(self, value: Any) -> bool:
        """Whether a value is within the limits, which themselves pass."""
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        return bool(low <= value <= high)

    def complaint(self, value: Any) -> str:
        """Say by how much a value misses the limits."""
        if self.min is not None and value < self.min:
            miss = f"{_shown(self.min - value)} under"
        else:
            miss = f"{_shown(value - self.max)} over"
        measured = f"{_shown(value)} {self.unit}".rstrip()
        return f"{measured}, {limits_text(self.min, self.max)} wanted ({miss})"

    def check_limits(self) -> None:
        """Raise unless some values pass and some do not."""
        if self.min is None and self.max is None:
            raise SettingError(f"has no limits for {self.name!r}", "Give it min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise SettingError(f"is {self.max:g}, which is under min", "Swap the two", "max")

    @model_validator(mode="after")
    def _check_name_and_limits(self) -> Self:
        if not self.name.strip():
            raise SettingError("is empty", "Write what the operator should read", "name")
        self.check_limits()
        return self

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        kind = cls.model_fields["kind"].default
        if not isinstance(kind, str):
            return
        # A class may be defined again, as in a notebook. Another one would change old recipes.
        if KINDS.get(kind, cls).__name__ != cls.__name__:
            raise InputError(f"there is a kind of check {kind!r} already. Set another `kind`")
        KINDS[kind] = cls


class PlacedCheck(Outline, Check):
    """A `Check` that takes a `box` or a `polygon`. With neither, its place is the whole image.

    Attributes:
        box: the place, as `[x1, y1, x2, y2]` in pixels of the image, or of the fixture's reference.
            By default the whole image.
        polygon: three or more `[x, y]`, in place of a box.

    Examples:
        >>> class Leftmost(bw.PlacedCheck):
        ...     kind: str = "leftmost"
        ...
        ...     def measure(self, scene):
        ...         return bw.Reading(scene.places[self.name][:, 0].min())
        >>> Leftmost(name="edge", box=(0, 0, 4, 2), max=9).points[2]
        [4.0, 2.0]
    """

    may_be_left_out: ClassVar[bool] = True


def check_from(values: Any) -> Check:
    """Build the check that a table's `kind` names, or raise a `SettingError`."""
    if isinstance(values, Check):
        return values
    if not isinstance(values, dict):
        raise SettingError("must be a table", "Start each with a line [[checks]]")
    written = values.get("kind")
    if written is None:
        raise SettingError("is missing", f"Write one of: {', '.join(KINDS)}", "kind")
    for kind, check in KINDS.items():
        if str(written).strip().lower() == kind.lower():
            return check.checked(**values | {"kind": kind})
    raise SettingError(f"is {written!r}", did_you_mean(str(written), list(KINDS)), "kind")


def limits_text(low: float | None, high: float | None) -> str:
    """Put limits into words.

    >>> limits_text(1, 1), limits_text(19.5, 20.5), limits_text(None, 3)
    ('1', '19.5 to 20.5', 'at most 3')
    """
    if low is None:
        return "" if high is None else f"at most {_shown(high)}"
    if high is None:
        return f"at least {_shown(low)}"
    return _shown(low) if low == high else f"{_shown(low)} to {_shown(high)}"


def _shown(number: Any) -> str:
    """Every figure that is recorded, so that a value never looks equal to a limit it misses."""
    return f"{round(number, 4):.10g}"
