"""Plain twins of the kernels that fuse and merge boxes."""

import numpy as np


def overlap(boxes, box, over="union"):
    sides = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    shared = sides.clip(0).prod(axis=1)
    areas, area = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), (box[2:] - box[:2]).prod()
    whole = areas + area - shared if over == "union" else np.minimum(areas, area)
    return np.divide(shared, whole, out=np.zeros(len(boxes)), where=shared > 0)


def fuse_boxes(xyxy, scores, classes, threshold):
    """Each row's cluster, and each cluster's mean box."""
    cluster = np.full(len(xyxy), -1)
    means, first_rows, weights = np.empty((0, 4)), [], []
    for row in np.argsort(scores, kind="stable")[::-1]:
        ious = overlap(means, xyxy[row]) * (classes[first_rows] == classes[row])
        if (ious > threshold).any():
            best = cluster[row] = ious.argmax()
            weights[best] += scores[row]
            share = scores[row] / weights[best] if weights[best] else 1 / (cluster == best).sum()
            means[best] += share * (xyxy[row] - means[best])
        else:
            cluster[row] = len(means)
            means = np.vstack([means, xyxy[row]])
            first_rows.append(row)
            weights.append(scores[row])
    return cluster, means


def merge_boxes(xyxy, scores, classes, threshold, over):
    """Each row's group."""
    group = np.full(len(xyxy), -1)
    for row in np.argsort(scores, kind="stable")[::-1]:
        if group[row] < 0:
            overlaps = overlap(xyxy, xyxy[row], over)
            joins = (overlaps >= threshold) & (overlaps > 0) & (classes == classes[row])
            joins[row] = True
            group[joins & (group < 0)] = group.max() + 1
    return group
