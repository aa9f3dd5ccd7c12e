"""Plain NumPy twins of the mask operations, on dense stacks."""

import itertools

import numpy as np


def art(*rows):
    """A mask drawn with `#` and `.`."""
    return np.array([[letter == "#" for letter in row] for row in rows])


def inside_boxes(dense, xyxy):
    x1, y1, x2, y2 = np.trunc(xyxy).T[:, :, None, None]
    y, x = np.indices(dense.shape[1:])
    return dense & (x >= x1) & (x <= x2) & (y >= y1) & (y <= y2)


def overlap(a, b, over="union"):
    shared = (a[:, None] & b).sum(axis=(2, 3))
    area_a, area_b = a.sum(axis=(1, 2))[:, None], b.sum(axis=(1, 2))
    whole = area_a + area_b - shared if over == "union" else np.minimum(area_a, area_b)
    return shared / np.maximum(whole, 1)


def moved(dense, dx, dy, shape):
    out = np.zeros((len(dense), *shape), bool)
    n, y, x = np.nonzero(dense)
    stays = (x + dx >= 0) & (x + dx < shape[1]) & (y + dy >= 0) & (y + dy < shape[0])
    out[n[stays], y[stays] + dy, x[stays] + dx] = True
    return out


def perimeter(mask):
    padded = np.pad(mask, 1)
    return sum(np.diff(padded, axis=axis).sum() for axis in (0, 1))


def rectangle(mask):
    """Length and width, by trying the direction of every edge of the hull."""
    from scipy.spatial import ConvexHull

    if not mask.any():
        return 0, 0
    corners = (np.argwhere(mask)[:, None] + list(itertools.product((0, 1), (0, 1)))).reshape(-1, 2)
    sides = [
        sorted(np.ptp(corners @ np.array([[a, b], [-b, a]]).T, axis=0), reverse=True)
        for a, b, _ in ConvexHull(corners).equations
    ]
    return min(sides, key=lambda side: (round(side[0] * side[1], 7), -side[0]))


def blended(image, dense, colors, opacity):
    out, alpha = image.astype(int), round(opacity * 256)
    for mask, color in zip(dense, colors, strict=True):
        out[mask] = (out[mask] * (256 - alpha) + np.array(color) * alpha + 128) // 256
    return out
