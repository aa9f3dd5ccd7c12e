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

NO_TRACK = -1

# The least IoU with a track's predicted box: for a sure detection, and for a doubtful one or one
# of another class.
_SURE_IOU, _DOUBTFUL_IOU = 0.2, 0.5
# A track that was seen once may be a false alarm, and is not waited for as long.
_PATIENCE_AFTER_ONE_SIGHTING = 3
# A track that was lost this recently is looked for with boxes of twice the width and height.
_RECOVERY_FRAMES, _RECOVERY_IOU = 3, 0.3
_WIDENED = np.kron([[1.5, -0.5], [-0.5, 1.5]], np.eye(2))


class Tracker:
    """Two-stage association by score, over a motion model. Ids count from 1 in each tracker.

    Args:
        start_score: a detection this sure can start a track. Others can only continue one.
        patience: the number of frames that a track lives on unseen.
        belt: the conveyor's x, y motion in pixels per frame, or "auto" to estimate it. Needed
            when parts move by more than about half their length from frame to frame.

    >>> tracker = Tracker(belt=(50, 0))
    >>> for x in (0, 50, 100):
    ...     print(tracker.update(Detections([[x, 0, x + 20, 20]])).tracker_id)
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
        # Per track: its id, its class, the frames since it was seen, and how many it may miss.
        self._tracks = np.empty((4, 0), np.int64)

    @property
    def active_ids(self) -> list[int]:
        """The tracks that are in view or still waited for."""
        return self._tracks[0].tolist()

    def update(
        self, detections: Detections, *, shift: tuple[float, float] | None = None
    ) -> Detections:
        """The same rows, with `tracker_id`; -1 marks a doubtful detection that fits no track.

        Call it for every frame, empty ones too. `shift` is how far the belt has moved since the
        last frame, from an encoder for example, and takes the place of `belt`.
        """
        count = len(detections)
        xyxy = np.ascontiguousarray(as_numbers(detections.xyxy, "xyxy"), float)
        classes = np.zeros(count, np.int64) if detections.class_id is None else detections.class_id
        is_sure = (
            np.ones(count, bool)
            if detections.confidence is None
            else detections.confidence >= self._start_score
        )
        ids, known_classes, unseen, patience = self._tracks
        if shift is not None:
            self._motion.predict(_as_shift(shift))
        elif self._estimate:
            self._motion.predict(
                self._estimate.update(self._motion.xyxy[unseen <= 1], xyxy[is_sure])
            )
        else:
            self._motion.predict(self._belt)

        tracks, rows = self._associate(xyxy, classes, is_sure)
        self._motion.correct(tracks, xyxy.take(rows, 0))
        unseen += 1
        unseen[tracks], patience[tracks], known_classes[tracks] = 0, self._patience, classes[rows]
        tracker_id = np.full(count, NO_TRACK)
        tracker_id[rows] = ids[tracks]
        if not (alive := unseen <= patience).all():
            self._tracks = self._tracks[:, alive]
            self._motion.keep(alive)
        if len(rows) < count and len(new := np.flatnonzero(is_sure & (tracker_id == NO_TRACK))):
            tracker_id[new] = self._next_id + np.arange(len(new))
            self._next_id += len(new)
            wait = np.full(len(new), min(_PATIENCE_AFTER_ONE_SIGHTING, self._patience))
            self._tracks = np.hstack(
                [self._tracks, [tracker_id[new], classes[new], 0 * new, wait]],
                dtype=np.int64,
                casting="unsafe",
            )
            self._motion.add(xyxy[new])
        tracked = detections._take(np.arange(count))
        tracked.tracker_id = tracker_id
        return tracked

    def _associate(self, xyxy: Array, classes: Array, is_sure: Array) -> tuple[Array, Array]:
        """Sure detections choose first; doubtful ones may then take a track that was just seen."""
        _, known_classes, unseen, _ = self._tracks
        tracks, rows, iou = close_pairs(self._motion.xyxy, xyxy, _SURE_IOU)
        same_class, sure = known_classes[tracks] == classes[rows], is_sure[rows]
        is_close, worth = iou >= _DOUBTFUL_IOU, iou * (0.5 + 0.5 * same_class)
        first = _assigned(tracks, rows, worth, sure & (same_class | is_close))
        if len(first) < len(tracks) and not sure.all():
            is_free = unseen <= 1
            is_free[tracks[first]] = False
            first = np.concatenate(
                [first, _assigned(tracks, rows, worth, ~sure & is_close & is_free[tracks])]
            )
        return self._recovered(tracks[first], rows[first], xyxy, classes, is_sure)

    def _recovered(
        self, tracks: Array, rows: Array, xyxy: Array, classes: Array, is_sure: Array
    ) -> tuple[Array, Array]:
        """Before a sure detection starts a track: is it one that has just stopped or started?"""
        _, known_classes, unseen, _ = self._tracks
        is_left, is_free = is_sure.copy(), unseen <= _RECOVERY_FRAMES
        is_left[rows] = is_free[tracks] = False
        if not is_left.any() or not is_free.any():
            return tracks, rows
        left, free = is_left.nonzero()[0], is_free.nonzero()[0]
        places = self._motion.xyxy[free], self._motion.last_seen[free]
        iou = np.maximum(*(box_iou(boxes @ _WIDENED, xyxy[left] @ _WIDENED) for boxes in places))
        a, b = np.nonzero((iou >= _RECOVERY_IOU) & (known_classes[free, None] == classes[left]))
        pairs = _assigned(a, b, iou[a, b], np.ones(len(a), bool))
        self._motion.doubt_speed(free[a[pairs]])
        return np.append(tracks, free[a[pairs]]), np.append(rows, left[b[pairs]])


def _assigned(tracks: Array, rows: Array, worth: Array, allowed: Array) -> Array:
    """The best one-to-one choice among the allowed pairs. Only contested ones need the solver."""
    pairs = allowed.nonzero()[0]
    tracks, rows = tracks[pairs], rows[pairs]
    is_contested = np.bincount(tracks)[tracks] + np.bincount(rows)[rows] > 2
    if not is_contested.any():
        return pairs
    contested = pairs[is_contested]
    a, b = (
        (np.cumsum(np.bincount(side) > 0) - 1)[side]
        for side in (tracks[is_contested], rows[is_contested])
    )
    matrix, pair_at = np.zeros(shape := (a.max() + 1, b.max() + 1)), np.full(shape, -1)
    matrix[a, b], pair_at[a, b] = worth[contested], contested
    chosen = pair_at[linear_sum_assignment(matrix, maximize=True)]
    return np.concatenate([pairs[~is_contested], chosen[chosen >= 0]])


def _as_shift(values: object) -> Array:
    shift = as_numbers(values, "the belt's motion").astype(float)
    if shift.shape != (2,):
        raise InputError("the belt's motion must be x, y in pixels per frame")
    return shift
