"""The station's OPC UA nodes: commands, signals, the method `Inspect` and the result event.

Plants wire to their ids, such as `ns=2;s=ResultValid`, so only ever add.
"""

import asyncio
import json
from dataclasses import fields
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from asyncua import ua

from boxwright.errors import InputError
from boxwright.inspection.result import PartResult
from boxwright.plc.signals import Commands, Signals, cause_number, joined_label
from boxwright.station.errors import BusyError, NotReadyError

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

NAMESPACE_URI = "urn:boxwright:station"
NAMESPACE = 2

# The method's outputs in their order, which are also the event's fields.
RESULT_FIELDS = {
    "Pass": ua.VariantType.Boolean,
    "Verdict": ua.VariantType.String,
    "Part": ua.VariantType.String,
    "Cause": ua.VariantType.UInt16,
    "RecordId": ua.VariantType.String,
    "Record": ua.VariantType.String,
}

_VARIANT_TYPES = {
    bool: ua.VariantType.Boolean,
    int: ua.VariantType.UInt16,
    str: ua.VariantType.String,
    tuple: ua.VariantType.Int32,
}
_SEVERITIES = {"PASS": 100, "FAIL": 500, "ERROR": 800}


def node_id(name: str) -> Any:
    """Return the id of one of the station's nodes."""
    return ua.NodeId(name, NAMESPACE)


def browse_name(name: str) -> Any:
    """Return the name under which clients find one of the station's nodes."""
    return ua.QualifiedName(name, NAMESPACE)


def variant_type(field: str) -> Any:
    """Return a field's type. Numbers are UInt16, unless they need more."""
    if field in ("part_number", "result_part_number", "failed_bits"):
        return ua.VariantType.UInt32
    return _VARIANT_TYPES[type(_AT_START[field])]


def _variant(field: str, value: Any) -> Any:
    return ua.Variant(list(value) if isinstance(value, tuple) else value, variant_type(field))


_AT_START = vars(Commands()) | vars(Signals())

COMMAND_FIELDS = {node_id(joined_label(field.name)): field.name for field in fields(Commands)}
SIGNAL_IDS = {node_id(joined_label(field.name)) for field in fields(Signals)}


class SignalNodes:
    """Keeps a variable for each command and each signal."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self._values = dict(_AT_START)

    async def add_to(self, station_node: Any) -> None:
        """Make the folders `Commands`, which clients may write, and `Signals`."""
        for kind in (Commands, Signals):
            name = kind.__name__
            folder = await station_node.add_folder(node_id(name), browse_name(name))
            for field in fields(kind):
                name = joined_label(field.name)
                value = _variant(field.name, self._values[field.name])
                node = await folder.add_variable(node_id(name), browse_name(name), value)
                if kind is Commands:
                    await node.set_writable()

    async def update(self, commands: Commands, signals: Signals) -> None:
        """Write what has changed. Result valid rises after the result, and falls after it too."""
        values = vars(commands) | vars(signals)
        for field in sorted(values, key=lambda name: name == "result_valid"):
            if values[field] != self._values[field]:
                self._values[field] = values[field]
                value = ua.DataValue(
                    _variant(field, values[field]),
                    SourceTimestamp=datetime.now(UTC),
                )
                await self._server.write_attribute_value(node_id(joined_label(field)), value)


async def add_inspect_method(station_node: Any, station: "StationCore") -> None:
    """Add `Inspect(Part)`, which triggers the cameras and answers with the part's result."""

    async def inspect(_parent: Any, *arguments: Any) -> Any:
        if not arguments:
            return ua.StatusCode(ua.StatusCodes.BadArgumentsMissing)
        if len(arguments) > 1:
            return ua.StatusCode(ua.StatusCodes.BadTooManyArguments)
        part = arguments[0].Value
        if type(part) not in (str, int) or not str(part).strip():
            return ua.StatusCode(ua.StatusCodes.BadInvalidArgument)
        try:
            future = station.trigger(str(part))
        except NotReadyError:
            return ua.StatusCode(ua.StatusCodes.BadInvalidState)
        except BusyError:
            return ua.StatusCode(ua.StatusCodes.BadResourceUnavailable)
        except InputError:
            return ua.StatusCode(ua.StatusCodes.BadInvalidArgument)
        # A client that leaves must not cancel the part.
        return _variants(await asyncio.shield(asyncio.wrap_future(future)))

    inputs = [_argument("Part", ua.VariantType.String)]
    outputs = [_argument(name, kind) for name, kind in RESULT_FIELDS.items()]
    await station_node.add_method(
        node_id("Inspect"), browse_name("Inspect"), inspect, inputs, outputs
    )


async def add_result_event(server: Any, station_node: Any) -> list[Any]:
    """Add the event's type. Return its generators: clients listen to the station or the server."""
    name = "ResultEventType"
    event_type = await server.nodes.base_event_type.add_object_type(
        node_id(name), browse_name(name)
    )
    for field, kind in RESULT_FIELDS.items():
        await event_type.add_property(
            node_id(f"{name}.{field}"),
            browse_name(field),
            ua.Variant(ua.get_default_value(kind), kind),
        )
    generators = []
    for emitter in (station_node, server.nodes.server):
        generator = await server.get_event_generator(event_type, emitter)
        generator.event.SourceNode = station_node.nodeid
        generator.event.SourceName = "Station"
        generators.append(generator)
    return generators


async def send_result_event(generators: list[Any], result: PartResult) -> None:
    """Tell the clients that have subscribed."""
    values = dict(zip(RESULT_FIELDS, _variants(result), strict=True))
    for generator in generators:
        for field, value in values.items():
            setattr(generator.event, field, value.Value)
        generator.event.Severity = _SEVERITIES[result.verdict]
        await generator.trigger(result.time, f"{result.verdict} {result.part}")


def _variants(result: PartResult) -> list[Any]:
    record = json.dumps(result.as_json())
    values = (result.passed, result.verdict, result.part, cause_number(result), result.id, record)
    kinds = RESULT_FIELDS.values()
    return [ua.Variant(value, kind) for value, kind in zip(values, kinds, strict=True)]


def _argument(name: str, kind: Any) -> Any:
    return ua.Argument(Name=name, DataType=ua.NodeId(kind.value), ValueRank=ua.ValueRank.Scalar)
