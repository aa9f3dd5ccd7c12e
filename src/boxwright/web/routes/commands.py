"""Routes that make the station act: judging a part, and changing the job, the lot or a slider."""

from concurrent.futures import Future
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.requests import ClientDisconnect

from boxwright.inspection.result import PartResult
from boxwright.station.errors import BusyError
from boxwright.web.access import MAY_OPERATE, Operator
from boxwright.web.answers import JsonAnswer, Name, Reason, RequestError, RequestModel
from boxwright.web.routes.status import StatusAnswer
from boxwright.web.shared import Web, outcome_of
from boxwright.web.uploads import UPLOAD_PATH

router = APIRouter(tags=["Commands"], dependencies=[MAY_OPERATE])

_NO_BODY = f"a trigger has no body. Name the part with ?part=NAME, and send images to {UPLOAD_PATH}"
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": {"type": "array", "items": _FILE}}}
_UPLOAD: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "An image file, or a form with a file for each view, in order.",
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {"schema": _FORM},
        },
    }
}


class NewPart(RequestModel):
    """What the caller knows about the part."""

    part: Name | None = Field(None, description="Its name. By default, a random one.")


@router.post(UPLOAD_PATH, response_model=PartResult, openapi_extra=_UPLOAD)
async def inspect_upload(
    web: Web, request: Request, new: Annotated[NewPart, Query()]
) -> JsonAnswer:
    """Judge the images in the body. The status is 200 for FAIL and ERROR too: read `verdict`."""
    files = await web.uploads.files_of(request)
    result = await outcome_of(web.station.submit(files, new.part or None))
    return JsonAnswer(result.as_json())


@router.post("/api/trigger", response_model=PartResult)
async def trigger(web: Web, request: Request, new: Annotated[NewPart, Query()]) -> JsonAnswer:
    """Judge a new frame from each camera. The status is 200 for FAIL and ERROR too."""
    # An image that was sent here by mistake would get the verdict on whatever the camera sees.
    if await _has_body(request):
        raise RequestError(Reason.BAD_REQUEST, _NO_BODY)
    result = await outcome_of(web.station.trigger(new.part or None))
    return JsonAnswer(result.as_json())


async def _has_body(request: Request) -> bool:
    """Some clients cannot post nothing, and send an empty JSON object."""
    try:
        return (await request.body()).strip() not in (b"", b"{}")
    except ClientDisconnect:
        return True


class JobChoice(RequestModel):
    """One of the status's `jobs`."""

    number: int = Field(strict=True)


class LotChoice(RequestModel):
    """The lot of the parts from now on. Null or empty text ends the lot."""

    lot: Name | int | None


class ControlSetting(RequestModel):
    """The position of one of the status's `controls`."""

    value: float = Field(ge=0, le=1, strict=True)


@router.put("/api/job", response_model=StatusAnswer)
async def change_job(web: Web, caller: Operator, choice: JobChoice) -> JsonAnswer:
    """Load a job from its files, between two parts. If that fails, the old job stays."""
    if choice.number not in [table.number for table in web.station.jobs.tables]:
        raise RequestError(Reason.NOT_FOUND, f"there is no job {choice.number}")
    await job_loaded(web.station.change_job(choice.number, by=str(caller)))
    return JsonAnswer(web.status())


@router.put("/api/lot", response_model=StatusAnswer)
async def set_lot(web: Web, caller: Operator, choice: LotChoice) -> JsonAnswer:
    """Tag the parts from now on with this lot."""
    lot = None if choice.lot is None else str(choice.lot)
    await web.commands.run(lambda: web.station.set_lot(lot, by=str(caller)))
    return JsonAnswer(web.status())


@router.post("/api/reset", response_model=StatusAnswer)
async def reset_faults(web: Web, caller: Operator) -> JsonAnswer:
    """Clear the alarms that wait for a person. One whose cause remains stays."""
    await web.commands.run(lambda: web.station.reset_faults(by=str(caller)))
    return JsonAnswer(web.status())


@router.put("/api/controls/{name}", response_model=StatusAnswer)
async def set_control(web: Web, caller: Operator, name: str, to: ControlSetting) -> JsonAnswer:
    """Move a slider."""
    if name not in [control.name for control in web.station.status().controls]:
        raise RequestError(Reason.NOT_FOUND, "there is no such control")
    await web.commands.run(lambda: web.station.set_control(name, to.value, by=str(caller)))
    return JsonAnswer(web.status())


async def job_loaded(change: Future[None]) -> None:
    """Wait for a change of job or recipe. Loading runs a user's model, so anything may go wrong."""
    try:
        await outcome_of(change)
    except BusyError:
        raise
    except Exception as error:
        raise RequestError(Reason.NOT_DONE, str(error)) from error
