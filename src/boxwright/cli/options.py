"""Arguments that several commands share, so that each is spelt and explained once."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from boxwright.cli.output import complain, progress
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats.reading import LabelFormat
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.errors import InputError, as_typed
from boxwright.sources import files as frames

DEFAULT_OUTPUT = Path("boxwright-out")

Project = Annotated[
    Path,
    typer.Argument(
        metavar="PROJECT",
        help="The dataset: clips, YOLO, COCO, VOC, CVAT, LabelMe, DOTA, CSV, mask images, "
        "or folders of good and bad parts.",
    ),
]
Truth = Annotated[
    Path, typer.Argument(metavar="TRUTH", help="The labelled dataset, in any format.")
]
Predictions = Annotated[
    Path,
    typer.Argument(
        metavar="PREDICTIONS",
        help="The output of `detect`, COCO or Darknet results, or six-column labels.",
    ),
]
Names = Annotated[
    Path | None,
    typer.Option("--names", metavar="FILE", help="Class names, one per line, in place of its own."),
]
ImagesFolder = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="Where the images are, if apart from the labels."),
]
OneBased = Annotated[bool, typer.Option("--one-based", help="For VOC: pixels count from 1.")]
FormatRead = Annotated[
    LabelFormat | None,
    typer.Option("--format", case_sensitive=False, help="Which labels to read, if in doubt."),
]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="NAMES",
        help="The fields of predictions in text files: 'class confidence x1 y1 x2 y2 pixels'.",
    ),
]
Ray = Annotated[
    str | None, typer.Option("--ray", metavar="local|ADDRESS", help="Spread the work over Ray.")
]
Deep = Annotated[bool, typer.Option("--deep", help="Decode every image: cut files, duplicates.")]
Pattern = Annotated[
    str | None,
    typer.Option(
        "--pattern",
        metavar="REGEX",
        help=r"Images belong together if its first group finds the same in their names: '^(\d+)_'.",
    ),
]
Split = Annotated[
    str | None, typer.Option("--split", metavar="NAME", help="Only this split, such as val.")
]
IndependentParts = Annotated[
    bool,
    typer.Option("--independent-parts", help="A clip's parts are no more alike than any others."),
]
SkipErrors = Annotated[
    bool, typer.Option("--skip-errors", help="Go on without the labels that cannot be read.")
]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")]
OptionalOutput = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="Write a page and charts here.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
Show = Annotated[bool, typer.Option("--show", help="Open the result in the browser.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
Size = Annotated[
    str | None, typer.Option("--size", metavar="WxH", help="The network's input, such as 416x416.")
]
Cfg = Annotated[
    Path | None,
    typer.Option("--cfg", metavar="FILE", help="A Darknet .cfg: size, strides, anchors."),
]
Strides = Annotated[
    str | None, typer.Option("--strides", metavar="8,16,32", help="The strides, without a cfg.")
]
Letterbox = Annotated[
    bool | None,
    typer.Option(
        "--letterbox/--stretch",
        help="Whether images keep their shape in the input. Default: as the cfg says, or stretch.",
    ),
]
AnchorCount = Annotated[
    int | None, typer.Option("-k", metavar="N", help="Number of anchors. Default: the cfg's, or 6.")
]
Clips = Annotated[
    list[str] | None, typer.Option("--clip", metavar="NAME", help="Only this clip. Repeatable.")
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME", help="Only this class, by name or id. Repeatable."),
]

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

Source = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="An image, a folder, a dataset or a video.")
]


def parse_size(text: str | None) -> tuple[int, int] | None:
    """`416x256`, or `416` for a square."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×*,]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise InputError(f"{text!r} is not a size. Write width x height, such as 416x416")
    return int(match[1]), int(match[2] or match[1])


def share(help: str) -> Any:
    """Declare an option that takes a share, as `0.01` or as `1%`."""
    return typer.Option(metavar="SHARE", help=help, parser=_parse_share)


def _parse_share(text: str | float) -> float:
    typed = str(text).strip()
    try:
        return float(typed[:-1]) / 100 if typed.endswith("%") else float(typed)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a share. Write it as 0.01 or 1%") from None


