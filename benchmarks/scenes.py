"""Seeded synthetic box scenes. The canvas grows with the count, so density stays the same."""

import numpy as np

HUGE_BOXES = 5


def clustered(count, rng):
    """A detector's raw output: about ten jittered boxes on every object."""
    objects = max(count // 10, 1)
    owner = rng.integers(objects, size=count)
    centres = rng.uniform(0, 150 * objects**0.5, (objects, 2))[owner]
    sizes = rng.uniform(20, 100, (objects, 2))[owner]
    centres += rng.normal(0, 0.06, (count, 2)) * sizes
    return centres, sizes * rng.normal(1, 0.08, (count, 2)), owner


def mixed(count, rng):
    """Ten jittered boxes on every object, whose sizes are even in log from 12 to 160 pixels."""
    objects = max(count // 10, 1)
    owner = rng.permutation(count) % objects
    centres = rng.uniform(0, 150 * objects**0.5, (objects, 2))[owner]
    sizes = np.exp(rng.uniform(np.log(12), np.log(160), (objects, 2)))[owner]
    centres += rng.normal(0, 0.06, (count, 2)) * sizes
    return centres, sizes * rng.normal(1, 0.08, (count, 2)), owner


def crowded(count, rng):
    """Unrelated boxes, every point of the canvas under about six of them."""
    centres = rng.uniform(0, 25 * count**0.5, (count, 2))
    return centres, rng.uniform(20, 100, (count, 2)), np.arange(count)


def disjoint(count, rng):
    """No two boxes touch, so all are kept."""
    side = int(count**0.5) + 1
    centres = 110.0 * np.column_stack(np.divmod(rng.permutation(count), side))
    return centres, rng.uniform(20, 100, (count, 2)), np.arange(count)


SCENES = {"clustered": clustered, "crowded": crowded, "disjoint": disjoint}
NMS_SCENES = {"mixed": mixed, **SCENES}


def scene(kind, count, classes, seed=0):
    """Float32 boxes, distinct scores and class ids. All but `mixed` get a few huge boxes."""
    rng = np.random.default_rng(seed)
    centres, sizes, owner = NMS_SCENES[kind](count, rng)
    if kind != "mixed":
        sizes[:HUGE_BOXES] = centres.max() * rng.uniform(0.3, 1, (HUGE_BOXES, 2))
    xyxy = np.hstack([centres - sizes / 2, centres + sizes / 2])
    # Sixteenths of a pixel are exact in float32, so every library sees the same boxes.
    xyxy = np.round((xyxy - xyxy.min()) * 16) / 16
    scores = 0.05 + 0.95 * (rng.permutation(count) / count) ** 2
    class_id = rng.integers(classes, size=count)[owner]
    return xyxy.astype(np.float32), scores.astype(np.float32), class_id
