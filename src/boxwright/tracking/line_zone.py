"""`LineZone`: counts the tracks that cross a line."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.geometry import Position, box_points
from boxwright.detections.container import Detections
from boxwright.errors import InputError, MissingFieldError
from boxwright.tracking.passage import Passage, Place, check_confirm_frames
from boxwright.tracking.same_part import SamePart
from boxwright.tracking.track_ids import rows_by_track

_FORGET_AFTER = 1000  # Frames unseen.


@dataclass(slots=True)
class _Track:
    """A track's passage, the frame it was last seen in, and its last crossing's frame and side."""

    passage: Passage
    seen_in: int
    crossed_in: int = 0
    crossed_to: int = 0


class LineZone:
    """Counts the tracks that cross a line, in each direction.

    `in` is to the left of someone who walks from `start` to `end` on the screen. For a line drawn
    from left to right, that is upwards.

    A crossing counts at once, but the same track counts again only after it has been clear of the
    line. So a part that trembles on the line counts once, and one that turns back counts in and
    out.

    Args:
        start: one end of the line, as x, y.
        end: the other end.
        anchor: the point of a box that must cross.
        confirm_frames: count a track only once it has been seen on the far side so many times in a
            row. With 2, a box that jumps over the line for one frame does not count.
        same_part: boxes are one part, whatever their classes, if this share of the smaller one lies
            in the other. Only the first of them to cross counts.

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
        check_confirm_frames(confirm_frames)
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
        self._parts.update(row_of_track, detections.xyxy)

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

    def _places(self, xyxy: Array) -> list[Place]:
        direction = self.end - self.start
        towards_in = np.array([direction[1], -direction[0]]) / np.hypot(*direction)
        anchors = box_points(xyxy, self.anchor) - self.start
        centres = box_points(xyxy, Position.CENTER) - self.start
        distance = anchors @ towards_in
        along = anchors @ direction / (direction @ direction)
        centre_distance = centres @ towards_in
        depth = np.abs(xyxy[:, 2:] - xyxy[:, :2]) @ np.abs(towards_in)
        columns = (distance, along, centre_distance, depth)
        return list(map(Place, *(column.tolist() for column in columns)))

    def _move(self, track: int, place: Place) -> bool:
        """Take one sighting, and return whether the track has changed sides with it."""
        if track not in self._tracks:
            self._tracks[track] = _Track(Passage.starting_at(place), self._frame)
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
