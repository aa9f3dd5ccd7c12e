"""The pages about a line's records: those of `inspect`, `summary` and `replay`, with their CSVs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from boxwright.analysis.production.capability import CheckSeries
from boxwright.analysis.production.summary import ProductionSummary
from boxwright.analysis.production.views import DefectMap, Drift
from boxwright.drawing.text import printable
from boxwright.errors import BoxwrightError
from boxwright.inspection.result import PartResult
from boxwright.media.images import encode_picture, read_preview
from boxwright.records.csv_file import update_csv
from boxwright.records.history import History, Summary
from boxwright.records.pictures import FOLDER_NAME, picture_with_defects, views_to_show
from boxwright.records.replay import Replay, VerdictChange
from boxwright.records.tally import Tally
from boxwright.render.group_chart import Point, Scale, group_chart
from boxwright.render.html import MAX_TABLE_ROWS, render_page, write_index
from boxwright.storage.files import as_json_text, write_file
from boxwright.threads import map_ahead

_THUMBNAIL_SIDE = 480
_THUMBNAIL_QUALITY = 70
_MAX_MAPS = 12
_MAX_DRIFTS = 48
_MAX_CHECKS = 100
_REFERENCE_SIDE = 900
_MAX_SHOWN = 60
_PICTURE_SIDE = 640
_MAX_BARS = 12


def publish_verdicts(folder: Path, title: str, notice: str = "") -> tuple[Summary, Path]:
    """Bring the CSV and the page up to date, and return the counts and the page's path."""
    with History(folder) as history:
        summary = history.summary()
        update_csv(history)
    return summary, write_index(folder, _verdicts_page(summary, folder, title, notice))


def _verdicts_page(summary: Summary, folder: Path, title: str, notice: str) -> str:
    """Show the yield, a Pareto chart, and the latest parts that did not pass."""
    thumbnails = map_ahead(lambda result: _thumbnail(result, folder), summary.recent)
    return render_page(
        "verdicts.html",
        title=title,
        notice=" ".join(filter(None, [notice, *summary.notes])),
        tally=summary,
        pareto=_pareto_chart(summary),
        recent=list(zip(summary.recent, thumbnails, strict=True)),
        max_rows=MAX_TABLE_ROWS,
    )


def _thumbnail(result: PartResult, folder: Path) -> bytes | None:
    pictures = [name for view in views_to_show(result) if (name := result.images[view].picture)]
    if not pictures:
        return None
    try:
        preview = read_preview(folder / FOLDER_NAME / Path(pictures[0]).name, _THUMBNAIL_SIDE)
    except BoxwrightError:
        return None
    return encode_picture(preview, _THUMBNAIL_QUALITY)[0]


def publish_summary(summary: ProductionSummary, folder: Path) -> Path:
    """Write `index.html`, `summary.json` and the CSV files, and return the page's path."""
    summary.write_csv(folder)
    write_file(folder / "summary.json", as_json_text(summary.as_json()) + "\n")
    return write_index(folder, summary_page(summary))


def summary_page(summary: ProductionSummary) -> str:
    """Return the HTML of a summary, which needs no other file."""
    labels = [group.label for group in summary.groups]
    views = {(each.job, each.view) for each in summary.maps}
    views |= {(each.job, each.view) for each in summary.drifts}
    charted = [series for series in summary.checks if series.current.limits_text]
    return render_page(
        "summary.html",
        title=summary.selection.folder.resolve().name,
        notice=" ".join(summary.notes),
        summary=summary,
        figures=summary.as_json(),
        p_chart=_p_chart(summary, labels),
        pareto=_pareto_chart(summary.tally),
        checks=[(series, each) for series in summary.checks for each in series.by_limits.values()],
        check_charts=[
            (series, _check_chart(series, summary, labels))
            for series in sorted(charted, key=_interest)[:_MAX_CHECKS]
        ],
        uncharted=max(len(charted) - _MAX_CHECKS, 0),
        maps=[(each, _backdrop(each)) for each in summary.maps[:_MAX_MAPS]],
        drifts=[_drift_chart(d, labels, len(views) > 1) for d in summary.drifts[:_MAX_DRIFTS]],
        max_rows=MAX_TABLE_ROWS,
    )


def _p_chart(summary: ProductionSummary, labels: Sequence[str]) -> bytes:
    points = [
        Point(
            n,
            100 * group.passed / group.parts,
            100 * group.lower,
            100 * group.upper,
            bool(group.signal),
        )
        for n, group in enumerate(summary.groups)
    ]
    each = f"{summary.group_size:,} parts" if summary.group_size else summary.by
    centre = 100 * summary.share_passed
    return group_chart(f"Yield of each {each}", labels, points, (1100, 330), centre)


