"""`boxwright check`."""

from collections import Counter
from typing import Annotated, Any

import typer

from boxwright.analysis.report import Report
from boxwright.cli import options
from boxwright.cli.flags import with_flags
from boxwright.cli.output import open_result, progress, say, show_json
from boxwright.datasets.check import check_dataset
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.problems import Problem
from boxwright.datasets.trainers import Trainer
from boxwright.render.publish import write_report

_SHOWN_PER_KIND = 20


def check(
    project: options.Project,
    trainer: Annotated[
        Trainer | None,
        typer.Option(
            "--for", case_sensitive=False, help="Add what this trainer would drop or misread."
        ),
    ] = None,
    deep: options.Deep = False,
    show_all: Annotated[
        bool, typer.Option("--all", help=f"List more than {_SHOWN_PER_KIND} of each kind.")
    ] = False,
    output: options.OptionalOutput = None,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Find every problem in a dataset, each with its file, line and cure.

    Exits with 1 if there are errors; warnings alone exit with 0. This is for labelled clips:
    `station --check` tries a station's set-up, and `verify` a line's records.

    Example: boxwright check project --for darknet --deep
    """
    dataset = options.load_leniently(project, names, images, one_based, label_format)
    problems = check_dataset(dataset, trainer=trainer, deep=deep, ray=ray, progress=progress)
    errors = sum(problem.severity == "error" for problem in problems)
    page = None
    if output or show:
        folder = output or options.DEFAULT_OUTPUT / "check"
        page = write_report(Report(dataset, problems), folder, progress, with_charts=False)
    totals = {"images": len(dataset), "boxes": len(dataset.class_id)}
    if as_json:
        show_json({"format": dataset.format, **totals, "problems": [_as_json(p) for p in problems]})
    else:
        _list(dataset, problems, len(problems) if show_all else _SHOWN_PER_KIND)
        found = (
            f"{errors:,} error(s), {len(problems) - errors:,} warning(s)"
            if problems
            else "no problems"
        )
        say(f"{len(dataset):,} images, {totals['boxes']:,} boxes ({dataset.format}): {found}.")
        if page:
            say(f"Page: {page}")
    if page and show:
        open_result(page)
    if errors:
        raise typer.Exit(1)


def _as_json(problem: Problem) -> dict[str, Any]:
    return problem.as_json() | {"cure": with_flags(problem.cure)}


def _list(dataset: Dataset, problems: list[Problem], per_kind: int) -> None:
    seen: Counter[str] = Counter()
    for problem in problems:
        seen[problem.kind] += 1
        if seen[problem.kind] <= per_kind:
            say(dataset.name_of(str(problem)), problem.severity)
    for kind, count in seen.items():
        if count > per_kind:
            say(f"... and {count - per_kind:,} more of the kind {kind}; --all lists them.")
