"""Which images must stay in one split. Images of one group share a number, counted from 0."""

from typing import Literal

import numpy as np

from boxwright.arrays import Array
from boxwright.datasets.groups import keys_by_pattern, numbered
from boxwright.datasets.image_table import Images
from boxwright.datasets.tiling.settings import image_of_tile

GroupBy = Literal["clip", "duplicates", "image"]


def groups_by_name(images: Images, by: GroupBy, pattern: str | None) -> Array:
    """Group the images as far as that can be done without decoding them.

    Tiles of one image overlap, so they always stay together.
    """
    if pattern:
        group = numbered(keys_by_pattern(images.path, pattern))
    else:
        group = numbered(images.clip if by == "clip" else images.path)
    stems = [image_of_tile(path) for path in images.path]
    if not any(stems):
        return group
    originals = [
        path if stem is None else (clip, stem)
        for path, clip, stem in zip(images.path, images.clip, stems, strict=True)
    ]
    return joined_groups(group, numbered(originals))


def joined_groups(first: Array, second: Array) -> Array:
    """Keep together the images that either grouping keeps together.

    >>> joined_groups(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])).tolist()
    [0, 0, 0, 1]
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Each image links its group of the first kind to its group of the second.
    count = len(first)
    links = coo_array((np.ones(count, bool), (first, count + second)), shape=(2 * count, 2 * count))
    _, component = connected_components(links, directed=False)
    return numbered(component[first].tolist())
