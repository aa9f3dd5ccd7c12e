"""The played PLC's end of each kind of link, and the addresses that choose one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from boxwright.errors import BoxwrightError, InputError
from boxwright.plc.blocks import COMMANDS, SIGNALS, BlockWriter, sequence_of
from boxwright.plc.modbus import modbus_map
from boxwright.plc.playing.memories import (
    BlockMemory,
    LogixMemory,
    ModbusMemory,
    NoAnswerError,
    S7Memory,
)
from boxwright.plc.signals import Commands, Signals
from boxwright.station.service_tables import LogixTable, ModbusTable, S7Table
from boxwright.station.settings import Settings

_SECONDS_BETWEEN_READS = 0.0005
_TABLES: dict[str, type[ModbusTable | S7Table | LogixTable]] = {
    "": ModbusTable,
    "tcp": ModbusTable,
    "modbus": ModbusTable,
    "modbus-blocks": ModbusTable,
    "s7": S7Table,
    "logix": LogixTable,
}


class SignalTimeoutError(BoxwrightError, TimeoutError):
    """The station answers, but a signal has not come in time."""


class PlcEnd(ABC):
    """Reads the signals and writes the commands. It waits `timeout` seconds for a signal."""

    def __init__(self, memory: BlockMemory, timeout: float) -> None:
        self._memory, self._timeout = memory, timeout

    @abstractmethod
    def find_station(self) -> None:
        """Raise `NoAnswerError` unless a station is there. Nothing is written before this."""

    @abstractmethod
    def read(self) -> Signals:
        """Return all of the station's signals, of one moment."""

    @abstractmethod
    def write(self, **fields: Any) -> None:
        """Set fields of `Commands`, in this order or else all at once."""

    def close(self) -> None:
        """End the connection."""
        self._memory.close()

    def wait_for(self, name: str, has_come: Callable[[Signals], bool]) -> Signals:
        """Read until `has_come` is true of the signals. `name` says what did not come, if not."""
        deadline = time.monotonic() + self._timeout
        while not has_come(signals := self.read()):
            if time.monotonic() > deadline:
                raise SignalTimeoutError(f"{name} did not come within {self._timeout:g} s")
            time.sleep(_SECONDS_BETWEEN_READS)
        return signals


class MapEnd(PlcEnd):
    """Uses the coils and registers of the Modbus map."""

    _memory: ModbusMemory

    def find_station(self) -> None:
        self.read()

    def read(self) -> Signals:
        modbus, count = self._memory, modbus_map.INPUT_REGISTER_COUNT
        answer = modbus.ask(modbus.client.read_input_registers, 0, count=count)
        return modbus_map.signals_in(answer.registers)

    def write(self, **fields: Any) -> None:
        ask, client = self._memory.ask, self._memory.client
        for name, value in fields.items():
            if name == "part_number":
                words = modbus_map.holding_registers(Commands(part_number=value))[:2]
                ask(client.write_registers, modbus_map.PART_NUMBER_ADDRESS, words)
            elif name == "job_number":
                ask(client.write_register, modbus_map.JOB_NUMBER_ADDRESS, value)
            else:
                ask(client.write_coil, modbus_map.COILS.index(name), value)


class BlocksEnd(PlcEnd):
    """Uses the two blocks, wherever they lie."""

    def __init__(self, memory: BlockMemory, timeout: float) -> None:
        super().__init__(memory, timeout)
        self._writer = BlockWriter(COMMANDS, memory.order)
        self._commands, self._signals = Commands(), Signals()

    def find_station(self) -> None:
        try:
            self.wait_for("The station", lambda _: any(self._memory.read_signals()))
        except SignalTimeoutError:
            raise NoAnswerError(
                f"no station has written its signals within {self._timeout:g} s. Start it, and "
                "check that its file has this host and port, and these blocks"
            ) from None

    def read(self) -> Signals:
        block = self._memory.read_signals()
        if sequence_of(block, self._memory.order) is not None:
            self._signals = SIGNALS.unpack(block, self._memory.order)
        return self._signals

    def write(self, **fields: Any) -> None:
        self._commands = replace(self._commands, **fields)
        self._memory.write_commands(self._writer.block_of(self._commands))


def open_end(address: str, timeout: float) -> PlcEnd:
    """Connect to the station or listen for it, as `play_plc`'s address says."""
    is_file = address.strip().lower().endswith(".toml")
    table, has_blocks = _link_in_file(Path(address)) if is_file else _link_at(address)
    if isinstance(table, S7Table):
        return BlocksEnd(S7Memory(table), timeout)
    if isinstance(table, LogixTable):
        return BlocksEnd(LogixMemory(table), timeout)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(table.host, table.host)
    return (BlocksEnd if has_blocks else MapEnd)(ModbusMemory(host, table.port, timeout), timeout)


def _link_in_file(path: Path) -> tuple[ModbusTable | S7Table | LogixTable, bool]:
    settings = Settings.read(path)
    table = settings.s7 or settings.logix or settings.modbus
    if table is None:
        raise InputError(f"{path} has no [s7], [logix] or [modbus]. Add one")
    return table, True


def _link_at(address: str) -> tuple[ModbusTable | S7Table | LogixTable, bool]:
    text = address.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        host = None
    if not host or port == 0 or " " in host:
        raise InputError(f"{address!r} is not an address. Write it as 127.0.0.1:5020")
    if parts.scheme not in _TABLES:
        raise InputError(
            f"{address!r} is not an address that can be played. "
            "Begin it with modbus://, modbus-blocks://, s7:// or logix://"
        )
    usual = _TABLES[parts.scheme]()
    table = usual.model_copy(update={"host": host, "port": port or usual.port})
    return table, parts.scheme not in ("", "tcp", "modbus")
