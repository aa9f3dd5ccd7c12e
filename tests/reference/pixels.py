"""Plain NumPy twins of the image kernels."""

import numpy as np


def resized(image, size_wh):
    out = image.astype(float)
    for axis, size in enumerate(size_wh[::-1]):
        old = out.shape[axis]
        at = (np.arange(size) + 0.5) * old / size - 0.5
        out = np.apply_along_axis(lambda line: np.interp(at, np.arange(old), line), axis, out)  # noqa: B023
    return out


def antialiased(image, size_wh):
    out = image.astype(float)
    for axis, size in enumerate(size_wh[::-1]):
        old = out.shape[axis]
        centres = (np.arange(size) + 0.5) * old / size
        distances = np.abs(np.arange(old) + 0.5 - centres[:, None])
        weights = np.maximum(1 - distances / max(old / size, 1), 0)
        weights /= weights.sum(axis=1, keepdims=True)
        out = np.moveaxis(np.tensordot(weights, out, (1, axis)), 0, axis)
    return out


def with_frame(image, box, color, thickness):
    (height, width), (x1, y1, x2, y2), out = image.shape[:2], box, image.copy()
    if x2 >= 0 and y2 >= 0 and x1 <= width and y1 <= height:
        y, x = np.indices((height, width))
        inward = np.minimum(
            np.minimum(x - max(x1 - thickness, 0), min(x2 + thickness, width) - 1 - x),
            np.minimum(y - max(y1 - thickness, 0), min(y2 + thickness, height) - 1 - y),
        )
        out[(inward >= 0) & (inward < thickness)] = color
    return out


def demosaiced(raw, pattern):
    """Each colour is the rounded mean of the nearest pixels that measured it."""
    height, width = raw.shape
    letters = np.tile(np.array(list(pattern)).reshape(2, 2), raw.shape)[:height, :width]
    planes = []
    for letter in "RGB":
        has_it = letters == letter
        sums, counts = (_sums_around(values) for values in (raw * has_it, has_it))
        planes.append(np.where(has_it, raw, (sums + counts // 2) // counts))
    return np.dstack(planes).astype(raw.dtype)


def _sums_around(values):
    padded = np.pad(values.astype(int), 1, "reflect")
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).sum(axis=(2, 3))


def unpacked(packed, count, bits, in_pairs):
    """The first `count` values of each row of bytes."""
    if in_pairs:
        groups = np.pad(packed, ((0, 0), (0, 3)))[:, : 3 * ((count + 1) // 2)].astype(int)
        first, middle, second = (groups[:, place::3] for place in range(3))
        scale = 2 ** (bits - 8)
        pairs = np.dstack([first * scale + middle % scale, second * scale + middle // 16 % scale])
        return pairs.reshape(len(packed), -1)[:, :count]
    stream = np.unpackbits(packed, axis=1, bitorder="little")[:, : count * bits]
    return stream.reshape(len(packed), count, bits) @ 2 ** np.arange(bits)
