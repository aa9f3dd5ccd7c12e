"""Mapping a function over many items on Ray. Ray schedules and retries; we only keep the order."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from boxwright.errors import BoxwrightError
from boxwright.extras import require

T = TypeVar("T")
R = TypeVar("R")

# Enough frames that a task's few milliseconds of overhead vanish; few enough to redo cheaply.
SHARD = 8
_RETRIES = 5


class Mapper(Protocol):
    """A lazy `map` whose results come in the order of the items."""

    def __call__(self, function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]: ...


@contextmanager
def on_ray(address: str | None) -> Iterator[Mapper | None]:
    """A mapper on a new `local` Ray, or on the cluster at `address`. None for no address."""
    if address is None:
        yield None
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "ray")
    local = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, log_to_driver=False, logging_level="ERROR", **local)
    except (ConnectionError, ValueError) as error:
        raise BoxwrightError(f"cannot reach Ray at {address}: {error}") from error
    task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_shard)

    def mapper(function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]:
        shared, source = ray.put(function), iter(items)
        pending: deque[Any] = deque()
        while True:
            ahead = 2 * max(int(ray.cluster_resources().get("CPU", 1)), 1)
            while len(pending) < ahead and (shard := list(itertools.islice(source, SHARD))):
                pending.append(task.remote(shared, shard))
            if not pending:
                return
            try:
                yield from ray.get(pending.popleft())
            except ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
                raise BoxwrightError(f"Ray could not finish: {cause}") from error

    try:
        yield mapper
    finally:
        ray.shutdown()


def _run_shard(function: Callable[[T], R], shard: list[T]) -> list[R]:
    return [function(item) for item in shard]
