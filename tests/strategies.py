"""Hypothesis strategies that several test files share."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
thresholds = st.sampled_from([0, 0.01, 0.1, 0.25, 1 / 3, 0.5, 0.7, 0.99, 1])


@st.composite
def scenes(draw, counts=st.integers(0, 300)):
    """Boxes, scores and classes: with ties, clusters, thin, huge, flat and backwards boxes."""
    count, rng = draw(counts), draw(seeds)
    owner = rng.integers(max(count // draw(st.sampled_from([1, 4, 30])), 1), size=count)
    centres = rng.uniform(-1, 1, (count, 2))[owner] * draw(st.sampled_from([10, 300, 5000]))
    sizes = 20 * np.exp(rng.normal(0, draw(st.sampled_from([0.2, 1, 4])), (count, 2)))[owner]
    xyxy = np.hstack([centres - sizes / 2, centres + sizes / 2])
    xyxy += rng.normal(0, draw(st.sampled_from([0, 0.1, 0.4])), (count, 4)) * np.tile(sizes, 2)
    if draw(st.booleans()):
        xyxy = xyxy.round()
    xyxy = (xyxy * draw(st.sampled_from([1, 1, 1e-4])) + draw(st.sampled_from([0, 0, 1e7]))).clip(
        -1e14, 1e14
    )
    scores = (rng.random(count) ** draw(st.sampled_from([1, 30]))).round(
        draw(st.sampled_from([1, 15]))
    )
    classes = rng.integers(draw(st.sampled_from([1, 3, 200])), size=count)[owner] * 16 - 16
    return xyxy, scores, classes


image_shapes = st.tuples(st.integers(1, 40), st.integers(1, 40) | st.integers(60, 150))


@st.composite
def stacks(draw, shape=None, count=None):
    """Dense masks: empty, full, noise, blobs and thin lines."""
    shape = shape or draw(image_shapes)
    count, rng = draw(st.integers(0, 6)) if count is None else count, draw(seeds)
    y, x = np.indices(shape)

    def one():
        cy, cx = rng.uniform(0, shape)
        return [
            rng.random(shape) < rng.choice([0, 0.05, 0.5, 0.95, 1]),
            np.hypot(x - cx, y - cy) < rng.uniform(1, 25),
            np.abs((y - cy) - rng.normal() * (x - cx)) < rng.uniform(0.5, 3),
        ][rng.integers(3)]

    return np.array([one() for _ in range(count)], bool).reshape(count, *shape)


def stack_pairs(count=None):
    return image_shapes.flatmap(lambda shape: st.tuples(stacks(shape, count), stacks(shape, count)))
