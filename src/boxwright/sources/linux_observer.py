"""watchdog's observer for Linux, changed so that no event waits behind a file that left."""

from watchdog.observers.inotify import InotifyFullEmitter, InotifyObserver
from watchdog.observers.inotify_c import InotifyConstants, Mask


class _ArrivalsEmitter(InotifyFullEmitter):
    """Asks only for the new name of a renamed file.

    Given the old name too, watchdog may hold all events back for half a second to pair the two.
    A full emitter reports a file that is moved in as moved, and not as a new one that may be open.
    """

    def get_event_mask_from_filter(self) -> Mask:
        return Mask(super().get_event_mask_from_filter() & ~InotifyConstants.IN_MOVED_FROM)


class LinuxObserver(InotifyObserver):
    """Reports what arrives in a folder at once."""

    def __init__(self) -> None:
        super().__init__()
        self._emitter_class = _ArrivalsEmitter
