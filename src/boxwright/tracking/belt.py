"""Estimating a belt's motion from the parts on it."""

from collections import deque

import numpy as np

from boxwright.arrays import Array

_MAX_VOTERS, _MAX_PROPOSERS = 24, 4
_REMEMBERED = 15  # Frames of motion, whose median is the cruising speed.
# A sudden new speed must be shown by more parts than this, or the old ones fail this often.
_PROOF_OF_CHANGE, _FAILURES = 4.5, 4
_NEARLY_AS_GOOD = 0.5


class BeltEstimate:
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
