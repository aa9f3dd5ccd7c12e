"""`boxwright boxes`, the Bounding Box Visualizer."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.analysis.box_stats import box_statistics
from boxwright.analysis.report import Report
from boxwright.cli import options
from boxwright.cli.output import complain, open_result, progress, say, show_json, show_table
from boxwright.datasets.dataset import Dataset
from boxwright.drawing.pictures import crop, labelled_picture
from boxwright.errors import BoxwrightError
from boxwright.media.images import encode_picture, to_8bit
from boxwright.render.page_files import write_report
from boxwright.storage.files import new_pictures_folder, safe_name, write_file
from boxwright.threads import map_ahead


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
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Draw the labels on the images, cut out each box, and chart counts, sizes and positions.

    Exits with 1 if an image cannot be decoded.

    Example: boxwright boxes project --class scratch -o out
    """
    dataset = options.load(project, names, skip_errors, images, one_based).filter(
        clips=clips, classes=classes
    )
    stats = box_statistics(dataset)
    failures = _write_pictures(dataset[:limit], output, crops, max_side)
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
        say(f"Pictures, {'crops, ' * crops}charts and a page: {page}")
    if show:
        open_result(page)
    if failures:
        raise typer.Exit(1)


def _write_pictures(dataset: Dataset, output: Path, crops: bool, max_side: int) -> list[str]:
    """Returns what went wrong with each image that could not be drawn."""
    names = dataset.images.unique_names()
    with (
        new_pictures_folder(output / "pictures") as pictures,
        new_pictures_folder(output / "crops") as cut_outs,
    ):

        def write(image: int) -> str | None:
            sample = dataset[image]
            try:
                pixels = to_8bit(sample.read_image())
            except BoxwrightError as error:
                return str(error)
            content, suffix = encode_picture(labelled_picture(pixels, sample.detections, max_side))
            write_file(pictures / f"{names[image]}{suffix}", content)
            for number, (box, _, class_id, _) in enumerate(sample.detections if crops else (), 1):
                content, suffix = encode_picture(crop(pixels, box), 95)
                folder = cut_outs / f"{class_id}_{safe_name(dataset.class_names[class_id])}"
                name = f"{safe_name(names[image])}_{image}_{number}{suffix}"
                write_file(folder / name, content)
            return None

        results = progress(map_ahead(write, range(len(dataset))), "Drawing", len(dataset))
        return [failure for failure in results if failure]
