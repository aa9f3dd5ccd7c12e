"""`boxwright grid`, the Grid/Stride Visualizer."""

from typing import Annotated

import typer

from boxwright.analysis.grid import GridAnalysis, analyze_grid
from boxwright.analysis.report import Report
from boxwright.cli import options
from boxwright.cli.output import open_result, progress, say, show_json, show_table
from boxwright.render.dataset_pictures import write_grid_pictures
from boxwright.render.publish import write_report


def grid(
    project: options.Project,
    size_wh: options.Size = None,
    strides: options.Strides = None,
    cfg: options.Cfg = None,
    letterbox: options.Letterbox = None,
    image: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The image to draw. Default: the worst fitting."),
    ] = None,
    output: options.Output = options.DEFAULT_OUTPUT / "grid",
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """The Grid/Stride Visualizer: lay a network's grids over the images, and count lost boxes.

    It advises an input size or tiles, by geometry alone.

    Example: boxwright grid project --size 416x416 --strides 8,16,32
    """
    size, steps = options.parse_size(size_wh), options.parse_strides(strides)
    dataset = options.load(project, names, skip_errors, images, one_based, label_format)
    result = analyze_grid(dataset, size, strides=steps, cfg=cfg, letterbox=letterbox)
    drawn = write_grid_pictures(dataset, result, output / "grids", image)
    named = options.as_arguments(project, names, images, one_based, label_format)
    page = write_report(Report(dataset, grid=result, project=named), output, progress)
    if as_json:
        show_json(result.as_json() | {"image": drawn.image})
    else:
        _show(result)
        if drawn.pictures:
            say(f"Grids over {dataset.name_of(drawn.image)}: {output / 'grids'}")
        say(f"Page: {page}")
    if show:
        open_result(page)


def _show(result: GridAnalysis) -> None:
    figures = result.as_json()
    how = "letterboxed" if result.view.letterbox else "stretched"
    say("{:,} boxes, {} to {}x{}.".format(figures["boxes"], how, *result.view.size_wh))
    rows = [tuple(fit.values()) for fit in figures["strides"]]
    show_table(("Stride", "Boxes under the stride", "Beyond the first in a cell"), rows)
    say(f"Dropped as under a pixel: {figures['dropped_boxes']:,}")
    if result.heads:
        say(f"Sharing head, cell and anchor: {figures['anchor_collisions']:,}")
        say(f"Crowded out, in every head that trains them: {figures['overwritten_boxes']:,}")
        say(f"Trained by no head: {figures['unassigned_boxes']:,}")
    say(result.recommendation.reason)
