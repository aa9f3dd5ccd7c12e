"""Oriented boxes by the book: polygons clipped in exact fractions."""

import itertools
from fractions import Fraction

import numpy as np


def turn(a, b, c):
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def hull(corners):
    points = sorted({(Fraction(x), Fraction(y)) for x, y in corners.tolist()})
    ring = []
    for half in (points, points[::-1]):
        chain = []
        for point in half:
            while len(chain) > 1 and turn(*chain[-2:], point) <= 0:
                chain.pop()
            chain.append(point)
        ring += chain[:-1]
    return ring


def edges(ring):
    return list(itertools.pairwise(ring + ring[:1]))


def area(ring):
    return sum(turn((0, 0), a, b) for a, b in edges(ring)) / 2


def clipped(ring, window):
    for a, b in edges(window):
        kept = []
        for p, q in edges(ring):
            at_p, at_q = turn(a, b, p), turn(a, b, q)
            if at_p >= 0:
                kept.append(p)
            if at_p * at_q < 0:
                share = at_p / (at_p - at_q)
                kept.append((p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1])))
        ring = kept
    return ring


def iou(a, b):
    a, b = hull(a), hull(b)
    if not area(a) or not area(b):
        return 0.0
    shared = area(clipped(a, b))
    return float(shared / (area(a) + area(b) - shared))


def nms(overlaps, scores, classes, threshold):
    """Greedy suppression from a full matrix. Of equal scores the later row goes first."""
    keep = np.zeros(len(scores), bool)
    for row in np.argsort(scores, kind="stable")[::-1]:
        keep[row] = not (keep & (classes == classes[row]) & (overlaps[row] > threshold)).any()
    return keep
