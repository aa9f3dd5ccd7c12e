"""What a fixture answers: the part's pose, or why there is none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.errors import InputError


@dataclass(frozen=True)
class Pose:
    """Where a part lies: the reference, turned by `angle` about `centre`, then moved by `shift`.

    Coordinates are continuous, like those of boxes: the first pixel covers 0 to 1.

    Attributes:
        angle: degrees from -180 to 180. Positive is counter-clockwise on the screen.
        shift: how far `centre` has moved, as x, y in pixels.
        centre: the middle of the fixture's region on the reference, or of the whole reference.
        score: the share of the reference's edges in view that the frame shows.

    Examples:
        >>> part = np.zeros((120, 160), np.uint8)
        >>> part[30:90, 40:60] = part[70:90, 60:130] = 200
        >>> round(bw.Fixture(part).locate(np.rot90(part)).angle)
        90
        >>> pose = bw.Pose(angle=90.0, shift=(5.0, 0.0), centre=(50.0, 50.0), score=1.0)
        >>> pose.to_frame([[60, 50]]).round(6).tolist()
        [[55.0, 40.0]]
        >>> pose.to_reference([[55, 40]]).round(6).tolist()
        [[60.0, 50.0]]
    """

    angle: float
    shift: tuple[float, float]
    centre: tuple[float, float]
    score: float

    @property
    def matrix(self) -> Array:
        """The 2x3 matrix that takes x, y, 1 in the reference to x, y in the frame."""
        cosine, sine = np.cos(np.radians(self.angle)), np.sin(np.radians(self.angle))
        turn = np.array([[cosine, sine], [-sine, cosine]])
        return np.column_stack([turn, np.add(self.centre, self.shift) - turn @ self.centre])

    def to_frame(self, points: Any) -> Array:
        """Where points of the reference lie in the frame. The last axis is x, y."""
        matrix = self.matrix
        return _as_points(points) @ matrix[:, :2].T + matrix[:, 2]

    def to_reference(self, points: Any) -> Array:
        """Where points of the frame lie on the reference. The last axis is x, y."""
        matrix = self.matrix
        return (_as_points(points) - matrix[:, 2]) @ matrix[:, :2]

    def as_json(self) -> dict[str, Any]:
        """The pose as plain values, rounded far below its accuracy."""
        return {
            "angle": round(self.angle, 4),
            "shift": [round(value, 3) for value in self.shift],
            "centre": list(self.centre),
            "score": round(self.score, 4),
            "matrix": self.matrix.round(7).tolist(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read what `as_json` gave."""
        (shift_x, shift_y), (centre_x, centre_y) = stored["shift"], stored["centre"]
        return cls(stored["angle"], (shift_x, shift_y), (centre_x, centre_y), stored["score"])


@dataclass(frozen=True)
class NotLocated:
    """Why a frame has no pose: `cause` is for programs, and `reason` for people.

    Examples:
        >>> part = np.zeros((120, 160), np.uint8)
        >>> part[30:90, 40:60] = part[70:90, 60:130] = 200
        >>> isinstance(bw.Fixture(part).search(0 * part), bw.NotLocated)
        True
    """

    cause: Literal["absent", "ambiguous", "out of range"]
    reason: str


def _as_points(points: Any) -> Array:
    array = as_numbers(points, "points")
    if array.shape == (0,):
        return array.reshape(0, 2)
    if array.shape[-1:] != (2,):
        raise InputError(f"points must have x, y along their last axis, not shape {array.shape}")
    return array
