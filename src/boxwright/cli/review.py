"""`boxwright review`."""

import sys
import webbrowser
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from boxwright.analysis.false_rejects import FalseRejects, false_reject_rate
from boxwright.analysis.reviewed_project import ReviewedProject, export_reviewed
from boxwright.cli import options
from boxwright.cli.output import complain, progress, say, show_json, show_table
from boxwright.cli.stopping import stop_on_signal
from boxwright.errors import InputError
from boxwright.records.selection import Selection


class ClipKind(StrEnum):
    """What an exported clip is."""

    LOT = "lot"
    DAY = "day"


def review(
    folder: options.Folder,
    images: Annotated[
        Path | None,
        typer.Option(
            "--images", metavar="DIR", help="Where the images are, if apart from the records."
        ),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The page's port. Default: any free.")
    ] = 0,
    words: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A translation of the page: words.toml.")
    ] = None,
    show: options.Show = False,
    rate: Annotated[
        bool, typer.Option("--rate", help="Print the false reject rate, and serve no page.")
    ] = False,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the marked parts as a clip project, and no page."),
    ] = None,
    by: Annotated[
        ClipKind | None,
        typer.Option(help="With --export: group parts into clips by this. Default: lot."),
    ] = None,
    unreviewed: Annotated[
        bool, typer.Option("--unreviewed", help="With --export: also parts without a mark.")
    ] = False,
    names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --export: use these classes' ids.")
    ] = None,
    force: options.Force = False,
    since: options.Since = None,
    until: options.Until = None,
    day: options.Day = None,
    shift: options.Shift = None,
    lot: options.Lot = None,
    job: options.Job = None,
    as_json: options.Json = False,
) -> None:
    """Serve a page on which to mark FAILs and doubtful PASSes good or bad, until Ctrl-C.

    Marks go into marks.jsonl, and no record is changed. They give the line's false reject rate,
    and a project to train on. The line may be running.

    Example: boxwright review line1 --day yesterday --show
    """
    if export is None and (by or unreviewed or names or force):
        raise InputError("--by, --unreviewed, --names and --force go with --export DIR")
    if export is not None and rate:
        raise InputError("give either --rate or --export")
    which: dict[str, Any] = {"since": since, "until": until, "day": day}
    which |= {"shift": shift, "lot": lot, "job": job}
    if export is not None:
        project = export_reviewed(
            folder,
            export,
            by="day" if by is ClipKind.DAY else "lot",
            images=images,
            names=names,
            unreviewed=unreviewed,
            force=force,
            progress=progress,
            **which,
        )
        if as_json:
            show_json(project.as_json())
        else:
            _show_project(project)
    elif rate:
        found = false_reject_rate(folder, **which)
        if as_json:
            show_json(found.as_json())
        else:
            _show_rate(found)
    else:
        _serve(Selection.find(folder, **which), images, port, words, show=show, as_json=as_json)


def _serve(
    selection: Selection,
    images: Path | None,
    port: int,
    words: Path | None,
    *,
    show: bool,
    as_json: bool,
) -> None:
    from boxwright.station.words import Words
    from boxwright.web.service import serving_review

    table = Words.english() if words is None else Words.read(words)
    for mistake in table.mistakes:
        complain(f"Warning: {mistake}")
    with stop_on_signal() as stop, serving_review(selection, images, port, table) as url:
        if as_json:
            show_json({"url": url})
        else:
            if images is None and not (selection.folder / "originals").is_dir():
                say("This folder has no originals. Name what was inspected with --images.", "note")
            say(f"Review at {url} (Ctrl-C ends it). Each mark is saved as it is made.")
        sys.stdout.flush()
        if show:
            webbrowser.open(url)
        while not stop.wait(0.2):
            pass


def _show_rate(found: FalseRejects) -> None:
    if found.rate is not None:
        bounds = f"95% bounds {_percent(found.lower)} to {_percent(found.upper)}"
        say(f"False rejects: {_percent(found.rate)} of good parts ({bounds}).")
    elif found.fails.reviewed or not found.fails.parts:
        say("No part is known to be good, so there is no false reject rate.")
    else:
        say("No FAIL has a mark yet, so the false reject rate is not known.")
    kinds = {"FAIL": found.fails, "Doubtful PASS": found.doubtful, "Other PASS": found.passes}
    rows = [(name, kind.parts, kind.reviewed, kind.good, kind.bad) for name, kind in kinds.items()]
    show_table(("Verdict", "Parts", "Reviewed", "Good", "Bad"), rows)
    for note in found.notes:
        say(note, "note")


def _show_project(project: ReviewedProject) -> None:
    counts = ", ".join(f"{count:,} {source}" for source, count in project.images.items())
    say(f"Wrote {project.images.total():,} image(s) in {len(project.clips):,} clip(s): {counts}.")
    for note in project.notes:
        say(note, "note")
    say(f"{project.path / 'review.json'} says where each label came from.")


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 or not share else f"{100 * share:.2g}%"
