"""`Tracker`: gives each object one id for as long as it is in view."""

from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.overlap import box_iou, close_pairs
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.tracking.belt import BeltEstimate
from boxwright.tracking.motion import Motion
from boxwright.tracking.track_ids import NO_TRACK

# The least IoU with a track's predicted box: for a sure detection, and for a doubtful one or one
# of another class.
_SURE_IOU, _DOUBTFUL_IOU = 0.2, 0.5
# A track that was seen once may be a false alarm, and is not waited for as long.
_PATIENCE_AFTER_ONE_SIGHTING = 3
# A track that was lost this recently is looked for with boxes of twice the width and height.
_RECOVERY_FRAMES, _RECOVERY_IOU = 3, 0.3
# `xyxy @ _WIDENED` doubles each box's width and height about its centre.
_WIDENED = np.kron([[1.5, -0.5], [-0.5, 1.5]], np.eye(2))


class Tracker:
    """Gives each object one id for as long as it is in view. Ids count from 1 in each tracker.

    A motion model predicts where each track will be. Sure detections are matched to the tracks
    first, and doubtful ones after them.

    Args:
        start_score: a detection this sure can start a track. Others can only continue one.
        patience: the number of frames that a track lives on unseen.
        belt: the conveyor's x, y motion in pixels per frame, or "auto" to estimate it. Needed when
            parts move by more than about half their length from frame to frame.

    Examples:
        >>> tracker = bw.Tracker(belt=(50, 0))
        >>> for x in (0, 50, 100):
        ...     print(tracker.update(bw.Detections([[x, 0, x + 20, 20]])).tracker_id)
        [1]
        [1]
        [1]
    """

    def __init__(
        self,
        *,
        start_score: float = 0.5,
        patience: int = 30,
        belt: tuple[float, float] | Literal["auto"] | None = None,
    ) -> None:
        if not 0 <= start_score <= 1 or patience < 0:
            raise InputError("start_score must be from 0 to 1, and patience 0 or more frames")
        self._start_score, self._patience = start_score, patience
        self._estimate = BeltEstimate() if isinstance(belt, str) and belt == "auto" else None
        self._belt = None if belt is None or self._estimate else _as_shift(belt)
        self._motion, self._next_id = Motion(), 1
        # One entry per track: its id, its class, the frames since it was seen, and how many it
        # may miss.
        self._ids = np.empty(0, np.int64)
        self._classes = np.empty(0, np.int64)
        self._unseen = np.empty(0, np.int64)
        self._may_miss = np.empty(0, np.int64)

    @property
    def active_ids(self) -> list[int]:
        """The tracks that are in view or still waited for."""
        return self._ids.tolist()

    def update(
        self, detections: Detections, *, shift: tuple[float, float] | None = None
    ) -> Detections:
        """Match one frame's detections to the tracks. Call it for every frame, empty ones too.

        Args:
            detections: what the detector found in this frame.
            shift: how many pixels x, y the belt has moved since the last frame, from an encoder for
                example. It takes the place of `belt`.

        Returns:
            The same rows with a `tracker_id`, which is -1 for a doubtful detection that fits no
                track.
        """
        count = len(detections)
        xyxy = np.ascontiguousarray(as_numbers(detections.xyxy, "xyxy"), float)
        classes = np.zeros(count, np.int64) if detections.class_id is None else detections.class_id
        is_sure = np.ones(count, bool)
        if detections.confidence is not None:
            is_sure = detections.confidence >= self._start_score
        self._motion.predict(self._belt_motion(shift, xyxy, is_sure))

        tracks, rows = self._associate(xyxy, classes, is_sure)
        tracker_id = np.full(count, NO_TRACK)
        tracker_id[rows] = self._ids[tracks]
        self._continue_tracks(tracks, xyxy.take(rows, 0), classes[rows])
        self._drop_lost_tracks()
        if len(rows) < count:
            new = np.flatnonzero(is_sure & (tracker_id == NO_TRACK))
            if len(new):
                tracker_id[new] = self._start_tracks(xyxy[new], classes[new])

        tracked = detections[:]
        tracked.tracker_id = tracker_id
        return tracked

    def _belt_motion(
        self, shift: tuple[float, float] | None, xyxy: Array, is_sure: Array
    ) -> Array | None:
        if shift is not None:
            return _as_shift(shift)
        if self._estimate:
            return self._estimate.update(self._motion.xyxy[self._unseen <= 1], xyxy[is_sure])
        return self._belt

    def _continue_tracks(self, tracks: Array, xyxy: Array, classes: Array) -> None:
        """These tracks were seen in this frame, and the others were not."""
        self._motion.correct(tracks, xyxy)
        self._unseen += 1
        self._unseen[tracks] = 0
        self._may_miss[tracks] = self._patience
        self._classes[tracks] = classes

    def _drop_lost_tracks(self) -> None:
        is_alive = self._unseen <= self._may_miss
        if not is_alive.all():
            self._ids = self._ids[is_alive]
            self._classes = self._classes[is_alive]
            self._unseen = self._unseen[is_alive]
            self._may_miss = self._may_miss[is_alive]
            self._motion.keep(is_alive)

    def _start_tracks(self, xyxy: Array, classes: Array) -> Array:
        """Start a track for each box, and return their ids."""
        count = len(xyxy)
        ids = self._next_id + np.arange(count)
        self._next_id += count
        may_miss = min(_PATIENCE_AFTER_ONE_SIGHTING, self._patience)
        self._ids = np.concatenate([self._ids, ids])
        self._classes = np.concatenate([self._classes, classes.astype(np.int64)])
        self._unseen = np.concatenate([self._unseen, np.zeros(count, np.int64)])
        self._may_miss = np.concatenate([self._may_miss, np.full(count, may_miss, np.int64)])
        self._motion.add(xyxy)
        return ids

    def _associate(self, xyxy: Array, classes: Array, is_sure: Array) -> tuple[Array, Array]:
        """Sure detections choose first; doubtful ones may then take a track that was just seen.

        Returns the tracks that were found, and the row of each one's detection.
        """
        # Each of these arrays has one entry per pair of a track and a detection that overlap.
        tracks, rows, iou = close_pairs(self._motion.xyxy, xyxy, _SURE_IOU)
        is_same_class = self._classes[tracks] == classes[rows]
        has_sure_row = is_sure[rows]
        is_close = iou >= _DOUBTFUL_IOU
        worth = np.where(is_same_class, iou, iou / 2)

        chosen = _assigned(tracks, rows, worth, has_sure_row & (is_same_class | is_close))
        if len(chosen) < len(tracks) and not has_sure_row.all():
            is_free = self._unseen <= 1
            is_free[tracks[chosen]] = False
            doubtful = _assigned(tracks, rows, worth, ~has_sure_row & is_close & is_free[tracks])
            chosen = np.concatenate([chosen, doubtful])
        return self._recovered(tracks[chosen], rows[chosen], xyxy, classes, is_sure)

    def _recovered(
        self, tracks: Array, rows: Array, xyxy: Array, classes: Array, is_sure: Array
    ) -> tuple[Array, Array]:
        """Before a sure detection starts a track: is it one that has just stopped or started?"""
        is_spare_row = is_sure.copy()
        is_spare_row[rows] = False
        is_lost = self._unseen <= _RECOVERY_FRAMES
        is_lost[tracks] = False
        if not is_spare_row.any() or not is_lost.any():
            return tracks, rows

        spare_rows, lost_tracks = np.flatnonzero(is_spare_row), np.flatnonzero(is_lost)
        spare_boxes = xyxy[spare_rows] @ _WIDENED
        iou = np.maximum(
            box_iou(self._motion.xyxy[lost_tracks] @ _WIDENED, spare_boxes),
            box_iou(self._motion.last_seen[lost_tracks] @ _WIDENED, spare_boxes),
        )
        is_same_class = self._classes[lost_tracks, None] == classes[spare_rows]
        lost, spare = np.nonzero((iou >= _RECOVERY_IOU) & is_same_class)
        chosen = _assigned(lost, spare, iou[lost, spare], np.ones(len(lost), bool))
        found_tracks, found_rows = lost_tracks[lost[chosen]], spare_rows[spare[chosen]]
        self._motion.doubt_speed(found_tracks)
        return np.append(tracks, found_tracks), np.append(rows, found_rows)


