"""Routes for a station's jobs: adding, naming and retiring them, and their versions."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from boxwright.errors import NotFoundError
from boxwright.inspection.result import Time
from boxwright.recipes.job_file import SUFFIX
from boxwright.station.errors import BusyError, NotReadyError
from boxwright.station.releases.differences import Difference
from boxwright.station.releases.manager import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from boxwright.station.releases.versions import JobVersion, VersionKind
from boxwright.station.station import StationCore
from boxwright.storage.files import MB, PARTIAL_PREFIX
from boxwright.web.access import MAY_VIEW, Engineer
from boxwright.web.answers import Reason, RequestError, RequestModel
from boxwright.web.shared import StationContext, Web
from boxwright.web.uploads import JOBS_PATH

T = TypeVar("T")

Note: TypeAlias = Annotated[str, Field(max_length=MAX_NOTE_LENGTH)]
_JobName: TypeAlias = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]

_UPLOAD: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "A `.job` file, from `boxwright pack`.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}

router = APIRouter(prefix=JOBS_PATH, tags=["Jobs"], dependencies=[MAY_VIEW])


class ListedJob(BaseModel):
    """A job that can be chosen."""

    number: int
    name: str
    recipe: str
    in_use: bool
    version: int | None = Field(description="Null until it has first been loaded.")
    uploaded: bool = Field(description="Whether the station's file does not list it.")
    has_draft: bool = Field(description="Whether it has a draft with changes.")
    file_edited: bool = Field(description="Whether its recipe's file is newer than its version.")


class JobsAnswer(BaseModel):
    """The jobs that can be chosen."""

    jobs: list[ListedJob]

    @classmethod
    def of(cls, station: StationCore) -> Self:
        """List them as they are now."""
        jobs, listed = station.jobs, []
        for table in jobs.tables:
            number, draft = table.number, jobs.open_draft(table.number)
            job = ListedJob(
                number=number,
                name=table.shown_name,
                recipe=table.recipe,
                in_use=number == station.job_number,
                version=jobs.current_version(number),
                uploaded=station.settings.job(number) is None,
                has_draft=draft is not None and draft.has_changes,
                file_edited=jobs.is_file_edited(number),
            )
            listed.append(job)
        return cls(jobs=listed)


class ChangeAnswer(BaseModel):
    """One key that differs. Its values are short texts, or null where it is absent."""

    key: str
    path: list[str | int]
    before: str | None
    after: str | None

    @classmethod
    def each_of(cls, difference: Difference) -> list[Self]:
        """Describe the keys of a difference."""
        return [cls(key=change.key, **change._asdict()) for change in difference.changes]


class VersionAnswer(BaseModel):
    """One state of a job. A part was judged by it if the part's record has both of its hashes."""

    version: int
    time: Time
    by: str
    note: str
    kind: VersionKind = Field(description='With "file", it was read from the job\'s own files.')
    restores: int | None = Field(description="The version that a rollback went back to.")
    is_current: bool
    recipe_sha256: str
    model: str
    model_sha256: str
    changes: list[ChangeAnswer] = Field(description="Against the version before it.")
    diff: str = Field(description="The same as lines of the recipe, comments included.")
    lacks_bad_parts: int = Field(
        description="How many of the current version's bad reference parts it may let pass."
    )

    @classmethod
    def of(cls, version: JobVersion, difference: Difference, is_current: bool, lacks: int) -> Self:
        """Describe a version."""
        return cls(
            **version.model_dump(include=set(cls.model_fields)),
            version=version.number,
            is_current=is_current,
            changes=ChangeAnswer.each_of(difference),
            diff=difference.diff,
            lacks_bad_parts=lacks,
        )


class VersionsAnswer(BaseModel):
    """A job's versions, the newest first."""

    job: int
    versions: list[VersionAnswer]

    @classmethod
    def of(cls, station: StationCore, number: int) -> Self:
        """List them as they are now."""
        jobs = station.jobs
        versions, lacking = jobs.versions(number), jobs.lacking_bad_parts(number)
        described = [
            VersionAnswer.of(
                each,
                jobs.difference(number, each.number),
                each is versions[-1],
                lacking[each.number],
            )
            for each in reversed(versions)
        ]
        return cls(job=number, versions=described)


