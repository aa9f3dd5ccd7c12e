"""The page for a tuned threshold."""

from boxwright.analysis.tuning.sentences import tuning_sentences
from boxwright.analysis.tuning.tune import Tuning
from boxwright.render.decision_charts import tuning_charts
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
