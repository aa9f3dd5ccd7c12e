"""The Modbus TCP server. `modbus_map.py` has the addresses.

pymodbus decodes, checks and encodes requests. The connections are ours, because its server does not
say which client is writing.
"""

import asyncio
import ipaddress
import logging
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import DecodePDU

from boxwright.plc.block_ends import CommandsReader
from boxwright.plc.blocks import BLOCK_BYTES, SIGNALS, BlockWriter
from boxwright.plc.clients import NotInCommandError
from boxwright.plc.link import Link
from boxwright.plc.loop_thread import LoopThread, cannot_listen, host_and_port
from boxwright.plc.modbus import modbus_map
from boxwright.plc.rare_warning import RareWarning
from boxwright.plc.signals import Client
from boxwright.station.service_tables import ModbusTable
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)

# A new connection past this number closes the one that has been silent the longest.
MAX_CONNECTIONS = 32

# Transaction, protocol, the length of the unit and the request, and the unit.
_HEADER = struct.Struct(">HHHB")
_MODBUS_PROTOCOL = 0
_MAX_REQUEST_BYTES = 253

# Many PLCs send 255 or 0 to a device that is not behind a gateway.
_UNITS = (modbus_map.UNIT, 0, 255)

_COIL_FUNCTIONS = (1, 5, 15)
_HOLDING_REGISTER_FUNCTIONS = (3, 6, 16, 23)
_WRITE_AND_READ = 23
_READ_DISCRETE_INPUTS = 2
_READ_INPUT_REGISTERS = 4
_FUNCTIONS = (
    *_COIL_FUNCTIONS,
    *_HOLDING_REGISTER_FUNCTIONS,
    _READ_DISCRETE_INPUTS,
    _READ_INPUT_REGISTERS,
)
_EXCEPTION_FLAG = 0x80
# What an earlier Commands block has left must not go with a part that the coil triggers.
_NOT_IN_THE_MAP = {"serial": "", "challenge": False}


class ModbusBlocks:
    """The two blocks, which all connections share.

    Attributes:
        commands: the block that was last written.
    """

    def __init__(self) -> None:
        self.commands = bytes(BLOCK_BYTES)
        self.signals = BlockWriter(SIGNALS, "big")
        self.ignored = RareWarning(logger)


class ModbusDatastore:
    """The four tables as one client sees them. pymodbus calls the two `async_` methods."""

    def __init__(self, link: Link, client: Client, blocks: ModbusBlocks) -> None:
        self._link = link
        self._client = client
        self._blocks = blocks
        self._reader = CommandsReader(link, client, "big")
        self._decoder = DecodePDU(is_server=True)

    async def answer(self, unit: int, request: bytes) -> bytes:
        """Return the response to a request. Both are a function code with its data."""
        function = request[0]
        if unit not in _UNITS:
            return _exception(function, ExcCodes.GATEWAY_NO_RESPONSE)
        if function not in _FUNCTIONS:
            return _exception(function, ExcCodes.ILLEGAL_FUNCTION)
        try:
            decoded: Any = self._decoder.decode(request)
        except ModbusException:
            return _exception(function, ExcCodes.ILLEGAL_VALUE)
        if function == _WRITE_AND_READ and not _can_read(decoded.read_address, decoded.read_count):
            return _exception(function, ExcCodes.ILLEGAL_ADDRESS)  # Before anything is written.
        response = await decoded.datastore_update(self, unit)
        return bytes([response.function_code]) + self._decoder.encode(response)

    async def async_getValues(
        self, unit: int, function: int, address: int, count: int = 1
    ) -> Sequence[int] | ExcCodes:
        """Read from the table that the function names. All values are of one moment."""
        table: Sequence[int]
        if function == _READ_DISCRETE_INPUTS:
            table = modbus_map.discrete_inputs(self._link.read(self._client))
        elif function == _READ_INPUT_REGISTERS:
            table = modbus_map.input_registers(self._link.read(self._client))
        elif function in _COIL_FUNCTIONS:
            table = modbus_map.coils(self._link.commands)
        elif address >= modbus_map.SIGNALS_ADDRESS:
            address -= modbus_map.SIGNALS_ADDRESS
            signals = self._link.read(self._client)
            table = modbus_map.registers_of(self._blocks.signals.block_of(signals))
        elif address >= modbus_map.COMMANDS_ADDRESS:
            address -= modbus_map.COMMANDS_ADDRESS
            table = modbus_map.registers_of(self._blocks.commands)
        else:
            table = modbus_map.holding_registers(self._link.commands)
        if address + count > len(table):
            return ExcCodes.ILLEGAL_ADDRESS
        return table[address : address + count]

    async def async_setValues(
        self, unit: int, function: int, address: int, values: Sequence[int]
    ) -> ExcCodes | None:
        """Write coils or holding registers, all of them or none."""
        try:
            return self._write(function, address, values)
        except NotInCommandError:
            return ExcCodes.DEVICE_BUSY

    def _write(self, function: int, address: int, values: Sequence[int]) -> ExcCodes | None:
        end = address + len(values)
        if function in _COIL_FUNCTIONS:
            if end > len(modbus_map.COILS):
                return ExcCodes.ILLEGAL_ADDRESS
            fields: dict[str, Any] = dict(zip(modbus_map.COILS[address:end], values, strict=True))
            if fields.get("trigger"):
                fields |= _NOT_IN_THE_MAP
        elif (address, len(values)) == (modbus_map.COMMANDS_ADDRESS, modbus_map.BLOCK_REGISTERS):
            self._write_block(modbus_map.block_in(values))
            return None
        else:
            registers = modbus_map.holding_registers(self._link.commands)
            if end > len(registers):
                return ExcCodes.ILLEGAL_ADDRESS
            registers[address:end] = values
            fields = modbus_map.numbers_in(registers)
        self._link.write(self._client, fields)
        return None

    def _write_block(self, block: bytes) -> None:
        """A cyclic client may send a torn block now and then, so that is no Modbus exception."""
        if not self._reader.take(block):
            self._blocks.ignored.warn(
                f"A Commands block from {self._client.address} was ignored. Its words 0 and 31 "
                "must be equal, and count up at every change"
            )
        self._blocks.commands = block


