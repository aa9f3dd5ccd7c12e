"""Plain NumPy twins of the box kernels."""

import numpy as np


def overlap(a, b, over="union"):
    a, b = np.asarray(a, float)[:, None], np.asarray(b, float)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=2)
    area_a, area_b = ((box[..., 2:] - box[..., :2]).prod(axis=2) for box in (a, b))
    whole = area_a + area_b - shared if over == "union" else np.minimum(area_a, area_b)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


def greedy(overlaps_of, scores, classes, threshold):
    keep, fallen = np.zeros(len(scores), bool), np.zeros(len(scores), bool)
    for row in np.argsort(scores, kind="stable")[::-1]:
        if not fallen[row]:
            keep[row] = True
            fallen |= (overlaps_of(row) > threshold) & (classes == classes[row])
    return keep


def nms(xyxy, scores, classes, threshold):
    return greedy(lambda row: overlap(xyxy[[row]], xyxy)[0], scores, classes, threshold)


def soft_nms(xyxy, scores, classes, sigma, least):
    scores, waiting = scores.astype(float), list(range(len(scores)))
    while waiting:
        row = max(waiting, key=lambda i: (scores[i], i))
        waiting.remove(row)
        if scores[row] >= least:
            rest = [i for i in waiting if classes[i] == classes[row]]
            scores[rest] *= np.exp(-(overlap(xyxy[[row]], xyxy[rest])[0] ** 2) / sigma)
    return scores


def linked_groups(xyxy, classes, gap):
    """The sets of rows that are connected by spaces of at most `gap`."""
    from scipy.sparse.csgraph import connected_components

    space = np.maximum(xyxy[:, None, :2] - xyxy[:, 2:], xyxy[:, :2] - xyxy[:, None, 2:])
    links = (space <= gap).all(axis=2) & (classes[:, None] == classes)
    count, labels = connected_components(links, directed=False)
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in range(count)}
