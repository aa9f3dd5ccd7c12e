"""`boxwright convert`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from boxwright.analysis.anchors import calculate_anchors
from boxwright.cli import options
from boxwright.cli.output import progress, say, show_json
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.export import Exported, Format, export_dataset
from boxwright.errors import InputError

Source = Annotated[Path, typer.Argument(metavar="SRC", help="The dataset, in any format.")]
Destination = Annotated[Path, typer.Argument(metavar="DST", help="The folder to make.")]
To = Annotated[Format, typer.Option("--to", case_sensitive=False, help="The format to write.")]
FitCfg = Annotated[
    Path | None,
    typer.Option(
        "--cfg", metavar="FILE", help="With --to darknet: add this cfg, fitted to the data."
    ),
]
Copy = Annotated[bool, typer.Option("--copy", help="Copy the images instead of linking them.")]
BoxesOnly = Annotated[
    bool, typer.Option("--boxes-only", help="Write boxes even if there are masks.")
]


def convert(
    source: Source,
    destination: Destination,
    to: To,
    cfg: FitCfg = None,
    boxes_only: BoxesOnly = False,
    copy: Copy = False,
    force: options.Force = False,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
) -> None:
    """Write a dataset in the form that a trainer needs. DST appears whole or not at all.

    Example: boxwright convert project training --to darknet --cfg yolov4-tiny.cfg
    """
    dataset = options.load(source, names, skip_errors, images, one_based)
    exported = write_dataset(dataset, destination, to, cfg, boxes_only, copy, force)
    if as_json:
        show_json(exported.as_json())
    else:
        show_exported(exported)


def write_dataset(
    dataset: Dataset,
    destination: Path,
    to: Format,
    cfg: Path | None,
    boxes_only: bool,
    copy: bool,
    force: bool,
) -> Exported:
    """Export, with a cfg whose anchors are fitted to the training images alone."""
    extra = {}
    if cfg:
        if to != "darknet":
            raise InputError("--cfg goes with --to darknet")
        training = dataset[(dataset.images.split == "train") | (dataset.images.split == "")]
        extra[f"{cfg.stem}.cfg"] = calculate_anchors(training, cfg=cfg).fitted_cfg()
    if boxes_only:
        dataset = replace(dataset, segmentations=None)
    return export_dataset(
        dataset, destination, to, copy=copy, force=force, extra_files=extra, progress=progress
    )


def show_exported(exported: Exported) -> None:
    """What was written, and what could not be."""
    for note in exported.notes:
        say(note, "note")
    say(f"Wrote {exported.images:,} images and {exported.boxes:,} boxes to {exported.path}")
