"""Synthetic camera frames: grey blocks on a lit ground, laid out anew for each seed."""

import numpy as np
from PIL import Image

from boxwright.analysis.disturbances import defocus, noise


def scene(seed=0, *, blocks=14, size_wh=(240, 160)):
    rng = np.random.default_rng(seed)
    width, height = size_wh
    pixels = np.full((height, width), 190, np.uint8)
    for _ in range(blocks):
        x, y = rng.integers(0, width - 30), rng.integers(0, height - 30)
        pixels[y : y + rng.integers(12, 30), x : x + rng.integers(12, 30)] = 50
    return noise(defocus(pixels, 0.6), 0.5, seed=seed)


def save_images(folder, images):
    """Write each array under its name, and return the folder."""
    for name, pixels in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name, compress_level=0)
    return folder
