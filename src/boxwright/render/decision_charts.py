"""Charts of a detector's quality, of the choice of a threshold, and of verdicts."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from boxwright.analysis.comparison.result import Comparison
from boxwright.analysis.evaluation.coco_figures import RECALLS
from boxwright.analysis.evaluation.evaluate import Evaluation
from boxwright.analysis.evaluation.review import f1_of, score_curve
from boxwright.analysis.tuning.result import Tuning
from boxwright.analysis.tuning.search import curve
from boxwright.render.chart_style import (
    AMBER,
    BLUE,
    GREEN,
    INK,
    RED,
    add_legend,
    as_png,
    hex_color,
    new_chart,
)

_MAX_LINES = 10
_MAX_POINTS = 2000


def evaluation_charts(evaluation: Evaluation) -> dict[str, bytes]:
    """Precision against recall by class, and both against the confidence."""
    figures = evaluation.figures
    curves = figures.precision[:, 0, 0]
    worst = np.argsort(curves.mean(axis=1), kind="stable")[:_MAX_LINES]
    title = "Precision against recall at IoU 0.5"
    if len(curves) > _MAX_LINES:
        title += ": worst classes"
    by_class = new_chart(title, "recall", "precision")
    ids = figures.class_ids[worst].tolist()
    lines = [
        by_class.plot(RECALLS, curve, color=hex_color(i))[0]
        for curve, i in zip(curves[worst], ids, strict=True)
    ]
    add_legend(by_class, lines, (evaluation.found.class_names[i] for i in ids), loc="lower left")

    by_score = new_chart("What the confidence decides", "confidence")
    points = score_curve(evaluation.truth, evaluation.found, evaluation.matches)
    cuts, precision, recall = (values[:: len(values) // _MAX_POINTS + 1] for values in points)
    series = {
        "precision": (precision, BLUE),
        "recall": (recall, AMBER),
        "F1": (f1_of(precision, recall), GREEN),
    }
    lines = [by_score.plot(cuts, values, color=color)[0] for values, color in series.values()]
    lines.append(
        by_score.axvline(evaluation.review.confidence, color=INK, linestyle="--", linewidth=1)
    )
    add_legend(by_score, lines, [*series, "reviewed"], loc="lower left")
    for axes in (by_class, by_score):
        axes.set(xlim=(0, 1.01), ylim=(0, 1.03))
    return {"precision-recall": as_png(by_class), "confidence": as_png(by_score)}


def tuning_charts(tuning: Tuning) -> dict[str, bytes]:
    """Escapes against false rejects, and both against the threshold."""
    cuts, escapes, false_rejects = tuning.curve
    bad, good = tuning.figures.bad_parts, tuning.figures.good_parts
    trade = new_chart("Escapes against false rejects", "good parts rejected", "bad parts passed")
    lines = trade.plot(false_rejects / good, escapes / bad, color=BLUE, drawstyle="steps-pre")
    lines += trade.plot(tuning.false_rejects / good, tuning.escapes / bad, "o", color=RED)
    add_legend(trade, lines, ("one threshold for all", "chosen"))
    trade.set_ylim(0, min(max(10 * tuning.escapes / bad, 0.1), 1))
    trade.xaxis.set_major_formatter(PercentFormatter(1))

    both = new_chart("What the threshold decides", "threshold", "share of parts")
    lines = [
        both.plot(cuts, n / total, color=color, drawstyle="steps-pre")[0]
        for n, total, color in ((escapes, bad, RED), (false_rejects, good, AMBER))
    ]
    lines.append(both.axvline(tuning.threshold, color=INK, linestyle="--", linewidth=1))
    add_legend(both, lines, ("bad parts passed", "good parts rejected", "best single threshold"))
    for axes in (trade, both):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return {"trade-off": as_png(trade), "threshold": as_png(both)}


def comparison_charts(comparison: Comparison) -> dict[str, bytes]:
    """Both models' false rejects against their escapes, and their average precision by class."""
    trade = new_chart("False rejects at equal escapes", "bad parts passed", "good parts rejected")
    lines = []
    for run, color in ((comparison.a, BLUE), (comparison.b, AMBER)):
        is_bad, standing = run.parts.is_bad, run.standing
        bad, good = is_bad.sum(), (~is_bad).sum()
        _, escapes, false_rejects = curve(run.parts.scores[:, 0], is_bad, np.inf)
        lines += trade.plot(
            escapes / bad, false_rejects / good, color=color, drawstyle="steps-post"
        )
        trade.plot(standing.escapes / bad, standing.false_rejects / good, "o", color=color)
    add_legend(trade, lines, ("A", "B"))
    reach = max(comparison.decision.test.up_to, 1.2 * comparison.decision.allowed_escapes / bad)
    trade.set(xlim=(0, reach), ylim=(0, None))
    for axis in (trade.xaxis, trade.yaxis):
        axis.set_major_formatter(PercentFormatter(1))

    by_class = new_chart("AP by class: B is better above the line", "AP of A", "AP of B")
    by_class.plot([0, 1], [0, 1], color=INK, linestyle="--", linewidth=1)
    ap_a, ap_b = comparison.a.ap_by_class(), comparison.b.ap_by_class()
    names = sorted(ap_a, key=lambda name: ap_b[name] - ap_a[name])
    dots = [by_class.plot(ap_a[name], ap_b[name], "o")[0] for name in names]
    add_legend(by_class, dots[:_MAX_LINES], names[:_MAX_LINES], loc="upper left")
    return {"trade-off": as_png(trade), "classes": as_png(by_class)}
