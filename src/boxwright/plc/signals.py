"""The signals between a PLC and the station, whatever protocol carries them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from boxwright.inspection.causes import Cause
from boxwright.inspection.result import PartResult
from boxwright.station.plc_details import NO_VALUE, NO_VALUES

NO_VERDICT = 0
VERDICT_NUMBERS = {"PASS": 1, "FAIL": 2, "ERROR": 3}
MAX_PART_NUMBER = 2**32 - 1
MAX_JOB_NUMBER = 2**16 - 1
MAX_SERIAL_LENGTH = 200


@dataclass(frozen=True)
class Commands:
    """What the PLC has written. The station holds these values when a connection ends."""

    trigger: bool = False
    result_ack: bool = False
    change_job: bool = False
    reset_faults: bool = False
    part_number: int = 0
    job_number: int = 0
    serial: str = ""
    challenge: bool = False


@dataclass(frozen=True)
class Signals:
    """What the station shows at one moment. Without Result valid, there is nothing of a result."""

    ready: bool = False
    trigger_ack: bool = False
    result_valid: bool = False
    passed: bool = False
    failed: bool = False
    error: bool = False
    missed_trigger: bool = False
    queue_full: bool = False
    job_done: bool = False
    job_failed: bool = False
    heartbeat: bool = False
    result_part_number: int = 0
    verdict: int = NO_VERDICT
    current_job: int = 0
    cause: int = 0
    results_waiting: int = 0
    failed_bits: int = 0
    values: tuple[int, ...] = NO_VALUES
    code: str = ""
    challenge_due: bool = False


class Client(NamedTuple):
    """Who reads or writes: a machine's address, and one of its connections or sessions."""

    address: str
    connection: object = None


def label(field: str) -> str:
    """Return a signal's name as the manual and the station's page write it.

    >>> label("result_valid"), label("passed")
    ('Result valid', 'Pass')
    """
    name = {"passed": "pass", "failed": "fail"}.get(field, field)
    return name.replace("_", " ").capitalize()


def joined_label(field: str) -> str:
    """Return a signal's name as an OPC UA node or a PLC's variable has it.

    >>> joined_label("result_valid"), joined_label("passed")
    ('ResultValid', 'Pass')
    """
    return label(field).title().replace(" ", "")


def measured(values: Iterable[int]) -> list[float | None]:
    """Return values in their checks' own units, without those at the end that are none.

    >>> measured([19500, NO_VALUE, -250, NO_VALUE])
    [19.5, None, -0.25]
    """
    in_units = [None if value == NO_VALUE else value / 1000 for value in values]
    while in_units and in_units[-1] is None:
        in_units.pop()
    return in_units


def cause_number(result: PartResult) -> int:
    """Return the number of an ERROR's cause. It is 0 for a PASS or a FAIL."""
    if result.verdict != "ERROR":
        return 0
    by_name = {cause.value: cause for cause in Cause}
    return by_name.get(result.cause or "", Cause.INTERNAL_ERROR).number
