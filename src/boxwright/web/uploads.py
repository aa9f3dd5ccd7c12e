"""Reading a request's body: the limits on its size and time, and the image files in it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boxwright.station.service_tables import HttpTable
from boxwright.storage.files import MB
from boxwright.storage.hashed_zip import MAX_UNPACKED_BYTES
from boxwright.web.answers import Reason, RequestError

UPLOAD_PATH = "/api/parts"
JOBS_PATH = "/api/jobs"

# Only a caller who may configure gets so far as to send a job, and it goes straight to the disk.
_MAX_JOB_BYTES = MAX_UNPACKED_BYTES + 8 * MB
_JOB_SECONDS = 1800.0

# Every other body is a little JSON. This is room for thousands of corners of regions.
_MAX_JSON_BYTES = MB // 4

MAX_VIEWS = 64


class BodyLimits:
    """ASGI middleware. A route that reads a body past a limit gets a refusal in its place."""

    def __init__(self, app: ASGIApp, table: HttpTable) -> None:
        self._app = app
        self._table = table

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_upload = scope["path"] == UPLOAD_PATH
        max_bytes = round(self._table.max_upload_mb * MB) if is_upload else _MAX_JSON_BYTES
        seconds = self._table.upload_seconds
        if scope["path"] == JOBS_PATH:
            max_bytes, seconds = _MAX_JOB_BYTES, max(seconds, _JOB_SECONDS)
        if scope["method"] in ("POST", "PUT"):
            stated_bytes = int(Headers(scope=scope).get("content-length", 0))
            receive = _LimitedBody(receive, stated_bytes, max_bytes, seconds)
        await self._app(scope, receive, send)


class _LimitedBody:
    """Stands in for ASGI's `receive`."""

    def __init__(self, receive: Receive, stated_bytes: int, max_bytes: int, seconds: float) -> None:
        self._receive = receive
        self._stated_bytes = stated_bytes
        self._max_bytes = max_bytes
        self._seconds = seconds
        self._deadline: float | None = asyncio.get_running_loop().time() + seconds
        self._read_bytes = 0

    async def __call__(self) -> Message:
        self._check_size(self._stated_bytes)
        try:
            async with asyncio.timeout_at(self._deadline):
                message = await self._receive()
        except TimeoutError:
            cause = f"the body took more than {self._seconds:g} s to arrive (upload_seconds)"
            raise RequestError(Reason.TOO_SLOW, cause) from None
        self._read_bytes += len(message.get("body", b""))
        self._check_size(self._read_bytes)
        if not message.get("more_body"):
            self._deadline = None
        return message

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            cause = f"the body is larger than this route's limit of {self._max_bytes / MB:g} MB"
            raise RequestError(Reason.TOO_LARGE, cause)


class Uploads:
    """Reads a bounded number of uploads at once. Use it only from the server's own thread."""

    def __init__(self, most_at_once: int) -> None:
        self._free_places = most_at_once

    async def files_of(self, request: Request) -> list[bytes]:
        """Return the body as one file, whatever its type, or the files of a multipart form."""
        with self._place():
            try:
                body = b"".join([chunk async for chunk in request.stream()])
            except ClientDisconnect:
                raise RequestError(Reason.BAD_REQUEST, "the upload was cut off") from None
            kind, options = parse_options_header(request.headers.get("content-type"))
            boundary = options.get(b"boundary")
            is_form = kind.lower() == b"multipart/form-data" and body.lstrip().startswith(b"--")
            if is_form and boundary:
                return await run_in_threadpool(_files_of_form, body, boundary)
            return [body]

    async def save(self, request: Request, path: Path) -> None:
        """Write the body into a file, whatever its type."""
        with self._place(), path.open("wb") as file:
            try:
                async for chunk in request.stream():
                    await run_in_threadpool(file.write, chunk)
            except ClientDisconnect:
                raise RequestError(Reason.BAD_REQUEST, "the upload was cut off") from None

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._free_places == 0:
            raise RequestError(Reason.BUSY, "too many uploads are arriving at once (max_uploads)")
        self._free_places -= 1
        try:
            yield
        finally:
            self._free_places += 1


def _files_of_form(body: bytes, boundary: bytes) -> list[bytes]:
    """Every field is a view, in order. Names of files are not used for anything."""
    files: list[bytearray] = []
    has_ended = False

    def begin_file() -> None:
        if len(files) == MAX_VIEWS:
            raise RequestError(Reason.TOO_LARGE, f"a part can have at most {MAX_VIEWS} views")
        files.append(bytearray())

    def add_to_file(data: bytes, start: int, end: int) -> None:
        files[-1].extend(data[start:end])

    def check_header(data: bytes, start: int, end: int) -> None:
        _, options = parse_options_header(data[start:end])
        if options.get(b"name") == b"part" and b"filename" not in options:
            cause = "a form holds only images. Name the part in the address, with ?part=NAME"
            raise RequestError(Reason.BAD_REQUEST, cause)

    def end_form() -> None:
        nonlocal has_ended
        has_ended = True

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin_file,
                "on_header_value": check_header,
                "on_part_data": add_to_file,
                "on_end": end_form,
            },
        ).write(body)
    except FormParserError:
        has_ended = False
    # A form that is cut short may lack the very view that shows the defect.
    if not has_ended or not files:
        raise RequestError(Reason.BAD_REQUEST, "the multipart form is empty, damaged or cut short")
    return [bytes(file) for file in files]
