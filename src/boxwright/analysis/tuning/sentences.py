"""A tuning's result in sentences, for the terminal, the page and the recipe alike."""

from typing import Any


def tuning_sentences(figures: dict[str, Any]) -> list[str]:
    """What the thresholds did, and how much of that to believe, from `Tuning.as_json`."""
    choice = (
        "With a threshold per class"
        if figures["per_class"]
        else f"At threshold {figures['threshold']:.5g}"
    )
    lines = [
        f"{choice}, {_counted(figures['escape_rate'], 'bad parts escape')}.",
        f"{_counted(figures['false_reject_rate'], 'good parts are rejected')}.",
    ]
    if held := figures["held_out"]:
        lines.append(
            f"On clips held out from the choice, {_counted(held['escape_rate'], 'escape')}"
        )
        lines[-1] += f" and {_counted(held['false_reject_rate'], 'are falsely rejected')}."
    lines.append(
        f"{figures['missed_defects']:,} of {figures['defects']:,} single defects are missed, "
        "which matters where a part has only one. "
        f"{figures['caught_by_false_alarm_only']:,} bad part(s) are caught only by a "
        "false alarm."
    )
    if (claim := figures["goal"].get("max_escape")) is not None:
        more = figures["more_bad_parts_needed"]
        if more is None:
            lines.append("No number of samples can prove that nothing ever escapes.")
        elif more:
            lines.append(
                f"To claim at most {claim:.2%} escapes takes {more:,} more bad parts, all caught."
            )
    return lines


def _counted(rate: dict[str, Any], what: str) -> str:
    return "{count:,} of {of:,} {what} ({rate:.1%}; 95% bounds {lower:.1%} to {upper:.1%})".format(
        **rate, what=what
    )
