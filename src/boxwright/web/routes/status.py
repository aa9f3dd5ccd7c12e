"""Routes that say how the station is: once, as a stream, and for Prometheus."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field

from boxwright.inspection.result import PartResult
from boxwright.station.alarms import Alarm
from boxwright.station.challenges import ChallengesStatus
from boxwright.station.status import CameraStatus, ControlStatus, JobStatus
from boxwright.web import metrics
from boxwright.web.access import MAY_VIEW, Viewer
from boxwright.web.answers import JsonAnswer, Reason, RequestError
from boxwright.web.events import MAX_STREAMS
from boxwright.web.routes.history import Counts
from boxwright.web.shared import Web

router = APIRouter(tags=["Status"])

_TEXT = {"schema": {"type": "string"}}
_EVENTS = "text/event-stream"


class CauseCount(BaseModel):
    """Why parts did not pass, and how many."""

    cause: str
    parts: int


class ShiftCounts(Counts):
    """The parts of this shift. A station without shifts counts by the day."""

    shift: str | None
    since: AwareDatetime
    causes: list[CauseCount]


class StatusAnswer(BaseModel):
    """The station at one moment. Later releases may add keys."""

    name: str = Field(description="The name of the station's output folder.")
    time: AwareDatetime = Field(description="The station's clock.")
    ready: bool = Field(description="Whether a part would be taken now, if the queue has room.")
    why_not_ready: str | None
    alive: bool = Field(description="False if a worker has hung or died.")
    job: JobStatus | None
    jobs: list[JobStatus]
    lot: str | None
    waiting: int = Field(description="The parts that have been taken and have no result yet.")
    cameras: list[CameraStatus]
    counts: ShiftCounts
    alarms: list[Alarm]
    last_result: PartResult | None = Field(description="The latest since the station started.")
    sections: dict[str, Any] = Field(description="What services add, such as the PLC's signals.")
    controls: list[ControlStatus]
    challenges: ChallengesStatus | None = Field(description="Null if the job has none.")


class Health(BaseModel):
    """The station is ready."""

    ready: bool


class Access(BaseModel):
    """Who the caller is, and what they may do."""

    name: str | None = Field(description="Their token's name, or null if they sent none.")
    rights: list[str]


@router.get("/api/status", response_model=StatusAnswer, dependencies=[MAY_VIEW])
async def get_status(web: Web) -> JsonAnswer:
    """Describe the station as it is now."""
    return JsonAnswer(web.status())


@router.get(
    "/api/events",
    response_class=Response,
    responses={200: {"content": {_EVENTS: _TEXT}}},
    dependencies=[MAY_VIEW],
)
async def stream_events(web: Web) -> Response:
    """Send each record as a `result` event, and the status as `status` at least twice a second.

    The status comes first. Nothing is replayed, and a client that falls 256 events behind is cut
    off. There can be 64 streams.
    """
    if web.events.streams >= MAX_STREAMS:
        raise RequestError(Reason.BUSY, f"{MAX_STREAMS} clients are listening already")
    # The header keeps nginx from holding events back.
    return StreamingResponse(web.events.stream(), 200, {"X-Accel-Buffering": "no"}, _EVENTS)


@router.get("/api/health")
async def get_health(web: Web) -> Health:
    """Answer 200 if the station is ready, and otherwise 503. It needs no token."""
    if not web.station.is_ready:
        raise RequestError(Reason.NOT_READY, "the station is not ready")
    return Health(ready=True)


@router.get("/api/access")
async def get_access(caller: Viewer) -> Access:
    """Say who the caller is, and what they may do."""
    return Access(name=caller.name, rights=list(caller.rights))


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": _TEXT}}},
    dependencies=[MAY_VIEW],
)
async def get_metrics(web: Web) -> Response:
    """Return the station's figures in Prometheus's text format.

    - `boxwright_ready`, `boxwright_parts_waiting`: 1 while parts are taken; the parts in hand.
    - `boxwright_parts_total{verdict, job}`: parts since the start.
    - `boxwright_broken_rules_total{rule, job}`, `boxwright_errors_total{cause}`: why parts
      did not pass.
    - `boxwright_inspection_seconds`: a histogram of the time that judging took.
    - `boxwright_last_part_timestamp_seconds`: when the last part was judged.
    - `boxwright_job{name}`: the current job's number.
    - `boxwright_alarm{code}`: 1 for each alarm.
    - `boxwright_camera_connected{camera}`: 1 or 0 for each camera.
    - `boxwright_event_streams`: open screens.
    - `process_*`: memory, CPU and open files, on Linux.
    """
    return Response(web.metrics.as_text(), media_type=metrics.MEDIA_TYPE)
