"""Estimating a belt's motion from the parts on it."""

import numpy as np

from boxwright.arrays import Array

_MAX_VOTERS, _MAX_PROPOSERS = 24, 4


class BeltEstimate:
    """The shift that lays the most parts of one frame on parts of the next.

    On evenly spaced parts, a shift by one more spacing fits as well. Of the shifts that fit, the
    one taken is nearest to going on as before, standing still, or starting again at the old speed.
    """

    def __init__(self) -> None:
        self._shift, self._cruise = np.zeros(2), np.zeros(2)

    def update(self, before: Array, now: Array) -> Array:
        """The shift between the boxes of two frames."""
        if not len(before) or not len(now):
            return self._shift
        before = before[:: len(before) // _MAX_VOTERS + 1]
        reach = max(np.median(np.minimum(*(before[:, 2:] - before[:, :2]).T)) / 2, 1)
        moves = (now[:, :2] + now[:, 2:] - (before[:, :2] + before[:, 2:])[:, None]) / 2
        usual = np.array([self._shift, (0, 0), self._cruise])
        proposed = moves[:: len(moves) // _MAX_PROPOSERS + 1].reshape(-1, 2)
        surprise = _distance(proposed[:, None], usual).min(axis=1)
        order = np.argsort(surprise, kind="stable")[: _MAX_VOTERS * _MAX_PROPOSERS]
        votes = (_distance(moves, proposed[order, None, None]).min(axis=2) < reach).sum(axis=1)
        best = np.argmax(votes >= 0.6 * votes.max())
        # One part alone cannot show a new speed: it may have been missed as another came in.
        if votes[best] > 1 or surprise[order[best]] < reach or not self._cruise.any():
            self._shift = np.median(moves[_distance(moves, proposed[order[best]]) < reach], axis=0)
            if np.hypot(*self._shift) > reach / 2:
                self._cruise = self._shift
        return self._shift


def _distance(a: Array, b: Array) -> Array:
    return np.hypot(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1])
