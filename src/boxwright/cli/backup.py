"""`boxwright backup`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from boxwright.background import lower_priority
from boxwright.backup.backing_up import back_up_station
from boxwright.cli import options
from boxwright.cli.output import progress, say, show_json
from boxwright.cli.stopping import unwind_on_signal
from boxwright.storage.files import MB


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The station's settings.")] = Path(
        "station.toml"
    ),
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="The zip file, or a folder. Default: this one."
        ),
    ] = None,
    images: Annotated[bool, typer.Option(help="Copy the kept images too.")] = True,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Copy a station into one file: its settings, jobs, versions, models, records and images.

    The station may be running. Tokens, passwords and private keys are never copied.

    Example: boxwright backup station.toml -o backups/
    """
    lower_priority()  # The station is another process, so only the system can prefer it.
    with unwind_on_signal():
        made = back_up_station(file, output, images=images, force=force, progress=progress)
    if as_json:
        show_json(made.as_json())
    else:
        say(f"Wrote {made.path}, {made.size / MB:,.1f} MB.")
        show_remarks(made.needs, made.notes)


def show_remarks(needs: Sequence[str], notes: Sequence[str]) -> None:
    """Print what a backup does not hold."""
    for note in notes:
        say(f"{note.rstrip('.')}.", "note")
    if needs:
        say("The backup does not hold these, which the station needs:")
    for need in needs:
        say(f"- {need}")
