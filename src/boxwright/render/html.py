"""Filling page templates. Every value is escaped, and every picture goes inside the page."""

import base64
from functools import cache
from typing import Any

import jinja2

from boxwright.drawing.fonts import printable

MAX_TABLE_ROWS = 200


def data_url(content: bytes) -> str:
    """Return a PNG, JPEG or SVG as the value of `src`."""
    kind = "jpeg"
    if content.startswith(b"\x89PNG"):
        kind = "png"
    elif content.startswith(b"<svg"):
        kind = "svg+xml"
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def render_page(template: str, **values: Any) -> str:
    """One of the pages in `templates/`."""
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("boxwright.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_url=data_url, short=_short, n=_number, percent=_percent)
    return environment


def _short(text: object, longest: int = 80) -> str:
    return printable(str(text), longest)


def _number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def _percent(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{value:.{digits}%}"
