"""Timing several contenders fairly, and writing the result as a table row."""

import time

HEADING = "| Case | Boxwright | Fastest peer | Ratio | Target | Other peers, floor |\n|-|-|-|-|-|-|"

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


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.{0 if seconds * factor >= 100 else 1}f} {unit}"


def compare(case, ours, peers, target, *, floor=None, calls=1):
    """One row. `floor` is the least that the job could take; each function makes `calls` calls."""
    contenders = {"ours": ours, **peers} | ({"floor": floor} if floor else {})
    times = {name: seconds / calls for name, seconds in best_times(contenders).items()}
    fastest, *others = sorted(peers, key=times.get)
    ratio = times[fastest] / times["ours"]
    rest = ", ".join(f"{name} {duration(times[name])}" for name in others + ["floor"] * bool(floor))
    return (
        f"| {case} | {duration(times['ours'])} | {fastest} {duration(times[fastest])} "
        f"| {ratio:.1f}x | {target:g}x{'' if ratio >= target else ' **missed**'} | {rest} |"
    )


def note(case, ours, target, met, other=""):
    """A row that is no ratio to a peer."""
    return f"| {case} | {ours} | | | {target}{'' if met else ' **missed**'} | {other} |"
