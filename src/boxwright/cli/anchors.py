"""`boxwright anchors`, the Anchor Calculator."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.analysis.anchors import AnchorAnalysis, calculate_anchors, check_cfg_destination
from boxwright.analysis.report import Report
from boxwright.cli import options
from boxwright.cli.output import open_result, say, show_json, show_table
from boxwright.darknet.fit_cfg import anchors_line
from boxwright.render.publish import write_report
from boxwright.storage.files import write_file


def anchors(
    project: options.Project,
    size_wh: options.Size = None,
    k: options.AnchorCount = None,
    cfg: options.Cfg = None,
    letterbox: options.Letterbox = None,
    write_cfg: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Save the cfg with the new anchors and the classes set."),
    ] = None,
    force: options.Force = False,
    output: options.OptionalOutput = None,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    skip_errors: options.SkipErrors = False,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """The Anchor Calculator: find the anchors that fit the boxes best, and compare a cfg's.

    Example: boxwright anchors project --cfg yolov4-tiny.cfg --write-cfg fitted.cfg
    """
    size = options.parse_size(size_wh)
    if write_cfg:
        check_cfg_destination(cfg, write_cfg, force)
    dataset = options.load(project, names, skip_errors, images, one_based, label_format)
    result = calculate_anchors(dataset, size, k, cfg=cfg, letterbox=letterbox)
    if write_cfg:
        write_file(write_cfg, result.fitted_cfg())
    page = None
    if output or show:
        page = write_report(
            Report(
                dataset,
                anchors=result,
                project=options.as_arguments(project, names, images, one_based, label_format),
            ),
            output or options.DEFAULT_OUTPUT / "anchors",
        )
    if as_json:
        show_json(result.as_json())
    else:
        _show(result)
        for written in filter(None, (write_cfg, page)):
            say(f"Wrote {written}")
    if page and show:
        open_result(page)


def _show(result: AnchorAnalysis) -> None:
    fits = {"New": result.new}
    if result.present:
        fits["Present"] = result.present
    say("{:,} boxes at {}x{}.".format(len(result.sizes), *result.view.size_wh))
    for name, fit in fits.items():
        say(f"{name + ':':9}{anchors_line(fit.anchors)}")
    rows = [
        ["Mean best IoU", *(fit.mean_iou for fit in fits.values())],
        ["Best possible recall", *(fit.best_possible_recall for fit in fits.values())],
    ]
    rows += [
        [f"IoU of {result.class_names[i]}", *(fit.mean_iou_per_class[i] for fit in fits.values())]
        for i in result.new.mean_iou_per_class
    ]
    show_table(["", *fits], rows)
    say("IoU by k: " + "  ".join(f"{k}: {iou:.3f}" for k, iou in result.mean_iou_by_k.items()))
    say(
        f"\nDarknet:\n{result.darknet_text()}\n\nYOLOv5:\n{result.yolov5_text()}\n\n{result.advice}"
    )
