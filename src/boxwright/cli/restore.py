"""`boxwright restore`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.backup.backing_up import RestoredStation, restore_station
from boxwright.cli import options
from boxwright.cli.backup import show_remarks
from boxwright.cli.output import progress, say, show_json
from boxwright.cli.stopping import unwind_on_signal
from boxwright.errors import as_typed


def restore(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="The backup's zip file.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    as_json: options.Json = False,
) -> None:
    """Unpack a station's backup into a new folder, and verify its records.

    It replaces nothing. Exits with 1 if the station is restored and its records are not whole.

    Example: boxwright restore line1-backup.zip line1
    """
    with unwind_on_signal():
        restored = restore_station(backup, folder, progress=progress)
    if as_json:
        show_json(restored.as_json())
    else:
        _show(restored)
    if not restored:
        raise typer.Exit(1)


def _show(restored: RestoredStation) -> None:
    say(f"Restored the station as it was at {restored.time:%Y-%m-%d %H:%M}.")
    found = restored.verification
    if found is not None and found.problems:
        say(f"Its records had {found.problem_count:,} problem(s) when they were copied.", "error")
        say(f"The first: {found.problems[0]}")
    elif found:
        say(f"The chain of {found.chained:,} record(s) is whole. Head: {found.head}")
    show_remarks(restored.needs, restored.notes)
    say("It names the same cameras, PLC and broker as the original, so run only one on the line.")
    say(f"Try it with: {as_typed('boxwright', 'station', restored.settings, '--check')}")
