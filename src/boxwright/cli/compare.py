"""`boxwright compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from boxwright.analysis import comparison
from boxwright.analysis.comparison import Comparison, compare_classes, comparison_sentences
from boxwright.cli import options
from boxwright.cli.output import open_result, say, show_json, show_table
from boxwright.render.publish import publish_comparison


def compare(
    truth: options.Truth,
    run_a: Annotated[
        Path, typer.Argument(metavar="RUN_A", help="The predictions of the model in use.")
    ],
    run_b: Annotated[
        Path, typer.Argument(metavar="RUN_B", help="Those of the model that might replace it.")
    ],
    output: options.OptionalOutput = None,
    max_escape: Annotated[
        float, options.share("Of bad parts, may pass.")
    ] = comparison.DEFAULT_MAX_ESCAPE,
    split: options.Split = None,
    by: Annotated[
        Literal["image", "clip"],
        typer.Option(
            case_sensitive=False,
            help="Group images into parts by this. The recipe calls it parts.by.",
        ),
    ] = "image",
    pattern: options.Pattern = None,
    independent_parts: options.IndependentParts = False,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    columns: options.Columns = None,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Say which of two models rejects fewer good parts at equal escapes, if the data can tell.

    Exits with 1 if A is the better, or some predictions match no image.

    Example: boxwright compare training run new-run --split val -o comparison
    """
    labels = options.load(truth, names, skip_errors, images, one_based, label_format)
    a, b = (options.load_found(run, labels, skip_errors, columns) for run in (run_a, run_b))
    result = comparison.compare(
        labels,
        a,
        b,
        split=split,
        max_escape=max_escape,
        by=by,
        pattern=pattern,
        independent_parts=independent_parts,
    )
    page = None
    if output or show:
        folder = output or options.DEFAULT_OUTPUT / "compare"
        page = publish_comparison(result, folder, (str(run_a), str(run_b)))
    if as_json:
        show_json(result.as_json())
    else:
        _show(result)
        if page:
            say(f"Wrote {page}")
    if page and show:
        open_result(page)
    options.exit_if_unmatched(a)
    options.exit_if_unmatched(b)
    if result.winner == "a":
        raise typer.Exit(1)


def _show(result: Comparison) -> None:
    say("\n".join(comparison_sentences(result)))
    rows = [
        (c.name, c.defects, c.ap_a, c.ap_b, c.missed_a, c.missed_b)
        for c in compare_classes(result.a, result.b)
    ]
    show_table(("Class", "Defects", "AP A", "AP B", "Missed A", "Missed B"), rows)
    for warning in result.warnings:
        say(warning, "warning")
