"""A recipe's `[image]` table, and checking an image against it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self, TypeAlias

from pydantic import Field, model_validator

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.locating.pose import Pose
from boxwright.media.bayer import Mosaic, Pixels
from boxwright.quality.measures import (
    DEFAULT_PATCHES,
    MIN_SIDE,
    ImageMeasures,
    measurable,
    measure_image,
)
from boxwright.quality.presence import (
    CELL_MEASURES,
    Thumbnail,
    VariationModel,
    cell_measures,
    grid_for,
    variation_from_text,
)
from boxwright.quality.refusals import WHOLE_FRAME, ImageCheck, Refusal, measure_key
from boxwright.sources.frame import check_pattern, names_view
from boxwright.storage.tables import (
    FROM_LIST,
    ONE_OR_MANY,
    Box,
    Count,
    SettingError,
    Size,
    Table,
    Text,
    between,
    with_cure,
)

_CellCount: TypeAlias = Annotated[int, Field(ge=2, le=100)]
_Grid: TypeAlias = Annotated[
    tuple[_CellCount, _CellCount], FROM_LIST, with_cure("Teach again, with force")
]
Percent: TypeAlias = Annotated[float, between(0, 100)]

SIZE_KEYS = ("size", "sizes", "min_size", "max_size")

# Measures are rounded to this, so no smaller distance to a limit can be told.
_RESOLUTION = 0.01


class Range(Table):
    """The values that a measure may have, with both ends included.

    Attributes:
        min: the least value, in percent. Write a range as `{ min = 60, max = 90 }` or as `[60,
            90]`. Either end may be left out of the first form.
        usual: the value from which nearness to a limit is counted. It refuses nothing.
        max: the greatest value.
    """

    min: Percent | None = None
    usual: Percent | None = None
    max: Percent | None = None

    def limit_passed_by(self, value: float) -> float | None:
        """The limit that the value lies beyond, if any."""
        if self.min is not None and value < self.min:
            return self.min
        if self.max is not None and value > self.max:
            return self.max
        return None

    def nearness(self, value: float) -> float:
        """How far the value has gone towards a limit: 0 at the usual value, and 1 at the limit."""
        usual = self._usual_or_guess()
        # No measure can pass 0 or 100, so those are no limits to be near.
        if value < usual and self.min:
            return (usual - value) / max(usual - self.min, _RESOLUTION)
        if value > usual and self.max is not None and self.max < 100:
            return (value - usual) / max(self.max - usual, _RESOLUTION)
        return 0.0

    def _usual_or_guess(self) -> float:
        if self.usual is not None:
            return self.usual
        if self.min is None:
            return 0.0
        highest = min(3 * self.min, 100) if self.max is None else self.max
        return (self.min + highest) / 2

    def tightened_by(self, other: "Range | None") -> "Range":
        """This range, with each end of the other that is tighter. It may come out empty."""
        if other is None:
            return self
        least = max((end for end in (self.min, other.min) if end is not None), default=None)
        most = min((end for end in (self.max, other.max) if end is not None), default=None)
        return self.model_copy(update={"min": least, "max": most})

    @model_validator(mode="before")
    @classmethod
    def _accept_a_pair(cls, value: Any) -> Any:
        if isinstance(value, list) and len(value) == 2:
            return {"min": value[0], "max": value[1]}
        if not isinstance(value, dict | cls):
            raise SettingError(f"is {value!r}", "Write { min = 60, max = 90 }, or one of the two")
        return value

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min is None and self.max is None:
            raise SettingError("has no limit", "Give it a min, a max or both")
        stated = [value for value in (self.min, self.usual, self.max) if value is not None]
        if stated != sorted(stated):
            raise SettingError("is out of order", "Make min the smallest, and max the largest")
        return self


class RangeTable(Table):
    """A table with a range for each of some measures. One without a range is still recorded."""

    @property
    def ranges(self) -> dict[str, Range]:
        """The ranges that are stated, by the measure's name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Range)}

    def with_ranges(self, ranges: Mapping[str, Range]) -> Self:
        """A copy that has these ranges and no others."""
        return self.model_copy(update=dict.fromkeys(self.ranges) | dict(ranges))

    def _held_against(self, values: Mapping[str, float], region: str = WHOLE_FRAME) -> ImageCheck:
        refusals = []
        nearness = {}
        for measure, allowed in self.ranges.items():
            nearness[measure_key(region, measure)] = allowed.nearness(values[measure])
            limit = allowed.limit_passed_by(values[measure])
            if limit is not None:
                refusals.append(Refusal.past_limit(region, measure, values[measure], limit))
        return ImageCheck(tuple(refusals), nearness=nearness)


