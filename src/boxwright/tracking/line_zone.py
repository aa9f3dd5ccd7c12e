"""`LineZone`: counts the tracks that cross a line."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.geometry import Position, box_points
from boxwright.detections.container import Detections
from boxwright.errors import InputError, MissingFieldError

# A part is clear of the line once its anchor is this share of its depth away, or this many pixels.
_CLEAR_SHARE, _CLEAR_PIXELS = 0.25, 4.0
# A box on the line that is under this share of its full depth is taken to be cut by the frame.
_CUT_SHARE = 0.8
_FORGET_AFTER = 1000  # Frames unseen.


@dataclass(slots=True)
class _Passage:
    """One track. `side` is 1 on the `in` side and -1 on the other."""

    side: int
    is_clear: bool
    depth: float
    entry_depth: float | None  # Its first depth, for as long as it has been on the line since.
    last: tuple[float, float]
    crossed_at: float
    seen: int


class LineZone:
    """A line from `start` to `end`, each x, y. `in` is towards the left of one who walks along it
    on screen: upwards, for a line drawn from left to right.

    A crossing counts at once. The next one of the same track counts only after it has been clear
    of the line, so trembling counts once, and a part that turns back counts in and out.

    Attributes:
        in_count_per_class: crossings by class id; `in_count` is their sum.
        out_count_per_class: the same for `out_count`.
    """

    def __init__(
        self,
        start: tuple[float, float],
        end: tuple[float, float],
        anchor: Position = Position.CENTER,
    ) -> None:
        points = as_numbers([start, end], "a line").astype(float)
        if points.shape != (2, 2) or (points[0] == points[1]).all():
            raise InputError("a line needs two different points, each x, y")
        box_points(np.empty((0, 4)), anchor)
        self.start, self.end, self.anchor = points[0], points[1], anchor
        self.in_count_per_class: Counter[Any] = Counter()
        self.out_count_per_class: Counter[Any] = Counter()
        self._passages: dict[Any, _Passage] = {}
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
        """Take one frame's tracked detections. Flags those that just crossed in, and out."""
        if detections.tracker_id is None and len(detections):
            raise MissingFieldError("a line counts tracks, and tracker_id is None: use a Tracker")
        self._frame += 1
        if self._frame % _FORGET_AFTER == 0:
            self._passages = {
                key: p for key, p in self._passages.items() if self._frame - p.seen < _FORGET_AFTER
            }
        along, xyxy = self.end - self.start, detections.xyxy.astype(float)
        normal = np.array([along[1], -along[0]]) / np.hypot(*along)
        anchors = box_points(xyxy, self.anchor) - self.start
        columns = (
            anchors @ normal,
            anchors @ along / (along @ along),
            (box_points(xyxy, Position.CENTER) - self.start) @ normal,
            np.abs(xyxy[:, 2:] - xyxy[:, :2]) @ np.abs(normal),
        )
        crossed = np.zeros(len(detections), int)
        for row, ((_, _, class_id, track), *place) in enumerate(
            zip(detections, *(c.tolist() for c in columns), strict=True)
        ):
            if track is not None and track != -1 and (side := self._step(track, *place)):
                crossed[row] = side
                counts = self.in_count_per_class if side > 0 else self.out_count_per_class
                counts[None if class_id is None else int(class_id)] += 1
        return crossed > 0, crossed < 0

    def _step(self, track: Any, distance: float, share: float, centre: float, depth: float) -> int:
        """The side that the track has just crossed to, or 0."""
        is_on_line = abs(centre) < depth / 2
        passage = self._passages.get(track)
        if passage is None:
            side, entry_depth = 1 if distance > 0 else -1, depth if is_on_line else None
            passage = _Passage(side, False, depth, entry_depth, (distance, share), share, 0)
            self._passages[track] = passage
        passage.seen, passage.depth = self._frame, max(passage.depth, depth)

        # Near the frame's edge a box is cut, and its anchor may never be seen on the outer side.
        if not is_on_line:
            passage.entry_depth = None
        elif passage.entry_depth is not None and passage.entry_depth < _CUT_SHARE * depth:
            passage.side, passage.is_clear, passage.entry_depth = (
                -1 if centre > 0 else 1,
                False,
                None,
            )  # It grows in.
        elif (
            passage.is_clear and passage.entry_depth is None and depth < _CUT_SHARE * passage.depth
        ):
            distance -= passage.side * (passage.depth - depth) / 2  # It shrinks out.

        before, share_before = passage.last
        if (before > 0) != (distance > 0):
            passage.crossed_at = share_before + (share - share_before) * before / (
                before - distance
            )
        passage.last = distance, share
        is_clear = abs(distance) > max(_CLEAR_SHARE * depth, _CLEAR_PIXELS)
        if distance * passage.side >= 0:
            passage.is_clear |= is_clear
        elif passage.is_clear or is_clear:
            passage.side, passage.is_clear, passage.entry_depth = -passage.side, is_clear, None
            return passage.side if 0 <= passage.crossed_at <= 1 else 0
        return 0
