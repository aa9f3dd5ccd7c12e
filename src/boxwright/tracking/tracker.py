"""`Tracker`: gives each object one id for as long as it is in view."""

from collections import deque
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from boxwright.arrays import Array, as_numbers
from boxwright.boxes.overlap import box_iou, close_pairs
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.tracking.identity import NO_TRACK

# The least IoU with a track's predicted box: for a sure detection, and for a doubtful one or one
# of another class.
_SURE_IOU, _DOUBTFUL_IOU = 0.2, 0.5
# A track that was seen once may be a false alarm, and is not waited for as long.
_PATIENCE_AFTER_ONE_SIGHTING = 3
# A track that was lost this recently is looked for with boxes of twice the width and height.
_RECOVERY_FRAMES, _RECOVERY_IOU = 3, 0.3
# `xyxy @ _WIDENED` doubles each box's width and height about its centre.
_WIDENED = np.kron([[1.5, -0.5], [-0.5, 1.5]], np.eye(2))

# Standard deviations, as shares of the box's size.
_MEASUREMENT, _DRIFT, _ACCELERATION, _FIRST_SPEED = 0.1, 0.05, 0.01, 0.2
_VALUE, _SPEED, _VALUE_VARIANCE, _COVARIANCE, _SPEED_VARIANCE, _LAST_SEEN = range(6)
_TO_CENTRES = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
_TO_CORNERS = np.linalg.inv(_TO_CENTRES)

_MAX_VOTERS, _MAX_PROPOSERS = 24, 4
_REMEMBERED = 15  # Frames of motion, whose median is the cruising speed.
# A sudden new speed must be shown by more parts than this, or the old ones fail this often.
_PROOF_OF_CHANGE, _FAILURES = 4.5, 4
_NEARLY_AS_GOOD = 0.5