class PresenceLimits(RangeTable):
    """`[image.presence]`: what an image is like in which the part is there and wholly in view.

    Attributes:
        darker: the range for the share of the view's cells that are darker than in the taught
            images, as under a cover or a shadow.
        brighter: the same for cells that are brighter, as in glare.
        smoother: the same for cells with less detail, as behind a smear.
        rougher: the same for cells with more detail.
        off_colour: the same for cells of another colour.
        part_area: the range for the share of the view that is unlike its border.
        border: the range for the share of the border that is unlike most of it.
        midtones: the range for the share of pixels that are neither black nor white, in backlit
            images.
        dark_patch: the range for the largest dark rectangle, where every part has another pattern.
        box: with a fixture, the box on its reference that the cells cover.
        grid: the columns and rows of cells.
        reach: how far the cells may shift to follow the part, in thirds of a cell.
        cells: the taught range of each cell, encoded. Do not edit it.

    Notes:
        A refusal has the cause `part_not_found`. A large defect is unusual too, so a measure that
        is less than 20 points past its limit only forbids a PASS: a part that fails stays a FAIL.
        Cells in a region that is ignored for all classes do not count.

        `cells` holds the least and then the most of each cell's grey, detail, red and blue, as
        logarithms in bytes, compressed by zlib and written in Base64.
    """

    darker: Range | None = None
    brighter: Range | None = None
    smoother: Range | None = None
    rougher: Range | None = None
    off_colour: Range | None = None
    part_area: Range | None = None
    border: Range | None = None
    midtones: Range | None = None
    dark_patch: Range | None = None
    box: Box | None = None
    grid: _Grid | None = None
    reach: Annotated[int, between(0, 30, whole=True)] = 0
    cells: Text | None = Field(default=None, repr=False)

    @property
    def variation(self) -> VariationModel | None:
        """What each cell of the view is usually like, if that was learnt."""
        if self.cells is None or self.grid is None:
            return None
        return variation_from_text(self.cells, self.grid, self.reach)

    def thumbnail_of(self, pixels: Pixels, bits: int | None, pose: Pose | None) -> Thumbnail:
        """Sample an image as the taught ones were."""
        grid = self.grid or grid_for(pixels.shape[1], pixels.shape[0])
        return Thumbnail.of(pixels, grid, bits, self.box, pose)

    def measure(
        self, thumbnail: Thumbnail, are_ignored: Callable[[Array], Array] | None = None
    ) -> dict[str, float]:
        """Take the measures. `are_ignored` flags those of some x, y points that do not count."""
        measures = thumbnail.view_measures()
        if self.dark_patch:
            measures["dark_patch"] = thumbnail.dark_patch()
        if variation := self.variation:
            cells, shift = thumbnail.cells(variation.usual, variation.reach)
            flags = variation.unusual(cells)
            if are_ignored and (is_unusual := flags.any(axis=0)).any():
                flags[:, is_unusual] &= ~are_ignored(thumbnail.centres_of_cells(shift)[is_unusual])
            measures = cell_measures(flags) | measures
        return measures

    def compare(self, measures: dict[str, float]) -> ImageCheck:
        """Hold what `measure` gave against the ranges."""
        check = self._held_against(measures)
        # Where every part differs, a run of them may lie near a limit with nothing amiss.
        nearness = {name: near for name, near in check.nearness.items() if name in CELL_MEASURES}
        return replace(check, nearness=nearness, presence=measures)

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        cure = "Delete this table, and teach again"
        try:
            has_map = self.variation is not None
        except ValueError:
            raise SettingError("is damaged, or of another grid", cure, "cells") from None
        if not has_map and self.ranges.keys() & CELL_MEASURES:
            raise SettingError("has limits on cells, and lacks cells or grid", cure)
        return self