class NewJob(RequestModel):
    """What an uploaded job is to be."""

    number: int | None = Field(
        None,
        ge=1,
        le=65535,
        description="By default the next that no job has had. With a job's own number, the upload "
        "becomes that job's next version.",
    )
    name: _JobName | None = None
    note: Note = ""


class NewName(RequestModel):
    """What screens are to call a job."""

    name: _JobName


class Remark(RequestModel):
    """Why a change is made."""

    note: Note = ""


@router.get("")
async def list_jobs(web: Web) -> JobsAnswer:
    """List the jobs that can be chosen."""
    return await web.drafts.run(lambda: JobsAnswer.of(web.station))


@router.post("", openapi_extra=_UPLOAD)
async def add_job(
    web: Web, caller: Engineer, request: Request, new: Annotated[NewJob, Query()]
) -> JobsAnswer:
    """Add the job in the body, or a new version of one. A new job is not put to use by this."""
    jobs, size = web.station.jobs, int(request.headers.get("content-length", 0))
    room = shutil.disk_usage(web.folder).free - web.station.settings.disk.stop_mb * MB
    if 2 * size > room:  # It is written here, and then copied. A full disk would stop the line.
        raise RequestError(Reason.TOO_LARGE, "the station's disk has no room for this job")
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=web.folder) as folder:
        file = Path(folder, f"upload{SUFFIX}")
        await web.uploads.save(request, file)

        def add() -> None:
            try:
                jobs.add(file, by=str(caller), number=new.number, name=new.name, note=new.note)
            except (BusyError, NotReadyError):
                raise
            except Exception as error:
                message = str(error).replace(str(file), "the upload")
                raise RequestError(Reason.NOT_DONE, message) from error

        await web.releases.run(add)
    return await list_jobs(web)


@router.put("/{number}/name")
async def rename_job(web: Web, caller: Engineer, number: int, new: NewName) -> JobsAnswer:
    """Give a job another name."""
    await changed(web, number, lambda: web.station.jobs.rename(number, new.name, by=str(caller)))
    return await list_jobs(web)


@router.delete("/{number}")
async def retire_job(web: Web, caller: Engineer, number: int) -> JobsAnswer:
    """Let nobody choose a job any more. Going back to one of its versions brings it back."""
    await changed(web, number, lambda: web.station.jobs.retire(number, by=str(caller)))
    return await list_jobs(web)


@router.get("/{number}/versions")
async def list_versions(web: Web, number: int) -> VersionsAnswer:
    """List a job's versions, each with who made it, when, why, and what it changed."""
    return await web.draft_images.run(lambda: found(lambda: VersionsAnswer.of(web.station, number)))


@router.post("/{number}/versions/{version}/restore")
async def restore_version(
    web: Web, caller: Engineer, number: int, version: int, remark: Remark | None = None
) -> VersionsAnswer:
    """Go back to a version's recipe and model, between two parts. That makes a new version."""
    jobs, note = web.station.jobs, "" if remark is None else remark.note
    if version not in [each.number for each in found(lambda: jobs.versions(number))]:
        raise RequestError(Reason.NOT_FOUND, f"job {number} has no version {version}")
    await changed(web, number, lambda: jobs.restore(number, version, by=str(caller), note=note))
    return await list_versions(web, number)


@router.post("/{number}/load-file")
async def load_job_file(
    web: Web, caller: Engineer, number: int, remark: Remark | None = None
) -> VersionsAnswer:
    """Make a job's recipe and model, as they are on the disk now, its next version."""
    jobs, note = web.station.jobs, "" if remark is None else remark.note
    await changed(web, number, lambda: jobs.load_file(number, by=str(caller), note=note))
    return await list_versions(web, number)


def found(look_up: Callable[[], T]) -> T:
    """Refuse a request for a job, a part or an image that is not there."""
    try:
        return look_up()
    except NotFoundError as error:
        raise RequestError(Reason.NOT_FOUND, str(error)) from None


async def changed(web: StationContext, number: int, change: Callable[[], T]) -> T:
    """Make one change to a job. It may load a user's model, so anything may go wrong."""
    found(lambda: web.station.jobs.table(number, even_retired=True))
    try:
        return await web.releases.run(change)
    except (BusyError, NotReadyError, RequestError):
        raise
    except Exception as error:
        raise RequestError(Reason.NOT_DONE, str(error)) from error
