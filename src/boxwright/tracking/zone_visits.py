"""`ZoneVisits`: counts the different tracks that have been in a zone."""

from collections.abc import Collection

from boxwright.detections.container import Detections
from boxwright.tracking.passage import check_confirm_frames
from boxwright.tracking.polygon_zone import PolygonZone
from boxwright.tracking.same_part import SamePart
from boxwright.tracking.track_ids import rows_by_track


class ZoneVisits:
    """The visitors of one zone. `confirm_frames` and `same_part` are as in `LineZone`."""

    def __init__(
        self, zone: PolygonZone, *, confirm_frames: int = 1, same_part: float | None = None
    ) -> None:
        check_confirm_frames(confirm_frames)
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
        self._parts.update(row_of_track, tracked.xyxy)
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