def _can_read(address: int, count: int) -> bool:
    spans = modbus_map.HOLDING_REGISTERS
    return any(span.start <= address and address + count <= span.stop for span in spans)


def _exception(function: int, code: ExcCodes) -> bytes:
    return bytes([function | _EXCEPTION_FLAG, code])


@dataclass(eq=False)
class _ModbusConnection:
    writer: asyncio.StreamWriter
    heard_at: float
    has_made_request: bool = False


class ModbusService:
    """Serves one handshake over Modbus TCP."""

    def __init__(self, link: Link, table: ModbusTable, supervisor: Supervisor) -> None:
        self._link = link
        self._supervisor = supervisor
        self._table = table
        self._allowed = [ipaddress.ip_network(network) for network in table.allowed_clients]
        self._connections: list[_ModbusConnection] = []
        self._blocks = ModbusBlocks()
        self._refusals = RareWarning(logger)
        self._running = ExitStack()

    def start(self) -> None:
        """Listen, or raise an error that says why not."""
        host, port = self._table.host, self._table.port
        with ExitStack() as undo:
            thread = LoopThread(self._supervisor, "the Modbus server")
            undo.callback(thread.close)
            self._link.start()
            undo.callback(self._link.stop)
            try:
                port = thread.run(self._listen(host, port))
            except OSError as error:
                raise cannot_listen("modbus", host, port, error) from None
            self._running = undo.pop_all()
        self._link.address = host_and_port(host, port)
        logger.info("The PLC can connect over Modbus TCP at %s", self._link.address)

    def stop(self) -> None:
        """Withdraw Ready and the result, and close every connection."""
        self._running.close()

    async def _listen(self, host: str, port: int) -> int:
        """Open the port until the loop ends, and return its number."""
        server = await asyncio.start_server(self._accept, host, port)
        self._listening = asyncio.create_task(server.serve_forever())
        return int(server.sockets[0].getsockname()[1])

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if peer is None or not self._is_allowed(peer[0]):
            writer.transport.abort()
            return
        self._make_room()
        connection = _ModbusConnection(writer, time.monotonic())
        client = Client(peer[0], connection)
        self._connections.append(connection)
        try:
            await self._serve(reader, connection, ModbusDatastore(self._link, client, self._blocks))
        except (asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
            logger.debug("The Modbus connection from %s has ended", client.address)
        finally:
            self._link.close(client)
            self._drop(connection)

    async def _serve(
        self, reader: asyncio.StreamReader, connection: _ModbusConnection, tables: ModbusDatastore
    ) -> None:
        """Answer requests in order. After a broken header, nobody knows where the next starts."""
        while True:
            header = await reader.readexactly(_HEADER.size)
            transaction, protocol, length, unit = _HEADER.unpack(header)
            if protocol != _MODBUS_PROTOCOL or not 1 <= length - 1 <= _MAX_REQUEST_BYTES:
                return
            response = await tables.answer(unit, await reader.readexactly(length - 1))
            connection.heard_at = time.monotonic()
            connection.has_made_request = True
            header = _HEADER.pack(transaction, protocol, len(response) + 1, unit)
            connection.writer.write(header + response)
            await connection.writer.drain()
            await asyncio.sleep(0)  # A client that sends many requests at once takes turns.

    def _is_allowed(self, address: str) -> bool:
        """Without a list the server is on loopback, as `ModbusTable` has checked."""
        client = ipaddress.ip_address(address)
        if not self._allowed or any(client in network for network in self._allowed):
            return True
        self._refusals.warn(f"Modbus refused {address}, which is not in allowed_clients")
        return False

    def _make_room(self) -> None:
        """Those that have never asked for anything go first, and the client in command never."""
        if len(self._connections) < MAX_CONNECTIONS:
            return
        commander = self._link.commander
        kept = None if commander is None else commander.connection
        others = [connection for connection in self._connections if connection is not kept]
        self._drop(min(others, key=lambda other: (other.has_made_request, other.heard_at)))

    def _drop(self, connection: _ModbusConnection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
            connection.writer.transport.abort()
