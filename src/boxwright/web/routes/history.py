"""The records so far: searching them, counting them, and their pictures."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime, BaseModel, Field

from boxwright.inspection.result import PartResult
from boxwright.records.pictures import stored_picture
from boxwright.records.query import RecordQuery
from boxwright.station.recent_parts import SCREEN_SIDE
from boxwright.web.access import MAY_VIEW
from boxwright.web.answers import JsonAnswer, Reason, RequestError
from boxwright.web.shared import StationContext, Web

router = APIRouter(tags=["History"], dependencies=[MAY_VIEW])

_JPEG = "image/jpeg"


class RecordPage(BaseModel):
    """Some records, the newest first."""

    parts: list[PartResult]
    next: int | None = Field(description="Send this as `before` for the next page, if any.")
    complete: bool = Field(description="False while the newest records are still being indexed.")


class Counts(BaseModel):
    """The number of parts, in all and with each verdict, and their yield."""

    parts: int
    passed: int = Field(alias="pass")
    failed: int = Field(alias="fail")
    errors: int = Field(alias="error")
    share_passed: float | None = Field(alias="yield", description="An ERROR is not a pass.")


class TrendStep(Counts):
    """The parts of one stretch of time."""

    start: AwareDatetime


class ParetoEntry(BaseModel):
    """A broken rule of FAIL parts, or a cause of ERROR parts, and the parts that it hit."""

    label: str
    verdict: str
    parts: int


class Statistics(BaseModel):
    """Counts over the records that fit. Steps without a part are left out of the trend."""

    counts: Counts
    step_seconds: int
    trend: list[TrendStep]
    pareto: list[ParetoEntry]
    notes: list[str] = Field(description="Which of the line's records are missing from any count.")
    complete: bool = Field(description="False while the newest records are still being indexed.")


class PageQuery(RecordQuery):
    """Which records are wanted, and which page of them."""

    limit: int = Field(50, ge=1, le=500)
    before: int | None = Field(None, ge=1, le=2**53, description="`next` of the page before.")


@router.get("/api/parts", response_model=RecordPage)
async def search_parts(web: Web, wanted: Annotated[PageQuery, Query()]) -> JsonAnswer:
    """Find records, the newest first. Parts that come meanwhile shift no later page.

    Times need their offset, and a `+` in a URL is written `%2B`. A PASS that the station withdrew
    is not listed.
    """

    def search() -> JsonAnswer:
        page = web.history.page(wanted, wanted.limit, wanted.before)
        records = [result.as_json() for result in page.results]
        return JsonAnswer({"parts": records, "next": page.next, "complete": page.is_complete})

    return await web.searches.run(search)


@router.get("/api/statistics")
async def count_parts(web: Web, wanted: Annotated[RecordQuery, Query()]) -> Statistics:
    """Count the parts that fit: in all, over time, and by why they did not pass."""
    trend = await web.searches.run(lambda: web.history.trend(wanted))
    steps = [{"start": start, **step.counts_as_json()} for start, step in trend.steps.items()]
    return Statistics.model_validate(
        {
            "counts": trend.total.counts_as_json(),
            "step_seconds": trend.step_seconds,
            "trend": steps,
            "pareto": [bar._asdict() for bar in trend.total.pareto],
            "notes": await web.searches.run(web.history.notes),
            "complete": trend.is_complete,
        }
    )


@router.get("/api/parts/{id}", response_model=PartResult)
async def get_part(web: Web, id: str) -> JsonAnswer:
    """Return the record that has this id."""
    return JsonAnswer((await find_record(web, id)).as_json())


@router.get(
    "/api/parts/{id}/picture",
    response_class=Response,
    responses={200: {"content": {_JPEG: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def get_picture(
    web: Web,
    id: str,
    view: Annotated[int, Query(ge=0)] = 0,
    side: Annotated[int | None, Query(ge=32, le=4096)] = None,
) -> Response:
    """Return one view with its defects and regions, at most `side` pixels across.

    The last 300 parts have a picture, and so has each part whose picture or original is kept.
    """
    picture = await web.pictures.run(lambda: web.station.picture(id, view, side or SCREEN_SIDE))
    if picture is None:
        result = await find_record(web, id)
        picture = await web.pictures.run(lambda: stored_picture(web.folder, result, view, side))
    if picture is None:
        raise RequestError(Reason.NOT_FOUND, "there is no picture of this part")
    return Response(picture, media_type=_JPEG)


async def find_record(web: StationContext, record_id: str) -> PartResult:
    """Return the record, or refuse the request."""
    result = await web.searches.run(lambda: web.history.by_id(record_id))
    if result is None:
        raise RequestError(Reason.NOT_FOUND, "no record has this id")
    return result
