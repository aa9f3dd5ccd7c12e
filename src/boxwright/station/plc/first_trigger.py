"""Whether the first Trigger = 1 after a start is a new part, or is left over from before.

A PLC that rewrites its outputs in every cycle may still hold a Trigger that it raised for the
station's last run. That part has moved on, and a frame taken now would show another. On the wire,
this write looks just like that of a client which has seen Ready and means it.

So a first 1 counts only if Ready has been shown, and Ready is not shown until each client has had
`settle_seconds` in which to write what it holds. Any write of Trigger ends the doubt.
"""

# Far more machines than ever talk to one station. It bounds the memory.
_MAX_ADDRESSES = 1000


class FirstTrigger:
    """The doubt about Trigger that lasts from a start until Trigger is first written."""

    def __init__(self, settle_seconds: float) -> None:
        self._settle_seconds = settle_seconds
        self._addresses: set[str] = set()
        self._last_met_at: float | None = None
        self._was_written = False
        self._ready_was_shown = False

    def meet(self, address: str, now: float) -> None:
        """A client has been heard. If it is new, the wait starts again."""
        if self._was_written or address in self._addresses:
            return
        if len(self._addresses) < _MAX_ADDRESSES:
            self._addresses.add(address)
        self._last_met_at = now
        self._ready_was_shown = False

    def allows_ready(self, now: float) -> bool:
        """Whether a Trigger that was left over would have been written by now."""
        if self._was_written or self._settle_seconds == 0:
            return True
        return self._last_met_at is not None and now - self._last_met_at >= self._settle_seconds

    def note_ready_shown(self) -> None:
        """A client has been shown Ready."""
        self._ready_was_shown = True

    def note_written(self) -> None:
        """Trigger has been written, so from now on the station knows where it stands."""
        self._was_written = True

    @property
    def is_trusted(self) -> bool:
        """Whether a Trigger that rises now was raised for this run of the station."""
        return self._was_written or self._ready_was_shown
