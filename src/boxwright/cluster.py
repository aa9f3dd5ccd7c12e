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
    if address == "local":
        # Despite its name this holds on every system. Off, it has Ray use the loopback address.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = require("ray", "ray")
    try:
        if address == "local":
            _start_local(ray)
        else:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError) as error:
        raise BoxwrightError(f"cannot reach Ray at {address}: {error}") from error
    task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_shard)

    def mapper(function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]:
        shared = ray.put(function)
        source = iter(items)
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


def _start_local(ray: Any) -> None:
    """Start Ray on this machine, without the two parts that ask cloud metadata addresses.

    One is the server behind the dashboard. It starts, and asks, even with the dashboard and the
    usage reports off, and no setting stops it. Tasks do not need it, and Ray goes on when it fails
    to start, so Ray is told just that. The other describes TPUs, and is idle if there are none.
    """
    services = require("ray._private.services", "ray")
    start_api_server = getattr(services, "start_api_server", None)
    if start_api_server is None:
        raise BoxwrightError(
            f"Ray {ray.__version__} cannot be kept from asking cloud metadata addresses. "
            "Start it yourself with `ray start --head`, and give its address"
        )
    no_address_and_no_process = None, None
    services.start_api_server = lambda *_, **__: no_address_and_no_process
    try:
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},
            log_to_driver=False,
            logging_level="ERROR",
        )
    finally:
        services.start_api_server = start_api_server


def _run_shard(function: Callable[[T], R], shard: list[T]) -> list[R]:
    return [function(item) for item in shard]
