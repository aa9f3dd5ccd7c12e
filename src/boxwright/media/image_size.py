"""An image's upright size, from its header alone.

Sizes are most of the time it takes to load a dataset, so plain JPEG and PNG headers take a
short cut, in a kernel. Everything else, EXIF included, goes to the format's own header reader.
"""

import numpy as np

from boxwright import _native
from boxwright.arrays import Array
from boxwright.media.decoding import MAX_PIXELS, read_header
from boxwright.media.file_bytes import file_bytes
from boxwright.storage.files import StrPath, read_start

_HEADER_BYTES = 2048


def image_size(path: StrPath) -> tuple[int, int]:
    """Width and height after any EXIF rotation."""
    size = _native.plain_image_size(read_start(path, _HEADER_BYTES))
    if 0 < size[0] * size[1] <= MAX_PIXELS:
        return size
    with file_bytes(path) as content:
        return read_header(content, path).upright_wh


def plain_image_sizes(paths: list[str]) -> Array:
    """Rows of width and height, read on several threads.

    A file that is not a plain JPEG or PNG gets zeros: `image_size` reads it, or says what is wrong.
    """
    sizes = np.empty((len(paths), 2), np.int64)
    _native.plain_image_sizes(paths, sizes)
    pixels = sizes.prod(axis=1, dtype=float)
    sizes[(pixels == 0) | (pixels > MAX_PIXELS)] = 0
    return sizes
