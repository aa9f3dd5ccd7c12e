"""`SoftwareFeed`: the station asks each camera for one frame of each part."""

import threading
from collections.abc import Mapping, Sequence

from boxwright.inspection.result import TagValue
from boxwright.sources.cameras.camera import Camera
from boxwright.station.feeds.feed import Feed
from boxwright.station.intake import Intake
from boxwright.station.tickets import Ticket


class SoftwareFeed(Feed):
    """Each frame is asked for on behalf of one ticket, so it can go to no other."""

    def __init__(self, cameras: Sequence[Camera], intake: Intake) -> None:
        super().__init__(cameras, intake)
        self._lock = threading.Lock()

    def trigger(self, part: str | int | None, tags: Mapping[str, TagValue] | None) -> Ticket:
        with self._lock:  # All cameras must take the parts in the same order.
            ticket = self.intake.take(part, tags, [None] * len(self.names), self.names)
            for camera in self.cameras:
                camera.ask(ticket)
        return ticket
