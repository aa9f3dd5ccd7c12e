"""Where a played PLC has its two blocks: in a server of its own, or in the station's registers."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, Protocol

from boxwright.errors import BoxwrightError, InputError
from boxwright.extras import require
from boxwright.plc.blocks import BLOCK_BYTES, WORDS, ByteOrder
from boxwright.plc.clients import NotInCommandError
from boxwright.plc.loop_thread import LoopThread, host_and_port
from boxwright.plc.modbus import modbus_map
from boxwright.station.service_tables import LogixTable, PolledTable, S7Table
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)


class NoAnswerError(BoxwrightError, ConnectionError):
    """No station answers at the address.

    Examples:
        >>> with bw.Station("with-plc.toml") as station:
        ...     address = station.status().sections["plc"]["links"][0]["address"]
        >>> bw.play_plc(address, parts=1)  # The station has stopped.
        Traceback (most recent call last):
        boxwright.plc.playing.memories.NoAnswerError: ...
    """


class BlockMemory(Protocol):
    """The two blocks as a PLC's program sees them. Each is read or written in one go."""

    order: ByteOrder

    def read_signals(self) -> bytes: ...

    def write_commands(self, block: bytes) -> None: ...

    def close(self) -> None: ...


class S7Memory:
    """Two data blocks in python-snap7's server."""

    order: ByteOrder = "big"

    def __init__(self, table: S7Table) -> None:
        snap7 = require("snap7", "plc")
        # Unless the program has set up logging, every refused read would go to the terminal.
        logging.getLogger("snap7").addHandler(logging.NullHandler())
        self._commands, self._signals = bytearray(BLOCK_BYTES), bytearray(BLOCK_BYTES)
        self._server = snap7.server.Server(log=False)
        self._server.register_area(snap7.SrvArea.DB, table.commands_db, self._commands)
        self._server.register_area(snap7.SrvArea.DB, table.signals_db, self._signals)
        self._server.host = table.host
        try:
            self._server.start(table.port)
        except snap7.error.S7Error as error:
            raise _cannot_listen("s7", table, error.__context__ or error) from None

    def read_signals(self) -> bytes:
        return bytes(self._signals)

    def write_commands(self, block: bytes) -> None:
        self._commands[:] = block

    def close(self) -> None:
        self._server.stop()


class LogixMemory:
    """Two tags in cm-ethernetip's controller."""

    order: ByteOrder = "little"

    def __init__(self, table: LogixTable) -> None:
        require("ethernetip", "plc")
        from ethernetip.cip.identity_info import IdentityInfo
        from ethernetip.logix.data_types import DINT
        from ethernetip.logix.logix_dispatcher import LogixDispatcher
        from ethernetip.logix.tag_database import TagDatabase
        from ethernetip.protocol.eip_adapter import EipAdapter

        tags, identity = TagDatabase(), IdentityInfo(product_name="boxwright plc-test")
        self._commands = tags.add_tag(table.commands_tag, DINT, element_count=WORDS)
        self._signals = tags.add_tag(table.signals_tag, DINT, element_count=WORDS)
        adapter = EipAdapter(LogixDispatcher(tags, identity), identity)
        with ExitStack() as undo:
            thread = undo.enter_context(closing(LoopThread(Supervisor(), "the played controller")))
            # asyncio would print a traceback for each connection that the close cancels.
            thread.loop.set_exception_handler(lambda _, fault: logger.debug("%s", fault))
            try:
                thread.run(adapter.listen(table.host, table.port))
            except OSError as error:
                raise _cannot_listen("logix", table, error) from None
            # The adapter's own `close` may wait for the station to leave.
            undo.callback(thread.loop.call_soon_threadsafe, adapter._server.close)
            self._running = undo.pop_all()

    def read_signals(self) -> bytes:
        return self._signals.get_data()

    def write_commands(self, block: bytes) -> None:
        self._commands.set_data(block)

    def close(self) -> None:
        self._running.close()


class ModbusMemory:
    """The station's Modbus server, through pymodbus's client."""

    order: ByteOrder = "big"

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self._address = host_and_port(host, port)
        modbus = require("pymodbus.client", "plc")
        self.client = modbus.ModbusTcpClient(host, port=port, timeout=timeout, retries=0)
        if not self.client.connect():
            raise NoAnswerError(
                f"nothing listens at {self._address}. Start the station, and check the host and "
                "port in its [modbus] table"
            )

    def read_signals(self) -> bytes:
        address, count = modbus_map.SIGNALS_ADDRESS, modbus_map.BLOCK_REGISTERS
        answer = self.ask(self.client.read_holding_registers, address, count=count)
        return modbus_map.block_in(answer.registers)

    def write_commands(self, block: bytes) -> None:
        registers = modbus_map.registers_of(block)
        self.ask(self.client.write_registers, modbus_map.COMMANDS_ADDRESS, registers)

    def close(self) -> None:
        self.client.close()

    def ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a method of `client`, and return its answer or raise."""
        from pymodbus.constants import ExcCodes
        from pymodbus.exceptions import ModbusException

        try:
            answer = request(*arguments, device_id=modbus_map.UNIT, **options)
        except (ModbusException, OSError):
            raise NoAnswerError(
                f"{self._address} does not answer. Check that the station runs, that this is its "
                "Modbus port, and that this computer is in its allowed_clients"
            ) from None
        if not answer.isError():
            return answer
        if answer.exception_code == ExcCodes.DEVICE_BUSY:
            raise NotInCommandError(
                f"another client is in command of {self._address}. Disconnect the PLC first"
            )
        raise NoAnswerError(
            f"{self._address} answers with Modbus exception {answer.exception_code}, so it is no "
            "Boxwright station. Check the address"
        )


def _cannot_listen(protocol: str, table: PolledTable, error: BaseException) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(
        f"the played PLC cannot listen on {host_and_port(table.host, table.port)}: {cause}. "
        f'For a trial, give [{protocol}] the host "127.0.0.1" and a free port over 1023'
    )
