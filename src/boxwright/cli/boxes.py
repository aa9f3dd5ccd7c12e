"""`boxwright boxes`, the Bounding Box Visualizer."""

from typing import Annotated

import typer

from boxwright.analysis.box_stats import box_statistics
from boxwright.analysis.report import Report
from boxwright.cli import options
from boxwright.cli.output import complain, open_result, progress, say, show_json, show_table
from boxwright.render.dataset_pictures import write_box_pictures
from boxwright.render.publish import write_report


def boxes(
    project: options.Project,
    output: options.Output = options.DEFAULT_OUTPUT / "boxes",
    clips: options.Clips = None,
    classes: options.Classes = None,
    crops: Annotated[bool, typer.Option(help="Also cut out every box, by class.")] = True,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Draw only the first N images.")
    ] = None,
    max_side: Annotated[
        int, typer.Option(min=64, metavar="PIXELS", help="Shrink larger pictures to this.")
    ] = 4096,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """The Bounding Box Visualizer: draw the labels, cut out each box, and chart sizes and places.

    Exits with 1 if an image cannot be decoded.

    Example: boxwright boxes project --class scratch -o out
    """
    dataset = options.load(project, names, skip_errors, images, one_based, label_format).filter(
        clips=clips, classes=classes
    )
    stats = box_statistics(dataset)
    failures = write_box_pictures(
        dataset[:limit], output, with_crops=crops, max_side=max_side, progress=progress
    )
    page = write_report(
        Report(dataset, dataset.problems, stats if dataset else None), output, progress
    )
    for failure in failures:
        complain(f"Error: {failure}")
    if as_json:
        show_json(stats.as_json() | {"errors": failures})
    else:
        say(f"{len(dataset):,} images, {len(dataset.class_id):,} boxes.")
        rows = [(entry.name, entry.boxes, entry.images, entry.clips) for entry in stats.classes]
        show_table(("Class", "Boxes", "Images", "Clips"), rows)
        pictures = "Pictures, crops" if crops else "Pictures"
        say(f"{pictures}, charts and a page: {page}")
    if show:
        open_result(page)
    if failures:
        raise typer.Exit(1)
