"""Timing several contenders fairly, and writing the result as a table row."""

import time
import timeit

HEADING = "| Case | Boxwright | Fastest peer | Ratio | Target | Other peers |\n|-|-|-|-|-|-|"

_SECONDS_EACH = 0.4
_LEAST_ROUNDS = 3
_SLOW_SECONDS = 2


def best_times(contenders):
    """Each one's best time. They take turns, so a busy spell on the machine hits them all."""
    times = {name: [] for name in contenders}

    def wants_more(runs):
        too_few = len(runs) < _LEAST_ROUNDS and sum(runs) < _SLOW_SECONDS
        return too_few or sum(runs) < _SECONDS_EACH

    while waiting := [name for name, runs in times.items() if wants_more(runs)]:
        for name in waiting:
            turn_ends = time.perf_counter() + _SECONDS_EACH / 8
            while (start := time.perf_counter()) < turn_ends:
                contenders[name]()
                times[name].append(time.perf_counter() - start)
    return {name: min(runs) for name, runs in times.items()}


def best_times_in_a_row(contenders):
    """Each one's best of three calls in a row, for jobs whose result is hundreds of megabytes.

    A virtual machine gives memory that lies free back to its host, and fetching it again takes far
    longer than the job. Calls that follow each other at once reuse it.
    """
    return {name: min(timeit.repeat(call, number=1, repeat=3)) for name, call in contenders.items()}


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.{0 if seconds * factor >= 100 else 1}f} {unit}"


def compare(case, ours, peers, target, *, calls=1, timer=best_times):
    """One row. Each function makes `calls` calls."""
    contenders = {"ours": ours, **peers}
    times = {name: seconds / calls for name, seconds in timer(contenders).items()}
    fastest, *others = sorted(peers, key=times.get)
    ratio = times[fastest] / times["ours"]
    return _row(
        case,
        duration(times["ours"]),
        f"{fastest} {duration(times[fastest])}",
        f"{ratio:.1f}x",
        _target(f"{target:g}x", ratio >= target) if target else "",
        ", ".join(f"{name} {duration(times[name])}" for name in others),
    )


def note(case, ours, target, met):
    """A row without a peer."""
    return _row(case, ours, "", "", _target(target, met), "")


def ratio_row(case, ours, other_name, other, most):
    """A row whose target is that ours is at most `most` times the other, in seconds or memory."""
    shown = str if isinstance(ours, Megabytes) else duration
    target = _target(f"at most {most:g}x", ours <= most * other)
    return _row(case, shown(ours), f"{other_name}, {shown(other)}", f"{ours / other:.2f}x", target)


class Megabytes(float):
    def __str__(self):
        return f"{self:.{0 if self >= 10 else 1}f} MB"


def _target(target, met):
    return target if met else f"{target} **missed**"


def _row(*cells):
    return f"| {' | '.join(cells)} |"
