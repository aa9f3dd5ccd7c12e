"""`Rate`: a count, with the bounds on the share that it stands for."""

from dataclasses import dataclass
from typing import Any

from boxwright.analysis.tuning.bounds import exact_interval


@dataclass(frozen=True)
class Rate:
    """`count` cases in `of`, with exact 95% bounds.

    Several images of one part say little more than one does. So where the cases are such images,
    `parts` is the number of parts, and the bounds are as wide as that many cases would give.

    >>> str(Rate(5, 500))
    '5 of 500 (1.0%; 95% bounds 0.3% to 2.3%)'
    """

    count: int
    of: int
    parts: int | None = None

    @property
    def rate(self) -> float | None:
        """The share, or None if there were no cases."""
        return self.count / self.of if self.of else None

    @property
    def lower(self) -> float:
        """The least share that the count leaves likely."""
        return self._bounds()[0]

    @property
    def upper(self) -> float:
        """The greatest share that the count leaves likely."""
        return self._bounds()[1]

    @property
    def share_text(self) -> str:
        """The share and its bounds in words. There must be cases."""
        return f"{self.rate:.1%}; 95% bounds {self.lower:.1%} to {self.upper:.1%}"

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {key: getattr(self, key) for key in ("count", "of", "rate", "lower", "upper")}

    def _bounds(self) -> tuple[float, float]:
        if self.parts:
            return exact_interval(self.count * self.parts / self.of, self.parts)
        return exact_interval(self.count, self.of)

    def __str__(self) -> str:
        if not self.of:
            return "0 of 0"
        return f"{self.count:,} of {self.of:,} ({self.share_text})"
