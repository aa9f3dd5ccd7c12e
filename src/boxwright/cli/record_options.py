"""The arguments of the commands that read an output folder's records."""

from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The output folder of a station, or of `inspect`.")
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="From then on: 2026-03-02, '2026-03-02 06:00', or 8h ago."),
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", help="Before then. A date includes that day.")
]
Day = Annotated[
    str | None,
    typer.Option(
        metavar="DATE", help="A date, today or yesterday. With --shift, the one that began then."
    ),
]
Shift = Annotated[str | None, typer.Option(metavar="NAME", help="Only this shift.")]
Lot = Annotated[str | None, typer.Option(metavar="NAME", help="Only this lot.")]
Job = Annotated[str | None, typer.Option(metavar="NUMBER", help="Only this job.")]
