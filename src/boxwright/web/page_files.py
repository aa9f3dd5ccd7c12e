"""Serving the page: its scripts and styles as they are, and its HTML in the plant's words."""

import html
import json
import re
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from boxwright.station.words import ENGLISH_FILE, Words
from boxwright.web.answers import Reason, RequestError

_FOLDER = Path(__file__).parent / "page"
# The system's own table is not asked. On Windows it can call JavaScript plain text.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".toml": "text/plain",
}
_WORD_IN_HTML = re.compile(r"\{\{([\w.]+)\}\}")


@cache
def page_files() -> dict[str, bytes]:
    """Read the files once. A request only ever picks from these, and never reaches the disk."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in paths}


def page_router(front_page: str, words: Words) -> APIRouter:
    """Return the routes of the page whose HTML has this name. They need no token."""
    router = APIRouter(include_in_schema=False)
    table = json.dumps({"language": words.language, "words": dict(words.by_key)})
    made = {
        front_page: _in_words(page_files()[front_page].decode(), words).encode(),
        "word-table.js": f"export default {table};\n".encode(),
        "words.toml": ENGLISH_FILE.read_bytes(),
    }

    @router.get("/")
    async def get_page() -> Response:
        return await get_file(front_page)

    @router.get("/page/{name:path}")
    async def get_file(name: str) -> Response:
        content = made.get(name, page_files().get(name))
        if content is None:
            raise RequestError(Reason.NOT_FOUND, "the page has no such file")
        return Response(content, media_type=_MEDIA_TYPES[Path(name).suffix])

    return router


def _in_words(page: str, words: Words) -> str:
    """Replace each {{key}} with its word, as text."""
    known = {**words.by_key, "language": words.language}
    return _WORD_IN_HTML.sub(lambda found: html.escape(str(known[found[1]])), page)
