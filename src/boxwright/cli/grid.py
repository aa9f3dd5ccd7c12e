"""`boxwright grid`, the Grid/Stride Visualizer."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from boxwright.analysis.grid import GridAnalysis, analyze_grid
from boxwright.analysis.report import Report
from boxwright.cli import options
from boxwright.cli.output import open_result, progress, say, show_json, show_table
from boxwright.datasets.dataset import Dataset
from boxwright.errors import InputError
from boxwright.media.images import encode_picture
from boxwright.render.grid_picture import grid_picture
from boxwright.render.page_files import write_report
from boxwright.storage.files import new_pictures_folder, write_file


def grid(
    project: options.Project,
    size: options.Size = None,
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
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Lay a network's grids over the images, count the boxes it loses, and advise an input size.

    Example: boxwright grid project --size 416x416 --strides 8,16,32
    """
    size_wh, steps = options.parse_size(size), options.parse_strides(strides)
    dataset = options.load(project, names, skip_errors, images, one_based)
    result = analyze_grid(dataset, size_wh, strides=steps, cfg=cfg, letterbox=letterbox)
    if not len(dataset):
        raise InputError(f"{project} has no image that can be read")
    sample = dataset[_hardest(dataset, result) if image is None else _named(dataset, image)]
    drawn = image is not None or sample.path.exists()  # COCO labels often come without images.
    with new_pictures_folder(output / "grids") as folder:
        if drawn:
            pixels = sample.read_image()
            for stride in result.view.strides:
                content, suffix = encode_picture(
                    grid_picture(pixels, sample.detections, result.view, stride)
                )
                write_file(folder / f"stride-{stride}{suffix}", content)
    page = write_report(Report(dataset, grid=result), output, progress)
    if as_json:
        show_json(result.as_json() | {"image": str(sample.path)})
    else:
        _show(result)
        if drawn:
            say(f"Grids over {dataset.name_of(str(sample.path))}: {output / 'grids'}")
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
        say(f"Trained by no head: {figures['unassigned_boxes']:,}")
    say(result.recommendation.reason)


def _hardest(dataset: Dataset, result: GridAnalysis) -> int:
    """The image with the most troubled boxes; of equals, the one with the most boxes."""
    finest = result.strides[0]
    troubled = np.bincount(result.boxes.image, finest.under_stride | finest.collides, len(dataset))
    return int(np.lexsort((-dataset.batch.counts, -troubled))[0])


def _named(dataset: Dataset, name: str) -> int:
    ending = "/" + Path(name).as_posix().lstrip("/")
    found = [
        number
        for number, path in enumerate(map(Path, dataset.images.path))
        if path.as_posix().endswith(ending) or path.stem == name
    ]
    if len(found) == 1:
        return found[0]
    example = dataset.name_of(dataset.images.path[found[0] if found else 0])
    raise InputError(f"{len(found)} images are named {name!r}. Give a path such as {example}")
