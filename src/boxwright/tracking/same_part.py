"""`SamePart`: which tracks are boxes on one part, such as a label and the letters on it."""

from collections import defaultdict
from collections.abc import Container

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.overlap import box_iou
from boxwright.errors import InputError


class SamePart:
    """Two tracks are on one part if their boxes overlapped when both were last seen together.

    They overlap if at least `share` of the smaller box lies in the other. With None, every track
    is a part of its own.

    >>> parts = SamePart(0.5)
    >>> parts.update({1: 0, 2: 1}, np.array([[0, 0, 90, 40], [10, 10, 30, 30]]))
    >>> parts.tracks_with(2)
    {1, 2}
    """

    def __init__(self, share: float | None) -> None:
        if share is not None and not 0 < share <= 1:
            raise InputError(f"same_part is a share over 0 and up to 1, such as 0.5, not {share}")
        self.share = share
        self._overlapping: dict[int, set[int]] = defaultdict(set)

    def update(self, row_of_track: dict[int, int], xyxy: Array) -> None:
        """Take the tracks of one frame, each with the row of its box."""
        if self.share is None or len(row_of_track) < 2:
            return
        tracks = list(row_of_track)
        for track in tracks:
            self._overlapping[track].difference_update(tracks)
        boxes = xyxy[list(row_of_track.values())]
        is_one_part = box_iou(boxes, boxes, over="smaller") >= self.share
        for a, b in np.argwhere(is_one_part).tolist():
            self._overlapping[tracks[a]].add(tracks[b])

    def tracks_with(self, track: int) -> set[int]:
        """Return all tracks on this track's part: itself, those that it overlaps, and theirs."""
        found, unvisited = {track}, [track]
        while unvisited:
            new = self._overlapping.get(unvisited.pop(), set()) - found
            found |= new
            unvisited += new
        return found

    def keep_only(self, tracks: Container[int]) -> None:
        """Forget all other tracks, so that memory does not grow with the run."""
        for track in list(self._overlapping):
            if track in tracks:
                self._overlapping[track] = {t for t in self._overlapping[track] if t in tracks}
            else:
                del self._overlapping[track]
