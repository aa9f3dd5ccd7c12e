"""The page for a comparison of two models."""

from typing import Any

import numpy as np

from boxwright.analysis.comparison.result import Comparison, Difference
from boxwright.analysis.comparison.sentences import comparison_sentences, headline
from boxwright.render.decision_charts import comparison_charts
from boxwright.render.html import MAX_TABLE_ROWS, render_page
from boxwright.render.part_pictures import deciding_boxes, part_pictures
from boxwright.threads import map_ahead

_SHOWN_PER_KIND = 12
_SECTIONS = {
    ("escape", "b"): "Bad parts that only B passes",
    ("escape", "a"): "Bad parts that only A passes",
    ("false_reject", "b"): "Good parts that only B rejects",
    ("false_reject", "a"): "Good parts that only A rejects",
}


def comparison_page(comparison: Comparison, names: tuple[str, str], notice: str = "") -> str:
    """The answer, the figures, and side by side the parts that only one model gets right."""
    truth = comparison.a.images.truth

    def card(difference: Difference) -> dict[str, Any]:
        image, boxes = difference.image_index, {}
        for side, run in (("a", comparison.a), ("b", comparison.b)):
            thresholds = np.full(len(run.images.found.class_names), run.standing.threshold)
            boxes[side] = deciding_boxes(run.images.found, image, thresholds)
        a_rejects = (difference.wrong == "a") == (difference.kind == "false_reject")
        decisive = boxes["a" if a_rejects else "b"]
        focus = decisive.xyxy[0] if len(decisive) else None
        sides = [
            {
                "name": side.upper(),
                "score": score,
                "verdict": "FAIL" if rejects else "PASS",
                "is_wrong": difference.wrong == side,
                "pictures": part_pictures(
                    truth, image, boxes[side][: None if rejects else 0], focus
                ),
            }
            for side, score, rejects in (
                ("a", difference.score_a, a_rejects),
                ("b", difference.score_b, not a_rejects),
            )
        ]
        return {"image": difference.image, "sides": sides}

    sections = []
    for key, heading in _SECTIONS.items():
        found = [one for one in comparison.differences if (one.kind, one.wrong) == key]
        cards = list(map_ahead(card, found[:_SHOWN_PER_KIND]))
        sections.append({"heading": heading, "count": len(found), "cards": cards})
    return render_page(
        "comparison.html",
        title=truth.root.name,
        notice=notice,
        names=names,
        figures=comparison.as_json(),
        headline=headline(comparison.decision),
        sentences=comparison_sentences(comparison),
        sections=sections,
        charts=comparison_charts(comparison),
        max_rows=MAX_TABLE_ROWS,
    )
