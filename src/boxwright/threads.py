"""Running slow, GIL-free steps such as decoding on several cores, in order and in flat memory."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")

# A container or `taskset` may give us fewer cores than the machine has.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Each worker may hold a decoded image, so memory, not the core count, sets the ceiling.
_WORKERS = min(CORES, 8)


def threads_per_item(items: int | None) -> int:
    """Return the threads that each item of a `map_ahead` may use, so that no core is asked twice.

    A network gets more done on several frames with a core each than on one frame with all cores.
    """
    return max(CORES // min(_WORKERS, items or _WORKERS), 1)


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], workers: int = _WORKERS
) -> Iterator[R]:
    """`map` on threads, never more than a few items ahead of the consumer."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)  # After an error or Ctrl-C, nobody waits for the rest.


def in_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """The items in lists of `size`. The last may be shorter."""
    source = iter(items)
    while group := list(itertools.islice(source, size)):
        yield group


def read_ahead(items: Iterable[T], depth: int = 4) -> Iterator[T]:
    """The same items, made on another thread while the consumer works on the ones before."""
    source, end = iter(items), object()
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, source, end) for _ in range(depth))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, source, end))
            yield cast(T, item)