class MeasureLimits(RangeTable):
    """A range for each of `ImageMeasures`.

    Attributes:
        brightness: the range for the level of the bright areas, in % of white. It catches a weak
            lamp and overexposure. A measure without a range is still recorded.
        black_level: the range for the level of the darkest areas. It catches haze and glare.
        contrast: the range for the span from the darkest areas to the brightest. It catches a
            covered lens.
        sharpness_horizontal: the range for how much of a strong edge is climbed in one pixel along
            a row. It catches lost focus and motion.
        sharpness_vertical: the same, down a column.
        sharpness_falling: the same, down and to the right.
        sharpness_rising: the same, up and to the right.
        noise: the range for the standard deviation in even areas. It catches high gain.
        red: the range for the red channel's share. It catches swapped channels and a wrong white
            balance.
        blue: the same for the blue channel.
        saturation: the range for the strength of colours. It catches a camera that has gone grey.

    Notes:
        A refusal has the cause `unfit_image`. If `red` or `blue` is less than 3 points past its
        limit, a part that fails stays a FAIL. A defect on more than about a seventh of the frame
        can break one of these limits, and make its part an ERROR.
    """

    brightness: Range | None = None
    black_level: Range | None = None
    contrast: Range | None = None
    sharpness_horizontal: Range | None = None
    sharpness_vertical: Range | None = None
    sharpness_falling: Range | None = None
    sharpness_rising: Range | None = None
    noise: Range | None = None
    red: Range | None = None
    blue: Range | None = None
    saturation: Range | None = None


class RegionLimits(MeasureLimits):
    """`[[image.regions]]`: a box of the frame that is measured by itself.

    Attributes:
        name: its measures are recorded as `NAME.brightness`, and so on.
        box: `[x1, y1, x2, y2]`, at least 16 pixels each way. It does not follow a fixture.
    """

    name: Text
    box: Box

    @model_validator(mode="after")
    def _check_name_and_box(self) -> Self:
        if not self.name:
            raise SettingError("is empty", "Give the region a name for the records", "name")
        x1, y1, x2, y2 = self.box
        if min(x1, y1) < 0 or min(x2 - x1, y2 - y1) < MIN_SIDE:
            cure = f"Write [x1, y1, x2, y2] within the image, at least {MIN_SIDE} pixels each way"
            raise SettingError("cannot be measured", cure, "box")
        return self


