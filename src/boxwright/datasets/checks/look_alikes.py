"""Finding images that are the same picture: byte for byte, or saved again, resized or a still."""

import hashlib
import os
from dataclasses import dataclass

import numpy as np
from PIL import Image

from boxwright.arrays import Array
from boxwright.cluster import Mapper
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.problems import Problem
from boxwright.errors import FileError, NotFoundError
from boxwright.media.images import read_preview
from boxwright.progress import Progress
from boxwright.threads import map_ahead

_SIDE = 32
# Parts on one fixture all look much alike, so the test is strict. Between two thumbnails, once
# their mean brightness is made equal, no pixel may differ by more grey levels than this,
_MAX_PIXEL_CHANGE = 10
# and the root mean square difference is at most this share of the picture's own contrast.
_MAX_SHARE_OF_CONTRAST = 0.04
_NEIGHBOURS = 8
_CHUNK = 4096


@dataclass(frozen=True)
class LookAlikes:
    """Per image, a number that it shares with its `exact` copies, and one with its `near` ones."""

    exact: Array
    near: Array
    problems: list[Problem]


def find_look_alikes(
    dataset: Dataset, progress: Progress, mapper: Mapper | None = None
) -> LookAlikes:
    """Decode every image that is on disk. One that cannot be decoded is a problem, and alone."""
    count = len(dataset)
    thumbnails, exact = np.zeros((count, _SIDE, _SIDE), np.uint8), np.arange(count)
    first_with, problems = dict[bytes, int](), []
    # Loading has reported the others. One that only a worker cannot find is an error.
    on_disk = [image for image, path in enumerate(dataset.images.path) if os.path.exists(path)]
    results = (mapper or map_ahead)(_fingerprint, dataset.images.path[on_disk])
    for image, result in zip(
        on_disk, progress(results, "Decoding images", len(on_disk)), strict=True
    ):
        if isinstance(result, Problem):
            problems.append(result)
        else:
            digest, thumbnails[image] = result
            exact[image] = first_with.setdefault(digest, image)
    originals = np.array(list(first_with.values()), np.intp)
    near = np.arange(count)
    near[originals] = count + _near_groups(thumbnails[originals])
    return LookAlikes(exact, near[exact], problems)


def _fingerprint(path: str) -> tuple[bytes, Array] | Problem:
    try:
        preview = read_preview(path, 8 * _SIDE).convert("L")
    except (FileError, NotFoundError) as error:
        return Problem.from_error(error, "unreadable-image", path, path)
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    return digest, np.asarray(preview.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


def _near_groups(thumbnails: Array) -> Array:
    """Each is compared with its few nearest by a 4x4 summary, so time is near n log n."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    count = len(thumbnails)
    if count < 2:
        return np.arange(count)
    summaries = thumbnails.reshape(count, 4, _SIDE // 4, 4, -1).mean(axis=(2, 4)).reshape(count, -1)
    summaries -= summaries.mean(axis=1, keepdims=True)
    reach = 4 * _MAX_PIXEL_CHANGE
    nearest = KDTree(summaries).query(summaries, _NEIGHBOURS, eps=1, distance_upper_bound=reach)[1]
    a, column = np.nonzero(nearest < count)
    b = nearest[a, column]
    alike = np.concatenate(
        [
            _alike(thumbnails[a[i : i + _CHUNK]], thumbnails[b[i : i + _CHUNK]])
            for i in range(0, len(a), _CHUNK)
        ]
    )
    links = coo_array((np.ones(alike.sum(), bool), (a[alike], b[alike])), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _alike(a: Array, b: Array) -> Array:
    a, b = (t - t.mean(axis=(1, 2), keepdims=True, dtype=np.float32) for t in (a, b))
    close = np.abs(a - b).max(axis=(1, 2)) <= _MAX_PIXEL_CHANGE
    return close & ((a - b).std(axis=(1, 2)) < _MAX_SHARE_OF_CONTRAST * a.std(axis=(1, 2)))
