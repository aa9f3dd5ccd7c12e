"""The page for a project: findings, charts of its boxes, grid and anchors, and a gallery."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from boxwright.analysis.anchors import AnchorAnalysis
from boxwright.analysis.box_stats import BoxStats, ClassStats
from boxwright.analysis.grid import GridAnalysis
from boxwright.analysis.report import Finding, Report
from boxwright.arrays import Array
from boxwright.datasets.dataset import Dataset
from boxwright.drawing.pictures import close_up
from boxwright.errors import BoxwrightError
from boxwright.media.images import encode_picture, to_8bit
from boxwright.progress import Progress, silent
from boxwright.render.chart_style import (
    AMBER,
    BLUE,
    GREEN,
    INK,
    RED,
    add_legend,
    as_png,
    bar_chart,
    hex_color,
    new_chart,
)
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

_MAX_POINTS = 6000
_MAX_BARS = 18
_MAX_LEGEND = 8
_SMALLEST = 0.1  # Keeps a box without size on a logarithmic axis.


def report_charts(report: Report) -> dict[str, dict[str, bytes]]:
    """The charts of each section that the report has."""
    return {
        "boxes": box_charts(report.stats) if report.stats else {},
        "grid": grid_charts(report.grid) if report.grid else {},
        "anchors": anchor_charts(report.anchors) if report.anchors else {},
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
    gallery["opens_with_grid"] = grid is not None and report.stats is None  # The page of `grid`.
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


def box_charts(stats: BoxStats) -> dict[str, bytes]:
    """Counts, width against height, aspect and position."""
    if not len(stats.class_id):
        return {}
    commonest = sorted(stats.classes, key=lambda entry: -entry.boxes)
    title = "Boxes per class"
    if len(commonest) > _MAX_BARS:
        title += f": the {_MAX_BARS} commonest"
    bars = [(entry.name, entry.boxes, hex_color(entry.class_id)) for entry in commonest[:_MAX_BARS]]
    return {
        "counts": bar_chart(title, "boxes", bars),
        "sizes": _sizes(stats, [entry for entry in commonest[:_MAX_LEGEND] if entry.boxes]),
        "aspect": _aspect(stats),
        "position": _position(stats),
    }


def grid_charts(grid: GridAnalysis) -> dict[str, bytes]:
    """Short sides against the strides, and boxes lost at each input size."""
    if not len(grid.boxes.sizes):
        return {}
    return {"short-sides": _short_sides(grid), "lost-by-size": _lost_by_size(grid)}


def anchor_charts(anchors: AnchorAnalysis) -> dict[str, bytes]:
    """Anchors among the boxes, and IoU against k."""
    return {"anchors": _anchors(anchors), "iou-by-k": _iou_by_k(anchors)}


def _sample(count: int) -> Array:
    return np.random.default_rng(0).permutation(count)[:_MAX_POINTS]


def _scatter(axes: Axes, sizes: Array, **style: Any) -> PathCollection:
    return axes.scatter(sizes[:, 0], sizes[:, 1], **style)


def _logarithmic(axes: Axes, values: Array, *, both: bool = False) -> None:
    """Plain numbers on logarithmic axes that hold `values`."""
    low, high = max(values.min(), _SMALLEST) / 1.3, max(values.max(), _SMALLEST) * 1.3
    axes.set(xscale="log", xlim=(low, high))
    if both:
        axes.set(yscale="log", ylim=(low, high))
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 12 else (1, 2, 5) if high / low < 2000 else (1,)
    for axis in (axes.xaxis, axes.yaxis)[: 1 + both]:
        axis.set_major_locator(LogLocator(subs=steps, numticks=12))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _log_histogram(axes: Axes, values: Array, marks: tuple[int, ...]) -> None:
    values = np.maximum(values, _SMALLEST)
    span = np.array([values.min(), values.max(), *marks])
    counts, edges = np.histogram(values, np.geomspace(span.min() / 1.1, span.max() * 1.1, 40))
    axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.85)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    _logarithmic(axes, span)


def _sizes(stats: BoxStats, listed: list[ClassStats]) -> bytes:
    axes = new_chart("Width against height", "width (image pixels)", "height")
    rows = _sample(len(stats.sizes))
    colors = [hex_color(class_id) for class_id in stats.class_id[rows].tolist()]
    _scatter(axes, stats.sizes[rows], s=10, c=colors, alpha=0.55, linewidths=0)
    _logarithmic(axes, stats.sizes, both=True)
    dots = [Line2D([], [], marker="o", ls="", color=hex_color(e.class_id)) for e in listed]
    add_legend(axes, dots, (e.name for e in listed), loc="upper left", bbox_to_anchor=(1, 1))
    return as_png(axes)


def _aspect(stats: BoxStats) -> bytes:
    axes = new_chart("Aspect", "width ÷ height: tall on the left, wide on the right", "boxes")
    width, height = np.maximum(stats.sizes, _SMALLEST).T
    _log_histogram(axes, width / height, (1,))
    return as_png(axes)


def _position(stats: BoxStats) -> bytes:
    axes = new_chart("Where the boxes are", "across the image", "down the image")
    x, y = np.clip(stats.centres, 0, 1).T
    counts = np.histogram2d(y, x, 20, [[0, 1], [0, 1]])[0]
    heat = axes.imshow(counts, cmap="Blues", extent=(0, 1, 1, 0), aspect="auto", vmin=0)
    bar = axes.figure.colorbar(heat, ax=axes, ticks=MaxNLocator(6, integer=True))
    bar.ax.tick_params(labelsize=8.5, length=0)
    bar.ax.set_frame_on(False)
    axes.grid(False)
    return as_png(axes)


def _short_sides(grid: GridAnalysis) -> bytes:
    axes = new_chart("Short sides against the strides", "short side (network pixels)", "boxes")
    _log_histogram(axes, grid.boxes.sizes.min(axis=1), grid.view.strides)
    axes.margins(y=0.12)
    for stride in grid.view.strides:
        color = RED if stride == grid.view.strides[0] else AMBER
        axes.axvline(stride, color=color, linewidth=1.2, linestyle="--")
        place = axes.get_xaxis_transform()
        axes.text(stride, 0.99, f" {stride}", color=color, transform=place, va="top", fontsize=9)
    return as_png(axes)


def _lost_by_size(grid: GridAnalysis) -> bytes:
    axes = new_chart("Boxes lost at each input size", "input width (pixels)", "boxes lost")
    advice = grid.recommendation
    lost = dict(advice.lost_by_size)
    axes.plot([size[0] for size in lost], list(lost.values()), color=BLUE)
    marks = {"now": (grid.view.size_wh, RED)}
    if not advice.tile_wh:
        marks["recommended"] = (advice.size_wh, GREEN)
    dots = [axes.plot(size[0], lost[size], "o", color=color)[0] for size, color in marks.values()]
    add_legend(axes, dots, (f"{name}: {w}x{h}" for name, ((w, h), _) in marks.items()))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    return as_png(axes)


def _anchors(analysis: AnchorAnalysis) -> bytes:
    axes = new_chart("Anchors among the boxes", "width (network pixels)", "height")
    sizes = analysis.sizes[_sample(len(analysis.sizes))]
    _scatter(axes, sizes, s=9, color="#94a3b8", alpha=0.45, linewidths=0)
    shown = {"new": _scatter(axes, analysis.anchors, s=55, color=BLUE, edgecolors="white")}
    points = [sizes, analysis.anchors]
    if analysis.present:
        points.append(analysis.present.anchors)
        shown["present"] = _scatter(axes, points[-1], s=45, color=RED, marker="x")
    _logarithmic(axes, np.vstack(points), both=True)
    add_legend(axes, list(shown.values()), shown, loc="upper left")
    return as_png(axes)


def _iou_by_k(analysis: AnchorAnalysis) -> bytes:
    axes = new_chart("What more anchors would bring", "number of anchors", "mean best IoU")
    curve = analysis.mean_iou_by_k
    axes.plot(list(curve), list(curve.values()), "o-", color=BLUE, markersize=3.5)
    marks = {"new": axes.plot(len(analysis.anchors), analysis.mean_iou, "o", color=INK)[0]}
    if present := analysis.present:
        marks["present"] = axes.plot(len(present.anchors), present.mean_iou, "x", color=RED)[0]
    add_legend(axes, list(marks.values()), marks, loc="lower right")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    return as_png(axes)
