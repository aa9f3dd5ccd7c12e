"""`boxwright plc-code`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import options
from boxwright.cli.output import say, show_json
from boxwright.plc.programs.sources import write_plc_code


def plc_code(
    station: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="The station's file, if it renames the blocks."),
    ] = None,
    output: options.Output = options.DEFAULT_OUTPUT,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Write the PLC's side of the two blocks: SCL for TIA Portal, and an L5X for Studio 5000.

    Neither has run on a PLC. Their logic is tested in a simulated plant.

    Example: boxwright plc-code station.toml -o plc
    """
    files = write_plc_code(output, station, force=force)
    if as_json:
        show_json({"files": [str(file) for file in files], "has_run_on_a_plc": False})
        return
    for file in files:
        say(f"Wrote {file}")
    say("These have not run on a PLC. Test them before you rely on them.")