class FrameLimits(MeasureLimits):
    """What one kind of frame must be like: its size, its measures and those of its regions.

    Attributes:
        size: `[width, height]`. An image of any other size is an ERROR.
        sizes: a list of such sizes, if there are several.
        min_size: the least `[width, height]`, if sizes vary.
        max_size: the greatest.
        bits: the depth of 16-bit frames, which says what value is white. By default that of
            `[model]`. An image with over 0.5% of its pixels above white is an ERROR.
        patches: the most patches of 16 by 16 pixels that are measured. By default 4,096.
        regions: boxes that are measured by themselves. Write a `name` and a `box`, and `teach`
            fills in the ranges.
        presence: the limits that show that the part is there and wholly in view.
        blind_to: a note for the reader: the simulated faults that these limits did not always
            refuse.
    """

    size: Size | None = None
    sizes: Annotated[list[Size], with_cure("Write [[640, 480], [800, 600]]")] = Field(
        default_factory=list
    )
    min_size: Size | None = None
    max_size: Size | None = None
    bits: Annotated[int, between(1, 16, whole=True)] | None = None
    patches: Annotated[int, between(512, DEFAULT_PATCHES, whole=True)] | None = None
    regions: Annotated[list[RegionLimits], ONE_OR_MANY] = Field(default_factory=list)
    presence: PresenceLimits | None = None
    blind_to: Annotated[list[Text], ONE_OR_MANY] = Field(default_factory=list)

    @property
    def label(self) -> str:
        """How messages name this view. The only kind of frame that a recipe has needs no name."""
        return ""

    def check_size(self, size_wh: tuple[int, int]) -> ImageCheck:
        """Refuse a size that the table rules out."""
        width, height = size_wh
        sizes = [self.size] if self.size else self.sizes
        if sizes and size_wh not in sizes:
            wanted = " or ".join("{}x{}".format(*size) for size in sizes)
        elif self.min_size and (width < self.min_size[0] or height < self.min_size[1]):
            wanted = "at least {}x{}".format(*self.min_size)
        elif self.max_size and (width > self.max_size[0] or height > self.max_size[1]):
            wanted = "at most {}x{}".format(*self.max_size)
        else:
            return ImageCheck()
        return _refused(
            "size",
            f"the image is {width}x{height}, and the recipe is for {wanted}. Check the camera's "
            "resolution, and that the recipe is the right one",
        )

    def measure(self, pixels: Pixels, bits: int | None) -> dict[str, ImageMeasures]:
        """Measure the whole frame and each region. The table's own `bits` comes first."""
        boxes = {WHOLE_FRAME: None} | {region.name: region.box for region in self.regions}
        bits, patches = self.bits or bits, self.patches or DEFAULT_PATCHES
        return {
            name: measure_image(pixels, bits=bits, box=box, patches=patches)
            for name, box in boxes.items()
        }

    def compare(self, measures: dict[str, ImageMeasures]) -> ImageCheck:
        """Hold what `measure` gave against the ranges."""
        check = replace(self._held_against(vars(measures[WHOLE_FRAME])), measures=measures)
        for region in self.regions:
            check += region._held_against(vars(measures[region.name]), region.name)
        return check

    def check_quality(self, pixels: Pixels, bits: int | None = None) -> ImageCheck:
        """Check an image's size, exposure, sharpness, noise and colour."""
        try:
            height, width = (pixels if isinstance(pixels, Mosaic) else measurable(pixels)).shape[:2]
            return self.check_size((width, height)) and self.compare(self.measure(pixels, bits))
        except InputError as error:
            return _refused("pixels", str(error))

    def check_presence(
        self,
        pixels: Pixels,
        bits: int | None = None,
        pose: Pose | None = None,
        are_ignored: Callable[[Array], Array] | None = None,
    ) -> ImageCheck:
        """Check that the part is there and wholly in view, in an image that can be measured."""
        if self.presence is None:
            return ImageCheck()
        thumbnail = self.presence.thumbnail_of(pixels, self.bits or bits, pose)
        return self.presence.compare(self.presence.measure(thumbnail, are_ignored))


class ViewLimits(FrameLimits):
    """`[[image.views]]`: the limits for one of a part's images, chosen by position or by name.

    Attributes:
        position: the image's position in its part, from 0.
        pattern: in place of a position, a regular expression that is looked for in the name of the
            file or camera.
        name: the view's name in messages.
    """

    position: Count | None = None
    pattern: Text | None = None
    name: Text | None = None

    @property
    def label(self) -> str:
        """How messages name this view."""
        if self.name:
            return f"view {self.name}"
        return f"view {self.position}" if self.pattern is None else f"view '{self.pattern}'"

    def covers(self, view: int, name: str) -> bool:
        """Whether the table is for this image. A pattern is looked for in the file's own name."""
        if self.pattern is None:
            return view == self.position
        return names_view(self.pattern, view, name)

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if (self.position is None) == (self.pattern is None):
            raise SettingError("needs either a position or a pattern", "Give it one of the two")
        check_pattern(self.pattern or "", "pattern")
        return self


