"""Counting tracks: `LineZone` for those that cross a line, `PolygonZone` for those in an area."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.overlap import Position, box_points
from boxwright.detections.container import Detections
from boxwright.errors import InputError, MissingFieldError
from boxwright.masks.polygons import as_ring
from boxwright.tracking.identity import SamePart, rows_by_track

# A part is clear of the line once its anchor is this share of its depth away, or this many pixels.
_CLEAR_SHARE, _CLEAR_PIXELS = 0.25, 4.0
# A box on the line that is under this share of its full depth is taken to be cut by the frame.
_CUT_SHARE = 0.8

_FORGET_AFTER = 1000  # Frames unseen.


class LineZone:
    """Counts the tracks that cross a line, in each direction.

    `in` is to the left of someone who walks from `start` to `end` on the screen. For a line drawn
    from left to right, that is upwards. A track that passes beyond either end does not count.

    A crossing counts at once, but the same track counts again only after it has been clear of the
    line. So a part that trembles on the line counts once, and one that turns back counts in and
    out.

    Args:
        start: one end of the line, as x, y.
        end: the other end.
        anchor: the point of a box that must cross.
        confirm_frames: count a track only once it has been seen on the far side so many times in a
            row. With 2, a box that jumps over the line for one frame does not count. Nor does a
            part that leaves the view sooner, so leave room behind the line.
        same_part: boxes are one part, whatever their classes, if this share of the smaller one lies
            in the other. By default they are if their classes differ and their IoU is 0.5 or more.
            Only the first of them to cross counts. With 0.5, a label and its letters count once,
            but so do a tray and the parts on it.

    Attributes:
        in_count_per_class: crossings by class id; `in_count` is their sum.
        out_count_per_class: the same for `out_count`.

    Examples:
        >>> tracker, line = bw.Tracker(), bw.LineZone((100, 0), (100, 120))
        >>> for x in range(0, 160, 8):
        ...     tracked = tracker.update(bw.Detections([[x, 40, x + 40, 80]]))
        ...     crossed_in, crossed_out = line.trigger(tracked)
        >>> line.in_count, line.out_count
        (1, 0)
    """

    def __init__(
        self,
        start: tuple[float, float],
        end: tuple[float, float],
        anchor: Position = Position.CENTER,
        *,
        confirm_frames: int = 1,
        same_part: float | None = None,
    ) -> None:
        points = as_numbers([start, end], "a line").astype(float)
        if points.shape != (2, 2) or (points[0] == points[1]).all():
            raise InputError("a line needs two different points, each x, y")
        box_points(np.empty((0, 4)), anchor)  # Refuses an anchor that boxes do not have.
        _check_confirm_frames(confirm_frames)
        self.start, self.end = points
        self.anchor = anchor
        self.in_count_per_class: Counter[Any] = Counter()
        self.out_count_per_class: Counter[Any] = Counter()
        self._confirm_frames = confirm_frames
        self._parts = SamePart(same_part)
        self._tracks: dict[int, _Track] = {}
        self._frame = 0

    @property
    def in_count(self) -> int:
        """Crossings towards the `in` side."""
        return self.in_count_per_class.total()

    @property
    def out_count(self) -> int:
        """Crossings the other way."""
        return self.out_count_per_class.total()

    def trigger(self, detections: Detections) -> tuple[Array, Array]:
        """Count the crossings in one frame. Call it for every frame.

        Args:
            detections: the frame's detections, with the `tracker_id` that a `Tracker` gave them.

        Returns:
            Two bool arrays, which flag the rows that have just crossed in and just crossed out.
        """
        if detections.tracker_id is None and len(detections):
            raise MissingFieldError("a line counts tracks, and tracker_id is None: use a Tracker")
        self._frame += 1
        if self._frame % _FORGET_AFTER == 0:
            self._forget_old_tracks()
        row_of_track = rows_by_track(detections)
        self._parts.update(row_of_track, detections)

        places = self._places(detections.xyxy.astype(float))
        crossing = [track for track, row in row_of_track.items() if self._move(track, places[row])]
        if (confidence := detections.confidence) is not None:
            # If boxes of one part cross together, the surest gives the part its class.
            crossing.sort(key=lambda track: -confidence[row_of_track[track]])

        crossed_to = np.zeros(len(detections), int)
        for track in crossing:
            passage, row = self._tracks[track].passage, row_of_track[track]
            is_repeat = self._part_has_crossed_to(track, passage.side)
            self._tracks[track].crossed_to = passage.side
            self._tracks[track].crossed_in = self._frame
            if passage.crossed_between_the_ends and not is_repeat:
                crossed_to[row] = passage.side
                class_id = None if detections.class_id is None else int(detections.class_id[row])
                counts = self.in_count_per_class if passage.side > 0 else self.out_count_per_class
                counts[class_id] += 1
        return crossed_to > 0, crossed_to < 0

    def _places(self, xyxy: Array) -> list["_PlaceAtLine"]:
        direction = self.end - self.start
        towards_in = np.array([direction[1], -direction[0]]) / np.hypot(*direction)
        anchors = box_points(xyxy, self.anchor) - self.start
        centres = box_points(xyxy, Position.CENTER) - self.start
        distance = anchors @ towards_in
        along = anchors @ direction / (direction @ direction)
        centre_distance = centres @ towards_in
        depth = np.abs(xyxy[:, 2:] - xyxy[:, :2]) @ np.abs(towards_in)
        columns = (distance, along, centre_distance, depth)
        return list(map(_PlaceAtLine, *(column.tolist() for column in columns)))

    def _move(self, track: int, place: "_PlaceAtLine") -> bool:
        """Take one sighting, and return whether the track has changed sides with it."""
        if track not in self._tracks:
            self._tracks[track] = _Track(_Passage.starting_at(place), self._frame)
        known = self._tracks[track]
        known.seen_in = self._frame
        return known.passage.move_to(place, self._confirm_frames)

    def _part_has_crossed_to(self, track: int, side: int) -> bool:
        """Whether the latest crossing on this track's part was another box's, to the same side."""
        on_part = [self._tracks[other] for other in self._parts.tracks_with(track)]
        latest = max(on_part, key=lambda other: other.crossed_in)
        return latest is not self._tracks[track] and latest.crossed_to == side

    def _forget_old_tracks(self) -> None:
        self._tracks = {
            track: known
            for track, known in self._tracks.items()
            if self._frame - known.seen_in < _FORGET_AFTER
        }
        self._parts.keep_only(self._tracks)


class PolygonZone:
    """Says which detections are inside an area. One on the outline counts as inside.

    Args:
        polygon: three or more corners, each x, y.
        anchor: the point of a box that must be inside.

    Attributes:
        current_count: how many detections were inside at the last call of `trigger`.

    Examples:
        >>> zone = bw.PolygonZone([(0, 0), (100, 0), (0, 100)])
        >>> zone.trigger(bw.Detections([[0, 0, 20, 20], [80, 80, 90, 90]])), zone.current_count
        (array([ True, False]), 1)
    """

    def __init__(self, polygon: Any, anchor: Position = Position.CENTER) -> None:
        self.polygon = as_ring(polygon).astype(float)
        self.anchor = anchor
        self.current_count = 0
        if len(self.polygon) < 3:
            raise InputError("a zone needs three or more corners")
        box_points(np.empty((0, 4)), anchor)  # Refuses an anchor that boxes do not have.

    def trigger(self, detections: Detections) -> Array:
        """Return a bool array that flags the detections in the zone, and set `current_count`."""
        points = detections.get_anchor_coordinates(self.anchor)[:, None]
        # The two ends of every edge, as seen from every point: (points, edges, 2).
        start = self.polygon - points
        end = np.roll(self.polygon, -1, axis=0) - points
        turn = start[..., 0] * end[..., 1] - start[..., 1] * end[..., 0]
        is_on_edge = (turn == 0) & ((start * end).sum(axis=2) <= 0)

        # A point is inside if a ray from it to the right crosses an odd number of edges.
        starts_below, ends_below = start[..., 1] > 0, end[..., 1] > 0
        crosses_ray = (starts_below != ends_below) & ((turn > 0) == ends_below)
        inside = np.asarray(is_on_edge.any(axis=1) | (crosses_ray.sum(axis=1) % 2 == 1))
        self.current_count = int(inside.sum())
        return inside


class ZoneVisits:
    """Counts the different tracks that have been in a zone.

    `confirm_frames` and `same_part` are as in `LineZone`."""

    def __init__(
        self, zone: PolygonZone, *, confirm_frames: int = 1, same_part: float | None = None
    ) -> None:
        _check_confirm_frames(confirm_frames)
        self.zone = zone
        self.count = 0
        self._confirm_frames = confirm_frames
        self._parts = SamePart(same_part)
        self._frames_inside: dict[int, int] = {}
        self._visitors: set[int] = set()

    def update(self, tracked: Detections, active_ids: Collection[int]) -> None:
        """Take one frame. Tracks that are no longer among `active_ids` are forgotten."""
        row_of_track = rows_by_track(tracked)
        is_inside = self.zone.trigger(tracked)
        self._parts.update(row_of_track, tracked)
        for track, row in row_of_track.items():
            frames = self._frames_inside.get(track, 0) + 1 if is_inside[row] else 0
            self._frames_inside[track] = frames
            if frames >= self._confirm_frames:
                on_part = self._parts.tracks_with(track)
                if self._visitors.isdisjoint(on_part):
                    self.count += 1
                self._visitors |= on_part

        active = set(active_ids)
        self._visitors &= active
        self._frames_inside = {t: n for t, n in self._frames_inside.items() if t in active}
        self._parts.keep_only(active)


def _check_confirm_frames(frames: int) -> None:
    """Raise unless a track can be seen for so many frames."""
    if not frames >= 1 or frames % 1:
        raise InputError(f"confirm_frames is a whole number of 1 or more, not {frames}")


class _PlaceAtLine(NamedTuple):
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


@dataclass(slots=True)
class _Passage:
    """One track's way past one line. A side is 1 for `in`, and -1 for `out`.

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
    def starting_at(cls, place: _PlaceAtLine) -> Self:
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

    def move_to(self, place: _PlaceAtLine, confirm_frames: int) -> bool:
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

    def _allow_for_frame_edge(self, place: _PlaceAtLine) -> float:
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


@dataclass(slots=True)
class _Track:
    """A track's passage, the frame it was last seen in, and its last crossing's frame and side."""

    passage: _Passage
    seen_in: int
    crossed_in: int = 0
    crossed_to: int = 0
