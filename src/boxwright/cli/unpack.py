"""`boxwright unpack`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import options
from boxwright.cli.output import say, show_json
from boxwright.errors import as_typed
from boxwright.inspection.detectors import OTHER_VIEWS
from boxwright.inspection.packing import unpack_job
from boxwright.recipes.job_file import Unpacked


def unpack(
    job: Annotated[Path, typer.Argument(metavar="JOB", help="A file from `boxwright pack`.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")
    ],
    as_json: options.Json = False,
) -> None:
    """Take a job's recipe, models and images out, to look at them or to change the recipe.

    Example: boxwright unpack boards.job -o boards
    """
    loose = unpack_job(job, output)
    if as_json:
        models = {view: str(model.path) for view, model in loose.models.items()}
        moved = list(loose.moved)
        show_json({"version": 1, "recipe": str(loose.recipe), "models": models, "moved": moved})
        return
    if loose.moved:
        paths = ", ".join(loose.moved)
        say(f"The recipe has new paths, and so a new hash, for these images: {paths}", "note")
    say(f"Wrote {loose.recipe}. To pack it again:")
    say(f"  {_pack_command(loose)}")


def _pack_command(loose: Unpacked) -> str:
    words = ["boxwright", "pack", str(loose.recipe)]
    for view, model in loose.models.items():
        words += ["--model", str(model.path) if view == OTHER_VIEWS else f"{view}={model.path}"]
    if shared := loose.models.get(OTHER_VIEWS):
        words += ["--names", str(shared.names)] if shared.names else []
        words += ["--layout", shared.layout] if shared.layout else []
    words += ["-o", "NAME.job"]
    return as_typed(*words)
