"""`Passage`: one track's way past one line. A side is 1 for `in`, and -1 for `out`."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from boxwright.errors import InputError

# A part is clear of the line once its anchor is this share of its depth away, or this many pixels.
_CLEAR_SHARE, _CLEAR_PIXELS = 0.25, 4.0
# A box on the line that is under this share of its full depth is taken to be cut by the frame.
_CUT_SHARE = 0.8


class Place(NamedTuple):
    """Where a box is, seen from the line. Distances are positive on the `in` side.

    Attributes:
        distance: from the line to the box's anchor.
        along: how far the anchor is along the line: 0 at its start and 1 at its end.
        centre_distance: from the line to the box's centre.
        depth: the box's extent across the line.
    """

    distance: float
    along: float
    centre_distance: float
    depth: float

    @property
    def is_on_line(self) -> bool:
        """Whether the line, if it had no ends, would run through the box."""
        return abs(self.centre_distance) < self.depth / 2


def check_confirm_frames(frames: int) -> None:
    """Raise unless a track can be seen for so many frames."""
    if not frames >= 1 or frames % 1:
        raise InputError(f"confirm_frames is a whole number of 1 or more, not {frames}")


@dataclass(slots=True)
class Passage:
    """What is remembered of one track.

    Attributes:
        side: the side that it is taken to be on.
        full_depth: its greatest depth so far.
        entry_depth: its first depth, for as long as it has been on the line since.
        last_distance: its distance when it was last seen.
        last_along: how far along the line it was then.
        crossed_along: how far along the line its anchor last went over.
        has_been_clear: whether it has been clear of the line since it came to `side`.
        frames_beyond: the sightings in a row at which its anchor was on the other side.
    """

    side: int
    full_depth: float
    entry_depth: float | None
    last_distance: float
    last_along: float
    crossed_along: float
    has_been_clear: bool = False
    frames_beyond: int = 0

    @classmethod
    def starting_at(cls, place: Place) -> Self:
        """Begin the passage of a track that is seen for the first time."""
        return cls(
            side=1 if place.distance > 0 else -1,
            full_depth=place.depth,
            entry_depth=place.depth if place.is_on_line else None,
            last_distance=place.distance,
            last_along=place.along,
            crossed_along=place.along,
        )

    @property
    def crossed_between_the_ends(self) -> bool:
        """False if the track last changed sides by going around the line."""
        return 0 <= self.crossed_along <= 1

    def move_to(self, place: Place, confirm_frames: int) -> bool:
        """Take one sighting, and return whether the track has changed sides with it."""
        self.full_depth = max(self.full_depth, place.depth)
        distance = self._allow_for_frame_edge(place)
        self._follow_anchor(distance, place.along)

        is_clear = abs(distance) > max(_CLEAR_SHARE * place.depth, _CLEAR_PIXELS)
        if distance * self.side >= 0:
            self.frames_beyond = 0
            self.has_been_clear |= is_clear
            return False
        self.frames_beyond += 1
        is_trembling = not self.has_been_clear and not is_clear
        if is_trembling or self.frames_beyond < confirm_frames:
            return False
        self.side = -self.side
        self.has_been_clear = is_clear
        self.entry_depth = None
        self.frames_beyond = 0
        return True

    def _allow_for_frame_edge(self, place: Place) -> float:
        """Near the frame's edge a box is cut, and its anchor may never be seen on the outer side.

        Returns the distance that the anchor would have if the box were whole.
        """
        if not place.is_on_line:
            self.entry_depth = None
        elif self.entry_depth is not None:
            if self.entry_depth < _CUT_SHARE * place.depth:
                # It grows into view, so it came from the side opposite to its centre.
                self.side = -1 if place.centre_distance > 0 else 1
                self.has_been_clear = False
                self.entry_depth = None
        elif self.has_been_clear and place.depth < _CUT_SHARE * self.full_depth:
            # It shrinks out of view, so the whole part is further on than its box.
            return place.distance - self.side * (self.full_depth - place.depth) / 2
        return place.distance

    def _follow_anchor(self, distance: float, along: float) -> None:
        if (self.last_distance > 0) != (distance > 0):
            share_of_step = self.last_distance / (self.last_distance - distance)
            self.crossed_along = self.last_along + (along - self.last_along) * share_of_step
        self.last_distance = distance
        self.last_along = along
