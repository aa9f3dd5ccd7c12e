"""The list of commands, and the one place where errors become exit codes."""

import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import boxwright
from boxwright.cli.flags import flags_of
from boxwright.cli.output import complain, messages_on_stderr
from boxwright.errors import BoxwrightError

# Each command is the function of its name, in the module of its name.
STAGES = {
    "Start here": {
        "demo": "Try everything on a synthetic project.",
    },
    "Prepare the labelled clips": {
        "check": "Find the problems in labels and images.",
        "report": "Write one page on labelled clips: check, boxes, grid and anchors.",
        "boxes": "Bounding Box Visualizer: draw the labels, and chart their sizes.",
        "grid": "Grid/Stride Visualizer: show which boxes a network's grids lose.",
        "anchors": "Anchor Calculator: find the anchors that fit the boxes.",
        "split": "Make training and validation sets without leaks.",
        "convert": "Write a dataset in a trainer's format.",
    },
    "Run a model": {
        "model": "Say how a model is read, and try it on an image.",
        "detect": "Run a model on images or video. --combine is the Mini-Box Combiner.",
        "track": "Follow and count objects.",
        "export-onnx": "Save a Darknet model as ONNX.",
    },
    "Make a recipe": {
        "evaluate": "Score predictions, and show the mistakes.",
        "compare": "Say whether one model is better than another.",
        "tune": "Choose thresholds, and write a recipe.",
        "teach": "Learn what a fit image is, and add it to a recipe.",
        "calibrate": "Measure in millimetres, from a picture of a chessboard.",
        "qualify": "Find where worse images let bad parts pass.",
        "pack": "Put a recipe and its models into one job file.",
        "unpack": "Take a job's files out again.",
    },
    "Run the line": {
        "inspect": "Record PASS, FAIL or ERROR for every part.",
        "station": "Run a line: cameras in, verdicts out. --check tries its set-up first.",
        "plc-test": "Play the PLC against a running station.",
        "plc-code": "Write the PLC's program, for TIA Portal and Studio 5000.",
        "backup": "Copy a running station into one file.",
        "restore": "Unpack a station's backup into a new folder.",
    },
    "Learn from the records": {
        "summary": "Chart the yield, defects and drift of a shift or lot.",
        "review": "Mark verdicts right or wrong, and export them as labels.",
        "replay": "Show what another recipe or model would change.",
        "verify": "Prove that the records are as they were written.",
    },
}
COMMANDS = {name: summary for commands in STAGES.values() for name, summary in commands.items()}


class _CommandsByStage(TyperGroup):
    """Lists the commands under their stages in `--help`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for stage, commands in STAGES.items():
            with formatter.section(stage):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    """Build the program with these commands. Only their modules are imported."""
    app = typer.Typer(
        cls=_CommandsByStage,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for command in commands:
        name = command.replace("-", "_")
        function = getattr(import_module(f"boxwright.cli.{name}"), name)
        app.command(short_help=COMMANDS[command])(function)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"boxwright {boxwright.__version__}")
        raise typer.Exit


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
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Importing every command would take longer than some of them run.
    name = words[0] if words and words[0] in COMMANDS else None
    with ExitStack() as while_running:
        try:
            program: Any = typer.main.get_command(build_app([name] if name else COMMANDS))
            while_running.enter_context(flags_of(program.commands[name].params if name else ()))
            with messages_on_stderr():
                program(args=words, prog_name="boxwright")
        except Exception as error:
            _report(error)
            # Python's own exit code, 1, would read as "ran and found failing parts".
            sys.exit(2)


def _report(error: Exception) -> None:
    """Print a user's error as one line. Only a fault of ours gets a traceback."""
    if isinstance(error, BoxwrightError):
        complain(f"Error: {error}")
    elif isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        complain(f"Error: {place}{error.strerror or error}")
    else:
        traceback.print_exception(error)
