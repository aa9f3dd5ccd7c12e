"""`Station`: the running line, with the page, the PLC's links and MQTT that its file asks for.

Those services use the station, and it knows none of them. Here the two are put together. Each
protocol's library is imported only if its table is in the file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from boxwright.errors import InputError
from boxwright.extras import require
from boxwright.plc.link import Link
from boxwright.plc.polled.connection import PlcConnection
from boxwright.plc.polled.service import PollingService
from boxwright.station.checking import TrialFinding, check_station
from boxwright.station.service_tables import ModbusTable, OpcUaTable, PolledTable
from boxwright.station.services import Service
from boxwright.station.settings import Settings
from boxwright.station.station import StationCore


class Station(StationCore):
    """Runs a line as its file says. It is safe from several threads, and runs once.

    Each part that it takes gets exactly one result, in order, once the record is on disk. Records
    have the tags `job` and `source`, and `lot` and `shift` where there are any.

    Args:
        settings: the path of the station's TOML file.
        cameras: cameras of your own. Their views come after those of the file's cameras.
        models: detectors by job number, each in place of that job's `model`.

    Attributes:
        settings: the file's tables, with its `folder`, and `output` as an absolute path.
        jobs: adds, edits, releases, rolls back and retires jobs while the line runs.
        cameras: all of them, in the order of a part's views.
        services: those that were added, and after the start those of the file.
        supervisor: start a service's threads with it, and an alarm tells if one dies or hangs.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     station.set_lot("A7", by="Line 1")
        ...     result = station.trigger("SN-1042").result()
        >>> result.verdict, result.tags["lot"]
        ('PASS', 'A7')
    """

    def check(self) -> list[TrialFinding]:
        """Do what `station --check` does, with your own cameras and detectors too.

        Call it on a station that has not been started. It records nothing.

        Returns:
            The findings, each with a `subject`, a `message`, and a `level` of "ok", "warning" or
                "error". The one that says what a job can hold also has the figures, as `rate`.

        Examples:
            >>> findings = bw.Station("station.toml").check()
            >>> any(finding.level == "error" for finding in findings)
            False
        """
        if self._has_started:
            raise InputError("only a Station that has not been started can be checked")
        return check_station(self)

    def services_of_file(self, settings: Settings) -> list[Service]:
        """Make a service for each of `[http]`, `[mqtt]` and the PLC's links that is there."""
        services: list[Service] = []
        links: list[Link] = []
        mqtt = None

        def new_link(protocol: str, table: ModbusTable | OpcUaTable) -> Link:
            link = Link(
                self, protocol, queue_size=table.queue_size, takeover_seconds=table.takeover_seconds
            )
            links.append(link)
            return link

        def poll(protocol: str, table: PolledTable, kind: Callable[[Any], PlcConnection]) -> None:
            links.append(Link(self, protocol, queue_size=table.queue_size, is_server=False))
            services.append(PollingService(self, links[-1], table, partial(kind, table)))

        def plc_section() -> dict[str, Any]:
            return {
                "links": [link.as_json() for link in links],
                "mqtt": None if mqtt is None else mqtt.as_json(),
            }

        if settings.http is not None:
            from boxwright.web.service import WebService

            services.append(WebService(self, settings.http))
        if settings.mqtt is not None:
            require("paho.mqtt.client", "plc")
            from boxwright.plc.mqtt.service import MqttService

            mqtt = MqttService(self, settings.mqtt)
            services.append(mqtt)
        if settings.opcua is not None:
            require("asyncua", "plc")
            from boxwright.plc.opcua.service import OpcUaService

            services.append(OpcUaService(self, new_link("opcua", settings.opcua), settings.opcua))
        if settings.modbus is not None:
            require("pymodbus", "plc")
            from boxwright.plc.modbus.service import ModbusService

            services.append(
                ModbusService(new_link("modbus", settings.modbus), settings.modbus, self.supervisor)
            )
        if settings.s7 is not None:
            require("snap7", "plc")
            from boxwright.plc.polled.s7 import S7Connection

            poll("s7", settings.s7, S7Connection)
        if settings.logix is not None:
            require("pylogix", "plc")
            from boxwright.plc.polled.logix import LogixConnection

            poll("logix", settings.logix, LogixConnection)
        if links or mqtt:
            self.add_section("plc", plc_section)
        return services
