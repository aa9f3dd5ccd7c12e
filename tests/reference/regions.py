"""Plain NumPy twins of the kernels that find a map's regions. They give dense masks."""

import numpy as np


def pieces(flags):
    """Each connected piece, in the order of their first pixels: by column, and then by row."""
    left = flags.copy()
    while left.any():
        x, y = np.argwhere(left.T)[0]
        piece = np.zeros_like(flags)
        piece[y, x] = True
        while ((grown := _grown(piece) & flags) != piece).any():
            piece = grown
        left &= ~piece
        yield piece


def _grown(flags):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(flags, 1), (3, 3))
    return windows.any(axis=(2, 3))


def regions_over(scores, level):
    return [(piece, scores[piece].max()) for piece in pieces(scores.astype(float) >= level)]


def labelled_regions(labels, background):
    found = [
        (piece, label)
        for label in np.setdiff1d(labels, background)
        for piece in pieces(labels == label)
    ]
    return sorted(found, key=lambda region: region[0].T.argmax())
