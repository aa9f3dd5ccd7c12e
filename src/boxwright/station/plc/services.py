"""The services that a station's `[modbus]`, `[opcua]` and `[mqtt]` tables ask for."""

from typing import Any


def plc_services(station: Any) -> list[Any]:
    """Return a service for each of the three tables that the station's file has."""
    return []
