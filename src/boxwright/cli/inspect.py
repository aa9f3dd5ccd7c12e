"""`boxwright inspect`."""

import contextlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TextIO

import typer

from boxwright.cli import model_options, options
from boxwright.cli.output import complain, open_result, progress, say, show_json, show_table
from boxwright.cli.stopping import stop_on_signal
from boxwright.errors import InputError
from boxwright.inspection.detectors import OTHER_VIEWS, Detectors, given_by_view, naming_view
from boxwright.inspection.public_recipe import Recipe
from boxwright.inspection.result import PartResult
from boxwright.inspection.saved import detecting_from_saved
from boxwright.inspector.inspector import Inspector
from boxwright.records.history import Summary
from boxwright.render.records_pages import publish_verdicts
from boxwright.sources.files import Source
from boxwright.threads import threads_per_item


def inspect(
    source: options.Source,
    recipe: Annotated[
        Path, typer.Option("--recipe", metavar="FILE", help="The rules from `tune`, or a job.")
    ],
    model: model_options.OptionalModels = None,
    detections: Annotated[
        list[str] | None,
        typer.Option(metavar="[VIEW=]PATH", help="Saved predictions, in place of a model."),
    ] = None,
    output: options.Output = options.DEFAULT_OUTPUT / "inspect",
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on taking new images until stopped.")
    ] = False,
    idle_exit: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="With --watch: stop after this long without work."
        ),
    ] = None,
    poll: Annotated[
        bool, typer.Option("--poll", help="With --watch: poll, as on a network share.")
    ] = False,
    rejudge: Annotated[
        bool,
        typer.Option(
            "--rejudge", help="With --watch: judge old images again by a new recipe or model."
        ),
    ] = False,
    stream: Annotated[
        bool, typer.Option("--stream", help="Print each record on stdout, as a line of JSON.")
    ] = False,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="NAME=TEXT", help="Goes into every record. Repeatable."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Skip the parts that are already on record.")
    ] = False,
    split: options.Split = None,
    images: options.ImagesFolder = None,
    label_format: options.FormatRead = None,
    weights: model_options.Weights = None,
    names: options.Names = None,
    layout: model_options.Layout = None,
    provider: model_options.Provider = "cpu",
    ray: options.Ray = None,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Give every part a PASS, FAIL or ERROR, and append it to verdicts.jsonl.

    Also writes verdicts.csv, a picture of each failing part, and a summary page. The counts and
    the exit code, 1 if any part did not pass, cover each part's latest record in the folder.
    Thresholds, input size, tiles, combining, NMS and bit depth are set in the recipe.

    Example: boxwright inspect incoming --recipe recipe.toml --model defects.onnx -o line1 --watch
    """
    loaded = Recipe.load(recipe)
    has_model = bool(model) or (loaded.job is not None and not detections)
    if watch and not (has_model and source.is_dir() and not (ray or split or images)):
        raise InputError("--watch needs a folder and --model, and no --ray, --split or --images")
    if not watch and (idle_exit is not None or poll or rejudge):
        raise InputError("--idle-exit, --poll and --rejudge go with --watch")
    frames = None if watch else options.open_source(source, split, images, label_format)
    detector: Detectors
    if has_model and not detections:
        # A watched part has all cores to itself. In a batch, several frames share them.
        threads = 0 if frames is None else threads_per_item(frames.count)
        detector = model_options.open_models(
            model, weights, names, layout, provider, threads, loaded
        )
    elif frames and detections and not model:
        detector = _saved(loaded, frames, detections, names)
    else:
        raise InputError("give either --model or --detections, or a job as --recipe")

    records = sys.stdout if stream else None
    with (
        contextlib.redirect_stdout(sys.stderr),  # A user's function may print.
        Inspector(loaded, detector, output, tags=_parse_tags(tags)) as inspector,
    ):
        if frames is None:
            with stop_on_signal() as stop:
                results = inspector.watch(
                    source, stop=stop, idle_exit=idle_exit, poll=poll, rejudge=rejudge
                )
                all_passed = _announce(results, records, on_stderr=True)
        else:
            results = inspector.inspect_all(frames, resume=resume, ray=ray, progress=progress)
            all_passed = _announce(results, records, on_stderr=False)

    summary, page = publish_verdicts(output, source.resolve().name)
    if stream:  # Then stdout holds nothing but records.
        complain(str(summary))
    elif as_json:
        show_json(summary.as_json())
    else:
        show_summary(summary, page)
    if show:
        open_result(page)
    if not summary.parts and not watch:
        complain("Error: no part was found, so nothing was inspected.")
        raise typer.Exit(1)
    if not all_passed or summary.passed < summary.parts:
        raise typer.Exit(1)


def _saved(recipe: Recipe, frames: Source, texts: list[str], names: Path | None) -> Detectors:
    saved = {}
    for view, path in given_by_view(recipe, model_options.by_view(texts, "--detections")).items():
        with naming_view(view):
            own = recipe.each_view[view]
            saved[view or OTHER_VIEWS] = detecting_from_saved(own, frames, Path(path), names)
    return saved


def _parse_tags(texts: list[str] | None) -> dict[str, str]:
    tags = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name.strip() and equals):
            raise InputError(f"{text!r} is not a tag. Write it as --tag lot=A7")
        tags[name.strip()] = value.strip()
    return tags


def _announce(results: Iterable[PartResult], records: TextIO | None, *, on_stderr: bool) -> bool:
    """Show each result as it comes, and return whether all of them passed."""
    all_passed = True
    for result in results:
        all_passed = all_passed and result.passed
        if records:
            print(json.dumps(result.as_json()), file=records, flush=True)
        if on_stderr:
            complain(f"{result.verdict} {result.part} {result.reasons}")
    return all_passed


def show_summary(summary: Summary, page: Path) -> None:
    """Show the counts, the causes and the latest error."""
    say(str(summary))
    if summary.pareto:
        show_table(("Cause", "Verdict", "Parts"), summary.pareto)
    for note in summary.notes:
        say(note, "note")
    if errors := [result for result in summary.recent if result.error]:
        say(f"{errors[0].part}: {errors[0].error}", "error")
    say(f"Summary: {page}")
