"""Working through as many parts as the time allows."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from boxwright.progress import Progress
from boxwright.threads import map_ahead

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Budget:
    """The seconds that a whole run may take, counted from when this was made."""

    seconds: float
    progress: Progress
    _started: float = field(default_factory=time.monotonic)

    @property
    def spent(self) -> float:
        """The seconds that have passed."""
        return time.monotonic() - self._started

    def map(
        self, work: Callable[[T], R], items: Sequence[T], stage: str, *, until: float, least: int
    ) -> list[R]:
        """Do the first items, on all cores, until this share of the budget is spent.

        The first `least` are done however long they take.
        """

        def work_if_in_time(index: int) -> R | None:
            is_in_time = index < least or self.spent < until * self.seconds
            return work(items[index]) if is_in_time else None

        done = map_ahead(work_if_in_time, range(len(items)))
        in_time = itertools.takewhile(lambda result: result is not None, done)
        will_do_all = least >= len(items) or math.isinf(self.seconds)
        shown = self.progress(in_time, stage, len(items) if will_do_all else None)
        return [result for result in shown if result is not None]

    def map_all(self, work: Callable[[T], R], items: Sequence[T], stage: str) -> list[R]:
        """Do every item, whatever time is left."""
        return self.map(work, items, stage, until=0, least=len(items))
