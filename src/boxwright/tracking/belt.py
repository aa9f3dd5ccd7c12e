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
        self._shift, self._failures = np.zeros(2), 0
        self._moving: deque[Array] = deque(maxlen=_REMEMBERED)

    def update(self, before: Array, now: Array) -> Array:
        """The shift between the boxes of two frames."""
        if not len(before) or not len(now):
            return self._shift
        before = before[:: len(before) // _MAX_VOTERS + 1]
        reach = max(np.median(np.minimum(*(before[:, 2:] - before[:, :2]).T)) / 2, 1)
        moves = (now[:, :2] + now[:, 2:] - (before[:, :2] + before[:, 2:])[:, None]) / 2
        proposed = moves[:: len(moves) // _MAX_PROPOSERS + 1].reshape(-1, 2)
        cruise = np.median(self._moving or [self._shift], axis=0)
        # The last shift counts for less, so that one slip does not last.
        gaps = _distance(proposed[:, None], np.array([cruise, (0, 0), self._shift]))
        surprise = (gaps + np.array([0, 0, reach / 2])).min(axis=1)
        order = np.argsort(surprise, kind="stable")[: _MAX_VOTERS * _MAX_PROPOSERS]
        votes = (_distance(moves, proposed[order, None, None]).min(axis=2) < reach).sum(axis=1)
        # A new speed needs clear proof, since missed parts can make a wrong shift fit better.
        is_settled = len(self._moving) > _FAILURES and self._failures < _FAILURES
        doubt = np.where(surprise[order] < reach, 0, _PROOF_OF_CHANGE if is_settled else 0.5)
        best = np.argmax(votes - doubt >= _NEARLY_AS_GOOD * (votes - doubt).max())
        self._failures = 0 if votes[best] > doubt[best] else self._failures + 1
        if not self._failures:
            self._shift = np.median(moves[_distance(moves, proposed[order[best]]) < reach], axis=0)
            if np.hypot(*self._shift) > reach / 2:
                self._moving.append(self._shift)
        return self._shift


def _distance(a: Array, b: Array) -> Array:
    return np.hypot(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1])
