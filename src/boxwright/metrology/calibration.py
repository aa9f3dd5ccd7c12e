"""`Calibration`: takes the pixels of one view to millimetres on the plane where the parts lie."""

import math
from functools import cached_property
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from boxwright.arrays import Array, as_numbers, as_rows
from boxwright.errors import InputError
from boxwright.storage.tables import (
    FROM_LIST,
    Amount,
    Box,
    Point,
    SettingError,
    Size,
    Table,
    with_cure,
)

_AGAIN = "Run `boxwright calibrate` again"
# Up to this many points, plain Python is quicker than NumPy's calls.
_FEW_POINTS = 16
_OUTLINE_POINTS_PER_SIDE = 8

_Finite: TypeAlias = Annotated[float, Field(allow_inf_nan=False)]
_Row: TypeAlias = Annotated[tuple[_Finite, _Finite, _Finite], FROM_LIST]


class Calibration(Table):
    """The perspective and the lens of one view, as `boxwright calibrate` writes them.

    A pixel's offset from `centre` is taken in half diagonals of the frame, and divided by
    1 + k1 r² + k2 r⁴, where r is its length. `perspective` takes the result to millimetres.

    Attributes:
        size: the width and height of the frames that it holds for.
        centre: the pixel about which the lens distorts.
        lens: the two coefficients of the lens's radial distortion, k1 and k2.
        perspective: the homography to millimetres from the board's top left corner, as three rows.
        area_mm: where the board lay, as `[x1, y1, x2, y2]`. Nothing outside it is measured.
        error_mm: the error of lengths between held-out corners, at the 95th percentile.
        error_percent: the same, as a percentage of each length.

    Examples:
        >>> tenth = bw.Calibration(
        ...     size=(800, 600), centre=(400, 300), lens=(0, 0), area_mm=(0, 0, 60, 60),
        ...     perspective=((50, 0, 40), (0, 50, 30), (0, 0, 1)), error_mm=0.01, error_percent=0.1,
        ... )
        >>> tenth.to_mm([[100, 200]]).round(3).tolist()
        [[10.0, 20.0]]
        >>> tenth.covers([[100, 200], [700, 200]]).tolist()
        [True, False]
    """

    size: Size
    centre: Point
    lens: Annotated[tuple[_Finite, _Finite], FROM_LIST, with_cure(_AGAIN)]
    perspective: Annotated[tuple[_Row, _Row, _Row], FROM_LIST, with_cure(_AGAIN)]
    area_mm: Box
    error_mm: Amount
    error_percent: Amount

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if np.linalg.matrix_rank(self.perspective) < 3:
            raise SettingError("takes the whole image to one line", _AGAIN, "perspective")
        x1, y1, x2, y2 = self.area_mm
        if x2 <= x1 or y2 <= y1:
            raise SettingError("is empty", _AGAIN, "area_mm")
        return self

    def check_frame(self, image_shape: tuple[int, ...]) -> None:
        """Raise unless a frame of this (H, W) has the size that was calibrated."""
        if (image_shape[1], image_shape[0]) != self.size:
            raise InputError(
                f"the frame is {image_shape[1]}x{image_shape[0]}, and the calibration was made for "
                f"{self.size[0]}x{self.size[1]}. Set the camera back, or calibrate again"
            )

    def covers(self, points_xy: Any) -> Array:
        """Say of each of (n, 2) pixel positions whether it lies in the calibrated area."""
        with np.errstate(all="ignore"):
            return self._on_plane(*_as_points(points_xy).T)[2]

    def to_mm(self, points_xy: Any) -> Array:
        """Take (n, 2) pixel positions to millimetres on the plane.

        Raises:
            InputError: if one lies outside the calibrated area.
        """
        points = _as_points(points_xy)
        if 0 < len(points) <= _FEW_POINTS:
            placed = [self._on_plane(x, y) for x, y in points.tolist()]
            if all(is_covered for _, _, is_covered in placed):
                return np.array([(x, y) for x, y, _ in placed])
        with np.errstate(all="ignore"):
            x_mm, y_mm, is_covered = self._on_plane(*points.T)
        if not is_covered.all():
            x, y = points[is_covered.argmin()]
            raise InputError(
                f"the point ({x:.0f}, {y:.0f}) is outside the calibrated area. Calibrate with a "
                "board that covers it"
            )
        return np.column_stack([x_mm, y_mm])

    def to_pixels(self, points_mm: Any) -> Array:
        """Take (n, 2) positions in the calibrated area back to pixels."""
        points = _as_points(points_mm)
        rays = np.column_stack([points, np.ones(len(points))]) @ np.linalg.inv(self.perspective).T
        straight = rays[:, :2] / rays[:, 2:]
        wanted = np.hypot(*straight.T)
        # Bisection, since a radius grows with its corrected length as far as the lens is used.
        low, high = np.zeros(len(points)), np.full(len(points), math.sqrt(self._reach_squared))
        for _ in range(50):
            radius = (low + high) / 2
            is_short = radius < wanted * self._divisor(radius**2)
            low, high = np.where(is_short, radius, low), np.where(is_short, high, radius)
        return self.centre + straight * self._divisor(low**2)[:, None] * self._half_diagonal

    @property
    def outline(self) -> Array:
        """The calibrated area as a polygon in pixels, within the frame."""
        x1, y1, x2, y2 = self.area_mm
        corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
        following = np.roll(corners, -1, axis=0)
        sides = np.linspace(corners, following, _OUTLINE_POINTS_PER_SIDE, endpoint=False, axis=1)
        return self.to_pixels(sides.reshape(-1, 2)).clip(0, self.size)

    def _on_plane(self, x: Any, y: Any) -> tuple[Any, Any, Any]:
        """Give x and y in millimetres, and whether they hold. It takes numbers or arrays."""
        across = (x - self.centre[0]) / self._half_diagonal
        down = (y - self.centre[1]) / self._half_diagonal
        radius_squared = across * across + down * down
        divisor = self._divisor(radius_squared)
        (a, b, c), (d, e, f), (g, h, i) = self.perspective
        depth = g * across + h * down + i * divisor
        is_seen = (depth > 0) & (radius_squared <= self._reach_squared)
        depth += depth == 0  # A point on the horizon is not covered, and must not divide by zero.
        x_mm = (a * across + b * down + c * divisor) / depth
        y_mm = (d * across + e * down + f * divisor) / depth
        x1, y1, x2, y2 = self.area_mm
        is_in_area = (x1 <= x_mm) & (x_mm <= x2) & (y1 <= y_mm) & (y_mm <= y2)
        is_in_frame = (x >= 0) & (x <= self.size[0]) & (y >= 0) & (y <= self.size[1])
        return x_mm, y_mm, is_seen & is_in_area & is_in_frame

    def _divisor(self, radius_squared: Any) -> Any:
        return 1 + radius_squared * (self.lens[0] + radius_squared * self.lens[1])

    @cached_property
    def _half_diagonal(self) -> float:
        return math.hypot(*self.size) / 2

    @cached_property
    def _reach_squared(self) -> float:
        """Beyond this r², the lens's formula folds back, and would put far pixels in the area."""
        k1, k2 = self.lens
        roots = np.concatenate([np.roots([k2, k1, 1]), np.roots([-3 * k2, -k1, 1])])
        whole_frame = 4.0
        return float(roots[np.isreal(roots) & (roots.real > 0)].real.min(initial=whole_frame))


def _as_points(values: Any) -> Array:
    return as_rows(as_numbers(values, "the points"), 2, "the points").astype(float, copy=False)
