"""The Pareto chart. It is plain SVG, so that `inspect` need not wait for Matplotlib to load."""

from typing import NamedTuple

from boxwright.render.html import render_page

_MAX_BARS = 12


class _Bar(NamedTuple):
    label: str
    parts: int
    share: float
    running: float


def pareto_chart(causes: list[tuple[str, int]]) -> bytes:
    """Chart the causes of failure, which come commonest first, with their running share."""
    if len(causes) > _MAX_BARS:
        others = sum(count for _, count in causes[_MAX_BARS - 1 :])
        causes = [*causes[: _MAX_BARS - 1], ("others", others)]
    total = sum(count for _, count in causes)
    bars, so_far = [], 0
    for label, count in causes:
        so_far += count
        bars.append(_Bar(label, count, count / total, so_far / total))
    return render_page("pareto.svg", bars=bars).encode()
