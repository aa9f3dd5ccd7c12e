"""The Modbus map. Plants wire to these addresses, so only ever append.

Addresses count from 0, and a number of 32 bits has its high word first.
"""

import struct
from collections.abc import Sequence
from typing import Any

from boxwright.plc.blocks import BLOCK_BYTES, COMMANDS, SIGNALS
from boxwright.plc.signals import Commands, Signals

UNIT = 1

# The blocks have these bits in the same order, and more after them.
COILS = COMMANDS.bits[:4]
DISCRETE_INPUTS = SIGNALS.bits[:11]
PART_NUMBER_ADDRESS = 0
JOB_NUMBER_ADDRESS = 2
INPUT_REGISTER_COUNT = 7
# The two blocks lie in holding registers, from these addresses.
COMMANDS_ADDRESS = 100
SIGNALS_ADDRESS = 200
BLOCK_REGISTERS = BLOCK_BYTES // 2
HOLDING_REGISTERS = (
    range(JOB_NUMBER_ADDRESS + 1),
    range(COMMANDS_ADDRESS, COMMANDS_ADDRESS + BLOCK_REGISTERS),
    range(SIGNALS_ADDRESS, SIGNALS_ADDRESS + BLOCK_REGISTERS),
)

_WORD = 2**16
_BLOCK = struct.Struct(f">{BLOCK_REGISTERS}H")


def registers_of(block: bytes) -> list[int]:
    """Return the registers that hold a block."""
    return list(_BLOCK.unpack(block))


def block_in(registers: Sequence[int]) -> bytes:
    """Return the block that these registers hold."""
    return _BLOCK.pack(*registers)


def coils(commands: Commands) -> list[bool]:
    """Return every coil."""
    return [getattr(commands, name) for name in COILS]


def holding_registers(commands: Commands) -> list[int]:
    """Return the first holding registers: 0 and 1 are the part number, and 2 is the job number.

    >>> holding_registers(Commands(part_number=65538, job_number=7))
    [1, 2, 7]
    """
    fits = commands.job_number < _WORD  # The block's word can hold a number that no job has.
    return [*divmod(commands.part_number, _WORD), commands.job_number if fits else 0]


def numbers_in(registers: Sequence[int]) -> dict[str, int]:
    """Return the fields of `Commands` that the three holding registers hold."""
    high, low, job_number = registers
    return {"part_number": high * _WORD + low, "job_number": job_number}


def discrete_inputs(signals: Signals) -> list[bool]:
    """Return every discrete input."""
    return [getattr(signals, name) for name in DISCRETE_INPUTS]


def input_registers(signals: Signals) -> list[int]:
    """Return every input register. The last repeats the discrete inputs, so one read gives all."""
    status_word = sum(bit << address for address, bit in enumerate(discrete_inputs(signals)))
    return [
        *divmod(signals.result_part_number, _WORD),
        signals.verdict,
        signals.current_job,
        signals.cause,
        signals.results_waiting,
        status_word,
    ]


def signals_in(registers: Sequence[int]) -> Signals:
    """Return the signals that the input registers hold.

    >>> signals = Signals(ready=True, heartbeat=True, result_part_number=70000, current_job=3)
    >>> signals_in(input_registers(signals)) == signals
    True
    """
    high, low, verdict, current_job, cause, results_waiting, status_word = registers
    bits: dict[str, Any] = {
        name: bool(status_word >> address & 1) for address, name in enumerate(DISCRETE_INPUTS)
    }
    return Signals(
        **bits,
        result_part_number=high * _WORD + low,
        verdict=verdict,
        current_job=current_job,
        cause=cause,
        results_waiting=results_waiting,
    )
