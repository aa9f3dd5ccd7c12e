"""The two blocks as tags of an Allen-Bradley Logix controller, through pylogix."""

import socket
import struct
from typing import Any

from pylogix import PLC
from pylogix.lgx_comm import Connection

from boxwright.plc.blocks import WORDS
from boxwright.plc.polled.connection import BlockName, PlcConnection, PlcError
from boxwright.station.service_tables import LogixTable

_DINT = 0xC4
_WORDS = struct.Struct(f"<{WORDS}i")
# Every controller takes a connection of this size, and a block fits into one of its requests.
_CONNECTION_BYTES = 504

# Places in an EtherNet/IP message.
_HEADER_BYTES = 24
_LENGTH, _HEADER_STATUS, _SEQUENCE, _REPLY_DATA = slice(2, 4), slice(8, 12), slice(44, 46), 50

# Get_Attribute_Single for the Identity object's status, of which bits 4 to 7 give the mode.
_ASK_STATUS = bytes.fromhex("0e 03 2001 2401 3005")
_STOPPED_MODES = {5: "a major fault", 7: "Program mode"}

# pylogix's words for the controller's refusals.
_NO_SUCH_TAG = ("Path segment error", "Path destination unknown")
_PAST_THE_END = "Unknown error 255"
_NO_ACCESS = "Privilege violation"

_TAG_CURE = (
    "Make it a controller tag of the type DINT[32], as `boxwright plc-code` writes it, with "
    "External Access Read/Write. Or correct {block}_tag in [logix]"
)


class _UnsoundReplyError(Exception):
    """A reply was cut or was another request's. It is no `OSError`, which pylogix would swallow."""


class _StrictConnection(Connection):  # type: ignore[misc]
    """pylogix's connection without three of its habits.

    It would connect again without saying so, spin for ever on a reply that is cut short, and take
    any reply for the answer to its last request.
    """

    _has_connected = False

    def connect(self, connected: bool = True) -> Any:
        if self._has_connected and not self.SocketConnected:
            raise _UnsoundReplyError("the connection has ended")
        self._has_connected = True
        return super().connect(connected)

    def receive_data(self) -> bytes:
        header = self._receive(_HEADER_BYTES)
        if any(header[_HEADER_STATUS]):
            raise _UnsoundReplyError("the PLC has ended the session")
        return header + self._receive(int.from_bytes(header[_LENGTH], "little"))

    def _get_bytes(self, data: bytes, connected: bool) -> Any:
        status, reply = super()._get_bytes(data, connected)
        if reply is None:
            raise _UnsoundReplyError("the connection has ended")
        if reply[_SEQUENCE] != data[_SEQUENCE]:
            raise _UnsoundReplyError("a reply was to another request")
        return status, reply

    def _receive(self, count: int) -> bytes:
        received = b""
        while len(received) < count:
            try:
                more = self.Socket.recv(count - len(received))
            except OSError as error:
                raise _UnsoundReplyError(str(error)) from None
            if not more:
                raise _UnsoundReplyError("the PLC has closed the connection")
            received += more
        return received


class LogixConnection(PlcConnection):
    """Reads and writes two DINT[32] tags with connected messages."""

    order = "little"
    cure_for_silence = "Check the cable, and host, port and slot in [logix]"
    cure_for_stop = "Clear any fault, and switch the controller to Run"

    def __init__(self, table: LogixTable) -> None:
        self._tags = {"commands": table.commands_tag, "signals": table.signals_tag}
        self._plc = PLC(table.host, table.slot, table.timeout, port=table.port)
        self._plc.conn.Socket.close()
        self._plc.conn.msg_socket.close()
        self._plc.conn = _StrictConnection(self._plc)
        self._plc.conn.msg_socket.close()  # It is for listening.
        self._plc.ConnectionSize = _CONNECTION_BYTES

    def open(self) -> None:
        is_open, reason = self._plc.conn.connect()
        if not is_open:
            raise ConnectionError(str(reason))

    def title(self, block: BlockName) -> str:
        return self._tags[block]

    def check_length(self, block: BlockName) -> None:
        tag, cure = self._tags[block], _TAG_CURE.format(block=block)
        self._check(self._plc.Read(tag), block)
        if self._plc.KnownTags[tag][0] != _DINT:
            raise PlcError(f"{tag} is not of the type DINT", cure)
        self.read(block)
        if self._plc.Read(tag, WORDS + 1).Status == "Success":
            raise PlcError(f"{tag} is longer than {WORDS} DINTs, so it may hold other data", cure)

    def read(self, block: BlockName) -> bytes:
        answer = self._plc.Read(self._tags[block], WORDS)
        self._check(answer, block)
        return _WORDS.pack(*answer.Value)

    def write_signals(self, content: bytes) -> None:
        self._check(self._plc.Write(self._tags["signals"], _WORDS.unpack(content)), "signals")

    def stopped_mode(self) -> str | None:
        """pylogix's own call for this would close the connection, and open another kind."""
        refusal, reply = self._plc.conn.send(_ASK_STATUS)
        return None if refusal else _STOPPED_MODES.get(reply[_REPLY_DATA] >> 4)

    def close(self) -> None:
        self._plc.Close()

    def _socket(self) -> socket.socket | None:
        return self._plc.conn.Socket

    def _check(self, answer: Any, block: BlockName) -> None:
        """pylogix returns its errors."""
        if answer.Status == "Success":
            return
        tag, cure = self._tags[block], _TAG_CURE.format(block=block)
        if answer.Status in _NO_SUCH_TAG:
            raise PlcError(f"The PLC has no tag {tag}", cure)
        if answer.Status == _PAST_THE_END:
            raise PlcError(f"{tag} is shorter than {WORDS} DINTs", cure)
        if answer.Status == _NO_ACCESS:
            raise PlcError(f"The PLC denies access to {tag}", cure)
        raise PlcError(f"The PLC refuses {tag}: {answer.Status}", cure)
