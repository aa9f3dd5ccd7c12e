"""Why a station does not take a part. A part that was refused has no record, and no verdict."""

from boxwright.errors import BoxwrightError


class NotReadyError(BoxwrightError, RuntimeError):
    """The station cannot judge parts now. The message says why."""


class BusyError(BoxwrightError, RuntimeError):
    """As many parts are waiting as the station takes."""
