"""A comparison in sentences, for the terminal and the page alike."""

from collections.abc import Iterator

from boxwright.analysis.comparison.decision import Decision
from boxwright.analysis.comparison.paired_test import FEWEST_CLIPS
from boxwright.analysis.comparison.result import Comparison, Run
from boxwright.analysis.tuning.figures import ClassMisses

# A class is pointed out if one model misses this much more of it, and at least this many more.
_NOTABLE_SHARE = 0.1
_NOTABLE_COUNT = 5
_MAX_NAMED = 10


def headline(decision: Decision) -> str:
    """The answer in a few words."""
    if decision.winner:
        return f"{decision.winner.upper()} is better"
    return "Neither is better throughout" if decision.leader else "The data cannot tell"


def comparison_sentences(comparison: Comparison) -> list[str]:
    """The answer, and what it rests on."""
    decision = comparison.decision
    a, b = comparison.a.rates.false_rejects, comparison.b.rates.false_rejects
    bad_parts = comparison.a.rates.escapes.of
    mean_a, mean_b = decision.test.mean_false_reject_rates
    return [
        f"{headline(decision)}. {_reason(decision)}",
        f"With at most {decision.allowed_escapes:,} of {bad_parts:,} bad parts escaping, "
        f"A rejects {a.count:,} ({a.rate:.1%}) of the {a.of:,} good parts at threshold "
        f"{decision.a.threshold:.5g}, and B {b.count:,} ({b.rate:.1%}) at "
        f"{decision.b.threshold:.5g}.",
        f"Averaged over escape rates from 0 to {decision.test.up_to:.0%}, which is what is "
        f"tested, A rejects {mean_a:.1%} and B {mean_b:.1%}.",
        "A threshold belongs to its model: after a swap, run `boxwright tune` again.",
    ]


def cautions(a: Run, b: Run, allowed_at_goal: int) -> Iterator[str]:
    """What the count of false rejects hides."""
    for letter, run, other in (("A", a, b), ("B", b, a)):
        if (undetected := run.standing.undetected) > allowed_at_goal:
            yield (
                f"{letter} cannot meet the goal: it detects nothing on {undetected:,} bad "
                "part(s). Save its predictions with a lower confidence, if that was the cause."
            )
        theirs = other.classes_by_name
        worse = [
            f"{own.name} ({own.missed:,} against {theirs[own.name].missed:,})"
            for own in run.classes
            if own.defects and _misses_many_more(own, theirs[own.name])
        ]
        if worse:
            yield (
                f"{letter} misses many more defects of {', '.join(worse[:_MAX_NAMED])}, "
                "which matters where a part has only one."
            )


def _misses_many_more(own: ClassMisses, theirs: ClassMisses) -> bool:
    return own.missed - theirs.missed >= max(_NOTABLE_SHARE * own.defects, _NOTABLE_COUNT)


def _reason(decision: Decision) -> str:
    test = decision.test
    if test.clips < FEWEST_CLIPS:
        return (
            f"It takes at least {FEWEST_CLIPS} clips, and there are {test.clips}. Put each lot "
            "or day in a folder of its own, or pass --independent-parts if these parts were drawn "
            "at random from all of production."
        )
    luck = f"Two equally good models would differ this much in {test.p_value:.1%} of such trials"
    if not decision.leader:
        return f"{luck}, and a winner needs 5% or less. More clips could settle it."
    if not decision.winner:
        return (
            f"{decision.leader.upper()} rejects fewer good parts on average, but is worse at the "
            "goal itself, or finds under half as many defects of some class."
        )
    return f"{luck}."
