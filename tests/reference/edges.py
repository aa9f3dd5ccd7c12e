"""A plain NumPy twin of the kernel that reads edges."""

import numpy as np
from scipy.ndimage import map_coordinates


def read_edge(image, edge, matrix, reach):
    """The offset, the rise and the slant of one edge under one matrix."""
    place = matrix @ [edge[0], edge[1], 1]
    normal = matrix[:, :2] @ edge[2:] / np.hypot(*matrix[0, :2])
    if (place < 2).any() or (place > np.array(image.shape[::-1]) - 2).any():
        return 0, -1, 0

    def brightness(point):
        x, y = point - 0.5
        return map_coordinates(image.astype(float), [[y], [x]], order=1, mode="nearest")[0]

    def gradient(point, direction):
        return (brightness(point + direction) - brightness(point - direction)) / 2

    rises = {step: gradient(place + step * normal, normal) for step in range(-reach - 1, reach + 2)}
    peaks = [
        step
        for step in range(-reach, reach + 1)
        if rises[step] > 0 and rises[step - 1] <= rises[step] > rises[step + 1]
    ]
    if not peaks:
        return 0, 0, 0
    best = max(peaks, key=lambda step: rises[step] / (1 + (step / reach) ** 2))
    before, rise, after = rises[best - 1], rises[best], rises[best + 1]
    offset = best + (after - before) / (2 * (2 * rise - before - after))
    return offset, rise, gradient(place + offset * normal, np.array([-normal[1], normal[0]]))
