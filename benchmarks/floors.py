"""The least that a job could take, as functions to time beside it."""

import time
from functools import cache

import numpy as np


def copying(*arrays):
    """One pass over these arrays. A copy is the quickest pass that NumPy has for small ones."""
    return lambda: [array.copy() for array in arrays]


def copying_columns(*detections):
    columns = (c for d in detections for c in (d.xyxy, d.confidence, d.class_id))
    return copying(*(column for column in columns if column is not None))


def reading_bytes(count):
    """One pass over so many bytes that lie side by side."""
    return np.ones(count // 8 + 1, np.uint64).max


def painting(pixels):
    """Reading and writing so many RGB pixels that lie side by side."""
    values = np.ones(3 * int(pixels), np.uint8)
    return lambda: np.invert(values, out=values)


def multiplying(products):
    """Seconds for so many multiply-adds, at the speed of a large float32 matrix product."""
    return products * _seconds_per_product()


@cache
def _seconds_per_product():
    """Measured once and apart, since BLAS's threads spin on after their work."""
    matrix, times = np.ones((1024, 1024), np.float32), []
    for _ in range(200):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    time.sleep(1)
    return min(times) / len(matrix) ** 3


def together(*floors):
    return lambda: [floor() for floor in floors]
