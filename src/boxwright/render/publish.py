"""The files that `report`, `evaluate`, `tune`, `compare` and `qualify` leave for a person to open.

Pages are imported where they are used, because Matplotlib takes longer to import than most
commands take to run. A `notice` is a sentence for the top of the page.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from boxwright.analysis.comparison.result import Comparison
from boxwright.analysis.evaluation.evaluate import Evaluation
from boxwright.analysis.report import Report
from boxwright.analysis.tuning.result import Tuning
from boxwright.progress import Progress, silent
from boxwright.render.page_files import write_index, write_own_page, write_report
from boxwright.storage.files import write_file
from boxwright.storage.json_text import as_json_text

if TYPE_CHECKING:
    from boxwright.analysis.qualification.result import Qualification


def publish_report(
    report: Report, folder: Path, notice: str = "", progress: Progress = silent
) -> Path:
    """Write `index.html` and `report.json`, and return the page's path."""
    page = write_report(report, folder, progress, with_charts=False, notice=notice)
    write_file(folder / "report.json", as_json_text(report.as_json()) + "\n")
    return page


def publish_evaluation(
    evaluation: Evaluation, folder: Path, notice: str = "", progress: Progress = silent
) -> Path:
    """Write `index.html` and `evaluation.json`, and return the page's path."""
    from boxwright.render.review_page import review_page

    page = write_index(folder, review_page(evaluation, notice=notice, progress=progress))
    write_file(folder / "evaluation.json", as_json_text(evaluation.as_json()) + "\n")
    return page


def publish_tuning(tuning: Tuning, page: Path, title: str, notice: str = "") -> Path:
    """Write the page with the threshold's charts, and return its path."""
    from boxwright.render.decision_pages import tuning_page

    return write_own_page(page, tuning_page(tuning, title, notice))


def publish_comparison(
    comparison: Comparison, folder: Path, names: tuple[str, str], notice: str = ""
) -> Path:
    """Write `index.html` and `comparison.json`, and return the page's path."""
    from boxwright.render.comparison_page import comparison_page

    page = write_index(folder, comparison_page(comparison, names, notice))
    write_file(folder / "comparison.json", as_json_text(comparison.as_json()) + "\n")
    return page


def publish_qualification(result: "Qualification", folder: Path, notice: str = "") -> Path:
    """Write `index.html` and `qualification.json`, and return the page's path."""
    from boxwright.render.qualification_page import qualification_page

    write_file(folder / "qualification.json", as_json_text(result.as_json()) + "\n")
    return write_index(folder, qualification_page(result, notice))
