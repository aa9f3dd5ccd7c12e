"""What the routes of one server share: the station, its records, and threads for slow work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

from fastapi import Depends, Request

from boxwright.background import lower_priority
from boxwright.inspection.result import PartResult
from boxwright.records.history import History
from boxwright.records.marks import MarksFile
from boxwright.records.originals import ImageFinder
from boxwright.records.query import RecordQuery
from boxwright.station.service_tables import HttpTable
from boxwright.web.answers import Reason, RequestError
from boxwright.web.events import Events, status_as_json
from boxwright.web.metrics import Metrics
from boxwright.web.uploads import Uploads

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

Answer = TypeVar("Answer")

_MAX_WAITING = 32


class WorkQueue:
    """One thread for one kind of slow work, so that screens cannot crowd out the line."""

    def __init__(self, name: str, at_start: Callable[[], None] | None = None) -> None:
        self._name = name
        self._thread = ThreadPoolExecutor(1, f"boxwright-http-{name}", at_start)
        self._waiting = 0

    async def run(self, work: Callable[[], Answer]) -> Answer:
        """Wait for a turn and do the work, or refuse at once if too many are waiting."""
        if self._waiting >= _MAX_WAITING:
            raise RequestError(Reason.BUSY, f"too many requests for {self._name} are waiting")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        finally:
            self._waiting -= 1

    def do_later(self, work: Callable[[], object]) -> None:
        """Have the work done after what is waiting, with nobody waiting for it."""
        self._thread.submit(work)

    def close(self) -> None:
        """Drop what is waiting, and let the work in hand finish."""
        self._thread.shutdown(cancel_futures=True)


class StationContext:
    """The station and the helpers of its routes, which take an argument of the type `Web`."""

    def __init__(self, station: "StationCore", table: HttpTable) -> None:
        self.station = station
        self.folder = station.settings.output
        self.events = Events(self.folder.name, station.status)
        self.metrics = Metrics(station.status, lambda: self.events.streams)
        self.uploads = Uploads(table.max_uploads)
        self.history = station.history
        self.searches = WorkQueue("searches")
        self.pictures = WorkQueue("pictures", lower_priority)
        self.live_images = WorkQueue("images", lower_priority)
        self.commands = WorkQueue("commands")
        self.drafts = WorkQueue("drafts")
        self.draft_images = WorkQueue("a draft's images")
        self.releases = WorkQueue("releases")
        self.teaching = WorkQueue("teaching")
        self.reports = WorkQueue("reports", lower_priority)
        self.backups = WorkQueue("backups", lower_priority)

    def status(self) -> dict[str, Any]:
        """Return the station's status as a route answers with it."""
        return status_as_json(self.folder.name, self.station.status())

    def close(self) -> None:
        """End the threads."""
        for value in vars(self).values():
            if isinstance(value, WorkQueue):
                value.close()


async def outcome_of(future: Future[Answer]) -> Answer:
    """Wait for the station. A client that goes away cancels nothing that it has begun."""
    return await asyncio.shield(asyncio.wrap_future(future))


async def _shared(request: Request) -> StationContext:
    return request.app.state.shared


Web: TypeAlias = Annotated[StationContext, Depends(_shared)]


class ReviewContext:
    """The records, images and marks for reviewing. Only parts that fit `within` are offered."""

    def __init__(
        self,
        folder: Path,
        history: History,
        images: Path | None = None,
        within: RecordQuery | None = None,
    ) -> None:
        self.folder, self.history = folder, history
        self.finder = ImageFinder(folder, images)
        self.marks = MarksFile(folder)
        self.work_queue = WorkQueue("reviewing")
        self._within = within or RecordQuery()

    def filter_for(self, lot: str | None) -> RecordQuery:
        """Return the parts on offer, of one lot if that is given."""
        return self._within if lot is None else self._within.model_copy(update={"lot": lot})

    def record(self, record_id: str) -> PartResult:
        """Return the record, or refuse the request."""
        result = self.history.by_id(record_id)
        if result is None:
            raise RequestError(Reason.NOT_FOUND, "no record has this id")
        return result


async def _review_context(request: Request) -> ReviewContext:
    return request.app.state.reviews


Reviewing: TypeAlias = Annotated[ReviewContext, Depends(_review_context)]
