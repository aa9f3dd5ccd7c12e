"""A constant-velocity Kalman filter for all tracks at once.

Centre x, centre y, width and height are independent, so each has a 2x2 covariance, and the whole
filter is a few operations on (tracks, 4) arrays. Noise is in proportion to each box's size.
"""

import numpy as np

from boxwright.arrays import Array

# Standard deviations, as shares of the box's size.
_MEASUREMENT, _DRIFT, _ACCELERATION, _FIRST_SPEED = 0.1, 0.05, 0.01, 0.2
_VALUE, _SPEED, _VALUE_VARIANCE, _COVARIANCE, _SPEED_VARIANCE, _LAST_SEEN = range(6)
_TO_CENTRES = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
_TO_CORNERS = np.linalg.inv(_TO_CENTRES)


class Motion:
    """The state of every track."""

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
