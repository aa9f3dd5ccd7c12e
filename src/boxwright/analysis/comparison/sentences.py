"""A comparison in sentences, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import Any

from boxwright.analysis.comparison.paired_test import FEWEST_CLIPS

# A class is pointed out if one model misses this much more of it, and at least this many more.
_NOTABLE_SHARE = 0.1
_NOTABLE_COUNT = 5
_MAX_NAMED = 10


def headline(figures: dict[str, Any]) -> str:
    """The answer in a few words, from `Comparison.as_json`."""
    if figures["winner"]:
        return f"{figures['winner'].upper()} is better"
    return "Neither is better throughout" if figures["test"]["leader"] else "The data cannot tell"


def comparison_sentences(figures: dict[str, Any]) -> list[str]:
    """The answer, and what it rests on."""
    a, b, test = figures["a"], figures["b"], figures["test"]
    rejects = "{count:,} ({rate:.1%})"
    return [
        f"{headline(figures)}. {_reason(figures)}",
        f"With at most {figures['allowed_escapes']:,} of {figures['bad_parts']:,} bad parts "
        f"escaping, A rejects {rejects.format(**a['false_reject_rate'])} of the "
        f"{figures['good_parts']:,} good parts at threshold {a['threshold']:.5g}, and B "
        f"{rejects.format(**b['false_reject_rate'])} at {b['threshold']:.5g}.",
        f"Averaged over escape rates from 0 to {test['escapes_up_to']:.0%}, which is what is "
        f"tested, A rejects {test['mean_false_reject_rate_a']:.1%} and B "
        f"{test['mean_false_reject_rate_b']:.1%}.",
        "A threshold belongs to its model: after a swap, run `boxwright tune` again.",
    ]


def cautions(figures: dict[str, Any], allowed_at_goal: int) -> Iterator[str]:
    """What the count of false rejects hides."""
    for side, other in (("a", "b"), ("b", "a")):
        if (undetected := figures[side]["undetected"]) > allowed_at_goal:
            yield (
                f"{side.upper()} cannot meet the goal: it detects nothing on {undetected:,} bad "
                "part(s). Save its predictions with a lower confidence, if that was the cause."
            )
        worse = [
            f"{entry['name']} ({entry[f'missed_{side}']:,} against {entry[f'missed_{other}']:,})"
            for entry in figures["classes"]
            if entry[f"missed_{side}"] - entry[f"missed_{other}"]
            >= max(_NOTABLE_SHARE * entry["defects"], _NOTABLE_COUNT)
        ]
        if worse:
            yield (
                f"{side.upper()} misses many more defects of {', '.join(worse[:_MAX_NAMED])}, "
                "which matters where a part has only one."
            )


def _reason(figures: dict[str, Any]) -> str:
    test = figures["test"]
    if test["clips"] < FEWEST_CLIPS:
        return (
            f"It takes at least {FEWEST_CLIPS} clips, and there are {test['clips']}. Put each lot "
            "or day in a folder of its own, or pass --independent-parts if these parts were drawn "
            "at random from all of production."
        )
    luck = f"Two equally good models would differ this much in {test['p_value']:.1%} of such trials"
    if not test["leader"]:
        return f"{luck}, and a winner needs 5% or less. More clips could settle it."
    if not figures["winner"]:
        return (
            f"{test['leader'].upper()} rejects fewer good parts on average, but is worse at the "
            "goal itself, or finds under half as many defects of some class."
        )
    return f"{luck}."
