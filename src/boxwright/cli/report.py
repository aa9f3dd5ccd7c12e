"""`boxwright report`."""

from pathlib import Path

import typer

from boxwright.analysis.report import Report, build_report
from boxwright.cli import options
from boxwright.cli.output import open_result, progress, say, show_json
from boxwright.render.publish import publish_report


def report(
    project: options.Project,
    output: options.Output = options.DEFAULT_OUTPUT / "report",
    size_wh: options.Size = None,
    strides: options.Strides = None,
    cfg: options.Cfg = None,
    letterbox: options.Letterbox = None,
    k: options.AnchorCount = None,
    deep: options.Deep = False,
    names: options.Names = None,
    images: options.ImagesFolder = None,
    one_based: options.OneBased = False,
    label_format: options.FormatRead = None,
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Write one page on a project: problems, findings, boxes, grid, anchors and a gallery.

    index.html opens offline and can be mailed; report.json has the figures. Without --size or
    --cfg the network is taken to be 416x416. Exits with 1 if the project's files have errors.
    For a page on a line's records, there is `summary`.

    Example: boxwright report project --cfg yolov4-tiny.cfg -o out
    """
    size, steps = options.parse_size(size_wh), options.parse_strides(strides)
    dataset = options.load_leniently(project, names, images, one_based, label_format)
    result = build_report(
        dataset,
        size,
        strides=steps,
        cfg=cfg,
        letterbox=letterbox,
        k=k,
        deep=deep,
        project=options.as_arguments(project, names, images, one_based, label_format),
        progress=progress,
    )
    page = publish_report(result, output, progress=progress)
    if as_json:
        show_json(result.as_json())
    else:
        show_findings(result, page)
    if show:
        open_result(page)
    if any(problem.severity == "error" for problem in result.problems):
        raise typer.Exit(1)


def show_findings(result: Report, page: Path) -> None:
    """The report in a few lines."""
    dataset = result.dataset
    clips = set(dataset.images.recording) - {""}
    say(f"{len(dataset):,} images, {len(dataset.class_id):,} boxes, {len(clips):,} clips.")
    for finding in result.findings:
        say(
            f"{finding.title}. {finding.action}",
            {"error": "fix", "warning": "check"}.get(finding.level, "note"),
        )
    say(f"Report: {page}")
