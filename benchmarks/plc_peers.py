"""The PLC's end of each carrier, in software by other authors. Each is a `BlockMemory`."""

import contextlib
import ctypes
import socket
import sys
import time
from pathlib import Path

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from boxwright.plc.modbus.modbus_map import block_in, registers_of

# The wheel of python-snap7 2.1 has the C++ library. It cannot be installed beside version 3, so
# `make` puts it into this folder.
SNAP7_FOLDER = Path(sys.prefix) / "snap7-2"

_LOCAL_PORT, _DB = 1, 5
RUN, STOP = 8, 4


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def snap7_library():
    """Return the library's path, or None if it has not been installed."""
    return next(SNAP7_FOLDER.glob("snap7/lib/*snap7.*"), None)


class Snap7Server:
    """Davide Nardella's S7 server in C++. `sizes` has the bytes of each data block, by number."""

    order = "big"

    def __init__(self, port, sizes=None):
        self._library = ctypes.CDLL(str(snap7_library()))
        self._library.Srv_Create.restype = ctypes.c_void_p
        self._server = ctypes.c_void_p(self._library.Srv_Create())
        sizes = sizes or {1: 128, 2: 128}
        self.blocks = {number: ctypes.create_string_buffer(size) for number, size in sizes.items()}
        for number, block in self.blocks.items():
            self._call("RegisterArea", _DB, number, block, len(block))
        self._call("SetParam", _LOCAL_PORT, ctypes.byref(ctypes.c_uint16(port)))
        self._call("StartTo", b"127.0.0.1")

    def read_signals(self):
        with self._locked(2) as block:
            return block.raw

    def write_commands(self, content):
        with self._locked(1) as block:
            block.raw = content

    def set_mode(self, mode):
        self._call("SetCpuStatus", mode)

    def close(self):
        self._library.Srv_Destroy(ctypes.byref(self._server))

    @contextlib.contextmanager
    def _locked(self, number):
        self._call("LockArea", _DB, number)
        yield self.blocks[number]
        self._call("UnlockArea", _DB, number)

    def _call(self, name, *arguments):
        assert getattr(self._library, f"Srv_{name}")(self._server, *arguments) == 0, name


class CyclicModbusClient:
    """pymodbus's client, used as a PLC would: function 23, and a new connection after any error."""

    order = "big"

    def __init__(self, port, timeout, poll):
        self._poll, self._due = poll, 0.0
        self._client = ModbusTcpClient("127.0.0.1", port=port, timeout=timeout, retries=0)
        self._signals = bytes(128)

    def read_signals(self):
        """Like a PLC, it keeps its last inputs when the station does not answer."""
        return self._signals

    def write_commands(self, content):
        """Make an exchange, if one is due."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._poll
        try:
            answer = self._client.readwrite_registers(
                read_address=200, read_count=64, write_address=100, values=registers_of(content)
            )
        except (ModbusException, OSError):
            self._client.close()
            return
        if not answer.isError():
            self._signals = block_in(answer.registers)

    def close(self):
        self._client.close()
