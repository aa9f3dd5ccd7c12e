"""`PlcConnection`: what the station needs of a library that reads and writes a PLC's memory."""

import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar, Literal, TypeAlias

from boxwright.errors import BoxwrightError
from boxwright.plc.blocks import ByteOrder

BlockName: TypeAlias = Literal["commands", "signals"]


class PlcError(BoxwrightError, ConnectionError):
    """The PLC cannot be used: the `cause`, and its `cure`."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause, self.cure = cause, cure


class PlcConnection(ABC):
    """One connection, which never reconnects. After any error it is cut, and a new one is made.

    A method raises `PlcError` if the PLC says what is wrong, and anything else if it does not.

    Attributes:
        order: the byte order of the PLC's words.
        cure_for_silence: what to check if the PLC does not answer.
        cure_for_stop: how to start the PLC's program.
    """

    order: ClassVar[ByteOrder]
    cure_for_silence: ClassVar[str]
    cure_for_stop: ClassVar[str]

    @abstractmethod
    def open(self) -> None:
        """Connect."""

    @abstractmethod
    def title(self, block: BlockName) -> str:
        """Return a block's name in the PLC."""

    @abstractmethod
    def check_length(self, block: BlockName) -> None:
        """Raise unless the block is there with just 32 words. A longer one is something else."""

    @abstractmethod
    def read(self, block: BlockName) -> bytes:
        """Read a whole block in one request."""

    @abstractmethod
    def write_signals(self, content: bytes) -> None:
        """Write the whole Signals block in one request. Nothing else is ever written."""

    @abstractmethod
    def stopped_mode(self) -> str | None:
        """Return the name of the PLC's mode, if it says that its program does not run."""

    @abstractmethod
    def close(self) -> None:
        """Take leave of the PLC in good order."""

    @abstractmethod
    def _socket(self) -> socket.socket | None:
        """Return the library's socket, if it has one."""

    def wake(self) -> None:
        """Shut the connection down, from any thread, so that no call waits on it any more."""
        if (stuck := self._socket()) is not None:
            with suppress(OSError):
                stuck.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        """End the connection at once, from any thread. A call that spins on it then raises too."""
        self.wake()
        if (stuck := self._socket()) is not None:
            stuck.close()