def _interest(series: CheckSeries) -> tuple[bool, bool]:
    """Measurements come first, and then the counts that have failed."""
    has_failed = any(each.values.failed for each in series.by_limits.values())
    return not series.current.is_measurement, not (has_failed or series.current.is_measurement)


def _check_chart(series: CheckSeries, summary: ProductionSummary, labels: Sequence[str]) -> bytes:
    """Chart each part of a short run, and otherwise each group."""
    points = []
    if series.singles is not None and summary.by == "parts":
        labels = [f"{single.time:%Y-%m-%d %H:%M:%S}" for single in series.singles]
        for number, (_, check) in enumerate(series.singles):
            value = None if isinstance(check.value, str) else check.value
            points.append(Point(number, value, check.min, check.max, not check.passed))
    else:
        for limits, capability in series.by_limits.items():
            for number, values in capability.by_group.items():
                if values.numbers:
                    is_outside, spread = values.failed > values.missing, (values.least, values.most)
                    points.append(Point(number, values.mean, *limits, is_outside, spread))
                if values.missing:
                    points.append(Point(number, None, *limits, True))
        points.sort(key=lambda point: point.group)
    current = series.current
    title = f"{series.name} ({series.unit})" if series.unit else series.name
    if len({(each.job, each.view) for each in summary.checks}) > 1:
        title += f", view {series.view}" + ("" if series.job is None else f" of job {series.job}")
    if current.cpk is not None:
        title = f"{printable(title, 36)}: Cpk {current.cpk:.2f}, Ppk {current.ppk:.2f}"
    scale: Scale = "any" if current.is_measurement else "whole"
    return group_chart(title, labels, points, (540, 230), scale=scale)


def _drift_chart(drift: Drift, labels: Sequence[str], names_view: bool) -> bytes:
    points = []
    for number, spread in sorted(drift.spreads.items()):
        extremes = spread.least, spread.most
        points.append(Point(number, spread.mean, *spread.limits, spread.is_outside, extremes))
    title = f"{drift.measure}: from {drift.first.mean:.1f}% to {drift.last.mean:.1f}%"
    if names_view:
        job = "" if drift.job is None else f"Job {drift.job}, "
        title = f"{job}view {drift.view}, {title}"
    return group_chart(title, labels, points, (540, 230))


def _backdrop(defect_map: DefectMap) -> bytes | None:
    if defect_map.reference is None:
        return None
    return encode_picture(read_preview(defect_map.reference, _REFERENCE_SIDE))[0]


def publish_replay(replay: Replay, folder: Path) -> Path:
    """Write `index.html` and `changes.csv`, and return the page's path."""
    replay.write_csv(folder / "changes.csv")
    page = render_page(
        "replay.html",
        title=replay.kept.folder.resolve().name,
        notice=" ".join(replay.notes),
        figures=replay.as_json(),
        shown=[(change, _pictures(replay, change)) for change in replay.changes[:_MAX_SHOWN]],
    )
    return write_index(folder, page)


def _pictures(replay: Replay, change: VerdictChange) -> list[bytes | None]:
    """Draw the first view that has a fault, before and after. Its original may have gone since."""
    frames = replay.kept.frames_of(change.before)
    if isinstance(frames, str):
        return [None, None]
    with_defects = {defect.image for result in change for defect in result.defects}
    with_defects |= {r.images[check.view].file for r in change for check in r.failed_checks}
    view = next((frame for frame in frames if frame.name in with_defects), frames[0])
    if view.image is None:
        return [None, None]
    return [picture_with_defects(view, result, _PICTURE_SIDE) for result in change]


class _DrawnBar(NamedTuple):
    label: str
    parts: int
    share: float
    running: float


def _pareto_chart(tally: Tally) -> bytes | None:
    """Draw the chart as plain SVG, so that `inspect` need not wait for Matplotlib to load."""
    causes = [(bar.label, bar.parts) for bar in tally.pareto]
    if not causes:
        return None
    if len(causes) > _MAX_BARS:
        others = sum(count for _, count in causes[_MAX_BARS - 1 :])
        causes = [*causes[: _MAX_BARS - 1], ("others", others)]
    total = sum(count for _, count in causes)
    bars, so_far = [], 0
    for label, count in causes:
        so_far += count
        bars.append(_DrawnBar(label, count, count / total, so_far / total))
    return render_page("pareto.svg", bars=bars).encode()
