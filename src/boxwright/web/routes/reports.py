"""What the quality department asks for: a report, a search as CSV, and the parts to recall."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime, BaseModel, Field

from boxwright.background import giving_way
from boxwright.errors import FileError
from boxwright.inspection.result import PartResult
from boxwright.records.csv_file import csv_in_pieces
from boxwright.records.query import RecordQuery
from boxwright.records.recall import Recall
from boxwright.records.selection import Selection
from boxwright.station.counts import shift_at
from boxwright.station.releases.recalling import recall_of
from boxwright.station.releases.versions import JobHistory, VersionStore
from boxwright.web.access import MAY_VIEW
from boxwright.web.answers import JsonAnswer, Reason, RequestError, RequestModel
from boxwright.web.downloads import Download, attachment, file_of
from boxwright.web.routes.jobs import found
from boxwright.web.shared import StationContext, Web

router = APIRouter(tags=["Reports"], dependencies=[MAY_VIEW])

_CSV, _HTML = "text/csv", "text/html"
_DAYS_OF_SHIFTS = 14
_RECALLED_SHOWN = 200


class ShiftPeriod(BaseModel):
    """One shift. On a station without shifts it is a day, and has no name."""

    name: str | None
    since: AwareDatetime
    until: AwareDatetime


class VersionChoice(BaseModel):
    """A version of a job."""

    version: int
    time: AwareDatetime
    note: str


class JobChoice(BaseModel):
    """A job, which may have been retired, and its versions, the newest first."""

    number: int
    name: str
    versions: list[VersionChoice]


class SearchChoices(BaseModel):
    """What a search or a recall can ask for."""

    shifts: list[ShiftPeriod] = Field(description="Those of two weeks, the current one first.")
    jobs: list[JobChoice]


class RecallQuery(RequestModel):
    """Which version the parts passed under."""

    job: int = Field(ge=1, le=65535)
    version: int = Field(ge=1)


class LotCount(BaseModel):
    """A lot, and how many of its parts are meant."""

    lot: str | None
    parts: int


class RecallAnswer(BaseModel):
    """The parts that passed under a version."""

    count: int
    first: AwareDatetime | None
    last: AwareDatetime | None
    lots: list[LotCount]
    versions: list[int] = Field(description="All that have this recipe and model. Each counts.")
    other_jobs: dict[str, int] = Field(description="More that passed so, by their job's number.")
    complete: bool = Field(description="False if any record of the station could not be read.")
    doubts: list[str] = Field(description="Which records those are.")
    parts: list[PartResult] = Field(description=f"The newest {_RECALLED_SHOWN}. The CSV has all.")


@router.get("/api/choices")
async def get_choices(web: Web) -> SearchChoices:
    """List the recent shifts, and every job that the station has had with its versions."""
    jobs = await web.searches.run(lambda: _job_choices(web))
    return SearchChoices(shifts=list(_recent_shifts(web)), jobs=jobs)


@router.get("/api/parts.csv", response_class=Response, responses=file_of(_CSV))
async def download_parts(web: Web, wanted: Annotated[RecordQuery, Query()]) -> Response:
    """Send every part that fits, the oldest first. `Boxwright-Parts` says how many that is."""
    selection = await web.reports.run(lambda: Selection.of(web.history, wanted))
    names = await web.searches.run(lambda: _job_names(web))
    pieces = csv_in_pieces(selection, names, selection.notes)
    headers = attachment(f"{web.folder.name} parts, {selection.title}", ".csv")
    return await Download(pieces, web.reports, _CSV, headers | _counted(len(selection))).begun()


@router.get("/api/report", response_class=Response, responses=file_of(_HTML))
async def download_report(web: Web, wanted: Annotated[RecordQuery, Query()]) -> Response:
    """Send the page that `boxwright summary` writes, on the parts that fit. It stands alone."""

    def report() -> Response:
        # These take a second to load, and most stations never need them.
        from boxwright.analysis.production.summary import summarize_selection
        from boxwright.render.records_pages import summary_page

        selection = Selection.of(web.history, wanted)
        if not selection:
            raise RequestError(Reason.NOT_FOUND, "no part fits, so there is nothing to report")
        summary = summarize_selection(selection, progress=lambda parts, *_: giving_way(parts))
        page = summary_page(summary).encode(errors="backslashreplace")
        headers = attachment(f"{web.folder.name} report, {selection.title}", ".html")
        return Response(page, 200, headers, _HTML)

    return await web.reports.run(report)


@router.get("/api/recall", response_model=RecallAnswer)
async def find_recalled(web: Web, wanted: Annotated[RecallQuery, Query()]) -> JsonAnswer:
    """Count the parts that passed under a version of a job, and list the newest."""

    def find() -> JsonAnswer:
        recall, versions = _recall(web, wanted)
        times = [part.time.isoformat() for part in recall.parts[:1] + recall.parts[-1:]]
        lots = Counter(part.lot for part in recall.parts)
        newest = recall.results(slice(-1, -1 - _RECALLED_SHOWN, -1))
        return JsonAnswer(
            {
                "count": len(recall.parts),
                "first": times[0] if times else None,
                "last": times[-1] if times else None,
                "lots": [{"lot": lot, "parts": parts} for lot, parts in lots.items()],
                "versions": versions,
                "other_jobs": recall.other_jobs,
                "complete": not recall.doubts,
                "doubts": recall.doubts,
                "parts": [result.as_json() for result in newest],
            }
        )

    return await web.reports.run(find)


@router.get("/api/recall.csv", response_class=Response, responses=file_of(_CSV))
async def download_recalled(web: Web, wanted: Annotated[RecallQuery, Query()]) -> Response:
    """Send all those parts. If records could not be read, its name and its last rows say so."""
    recall, _ = await web.reports.run(lambda: _recall(web, wanted))
    names = await web.searches.run(lambda: _job_names(web))
    pieces = csv_in_pieces(recall.results(), names, recall.doubts)
    stem = f"{web.folder.name} recall, job {wanted.job}, version {wanted.version}"
    headers = attachment(stem, ", INCOMPLETE.csv" if recall.doubts else ".csv")
    return await Download(pieces, web.reports, _CSV, headers | _counted(len(recall.parts))).begun()


def _counted(parts: int) -> dict[str, str]:
    return {"Boxwright-Parts": str(parts)}


def _recent_shifts(web: StationContext) -> Iterator[ShiftPeriod]:
    moment = datetime.now().astimezone()
    earliest = moment - timedelta(_DAYS_OF_SHIFTS)
    while moment > earliest:
        shift = shift_at(moment, web.station.settings.shifts)
        yield ShiftPeriod(**shift._asdict())
        moment = shift.since - timedelta(seconds=1)


def _job_names(web: StationContext) -> Mapping[str, str]:
    return {str(job.number): job.name for job in _job_choices(web)}


def _job_choices(web: StationContext) -> list[JobChoice]:
    """The store also knows the jobs that were retired, or taken out of the station's file."""
    store = VersionStore(web.station.settings.jobs_folder)
    names = {table.number: table.shown_name for table in web.station.jobs.tables}
    choices = []
    for number in sorted({*names, *store.numbers()}):
        try:
            history = store.history(number)
        except FileError:  # It keeps only its own job from being recalled.
            history = JobHistory(number=number)
        versions = [
            VersionChoice(version=version.number, time=version.time, note=version.note)
            for version in reversed(history.versions)
        ]
        name = names.get(number) or history.name or history.listed_name or ""
        choices.append(JobChoice(number=number, name=name, versions=versions))
    return choices


def _recall(web: StationContext, wanted: RecallQuery) -> tuple[Recall, list[int]]:
    """Find the parts, and the numbers of the versions that are the same as the one asked for."""
    history = VersionStore(web.station.settings.jobs_folder).history(wanted.job)
    return found(lambda: recall_of(web.folder, history, wanted.version))
