"""The list of commands, and the one place where errors become exit codes."""

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import boxwright
from boxwright.cli import (
    anchors,
    boxes,
    check,
    convert,
    demo,
    detect,
    evaluate,
    export_onnx,
    grid,
    inspect,
    report,
    split,
    track,
    tune,
)
from boxwright.cli.output import complain, messages_on_stderr
from boxwright.errors import BoxwrightError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_SUMMARIES: dict[Callable[..., None], str] = {
    demo.demo: "Try everything on a synthetic project.",
    check.check: "Find the problems in a dataset.",
    report.report: "Write one page on a dataset.",
    boxes.boxes: "Draw the labels, and chart their sizes.",
    grid.grid: "Show which boxes a network's grids lose.",
    anchors.anchors: "Calculate anchors.",
    split.split: "Make training and validation sets without leaks.",
    convert.convert: "Write a dataset in a trainer's format.",
    detect.detect: "Run a model on images or video.",
    evaluate.evaluate: "Score predictions, and show the mistakes.",
    tune.tune: "Choose thresholds, and write a recipe.",
    inspect.inspect: "Record PASS, FAIL or ERROR for every part.",
    track.track: "Follow and count objects.",
    export_onnx.export_onnx: "Save a Darknet model as ONNX.",
}
for command, summary in _SUMMARIES.items():
    app.command(short_help=summary)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"boxwright {boxwright.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """From labelled clips to pass or fail on the line, with any detector.

    Exit codes: 0 fine; 1 ran and found errors or failing parts; 2 could not run.

    Example: boxwright demo --show
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its code."""
    try:
        with messages_on_stderr():
            app(args=arguments, prog_name="boxwright")
    except BoxwrightError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        complain(
            f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
        )
        sys.exit(2)
    except Exception:
        # A fault of ours. Python's own exit code, 1, would read as "ran and found failing parts".
        traceback.print_exc()
        sys.exit(2)
