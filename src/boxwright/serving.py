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

    Notes:
        A frame is a part's only if it began after the part's trigger, and within `trigger_window`.
        If the file states no window, it is 0.25 s, and a camera with a software trigger may take up
        to 1 s. Such a slow frame is an ERROR if the next trigger comes before it, or within 0.25 s
        after it, or if the camera has been over 0.25 s quicker before. A first frame has no earlier
        one to be compared with, so state the window if parts come under a second apart. Triggers
        within 0.05 s of each other count as a program's burst, and do not fail each other's frames.

        The result of a triggered file waits 0.25 s, in case a second file follows. A camera that
        owes a file keeps the station out of step, even through a restart. With a software trigger
        that ends when the file comes, or at a reset of the faults. With a hardware trigger only the
        reset ends it.

        The yield's alarms are a control chart with beta-binomial limits. A steady line crosses a
        limit in under 1 of 10,000 checks on each side. The usual yield outlasts a change of the
        recipe or the model. It is learnt anew only if you reset a yield alarm after such a change.

        The job, the lot and the output's mount point are remembered in `station.state.json` beside
        the file, or in the user's cache if that folder is read-only. If the output's volume is not
        mounted, nothing is written to the disk beneath. A PASS that reaches the disk after its
        deadline is withdrawn by a second record, an ERROR whose tag `withdraws` has the id of the
        PASS.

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

        Notes:
            Each job is rehearsed for about five seconds, by the station's own code and on the
            output's disk. It is timed on what the cameras see. If they give no frame, or the view
            would be an ERROR, it is timed on a reference part or a kept part. With none of these
            there is no rate.

            The rate is nine tenths of what was measured. A job that tracks parts gets frames a
            second instead. A worst time over the deadline is an error, and over half of the
            deadline a warning.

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
