"""`boxwright inspect`."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli import model_options, options
from boxwright.cli.output import complain, open_result, progress, say, show_json, show_table
from boxwright.cluster import on_ray
from boxwright.drawing.pictures import labelled_picture
from boxwright.errors import InputError
from boxwright.inspection import verdicts
from boxwright.inspection.inspector import Inspector
from boxwright.inspection.public_recipe import Recipe
from boxwright.inspection.saved import saved_inspector
from boxwright.inspection.verdicts_csv import write_csv
from boxwright.inspection.watch import watch as watch_folder
from boxwright.media.images import encode_picture
from boxwright.render.page_files import write_index
from boxwright.storage.files import PICTURES_MARKER, write_file
from boxwright.storage.journal import Journal

_PICTURE_SIDE = 4096


def inspect(
    source: model_options.Source,
    recipe: Annotated[
        Path, typer.Option("--recipe", metavar="FILE", help="The rules, as `tune` writes them.")
    ],
    model: model_options.OptionalModelFile = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Saved predictions, in place of a model.")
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
    resume: Annotated[
        bool, typer.Option("--resume", help="Skip the parts that are already on record.")
    ] = False,
    split: options.Split = None,
    images: options.ImagesFolder = None,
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
    rules = Recipe.load(recipe)
    if watch and not (model and source.is_dir() and not (ray or split or images)):
        raise InputError("--watch needs a folder and --model, and no --ray, --split or --images")
    if idle_exit is not None and not watch:
        raise InputError("--idle-exit goes with --watch")
    frames = None if watch else model_options.open_source(source, split, images)
    if model and not detections:
        detector = rules.load_model(model, weights, names=names, layout=layout, provider=provider)
        inspector = Inspector.with_model(detector)
    elif frames and detections and not model:
        inspector, doubts = saved_inspector(rules._rules, frames, detections, names)
        for doubt in doubts:
            complain(f"Warning: {doubt}")
    else:
        raise InputError("give either --model or --detections")

    if (resume or watch) and (output / verdicts.FILE_NAME).exists():
        inspector.skip(verdicts.current_verdicts(output / verdicts.FILE_NAME))
    if frames is None:
        with _stop_request(idle_exit) as should_stop:
            record(_announced(watch_folder(source.absolute(), inspector, should_stop)), output)
    else:
        with on_ray(ray) as mapper:
            record(inspector.inspect_source(frames, progress, mapper), output)

    summary, page = publish(output, source.resolve().name)
    figures = summary.as_json()
    if as_json:
        show_json(figures)
    else:
        show_summary(summary, page)
    if show:
        open_result(page)
    if not figures["parts"] and not watch:
        complain("Error: no part was found, so nothing was inspected.")
        raise typer.Exit(1)
    if figures["pass"] < figures["parts"]:
        raise typer.Exit(1)


def record(results: Iterable[verdicts.Inspected], folder: Path) -> None:
    """Each record goes to disk first, and then its pictures."""
    with Journal(folder / verdicts.FILE_NAME, durable=True) as journal:
        write_file(folder / "failed" / PICTURES_MARKER, "")
        for entry, shots in results:
            journal.append(entry)
            for image, shot in zip(entry["images"], shots, strict=True):
                if image["picture"] and shot.image is not None and shot.counted is not None:
                    picture = labelled_picture(shot.image, shot.counted, _PICTURE_SIDE)
                    write_file(folder / image["picture"], encode_picture(picture)[0])


def publish(folder: Path, title: str, notice: str = "") -> tuple[verdicts.Summary, Path]:
    """Write the CSV and the summary page from all records."""
    from boxwright.render.decision_pages import verdicts_page

    summary = verdicts.Summary()
    for entry in verdicts.current_verdicts(folder / verdicts.FILE_NAME):
        summary.add(entry)
    write_csv(folder / "verdicts.csv", verdicts.read_verdicts(folder / verdicts.FILE_NAME))
    return summary, write_index(folder, verdicts_page(summary, folder, title, notice))


def show_summary(summary: verdicts.Summary, page: Path) -> None:
    """The counts, the causes and the latest error."""
    figures = summary.as_json()
    say(
        "{parts:,} parts: {pass:,} PASS, {fail:,} FAIL, {error:,} ERROR.".format(**figures)
        + f" Yield {figures['yield'] or 0:.1%}."
    )
    if summary.causes:
        show_table(("Cause", "Parts"), summary.causes.most_common())
    if errors := [entry for entry in summary.recent if entry["error"]]:
        say(f"{errors[-1]['part']}: {errors[-1]['error']}", "error")
    say(f"Summary: {page}")


def _announced(results: Iterable[verdicts.Inspected]) -> Iterator[verdicts.Inspected]:
    """Each verdict on stderr, once it is on record."""
    for result in results:
        yield result
        complain(
            f"{result.record['verdict']} {result.record['part']} {verdicts.reasons(result.record)}"
        )


@contextmanager
def _stop_request(idle_exit: float | None) -> Iterator[Callable[[bool], bool]]:
    """Ctrl-C and a service manager's TERM let the part in hand finish and the summary follow."""
    asked, busy_at = list[int](), time.monotonic()

    def should_stop(is_idle: bool) -> bool:
        nonlocal busy_at
        busy_at = busy_at if is_idle else time.monotonic()
        return bool(asked) or (
            is_idle and idle_exit is not None and time.monotonic() - busy_at >= idle_exit
        )

    before = {
        number: signal.signal(number, lambda caught, _: asked.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield should_stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
