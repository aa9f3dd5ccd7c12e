"""`write_plc_code`: one program, `logic.st`, in the dialects and the files of two makers.

Every word and bit in it comes from `blocks.py`.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from boxwright.errors import InputError
from boxwright.plc import blocks
from boxwright.plc.signals import joined_label
from boxwright.station.plc_details import NO_VALUE
from boxwright.station.service_tables import VALUE_COUNT, LogixTable, S7Table
from boxwright.station.settings import Settings
from boxwright.storage.files import StrPath, refuse_to_replace, write_file


class PlcVariable(NamedTuple):
    """A variable of the program. With a `length`, it is an array."""

    name: str
    kind: str
    comment: str = ""
    length: int = 0


def _plain(kind: str, names: str) -> list[PlcVariable]:
    return [PlcVariable(name, kind) for name in names.split()]


_INPUTS = [
    PlcVariable("PartAtCamera", "BOOL", "True for as long as the part is in view"),
    PlcVariable("Serial", "STRING", "The part's serial number, if it has one"),
    PlcVariable("IsChallengePart", "BOOL", "The part is the next challenge part that is due"),
    PlcVariable("WantedJob", "DINT", "The job that must be loaded for parts to be fed"),
    PlcVariable("ResetRequest", "BOOL", "Resets the station's faults, and JobFault"),
]
_OUTPUTS = [
    PlcVariable("Online", "BOOL", "The station's heartbeat is changing"),
    PlcVariable("MayFeed", "BOOL", "A part that comes now will be triggered"),
    PlcVariable("WantsChallenge", "BOOL", "Only challenge parts are taken now"),
    PlcVariable("FireCameras", "BOOL", "True for one scan: pulse the line of wired cameras"),
    PlcVariable("JobFault", "BOOL", "WantedJob failed to load"),
    PlcVariable("SerialTooLong", "BOOL", "Serial does not fit, so no part is triggered"),
    PlcVariable("PartId", "DINT", "Store it with the part in view. It is 0 without one"),
    PlcVariable("NewResult", "BOOL", "True for one scan: the outputs below are new"),
    PlcVariable("ResultId", "DINT", "The PartId of the part that they are for"),
    PlcVariable("ResultIsGood", "BOOL", "Only this lets that part through"),
    PlcVariable("ResultVerdict", "DINT", "For display: 1 PASS, 2 FAIL, 3 ERROR"),
    PlcVariable("ResultCause", "DINT", "The cause of an ERROR"),
    PlcVariable("ResultFailedBits", "DINT", "A bit for each class and check that failed"),
    PlcVariable("ResultValues", "DINT", f"In thousandths, or {NO_VALUE} for none", VALUE_COUNT),
    PlcVariable("ResultCode", "STRING", "The code that was read"),
    PlcVariable("CodeTooLong", "BOOL", "That code does not fit, so ResultCode is empty"),
]
_RETAINED = _plain("DINT", "PartNumber OwnSequence")
_INNER = [
    *_plain("BOOL", " ".join(map(joined_label, (*blocks.COMMANDS.bits, *blocks.SIGNALS.bits)))),
    *_plain("BOOL", "HasStarted HasBlock IsNewer HasBeaten IsLate LastPartAtCamera HasChanged"),
    *_plain("BOOL", "IsIdle IsInView"),
    *_plain("DINT", "JobNumber CurrentJob ResultPartNumber LastDoubtful TextLength Place"),
    *(PlcVariable(name, "DINT", "", blocks.WORDS) for name in ("Inbox", "Taken", "Outbox", "Sent")),
    PlcVariable("Letters", "BYTE", "", blocks.TEXT_BYTES),
    *_plain("TIMER", "Silence NoAck"),
]
_NAMES = "|".join(each.name for each in (*_INPUTS, *_OUTPUTS, *_RETAINED, *_INNER))
_COMMENT_OR_VARIABLE = re.compile(rf"//.*|\b({_NAMES})\b")


def plc_sources(s7: S7Table, logix: LogixTable) -> dict[str, str]:
    """Return the text of each file, by its name."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("boxwright.plc", "programs"),
        autoescape=jinja2.select_autoescape(["l5x"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["named"] = joined_label

    def render(template: str, **more: Any) -> str:
        variables = {"inputs": _INPUTS, "outputs": _OUTPUTS, "retained": _RETAINED, "inner": _INNER}
        known = {
            "blocks": blocks,
            "value_count": VALUE_COUNT,
            "s7": s7,
            "logix": logix,
            **variables,
        }
        return environment.get_template(template).render(**known, **more)

    scl = _COMMENT_OR_VARIABLE.sub(_as_local_in_scl, render("logic.st", is_scl=True))
    structured_text = render("logic.st", is_scl=False)
    structured_text = structured_text.replace(":= TRUE;", ":= 1;").replace(":= FALSE;", ":= 0;")
    return {
        "Boxwright.scl": render("tia_portal.scl", logic=scl),
        "Boxwright.L5X": render("studio_5000.l5x", logic=structured_text),
        "Boxwright.st": structured_text,
    }


def write_plc_code(
    output: StrPath, station: StrPath | None = None, *, force: bool = False
) -> list[Path]:
    """Write the PLC's side of the two blocks, to import. **It has not run on a PLC.**

    `Boxwright.scl` is an external source for TIA Portal. `Boxwright.L5X` is a program with its tags
    for Studio 5000, and `Boxwright.st` is that program's routine alone.

    Args:
        output: the folder to write into.
        station: a station's file, whose `[s7]` and `[logix]` name the blocks. Without one, they
            have their usual names.
        force: replace files that exist.

    Returns:
        The files that were written.

    Examples:
        >>> [path.name for path in bw.write_plc_code("plc")]
        ['Boxwright.scl', 'Boxwright.L5X', 'Boxwright.st']
    """
    s7, logix = S7Table(), LogixTable()
    if station is not None:
        settings = Settings.read(station)
        s7, logix = settings.s7 or s7, settings.logix or logix
    for tag in (logix.commands_tag, logix.signals_tag):
        if "." in tag or re.fullmatch(_NAMES, tag, re.IGNORECASE):
            raise InputError(
                f"the program cannot make a controller tag called {tag}. Give [logix] a plain "
                'name that the program does not use itself, such as "BoxwrightCommands"'
            )
    sources = {Path(output) / name: text for name, text in plc_sources(s7, logix).items()}
    for path in sources:
        refuse_to_replace(path, force)
    for path, text in sources.items():
        write_file(path, text.replace("\n", "\r\n").encode())
    return list(sources)


def _as_local_in_scl(found: re.Match[str]) -> str:
    return found[0] if found[1] is None else f"#{found[1]}"
