"""The two blocks as data blocks of a Siemens S7, through python-snap7."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snap7.client import Client
from snap7.error import S7ProtocolError
from snap7.s7protocol import S7Protocol

from boxwright.plc.blocks import BLOCK_BYTES
from boxwright.plc.polled.connection import BlockName, PlcConnection, PlcError
from boxwright.station.service_tables import S7Table

# Unless the program has set up logging, the library's warnings would go to the terminal.
logging.getLogger("snap7").addHandler(logging.NullHandler())

_ITEM_HEADER_BYTES, _SUCCESS = 4, 0xFF
# The error in a reply's header with which an S7-1200 or 1500 refuses PUT/GET.
_NOT_PERMITTED = 0x8104
# python-snap7 gives the return code of a read or write only at the end of its message.
_ACCESS_DENIED, _OUT_OF_RANGE, _NO_SUCH_OBJECT = "(0x03)", "(0x05)", "(0x0a)"
# The system status list with the CPU's mode, which is in the low half of this byte.
_MODE_LIST, _MODE_BYTE = 0x0424, 7
_STOP_MODES = range(1, 5)
_LIST_REFUSED = "USERDATA request failed"

_PUT_GET_CURE = (
    "In TIA Portal, open the CPU's Protection & Security, tick \"Permit access with PUT/GET "
    'communication from remote partner", allow at least HMI access, and download the hardware'
)
_BLOCK_CURE = (
    'Make it an Array[0..31] of DInt with "Optimized block access" off, as `boxwright plc-code` '
    "writes it, and download it. Or correct {block}_db in [s7]"
)


class _RefusalReader(S7Protocol):
    """Reads a refused item that states a length and has no data, as CPUs send it.

    python-snap7 calls that truncated, and loses its return code.
    """

    def _parse_data_section(self, data_section: bytes, **options: Any) -> dict[str, Any]:
        if len(data_section) == _ITEM_HEADER_BYTES and data_section[0] != _SUCCESS:
            data_section = data_section[:2] + bytes(2)
        return super()._parse_data_section(data_section, **options)


class S7Connection(PlcConnection):
    """Reads and writes two data blocks with PUT/GET. The library matches replies to requests."""

    order = "big"
    cure_for_silence = (
        "Check the cable, and host, port, rack and slot in [s7]. An S7-1200 or 1500 is in slot 1, "
        "and an S7-300 in slot 2"
    )
    cure_for_stop = "Switch the CPU to RUN"

    def __init__(self, table: S7Table) -> None:
        self._table = table
        self._numbers = {"commands": table.commands_db, "signals": table.signals_db}
        self._client = Client(auto_reconnect=False)
        self._client.protocol = _RefusalReader()
        self._tells_mode = True

    def open(self) -> None:
        table = self._table
        with self._explained("commands"):
            self._client.connect(table.host, table.rack, table.slot, table.port)

    def title(self, block: BlockName) -> str:
        return f"DB{self._numbers[block]}"

    def check_length(self, block: BlockName) -> None:
        self.read(block)
        try:
            self._client.db_read(self._numbers[block], BLOCK_BYTES, 1)
        except S7ProtocolError as error:
            if str(error).endswith(_OUT_OF_RANGE):
                return
            raise
        cause = f"{self.title(block)} is longer than {BLOCK_BYTES} bytes, so it may hold other data"
        raise PlcError(cause, _BLOCK_CURE.format(block=block))

    def read(self, block: BlockName) -> bytes:
        with self._explained(block):
            return bytes(self._client.db_read(self._numbers[block], 0, BLOCK_BYTES))

    def write_signals(self, content: bytes) -> None:
        with self._explained("signals"):
            self._client.db_write(self._numbers["signals"], 0, bytearray(content))

    def stopped_mode(self) -> str | None:
        """The library's own `get_cpu_state` says RUN whatever the CPU answers."""
        if not self._tells_mode:
            return None
        try:
            mode = self._client.read_szl(_MODE_LIST).Data[_MODE_BYTE] & 0x0F
        except S7ProtocolError as error:
            if error.error_code is None and not str(error).startswith(_LIST_REFUSED):
                raise
            self._tells_mode = False
            return None
        return "STOP" if mode in _STOP_MODES else None

    def close(self) -> None:
        self._client.disconnect()

    def _socket(self) -> socket.socket | None:
        connection = self._client.connection
        return None if connection is None else connection.socket

    @contextmanager
    def _explained(self, block: BlockName) -> Iterator[None]:
        """Turn the CPU's refusals into causes and cures."""
        try:
            yield
        except S7ProtocolError as error:
            title, cure = self.title(block), _BLOCK_CURE.format(block=block)
            if error.error_code == _NOT_PERMITTED:
                raise PlcError("PUT/GET is switched off in the PLC", _PUT_GET_CURE) from None
            if str(error).endswith(_ACCESS_DENIED):
                cure = f"Take the block's write protection off. {_PUT_GET_CURE}"
                raise PlcError(f"The PLC denies access to {title}", cure) from None
            if str(error).endswith(_NO_SUCH_OBJECT):
                raise PlcError(f"The PLC has no {title}, or it is optimized", cure) from None
            if str(error).endswith(_OUT_OF_RANGE):
                cause = f"{title} is shorter than {BLOCK_BYTES} bytes, or it is optimized"
                raise PlcError(cause, cure) from None
            raise
