"""Running slow, GIL-free steps such as decoding on several cores, in order and in flat memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each worker may hold a decoded image, so memory, not the core count, sets the ceiling.
_WORKERS = min(os.cpu_count() or 1, 8)


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on threads, never more than a few items ahead of the consumer."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * _WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
