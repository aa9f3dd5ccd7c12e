"""The image measures in plain NumPy, to compare the kernel with."""

import numpy as np

SIDE = 16


def sampled_lines(pixels):
    """Grey values as (patch, direction, place along the line)."""
    grey = pixels.astype(float) if pixels.ndim == 2 else pixels @ [0.25, 0.5, 0.25]
    height, width = grey.shape
    number = np.arange(32 * np.clip(width * height // (400 * 32), 16, 128))
    left = (number * 3242174889 % 2**32) * (width - SIDE + 1) // 2**32
    top = (number * 2447445414 % 2**32) * (height - SIDE + 1) // 2**32
    along, middle = np.arange(SIDE), np.full(SIDE, SIDE // 2)
    across = np.array([along, middle, along, along[::-1]])
    down = np.array([middle, along, along, along])
    return grey[top[:, None, None] + down, left[:, None, None] + across]


def noise_sigma(lines, white):
    roughness = np.abs(np.diff(lines, 2)).sum(axis=2)
    quietest = roughness.min(axis=1)
    level = lines[:, 0, 0]
    clipped = (roughness.max(axis=1) == 0) & ((level == 0) | (level >= white))
    rest = np.sort(quietest)[min(clipped.sum(), len(lines) * 4 // 5) :]
    return rest[len(rest) // 4] / 16.8


def sharpness(lines, sigma, white):
    smooth = np.median([lines[..., :-2], lines[..., 1:-1], lines[..., 2:]], axis=0)
    steps = np.abs(np.diff(smooth)).max(axis=2)
    squared_steps = np.maximum(steps**2 - (3.5 * sigma) ** 2 - (white / 255) ** 2, 0)
    heights = (np.ptp(smooth, axis=2) ** 4).sum(axis=0)
    return ((squared_steps**2).sum(axis=0) / np.where(heights, heights, 1)) ** 0.25


def measures(pixels, white):
    """In the order of `ImageMeasures`, as percentages."""
    lines = sampled_lines(pixels)
    corners = np.sort(lines[:, 2:, [0, -1]], axis=None) / white
    black, bright, brightest = corners[len(corners) * np.array([5, 850, 995]) // 1000]
    sigma = noise_sigma(lines, white)
    shares = [bright, black, brightest - black, *sharpness(lines, sigma, white), sigma / white]
    return 100 * np.array(shares)