class ImageLimits(FrameLimits):
    """`[image]`. With views, it holds what they share, and each view adds or replaces keys.

    Attributes:
        views: the limits for each of a part's images. The first table that fits an image counts,
            and an image that none fits is an ERROR.

    Examples:
        >>> import numpy as np
        >>> limits = ImageLimits.checked(size=[64, 48], brightness={"min": 60})
        >>> limits.check(np.full((48, 64), 51, np.uint8)).message.split(":")[0]
        'brightness is 20%, under its limit of 60%. The image is too dark'
    """

    views: Annotated[list[ViewLimits], ONE_OR_MANY] = Field(default_factory=list)

    def check(
        self, pixels: Pixels, *, bits: int | None = None, view: int = 0, name: str = ""
    ) -> ImageCheck:
        """Check an image's quality. What cannot be checked is refused.

        Args:
            pixels: grey or RGB, of 8 or 16 bits.
            bits: the depth of 16-bit pixels, if the table states none. Never pass a guess that
                was made from the image.
            view: the image's position among those of its part, from 0.
            name: the name of its file or its camera.
        """
        limits = self.frame_for(view, name)
        if limits is None:
            return _refused(
                "view",
                f"no table under [[image.views]] covers {name!r} at position {view}. "
                "Add one for it, and teach again",
            )
        return limits.check_quality(pixels, bits)

    @property
    def frames(self) -> list[FrameLimits]:
        """All that applies to each view, shared keys included. Without views, there is one."""
        if not self.views:
            return [self]
        return [self._with_shared_keys(view) for view in self.views]

    def view_of(self, position: int, name: str) -> int | None:
        """The first of `frames` that covers an image, or None."""
        if not self.views:
            return 0
        covering = (n for n, view in enumerate(self.views) if view.covers(position, name))
        return next(covering, None)

    def frame_for(self, position: int, name: str) -> FrameLimits | None:
        """All that applies to an image, or None if no view covers it."""
        number = self.view_of(position, name)
        if number is None:
            return None
        return self._with_shared_keys(self.views[number]) if self.views else self

    def labelled_ranges(self) -> Iterator[tuple[str, Range]]:
        """Every range of the table, with a label such as "view 1: label.noise"."""
        for frame in (self, *self.views):
            ranges = frame.ranges
            for region in frame.regions:
                ranges |= {
                    measure_key(region.name, key): each for key, each in region.ranges.items()
                }
            if frame.presence:
                ranges |= frame.presence.ranges
            lead = f"{frame.label}: " if frame.label else ""
            yield from ((lead + key, allowed) for key, allowed in ranges.items())

    def _with_shared_keys(self, view: ViewLimits) -> ViewLimits:
        shared = {
            key: getattr(view, key) or getattr(self, key)
            for key in (*SIZE_KEYS, "bits", "patches", "presence")
        }
        shared["regions"] = [*self.regions, *view.regions]
        return view.model_copy(update=self.ranges | view.ranges | shared)

    @model_validator(mode="after")
    def _check_regions(self) -> Self:
        for frame in self.frames:
            names = set()
            for region in frame.regions:
                if region.name in names:
                    cure = "Give each region a name of its own"
                    raise SettingError(f"has {region.name!r} twice", cure, "regions")
                names.add(region.name)
                if frame.size and (region.box[2] > frame.size[0] or region.box[3] > frame.size[1]):
                    cause = f"has {region.name!r}, which leaves the frame"
                    raise SettingError(cause, "Correct its box, or the size", "regions")
        return self


def _refused(what: str, message: str) -> ImageCheck:
    return ImageCheck((Refusal(what, message),))
