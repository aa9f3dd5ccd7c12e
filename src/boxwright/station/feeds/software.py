"""`SoftwareFeed`: the station asks each camera for one frame of each part."""

import threading
from collections.abc import Mapping, Sequence

from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.result import TagValue
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.cameras.folder import FolderCamera
from boxwright.sources.cameras.replay import ReplayCamera
from boxwright.station.feeds.feed import Feed
from boxwright.station.intake import Intake
from boxwright.station.tickets import Ticket


class SoftwareFeed(Feed):
    """Each frame is asked for on behalf of one ticket, so it can go to no other.

    But the line does not wait for a camera that is busy, so a late frame may show the next part.
    """

    def __init__(self, cameras: Sequence[Camera], intake: Intake) -> None:
        super().__init__(cameras, intake)
        self._lock = threading.Lock()
        self._latest: Ticket | None = None

    def trigger(self, part: str | int | None, tags: Mapping[str, TagValue] | None) -> Ticket:
        with self._lock:  # All cameras must take the parts in the same order.
            self._latest = None  # Another part has come, even if it is refused.
            ticket = self.intake.take(part, tags, [None] * len(self.names), self.names)
            self._latest = ticket
            for camera in self.cameras:
                camera.ask(ticket)
        return ticket

    def on_missed_trigger(self) -> None:
        self._latest = None

    def on_taken(self, view: int, ticket: Ticket, asked_at: float) -> None:
        camera, settings = self.cameras[view].camera, self.intake.settings
        waited = asked_at - (ticket.due - settings.deadline)
        if isinstance(camera, FolderCamera) and ticket is not self._latest:
            doubt = "its file came after the next trigger"
        elif waited > settings.trigger_window and not isinstance(camera, ReplayCamera):
            doubt = (
                f"it was asked {waited:.2f} s after the trigger, and trigger_window is "
                f"{settings.trigger_window:g} s"
            )
        else:
            return
        message = f"camera {camera.name} may show another part: {doubt}"
        self.intake.line.fail(ticket, Fault(Cause.OUT_OF_STEP, message))
