"""`.weights` files."""

import struct
from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.network import Network, window
from boxwright.errors import FileError
from boxwright.storage.files import read_start

_BATCH_NORM_EPSILON = 1e-5


def read_weights(path: Path, network: Network) -> dict[int, tuple[Array, Array]]:
    """Each convolution's kernels and biases, by layer number, with batch norm folded in.

    Darknet accepts a file that is too short, and runs on whatever was in memory. We do not.
    """
    major, minor, _ = struct.unpack("<3i", read_start(path, 12).ljust(12, b"\0"))
    header = 20 if major * 10 + minor >= 2 else 16
    layout = {}
    for index, layer in enumerate(network.layers):
        if layer.name == "convolutional":
            channels = network.shapes[index - 1].channels if index else network.channels
            filters = network.shapes[index].channels
            groups = layer.integer("groups", 1, least=1)
            size = window(layer)[0]
            if channels % groups or filters % groups:
                raise layer.error("groups does not divide its channels", "Correct it", "groups")
            vectors = 4 if layer.integer("batch_normalize", 0) else 1
            layout[index] = (vectors, filters), (filters, channels // groups, size, size)
    counts = [int(np.prod(shape, dtype=object)) for shapes in layout.values() for shape in shapes]
    needed, present = header + 4 * sum(counts), path.stat().st_size
    if needed != present:
        raise FileError(
            path,
            f"has {present:,} bytes, but {network.cfg.path.name} needs {needed:,}",
            "Use the cfg that these weights were trained with, or copy the file again",
        )
    values = np.fromfile(path, "<f4", offset=header)
    if not np.isfinite(values).all():
        raise FileError(
            path, "holds NaN or infinite weights", "Training diverged: use an earlier checkpoint"
        )
    pieces, folded = iter(np.split(values, np.cumsum(counts))), {}
    for index, shapes in layout.items():
        (biases, *batch_norm), kernels = (next(pieces).reshape(shape) for shape in shapes)
        if batch_norm:
            scales, means, variances = np.array(batch_norm, np.float64)
            gain = scales / np.sqrt(np.maximum(variances, 0) + _BATCH_NORM_EPSILON)
            kernels, biases = kernels * gain[:, None, None, None], biases - means * gain
        folded[index] = kernels.astype(np.float32), biases.astype(np.float32)
    return folded
