"""Files that are made while they are sent. One that fails on the way never looks whole."""

import logging
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from boxwright.storage.files import safe_name
from boxwright.web.shared import WorkQueue

logger = logging.getLogger(__name__)


def attachment(stem: str, suffix: str) -> dict[str, str]:
    """Return the header with which a browser saves an answer under this name, whatever is in it."""
    name = quote(safe_name(stem) + suffix, safe="")
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}


def file_of(media_type: str) -> dict[int | str, dict[str, Any]]:
    """Describe such an answer in the schema."""
    return {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}}


class Download(StreamingResponse):
    """Sends pieces that a work queue makes one at a time, as fast as the client takes them.

    After an error the connection is dropped without the end of the answer, which clients report.
    """

    def __init__(
        self,
        pieces: Generator[bytes, None, None],
        work_queue: WorkQueue,
        media_type: str,
        headers: dict[str, str],
    ) -> None:
        self._pieces, self._work_queue = pieces, work_queue
        self._first = b""
        super().__init__(self._all_pieces(), 200, headers, media_type)

    async def begun(self) -> "Download":
        """Make the first piece, so that what goes wrong up to there is an ordinary refusal."""
        self._first = await self._next_piece() or b""
        return self

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except Exception as error:
            logger.error("A download was broken off: %s", error)
        finally:
            with suppress(RuntimeError):  # The station is closing.
                self._work_queue.do_later(self._pieces.close)

    async def _all_pieces(self) -> AsyncIterator[bytes]:
        yield self._first
        while (piece := await self._next_piece()) is not None:
            yield piece

    async def _next_piece(self) -> bytes | None:
        return await self._work_queue.run(lambda: next(self._pieces, None))
