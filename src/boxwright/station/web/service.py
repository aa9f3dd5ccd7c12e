"""The service that a station's `[http]` table asks for."""

from typing import Any


def web_services(station: Any) -> list[Any]:
    """Return the station's HTTP server."""
    return []
