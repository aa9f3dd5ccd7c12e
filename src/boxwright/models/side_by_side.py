"""Running a network on many images, such as the tiles of a frame, as quickly as the cores allow.

A network gets more done on several images with a core each than on one image with all cores. The
work before and after it is then spread over the cores as well.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from boxwright.arrays import Array
from boxwright.models.network import Network
from boxwright.models.prepare import Placement
from boxwright.threads import in_groups, map_ahead

T = TypeVar("T")

# Each run in flight holds an image and the network's working memory.
_MOST_AT_ONCE = 32
# Sharing one run among the cores gets about this much out of them.
_LEAST_USE_OF_CORES = 0.75


def runs_at_once(network: Network, runs: int | None) -> int:
    """Choose how many of so many runs go side by side. It is 1 if cores would stand idle."""
    workers = min(network.session.cores or 1, _MOST_AT_ONCE)
    if runs is None:
        return workers
    rounds = -(-runs // workers)
    return workers if runs >= _LEAST_USE_OF_CORES * rounds * workers else 1


def run_on_each(
    network: Network,
    images: Sequence[Array],
    prepare: Callable[[Array], tuple[Array, Placement]],
    read: Callable[[dict[str, Array], Placement], T],
) -> Iterator[T]:
    """Prepare each image, run it and read its outputs. Results and failures come in order."""
    groups = list(in_groups(images, network.images_per_run()))
    workers = runs_at_once(network, len(groups))
    if workers > 1:
        network = network.on_one_core()

    def run_group(group: list[Array]) -> list[T]:
        planes, placements = zip(*map(prepare, group), strict=True)
        return list(map(read, network.outputs_for_each(planes), placements))

    results = map_ahead(run_group, groups, workers) if workers > 1 else map(run_group, groups)
    return itertools.chain.from_iterable(results)
