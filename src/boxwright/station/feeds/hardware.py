"""`HardwareFeed`: a wire triggers the cameras, and the station works out whose each frame is.

Nothing in a frame says which part it shows, so only what cannot be mistaken is judged:

- The views of a part come within `view_window` of each other, one from each camera, and no other
  frame comes for as long again.
- A trigger that names a part comes before that part's frame, and after the frame before.

Anything else means that frames may be going to the wrong parts. The feed is then out of step, and
every part is an ERROR until nothing has come for `resync_pause`.
"""

import math
import threading
import time
from collections.abc import Mapping, Sequence

from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.result import TagValue
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame
from boxwright.station.feeds.feed import Feed
from boxwright.station.intake import Intake
from boxwright.station.tickets import Ticket

_TWO_TRIGGERS = "a trigger came while the one before had no frame yet"


class HardwareFeed(Feed):
    """A frame that no trigger has announced is a part with a name of the station's choosing."""

    def __init__(self, cameras: Sequence[Camera], intake: Intake) -> None:
        super().__init__(cameras, intake)
        self._window = intake.settings.view_window if len(cameras) > 1 else 0.0
        self._pause = intake.settings.resync_pause
        self._lock = threading.Lock()
        self._announced: Ticket | None = None  # It has had no frame yet.
        self._filling: Ticket | None = None
        self._views_seen: set[int] = set()
        self._out_of_step: Fault | None = None
        self._last_frame_at = self._last_unannounced_at = self._disturbed_at = -math.inf

    def trigger(self, part: str | int | None, tags: Mapping[str, TagValue] | None) -> Ticket:
        with self._lock:
            now = self._catch_up()
            try:
                ticket = self.intake.take(part, tags, [None] * len(self.names), self.names)
            except Exception:
                self._note_refusal(now)
                raise
            if self._announced is not None:
                self._lose_step(_TWO_TRIGGERS, ticket)
            elif now - self._disturbed_at < self._pause:
                self._lose_step("a trigger came just after one that was refused", ticket)
            elif now - self._last_unannounced_at < self._pause:
                self._lose_step("a trigger came just after a frame, which may be its own", ticket)
            else:
                self._announced = ticket
        return ticket

    def on_missed_trigger(self) -> None:
        with self._lock:
            self._note_refusal(self._catch_up())

    def on_frame(self, view: int, frame: Frame) -> None:
        with self._lock:
            now = self._catch_up()
            if view in self._views_seen:
                self._lose_step(f"camera {self.names[view]} gave two frames at once", self._filling)
                self._end_part()
            if self._filling is None:
                self._filling, self._announced = self._announced, None
            if self._filling is None:
                self._filling = self.intake.take_unasked(self.names, self._out_of_step)
                self._last_unannounced_at = now
            self._views_seen.add(view)
            self._last_frame_at = now
            self.intake.line.give(self._filling, view, frame, hold_until=now + self._window)

    def on_lost(self, view: int, failed: Frame) -> None:
        with self._lock:
            if self._announced is not None:
                self.intake.line.fail(
                    self._announced, Fault(Cause.CAMERA_FAILED, failed.error or "")
                )
                self._lose_step(f"camera {self.names[view]} was lost after a trigger")

    def tick(self) -> None:
        with self._lock:
            self._catch_up()

    def close(self) -> None:
        super().close()
        fault = Fault(Cause.STATION_STOPPED, "the station was stopped before its frames came")
        with self._lock:
            for ticket in (self._filling, self._announced):
                if ticket is not None and ticket.missing_cameras:
                    self.intake.line.fail(ticket, fault)

    def _catch_up(self) -> float:
        """Draw the conclusions from the time that has passed, and return the time."""
        now = time.monotonic()
        if self._filling is not None and now - self._last_frame_at >= self._window:
            missing = [name for view, name in enumerate(self.names) if view not in self._views_seen]
            if missing:
                self._lose_step(f"camera {missing[0]} gave no frame with the others", self._filling)
            self._end_part()
        if self._announced is not None and self._announced.is_done:
            self._lose_step("a trigger had no frame by its deadline")
        if self._out_of_step and now - max(self._last_frame_at, self._disturbed_at) >= self._pause:
            self._out_of_step = None
            self.intake.alarms.clear("out_of_step")
        return now

    def _note_refusal(self, now: float) -> None:
        """The wire has triggered the cameras all the same."""
        self._disturbed_at = now
        if self._announced is not None:
            self._lose_step(_TWO_TRIGGERS)

    def _end_part(self) -> None:
        self._filling = None
        self._views_seen.clear()

    def _lose_step(self, reason: str, ticket: Ticket | None = None) -> None:
        self._disturbed_at = time.monotonic()
        if self._out_of_step is None:
            self._out_of_step = Fault(
                Cause.OUT_OF_STEP, f"frames and parts are out of step: {reason}"
            )
            self.intake.alarms.set(
                "out_of_step",
                f"Frames and parts are out of step: {reason}",
                f"Pause the line for {self._pause:g} s. If it happens again, check the trigger's "
                "wiring, and view_window",
                stops_line=True,
            )
        for doubtful in (self._announced, ticket):
            if doubtful is not None:
                self.intake.line.fail(doubtful, self._out_of_step)
        self._announced = None
