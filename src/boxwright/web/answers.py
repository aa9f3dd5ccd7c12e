"""How the station reads requests and answers them. No client can take a refusal for a verdict."""

import json
from enum import StrEnum
from typing import Annotated, Any, TypeAlias

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from boxwright.errors import BoxwrightError, FileError, InputError
from boxwright.station.errors import BusyError, NotReadyError

MAX_NAME_LENGTH = 200


class JsonAnswer(JSONResponse):
    """JSON in ASCII, since a file's name in a record need not be valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


class Reason(StrEnum):
    """Why a request was refused, in a form that a program can act on.

    - 400 `bad_request`: a form was cut short, or a trigger had a body.
    - 401 `needs_token`: there is no valid token.
    - 403 `forbidden`: too few rights, another site's page, or an unknown host name.
    - 404 `not_found`, 405 `wrong_method`: there is no such record, picture, job or route.
    - 408 `too_slow`, 413 `too_large`: the body is past `upload_seconds` or `max_upload_mb`.
    - 409 `not_done`: a job was not loaded or changed. The old version is still in use.
    - 422 `invalid`: a parameter or a key is wrong.
    - 503 `not_ready`, `busy`, `unavailable`: try again later.
    """

    BAD_REQUEST = "bad_request"
    NEEDS_TOKEN = "needs_token"
    FORBIDDEN = "forbidden"
    NOT_FOUND = "not_found"
    WRONG_METHOD = "wrong_method"
    TOO_SLOW = "too_slow"
    NOT_DONE = "not_done"
    TOO_LARGE = "too_large"
    INVALID = "invalid"
    NOT_READY = "not_ready"
    BUSY = "busy"
    UNAVAILABLE = "unavailable"


_STATUS_CODES = {
    Reason.BAD_REQUEST: 400,
    Reason.NEEDS_TOKEN: 401,
    Reason.FORBIDDEN: 403,
    Reason.NOT_FOUND: 404,
    Reason.WRONG_METHOD: 405,
    Reason.TOO_SLOW: 408,
    Reason.NOT_DONE: 409,
    Reason.TOO_LARGE: 413,
    Reason.INVALID: 422,
    Reason.NOT_READY: 503,
    Reason.BUSY: 503,
    Reason.UNAVAILABLE: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class RefusalAnswer(BaseModel):
    """The request was not carried out. A part that is refused has no record and no verdict."""

    refused: Reason
    message: str = Field(description="The same in words.")


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": RefusalAnswer, "description": "The request is at fault."},
    503: {"model": RefusalAnswer, "description": "The station is not ready, or is busy."},
}


class RequestError(HTTPException):
    """Raise this to refuse a request."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(_STATUS_CODES[reason], message)
        self.reason = reason

    def answer(self) -> JsonAnswer:
        """Return the response that says so."""
        body = {"refused": self.reason, "message": self.detail}
        return JsonAnswer(body, self.status_code, _HEADERS.get(self.status_code))


def answer_errors_with_refusals(app: FastAPI) -> None:
    """Give every expected error the one form of `RefusalAnswer`."""
    for kind in (HTTPException, RequestValidationError, BoxwrightError, OSError):
        app.add_exception_handler(kind, _answer_error)


async def _answer_error(request: Request, error: Exception) -> JsonAnswer:
    answer = _as_refusal(error).answer()
    if isinstance(error, HTTPException):
        answer.headers.update(error.headers or {})
    return answer


def _as_refusal(error: Exception) -> RequestError:
    match error:
        case RequestError():
            return error
        case HTTPException():
            reasons = {404: Reason.NOT_FOUND, 405: Reason.WRONG_METHOD}
            return RequestError(reasons.get(error.status_code, Reason.BAD_REQUEST), error.detail)
        case RequestValidationError():
            return RequestError(Reason.INVALID, _first_mistake(error))
        case NotReadyError():
            return RequestError(Reason.NOT_READY, str(error))
        case BusyError():
            return RequestError(Reason.BUSY, str(error))
        case InputError() if not isinstance(error, FileError):
            return RequestError(Reason.INVALID, str(error))
        case _:
            return RequestError(Reason.UNAVAILABLE, str(error))


def _first_mistake(error: RequestValidationError) -> str:
    mistake = error.errors()[0]
    if isinstance(mistake.get("input"), bytes):
        return "the body must be JSON. Send it with Content-Type: application/json"
    place = ".".join(map(str, mistake["loc"]))
    return f"{place}: {mistake['msg']}"


class RequestModel(BaseModel):
    """A misspelt key is refused, since the request would otherwise do something else."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _check_encoding(text: str) -> str:
    """Bytes of a URL that are not UTF-8 all arrive as one character, so names would be mixed up."""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise ValueError("it is not UTF-8. Encode text as UTF-8 before escaping it")
    return text


Name: TypeAlias = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_check_encoding)]