def parse_strides(text: str | None) -> list[int] | None:
    """`8,16,32`."""
    if text is None:
        return None
    parts = re.split(r"[\s,;]+", text.strip(" ,"))
    if not all(re.fullmatch(r"\d{1,5}", part) for part in parts):
        raise InputError(f"{text!r} is not a list of strides. Write them as 8,16,32")
    return [int(part) for part in parts]


def load_leniently(
    project: Path,
    names: Path | None,
    images: Path | None,
    one_based: bool,
    label_format: LabelFormat | None = None,
) -> Dataset:
    """What is sound of the dataset, for commands that go on to list its problems."""
    _refuse_a_line(project)
    return load_dataset(
        project,
        strict=False,
        names=names,
        images=images,
        one_based=one_based,
        format=label_format,
        progress=progress,
    )


def _refuse_a_line(project: Path) -> None:
    """`check` and `report` are easily taken for their like on the line's side."""
    path = as_typed(project)
    if project.suffix.lower() == ".toml":
        raise InputError(
            f"{project} is not labelled clips. A station is tried with `boxwright station {path} "
            "--check`, and a recipe with `boxwright qualify`"
        )
    if all((project / name).is_file() for name in ("verdicts.jsonl", "chain.json")):
        raise InputError(
            f"{project} holds a line's records, not labelled clips. `boxwright summary {path}` "
            f"charts them, and `boxwright verify {path}` shows whether they are whole"
        )


def as_arguments(
    project: Path,
    names: Path | None,
    images: Path | None,
    one_based: bool,
    label_format: LabelFormat | None,
) -> list[str]:
    """Spell how this dataset was named, for advice that runs another command on it."""
    flags = {"--names": names, "--images": images, "--format": label_format}
    given = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
    return [str(project), *given, *(["--one-based"] if one_based else [])]


def load(
    project: Path,
    names: Path | None,
    skip_errors: bool,
    images: Path | None,
    one_based: bool,
    label_format: LabelFormat | None = None,
) -> Dataset:
    """The dataset, with a word on stderr if it has problems."""
    dataset = load_leniently(project, names, images, one_based, label_format)
    errors = [problem for problem in dataset.problems if problem.severity == "error"]
    if errors and not skip_errors:
        raise InputError(
            f"{errors[0]}\n`boxwright check` lists all {len(errors):,} error(s); "
            "--skip-errors goes on without what is unsound."
        )
    if dataset.problems:
        complain(
            f"Note: {len(errors):,} error(s) and {len(dataset.problems) - len(errors):,} "
            f"warning(s) in {project}. The first: {dataset.problems[0]}"
        )
    return dataset


def load_found(
    path: Path, truth: Dataset, skip_errors: bool, columns: str | None = None
) -> Dataset:
    """Predictions on the truth's images. Those that match no image are for the caller to report."""
    found = load_predictions(path, truth, strict=False, columns=columns, progress=progress)
    errors = [problem for problem in found.problems if problem.severity == "error"]
    unsound = [problem for problem in errors if problem.kind != "unknown-image"]
    if unsound and not skip_errors:
        raise InputError(f"{unsound[0]}\n--skip-errors goes on without what is unsound.")
    if errors and not len(found.class_id):
        raise InputError(f"{errors[0]}\nNo prediction is left.")
    if unsound:
        complain(f"Note: {len(unsound):,} error(s) in {path}. The first: {unsound[0]}")
    return found


def exit_if_unmatched(found: Dataset) -> None:
    """Exit with 1 if some predictions were for images that the truth lacks."""
    if any(problem.kind == "unknown-image" for problem in found.problems):
        raise typer.Exit(1)


def open_source(
    path: Path,
    split: str | None = None,
    images: Path | None = None,
    label_format: LabelFormat | None = None,
) -> frames.Source:
    """The source, with a word on stderr about what is in it and will not be looked at."""
    source = frames.Source(path, split, images, label_format)
    if source.skipped:
        complain(
            f"Note: {len(source.skipped):,} export(s) are not looked at, "
            f"such as {source.skipped[0]}"
        )
    return source
