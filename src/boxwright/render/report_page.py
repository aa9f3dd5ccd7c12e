"""The page for a project: findings, the three utilities and a gallery, in one file."""

from typing import Any

import numpy as np

from boxwright.analysis.findings import Finding
from boxwright.analysis.report import Report
from boxwright.datasets.dataset import Dataset
from boxwright.drawing.pictures import close_up
from boxwright.errors import BoxwrightError
from boxwright.media.images import encode_picture, to_8bit
from boxwright.progress import Progress, silent
from boxwright.render import dataset_charts
from boxwright.render.chart_style import hex_color
from boxwright.render.gallery import (
    MAX_BOXES_PER_IMAGE,
    gallery_data,
    interleaved,
    outline_of,
    varied_images,
)
from boxwright.render.html import MAX_TABLE_ROWS, render_page
from boxwright.threads import map_ahead

_CLOSE_UPS = 4
_IMAGES_PER_FINDING = 24


def report_charts(report: Report) -> dict[str, dict[str, bytes]]:
    """The charts of each section that the report has."""
    return {
        "boxes": dataset_charts.box_charts(report.stats) if report.stats else {},
        "grid": dataset_charts.grid_charts(report.grid) if report.grid else {},
        "anchors": dataset_charts.anchor_charts(report.anchors) if report.anchors else {},
    }


def report_page(
    report: Report,
    charts: dict[str, dict[str, bytes]] | None = None,
    *,
    notice: str = "",
    progress: Progress = silent,
) -> str:
    """HTML that needs no network and no other file, and stays under 15 MB."""
    dataset, grid = report.dataset, report.grid
    examples = [_spread(finding.images, _IMAGES_PER_FINDING) for finding in report.findings]
    wanted = interleaved([interleaved(examples), varied_images(dataset)])
    gallery = gallery_data(dataset, wanted, lambda image: _describe(report, image), progress)
    gallery["strides"] = list(grid.view.strides) if grid else []
    shown = {image["id"] for image in gallery["images"]}
    close_ups = [
        _close_ups(dataset, finding, [image for image in images if image in shown][:_CLOSE_UPS])
        for finding, images in zip(report.findings, examples, strict=True)
    ]
    return render_page(
        "report.html",
        title=dataset.root.name,
        notice=notice,
        report=report,
        dataset=dataset,
        view=grid.view if grid else report.anchors and report.anchors.view,
        totals=report.stats and report.stats.as_json(),
        grid=grid and grid.as_json(),
        charts=report_charts(report) if charts is None else charts,
        close_ups=close_ups,
        gallery=gallery,
        color=hex_color,
        max_rows=MAX_TABLE_ROWS,
    )


def _spread(images: Any, count: int) -> list[int]:
    """Up to `count` of them, in an order whose every start is a fair sample."""
    return np.random.default_rng(0).permutation(images)[:count].tolist()


def _rows_in(dataset: Dataset, finding: Finding, image: int) -> Any:
    start, stop = np.searchsorted(finding.rows, dataset.batch.offsets[image : image + 2])
    return finding.rows[start:stop]


def _describe(report: Report, image: int) -> dict[str, Any]:
    dataset = report.dataset
    start, stop = dataset.batch.offsets[image : image + 2].tolist()
    tags: dict[int, list[str]] = {}
    for number, finding in enumerate(report.findings):
        for row in _rows_in(dataset, finding, image).tolist():
            tags.setdefault(row, []).append(f"finding-{number}")
    rows = list(dict.fromkeys([*tags, *range(start, stop)]))[:MAX_BOXES_PER_IMAGE]
    described: dict[str, Any] = {
        "count": stop - start,
        "boxes": [
            outline_of(dataset.batch.detections, row)
            | {"class": int(dataset.class_id[row])}
            | ({"tags": tags[row]} if row in tags else {})
            for row in rows
        ],
        "tags": [
            f"finding-{n}" for n, found in enumerate(report.findings) if image in found.images
        ],
    }
    if report.grid:
        scale, offset = report.grid.view.placement(dataset.images.size_wh[image])
        described["grid"] = {"scale": scale.tolist(), "offset": offset.tolist()}
    return described


def _close_ups(dataset: Dataset, finding: Finding, images: list[int]) -> list[dict[str, Any]]:
    def picture(image: int) -> dict[str, Any] | None:
        sample, rows = dataset[image], _rows_in(dataset, finding, image)
        whole = np.array([0, 0, *sample.size_wh])
        box = dataset.batch.detections.xyxy[rows[0]] if len(rows) else whole
        try:
            pixels = close_up(to_8bit(sample.read_image()), sample.detections, box)
        except BoxwrightError:
            return None
        return {"image": image, "name": sample.path.name, "jpeg": encode_picture(pixels, 80)[0]}

    return [found for found in map_ahead(picture, images) if found]