def _assigned(tracks: Array, rows: Array, worth: Array, allowed: Array) -> Array:
    """The best one-to-one choice among the allowed pairs. Only contested ones need the solver."""
    pairs = allowed.nonzero()[0]
    tracks, rows = tracks[pairs], rows[pairs]
    is_contested = (np.bincount(tracks)[tracks] > 1) | (np.bincount(rows)[rows] > 1)
    if not is_contested.any():
        return pairs

    contested = pairs[is_contested]
    track, row = _without_gaps(tracks[is_contested]), _without_gaps(rows[is_contested])
    worth_at = np.zeros((track.max() + 1, row.max() + 1))
    worth_at[track, row] = worth[contested]
    pair_at = np.full(worth_at.shape, -1)
    pair_at[track, row] = contested
    chosen = pair_at[linear_sum_assignment(worth_at, maximize=True)]
    return np.concatenate([pairs[~is_contested], chosen[chosen >= 0]])


def _without_gaps(numbers: Array) -> Array:
    """Renumber from 0 in the same order: 7, 2, 7 becomes 1, 0, 1."""
    is_used = np.bincount(numbers) > 0
    return (np.cumsum(is_used) - 1)[numbers]


def _as_shift(values: object) -> Array:
    shift = as_numbers(values, "the belt's motion").astype(float)
    if shift.shape != (2,):
        raise InputError("the belt's motion must be x, y in pixels per frame")
    return shift
