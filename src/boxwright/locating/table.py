"""The `[fixture]` table of a recipe, and the settings that it shares with `Fixture`."""

from typing import Annotated, Self

from pydantic import model_validator

from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE
from boxwright.storage.tables import (
    ONE_OR_MANY,
    Amount,
    Box,
    Line,
    Point,
    SettingError,
    Table,
    between,
)

DEFAULT_MIN_SCORE = 0.7


class FixtureSettings(Table):
    """Which part of the reference is looked for, how far it may move, and how well it must fit.

    Attributes:
        box: the part on the reference, as `[x1, y1, x2, y2]`. By default the whole image.
        polygon: three or more `[x, y]`, in place of a box.
        max_angle: how many degrees the part may turn either way.
        max_shift: how many pixels the part's centre may move. By default any distance.
        min_score: the share of the reference's edges in view that an image must show, from 0.3 to
            1.
        tolerance: how many pixels an edge may lie from its place. By default about 0.5% of the
            part's size. `teach` writes it if the parts need more.
    """

    box: Box | None = None
    polygon: Annotated[list[Point], ONE_OR_MANY] | None = None
    max_angle: Annotated[float, between(0, 180)] = 180.0
    max_shift: Amount | None = None
    # Unrelated clutter reaches a score of about 0.3.
    min_score: Annotated[float, between(0.3, 1)] = DEFAULT_MIN_SCORE
    tolerance: Amount | None = None

    @property
    def region(self) -> list[list[float]] | None:
        """The corners as x, y, or None for the whole reference. An inside-out box has none."""
        if self.box is not None:
            x1, y1, x2, y2 = self.box
            return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] if x2 > x1 and y2 > y1 else []
        return None if self.polygon is None else [list(point) for point in self.polygon]

    @model_validator(mode="after")
    def _check_region(self) -> Self:
        if self.box is not None and self.polygon is not None:
            raise SettingError("cannot be used with a box", "Keep one of the two", "polygon")
        region = self.region
        if region is None:
            return self
        if len(region) < 3 or not CompactMask.from_polygons([region], (MAX_SIDE, MAX_SIDE)).area[0]:
            cure = "Write a box as [x1, y1, x2, y2] in pixels, or a polygon as three or more [x, y]"
            raise SettingError("covers no pixel", cure, "polygon" if self.box is None else "box")
        return self


class FixtureTable(FixtureSettings):
    """`[fixture]`: the image of a good part that the recipe's regions are drawn on.

    Attributes:
        reference: the image of a good part, by its path from the recipe's folder. It counts in the
            recipe's hash.
    """

    reference: Line

    @model_validator(mode="after")
    def _check_reference(self) -> Self:
        if not self.reference.strip():
            raise SettingError("is empty", 'Name an image, such as "good.png"', "reference")
        return self
