"""The station's end of the two blocks: which blocks count, and what is written back.

There is no I/O here, so the simulated plant runs the same code as the carriers.
"""

from boxwright.plc.blocks import (
    COMMANDS,
    SIGNALS,
    WORD_BYTES,
    BlockWriter,
    ByteOrder,
    comes_after,
    sequence_of,
)
from boxwright.plc.handshake import RAISED_UNHEARD
from boxwright.plc.link import Link
from boxwright.plc.signals import Client, Commands

_NOT_COUNTED = "the PLC has restarted, or does not count words 0 and 31 up at every change"
_READ_LATE = "the PLC's answer came too late to tell which part is in view"
_FALL_UNSEEN = "its number came while the last Trigger still seemed high. Keep Trigger low longer"
# A write from an earlier connection may still be on its way. New blocks must count past it.
_SEQUENCE_LEAP = 16


class CommandsReader:
    """Passes the Commands blocks of one connection to the link, except the torn and the stale."""

    def __init__(self, link: Link, client: Client, order: ByteOrder) -> None:
        self._link, self._client, self._order = link, client, order
        self._last: tuple[int, bytes] | None = None
        self._was_behind = False

    def take(self, block: bytes, doubt: str | None = None) -> bool:
        """Return whether the block was taken. With a `doubt`, a new Trigger in it is missed.

        A block that has not counted up is stale. If the next has not either, the PLC has restarted.
        """
        sequence = sequence_of(block, self._order)
        if sequence is None:
            return False
        if self._is_behind(sequence, block):
            if not self._was_behind:
                self._was_behind = True
                return False
            doubt = _NOT_COUNTED
        commands = COMMANDS.unpack(block, self._order)
        if self._has_risen_again(commands, is_doubted=doubt is not None):
            # This part is reported as missed, and the last part's ack must not answer it.
            self._link.write(self._client, {"trigger": False})
            doubt = doubt or _FALL_UNSEEN
        self._link.write(self._client, vars(commands), doubt)
        self._last, self._was_behind = (sequence, block), False
        return True

    def _has_risen_again(self, commands: Commands, *, is_doubted: bool) -> bool:
        """Say whether Trigger has fallen and risen unseen. Only a new part number tells of that.

        But a PLC that has been given its ack may write the next number before it clears Trigger.
        """
        before = self._link.commands
        if not (before.trigger and commands.trigger) or commands.part_number == before.part_number:
            return False
        is_first = self._last is None
        return is_doubted or is_first or not self._link.show([]).trigger_ack

    def _is_behind(self, sequence: int, block: bytes) -> bool:
        if self._last is None:
            return False
        last_sequence, last_block = self._last
        return block != last_block and not comes_after(sequence, last_sequence)


class PolledBlocks:
    """One connection to a PLC that holds both blocks in its own memory.

    Args:
        link: the handshake, which outlasts the connection.
        client: who the PLC is to the link.
        order: the byte order of its words.
        found: the Signals block as it stood in the PLC. The sequence goes on from it.
        late_seconds: a Trigger that may be older than this is missed.
    """

    def __init__(
        self, link: Link, client: Client, order: ByteOrder, found: bytes, late_seconds: float
    ) -> None:
        self._link, self._client, self._late_seconds = link, client, late_seconds
        self._reader = CommandsReader(link, client, order)
        sequence = int.from_bytes(found[:WORD_BYTES], order) + _SEQUENCE_LEAP
        self._writer = BlockWriter(SIGNALS, order, sequence)
        self._has_taken = False
        self._written = b""

    def take(self, block: bytes, unseen_seconds: float) -> bool:
        """Take a Commands block, so long after the last that was taken had been asked for."""
        doubt = None
        if not self._has_taken:
            doubt = RAISED_UNHEARD
        elif unseen_seconds > self._late_seconds:
            doubt = _READ_LATE
        was_taken = self._reader.take(block, doubt)
        self._has_taken |= was_taken
        return was_taken

    def next_signals(self) -> bytes | None:
        """Return the Signals block to write now, or None if the PLC has it already."""
        block = self._writer.block_of(self._link.read(self._client))
        if block == self._written:
            return None
        self._written = block
        return block