class Tracker:
    """Gives each object one id for as long as it is in view. Ids count from 1 in each tracker.

    A motion model predicts where each track will be. Sure detections are matched to the tracks
    first, and doubtful ones after them.

    Args:
        start_score: a detection this sure can start a track. Others can only continue one.
        patience: the number of frames that a track lives on unseen.
        belt: the conveyor's x, y motion in pixels per frame, or "auto" to estimate it. Needed when
            parts move by more than about half their length from frame to frame.

    Notes:
        Each frame is matched in three rounds. First, sure detections are matched to the predicted
        boxes by overlap. Second, doubtful detections may continue a track that was just seen, so
        run the model at a low confidence. Third, a sure detection that is left over is compared
        with the tracks that were just lost, with all boxes at twice their size. The third round
        keeps the ids when a belt stops suddenly.

        Appearance is not used: an object that is gone for longer than `patience` gets a new id. A
        track that was seen only once ends sooner, since it may be a false alarm.

        `belt="auto"` picks the shift that lays the most parts of one frame onto parts of the next.
        With evenly spaced parts, trust it only while they move by less than half their spacing per
        frame.

    References:
        Zhang et al., "ByteTrack: Multi-Object Tracking by Associating Every Detection Box",
        arXiv:2110.06864, for the two rounds of matching.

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
        self._estimate = _BeltEstimate() if isinstance(belt, str) and belt == "auto" else None
        self._belt = None if belt is None or self._estimate else _as_shift(belt)
        self._motion, self._next_id = _KalmanFilter(), 1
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


class _KalmanFilter:
    """A constant-velocity Kalman filter for all tracks at once.

    Centre x, centre y, width and height are independent, so each has a 2x2 covariance, and the
    whole filter is a few operations on (tracks, 4) arrays. Noise is in proportion to a box's size.
    """

    def __init__(self) -> None:
        self._state = np.empty((6, 0, 4))

    @property
    def xyxy(self) -> Array:
        """Where each track is thought to be."""
        return self._state[_VALUE] @ _TO_CORNERS

    @property
    def last_seen(self) -> Array:
        """Where each track was last detected, carried along by the belt since."""
        return self._state[_LAST_SEEN]

    def doubt_speed(self, tracks: Array) -> None:
        """These tracks turned up far from where they were expected, and must learn anew."""
        variance = _FIRST_SPEED**2
        self._state[_VALUE_VARIANCE : _SPEED_VARIANCE + 1, tracks, :2] = (
            variance * np.array([4, 2, 2])[:, None, None]
        )

    def predict(self, shift: Array | None) -> None:
        """One frame on, with everything carried along by `shift`."""
        value, speed, value_variance, covariance, speed_variance, last_seen = self._state
        value += speed
        if shift is not None:
            value[:, :2] += shift
            last_seen += np.tile(shift, 2)
        value_variance += 2 * covariance + speed_variance + _DRIFT**2
        covariance += speed_variance
        speed_variance += _ACCELERATION**2

    def correct(self, tracks: Array, xyxy: Array) -> None:
        """These tracks were seen here. The others stop growing or shrinking."""
        value, speed, value_variance, covariance, speed_variance, last_seen = self._state
        last_seen[tracks] = xyxy
        # All tracks are worked on, the unseen with no weight: picking rows would cost more.
        is_seen = np.bincount(tracks, minlength=len(value)).repeat(4).reshape(-1, 4)
        weight = is_seen / (value_variance + _MEASUREMENT**2)
        error = last_seen @ _TO_CENTRES - value
        value_gain, speed_gain = value_variance * weight, covariance * weight
        value += value_gain * error
        speed += speed_gain * error
        speed_variance -= speed_gain * covariance
        self._state[_VALUE_VARIANCE : _COVARIANCE + 1] *= 1 - value_gain
        speed[:, 2] *= is_seen[:, 0]
        speed[:, 3] *= is_seen[:, 0]

    def add(self, xyxy: Array) -> None:
        """New tracks, at rest."""
        new = np.zeros((6, len(xyxy), 4))
        new[_LAST_SEEN] = xyxy
        new[_VALUE] = xyxy @ _TO_CENTRES
        new[_VALUE_VARIANCE], new[_SPEED_VARIANCE] = _MEASUREMENT**2, _FIRST_SPEED**2
        self._state = np.concatenate([self._state, new], axis=1)

    def keep(self, flags: Array) -> None:
        """Drop the other tracks."""
        self._state = self._state.compress(flags, axis=1)


class _BeltEstimate:
    """The shift that lays the most parts of one frame on parts of the next.

    On evenly spaced parts, a shift by one more spacing fits as well. Of the shifts that fit, the
    one taken is nearest to going on as before, standing still, or starting again at the old speed.
    """

    def __init__(self) -> None:
        self._shift = np.zeros(2)
        self._failures = 0
        self._moving: deque[Array] = deque(maxlen=_REMEMBERED)

    def update(self, before: Array, now: Array) -> Array:
        """Return the shift between the boxes of two frames."""
        if not len(before) or not len(now):
            return self._shift
        voters = before[:: len(before) // _MAX_VOTERS + 1]
        # Two shifts count as the same if they differ by less than half a part.
        short_sides = (voters[:, 2:] - voters[:, :2]).min(axis=1)
        reach = max(np.median(short_sides) / 2, 1)

        # `moves[i, j]` would lay voter i on box j. A voter backs a shift if one of its moves fits.
        moves = _centres(now) - _centres(voters)[:, None]
        shifts, surprise = self._proposals(moves, reach)
        nearest_move = _distance(moves, shifts[:, None, None]).min(axis=2)
        votes = (nearest_move < reach).sum(axis=1)

        # A new speed needs clear proof, since missed parts can make a wrong shift fit better.
        is_settled = len(self._moving) > _FAILURES and self._failures < _FAILURES
        doubt = np.where(surprise < reach, 0, _PROOF_OF_CHANGE if is_settled else 0.5)
        support = votes - doubt
        best = np.argmax(support >= _NEARLY_AS_GOOD * support.max())
        if support[best] <= 0:
            self._failures += 1
            return self._shift

        self._failures = 0
        self._shift = np.median(moves[_distance(moves, shifts[best]) < reach], axis=0)
        if np.hypot(*self._shift) > reach / 2:
            self._moving.append(self._shift)
        return self._shift

    def _proposals(self, moves: Array, reach: float) -> tuple[Array, Array]:
        """A few voters' moves, and how far each is from an expected one; the nearest come first."""
        shifts = moves[:: len(moves) // _MAX_PROPOSERS + 1].reshape(-1, 2)
        cruise = np.median(self._moving or [self._shift], axis=0)
        expected = np.array([cruise, (0, 0), self._shift])
        # The last shift counts for less, so that one slip does not last.
        handicap = np.array([0, 0, reach / 2])
        surprise = (_distance(shifts[:, None], expected) + handicap).min(axis=1)
        order = np.argsort(surprise, kind="stable")[: _MAX_VOTERS * _MAX_PROPOSERS]
        return shifts[order], surprise[order]


def _centres(xyxy: Array) -> Array:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def _distance(a: Array, b: Array) -> Array:
    return np.hypot(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1])
