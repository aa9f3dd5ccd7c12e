"""The two blocks: the handshake as 32 words of 32 bits each way, for PLCs that exchange memory.

This is their one definition. The carriers, the played PLC and the PLC's programs are all made from
it. Plants wire to these places, so only ever use the free words.

A block's writer counts its first and last word up together at every change. Numbers have the byte
order of their carrier. Text lies in the order of memory, and is filled up with zeros.

>>> block = COMMANDS.pack(Commands(trigger=True, part_number=42, serial="SN-7"), 5, "big")
>>> block[:12].hex(" ", 4), block[64:70]
('00000005 00000001 0000002a', b'SN-7\\x00\\x00')
>>> sequence_of(block, "big"), COMMANDS.unpack(block, "big").serial
(5, 'SN-7')
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from boxwright.plc.signals import Commands, Signals
from boxwright.station.service_tables import VALUE_COUNT

WORDS = 32
WORD_BYTES = 4
BLOCK_BYTES = WORDS * WORD_BYTES
BITS_WORD = 1
TEXT_WORD = 16
TEXT_BYTES = 48
LAST_WORD = WORDS - 1

ByteOrder: TypeAlias = Literal["big", "little"]
Content = TypeVar("Content", Commands, Signals)

_SEQUENCES = 2**32
_TEXT = slice(TEXT_WORD * WORD_BYTES, TEXT_WORD * WORD_BYTES + TEXT_BYTES)
_UNSIGNED = {"big": struct.Struct(f">{WORDS}I"), "little": struct.Struct(f"<{WORDS}I")}
_SIGNED = {"big": struct.Struct(f">{WORDS}i"), "little": struct.Struct(f"<{WORDS}i")}


@dataclass(frozen=True)
class BlockLayout(Generic[Content]):
    """Where the fields of `Commands` or `Signals` lie in their block.

    Attributes:
        content: that class.
        bits: the fields in `BITS_WORD`, from its lowest bit.
        numbers: the word of each number without a sign.
        text: the field that starts at `TEXT_WORD`.
        values_word: the first word of the field `values`, which have signs.
        length_word: holds the text's length in bytes. A text that is too long is left out, so this
            is all that tells of it.
    """

    content: Callable[..., Content]
    bits: tuple[str, ...]
    numbers: Mapping[str, int]
    text: str
    values_word: int | None = None
    length_word: int | None = None

    def pack(self, content: Content, sequence: int, order: ByteOrder) -> bytes:
        """Return the block that holds this content."""
        fields, words = vars(content), [0] * WORDS
        words[0] = words[LAST_WORD] = sequence % _SEQUENCES
        words[BITS_WORD] = sum(fields[name] << place for place, name in enumerate(self.bits))
        for name, word in self.numbers.items():
            words[word] = fields[name]
        if self.values_word is not None:
            for word, value in enumerate(fields["values"], self.values_word):
                words[word] = value % 2**32
        text = fields[self.text].encode(errors="replace")
        if self.length_word is not None:
            words[self.length_word] = len(text)
        block = bytearray(_UNSIGNED[order].pack(*words))
        if len(text) <= TEXT_BYTES:
            block[_TEXT] = text.ljust(TEXT_BYTES, b"\0")
        return bytes(block)

    def unpack(self, block: bytes, order: ByteOrder) -> Content:
        """Return a block's content. Bytes that are not UTF-8 become unprintable characters."""
        words = _UNSIGNED[order].unpack(block)
        fields: dict[str, Any] = {name: words[word] for name, word in self.numbers.items()}
        for place, name in enumerate(self.bits):
            fields[name] = bool(words[BITS_WORD] >> place & 1)
        if self.values_word is not None:
            fields["values"] = _SIGNED[order].unpack(block)[self.values_word :][:VALUE_COUNT]
        fields[self.text] = block[_TEXT].rstrip(b"\0").decode(errors="surrogateescape")
        return self.content(**fields)


COMMANDS = BlockLayout(
    Commands,
    bits=("trigger", "result_ack", "change_job", "reset_faults", "challenge"),
    numbers={"part_number": 2, "job_number": 3},
    text="serial",
)
SIGNALS = BlockLayout(
    Signals,
    bits=(
        "ready",
        "trigger_ack",
        "result_valid",
        "passed",
        "failed",
        "error",
        "missed_trigger",
        "queue_full",
        "job_done",
        "job_failed",
        "heartbeat",
        "challenge_due",
    ),
    numbers={
        "result_part_number": 2,
        "verdict": 3,
        "current_job": 4,
        "cause": 5,
        "results_waiting": 6,
        "failed_bits": 7,
    },
    values_word=8,
    text="code",
    length_word=28,
)


def sequence_of(block: bytes, order: ByteOrder) -> int | None:
    """Return a block's sequence, or None if it was caught while it was being written."""
    first, last = block[:WORD_BYTES], block[-WORD_BYTES:]
    return int.from_bytes(first, order) if first == last else None


def comes_after(sequence: int, earlier: int) -> bool:
    """Say whether a sequence has counted up from an earlier one. It may have wrapped round.

    >>> comes_after(8, 7), comes_after(7, 7), comes_after(0, 2**32 - 1), comes_after(0, 7)
    (True, False, True, False)
    """
    return 0 < (sequence - earlier) % _SEQUENCES < _SEQUENCES // 2


class BlockWriter(Generic[Content]):
    """Makes the blocks of one direction, and counts their `sequence` up at every change."""

    def __init__(self, layout: BlockLayout[Content], order: ByteOrder, sequence: int = 0) -> None:
        self.sequence = sequence
        self._layout: BlockLayout[Content] = layout
        self._order = order
        self._content: Content | None = None
        self._block = b""

    def block_of(self, content: Content) -> bytes:
        """Return the block for this content."""
        if content != self._content:
            self.sequence = (self.sequence + 1) % _SEQUENCES
            self._content = content
            self._block = self._layout.pack(content, self.sequence, self._order)
        return self._block
