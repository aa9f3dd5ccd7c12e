"""`boxwright summary`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.analysis.production.p_chart import Grouping
from boxwright.analysis.production.summary import ProductionSummary, summarize_records
from boxwright.cli import options
from boxwright.cli.output import open_result, progress, say, show_json, show_table
from boxwright.render.html import refuse_as_output
from boxwright.render.records_pages import publish_summary

_SIGNALS_SHOWN = 5


def summary(
    folder: options.Folder,
    since: options.Since = None,
    until: options.Until = None,
    day: options.Day = None,
    shift: options.Shift = None,
    lot: options.Lot = None,
    job: options.Job = None,
    by: Annotated[
        Grouping,
        typer.Option(
            case_sensitive=False, help="Group parts by this, for one point of the charts each."
        ),
    ] = "parts",
    output: options.Output = options.DEFAULT_OUTPUT / "summary",
    as_json: options.Json = False,
    show: options.Show = False,
) -> None:
    """Write a page and CSV files on a period, shift, lot or job. The line may be running.

    They hold the yield on a p-chart, a Pareto chart, each check with its Cpk, a map of where
    defects lie, the drift of the image measures, and the models and recipes in use.

    Example: boxwright summary line1 --day yesterday --shift night --show
    """
    refuse_as_output(output)
    found = summarize_records(
        folder,
        since=since,
        until=until,
        day=day,
        shift=shift,
        lot=lot,
        job=job,
        by=by,
        progress=progress,
    )
    page = publish_summary(found, output)
    if as_json:
        show_json(found.as_json())
    else:
        _show(found, page)
    if show:
        open_result(page)


def _index(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def _show(found: ProductionSummary, page: Path) -> None:
    say(str(found.tally))
    say("From {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M}.".format(*found.period))
    if found.pareto:
        show_table(("Cause", "Verdict", "Parts"), found.pareto)
    measured = [
        (
            series.name,
            f"{each.limits_text} {series.unit}",
            _index(each.cpk),
            _index(each.ppk),
            each.remark,
        )
        for series in found.checks
        for each in series.by_limits.values()
        if each.is_measurement
    ]
    if measured:
        show_table(("Check", "Limits", "Cpk", "Ppk", "Remarks"), measured)
    for group in found.signals[:_SIGNALS_SHOWN]:
        limits = f"{group.lower:.1%} to {group.upper:.1%}"
        say(f"{group.label}: a yield of {group.yield_text} is outside {limits}.", "warning")
    if len(found.signals) > _SIGNALS_SHOWN:
        say(f"... and {len(found.signals) - _SIGNALS_SHOWN:,} more groups outside their limits.")
    for note in found.notes:
        say(note, "note")
    say(f"Summary: {page}")
