"""The pages for a tuned threshold and for a line's verdicts."""

from pathlib import Path
from typing import Any

from boxwright.analysis.tuning.sentences import tuning_sentences
from boxwright.analysis.tuning.tune import Tuning
from boxwright.errors import BoxwrightError
from boxwright.inspection.verdicts import Record, Summary, reasons
from boxwright.media.images import encode_picture, read_preview
from boxwright.render.decision_charts import pareto_chart, tuning_charts
from boxwright.render.html import MAX_TABLE_ROWS, render_page


def tuning_page(tuning: Tuning, title: str, notice: str = "") -> str:
    """The choice in sentences, charts and tables."""
    figures = tuning.as_json()
    values = {
        "figures": figures,
        "sentences": tuning_sentences(figures),
        "charts": tuning_charts(tuning),
        "max_rows": MAX_TABLE_ROWS,
    }
    return render_page("tuning.html", title=title, notice=notice, **values)


def verdicts_page(summary: Summary, folder: Path, title: str, notice: str = "") -> str:
    """Yield, a Pareto chart, and the latest parts that did not pass, with their pictures."""

    def card(record: Record) -> dict[str, Any]:
        names = [Path(image["picture"]).name for image in record["images"] if image.get("picture")]
        try:
            jpeg = (
                encode_picture(read_preview(folder / "failed" / names[0], 480), 70)[0]
                if names
                else None
            )
        except BoxwrightError:
            jpeg = None
        return record | {"reasons": reasons(record), "jpeg": jpeg}

    return render_page(
        "verdicts.html",
        title=title,
        notice=notice,
        figures=summary.as_json(),
        pareto=pareto_chart(summary.causes.most_common()) if summary.causes else None,
        recent=[card(record) for record in reversed(summary.recent)],
        max_rows=MAX_TABLE_ROWS,
    )
