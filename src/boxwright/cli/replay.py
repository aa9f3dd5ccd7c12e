"""`boxwright replay`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import model_options, options
from boxwright.cli.output import progress, say, show_json, show_table
from boxwright.inspection.public_recipe import Recipe
from boxwright.inspection.result import VERDICTS
from boxwright.records.replay import Replay, replay_records
from boxwright.render.html import refuse_as_output
from boxwright.render.records_pages import publish_replay
from boxwright.threads import threads_per_item

_CHANGES_SHOWN = 20


def replay(
    folder: options.Folder,
    model: model_options.OptionalModels = None,
    recipe: Annotated[
        Path | None,
        typer.Option("--recipe", metavar="FILE", help="Or a job. Default: each part's own."),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(
            "--images", metavar="DIR", help="Where the images are, if apart from the records."
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    day: options.Day = None,
    shift: options.Shift = None,
    lot: options.Lot = None,
    job: options.Job = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write a page with pictures, and CSV."),
    ] = None,
    weights: model_options.Weights = None,
    names: options.Names = None,
    layout: model_options.Layout = None,
    provider: model_options.Provider = "cpu",
    as_json: options.Json = False,
) -> None:
    """Judge a line's kept images under another recipe or model, and list what would change.

    No record is added or changed. A station keeps only a sample of its PASSes. Exits with 1 if a
    verdict would change.

    Example: boxwright replay line1 --recipe stricter.toml --model defects.onnx --day yesterday
    """
    if output is not None:
        refuse_as_output(output)
    rules = None if recipe is None else Recipe.load(recipe)
    found = replay_records(
        folder,
        model=model_options.open_models(
            model, weights, names, layout, provider, threads_per_item(None), rules
        ),
        recipe=rules,
        images=images,
        since=since,
        until=until,
        day=day,
        shift=shift,
        lot=lot,
        job=job,
        progress=progress,
    )
    page = None if output is None else publish_replay(found, output)
    if as_json:
        show_json(found.as_json())
    else:
        _show(found)
        say(f"Pictures: {page}" if page else "-o DIR writes a page with the changes' pictures.")
    if found.changes:
        raise typer.Exit(1)


def _show(found: Replay) -> None:
    say(
        f"{found.verdicts.total():,} of {found.recorded.total():,} parts were judged again. "
        f"{len(found.changes):,} verdict(s) would change."
    )
    rows = [
        (
            *(before, found.recorded[before], found.replayed(before)),
            *(found.verdicts[before, after] for after in VERDICTS),
        )
        for before in VERDICTS
    ]
    show_table(("On record", "Parts", "Judged again", *(f"Now {v}" for v in VERDICTS)), rows)
    for before, after in found.changes[:_CHANGES_SHOWN]:
        reasons = after.reasons or f"was {before.reasons}"
        say(f"{before.verdict} -> {after.verdict}  {before.part}  {reasons}")
    if len(found.changes) > _CHANGES_SHOWN:
        say(f"... and {len(found.changes) - _CHANGES_SHOWN:,} more; -o and --json have them all.")
    if passing := sum(after.passed for _, after in found.changes):
        say(
            f"{passing:,} rejected part(s) would pass. Any that is bad would be shipped.", "warning"
        )
    for note in found.notes:
        say(note, "note")
