import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import boxes as box_reference
from reference import masks as reference
from scipy import ndimage
from strategies import image_shapes, seeds, stack_pairs, stacks, thresholds

import boxwright as bw
from boxwright import CompactMask
from boxwright.detections.class_colors import class_color
from boxwright.masks.runs import is_sound

LAYOUTS = {
    "rows": lambda a: a,
    "fortran": np.asfortranarray,
    "columns": lambda a: np.ascontiguousarray(a.transpose(0, 2, 1)).transpose(0, 2, 1),
    "masks last": lambda a: np.ascontiguousarray(a.transpose(1, 2, 0)).transpose(2, 0, 1),
    "backwards": lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "any byte": lambda a: (a * np.random.default_rng(0).integers(1, 256, a.shape)).astype(np.uint8),
    "int32": lambda a: a.astype(np.int32) * 256,
    "float": lambda a: a.astype(np.float32),
}


def holds(masks, dense):
    """The same pixels, spelt in the one way that the kernels rely on."""
    assert is_sound(masks._runs, masks._crops)
    assert masks.shape == dense.shape
    assert np.array_equal(masks.to_dense(), dense)
    assert (masks.bbox_xyxy[:, 2:] < masks.image_shape[::-1]).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@given(dense=stacks(), rng=seeds)
def test_from_dense(layout, dense, rng):
    holds(CompactMask.from_dense(LAYOUTS[layout](dense)), dense)
    xyxy = rng.uniform([-0.3, -0.3, 0, 0], [1.1, 1.1, 1.5, 1.5], (len(dense), 4)) - 0.1
    xyxy *= dense.shape[:0:-1] * 2
    masks = CompactMask.from_dense(LAYOUTS[layout](dense), xyxy, dense.shape[1:])
    holds(masks, reference.inside_boxes(dense, xyxy))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_stack_is_not_copied(layout):
    stack = LAYOUTS[layout](np.ones((40, 200, 200), bool))
    tracemalloc.start()
    CompactMask.from_dense(stack)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stack.size / 4


@given(stacks(), seeds)
def test_array_behaviour(dense, rng):
    masks = CompactMask.from_dense(dense)
    for index in (slice(None, None, -2), rng.random(len(dense)) < 0.5, [-1, 0][: len(dense)]):
        holds(masks[index], dense[index])
    assert all(map(np.array_equal, masks, dense))
    assert np.array_equal(np.asarray(masks), dense)
    assert np.array_equal(masks.sum(axis=0), dense.sum(axis=0))
    assert np.sum(masks) == dense.sum()
    assert (masks == dense) is (dense == masks) is True
    assert (masks == CompactMask.from_dense(~dense)) == (len(dense) == 0)
    holds(pickle.loads(pickle.dumps(masks)), dense)
    holds(CompactMask.merge([masks, masks[:0], masks]), np.vstack([dense, dense]))


@given(stacks())
def test_crops_and_the_constructor(dense):
    shape = dense.shape[1:]
    loose = CompactMask.from_dense(dense, [[0, 0, 999, 999]] * len(dense), shape)
    masks = loose.repack()
    assert masks == loose
    crops = [masks.crop(i) for i in range(len(masks))]
    for crop, area in zip(crops, masks.area, strict=True):
        edges = (crop[0], crop[-1], crop[:, 0], crop[:, -1])
        assert all(edge.any() for edge in edges) if area else crop.shape == (1, 1)
    holds(CompactMask.from_crops(crops, masks.offsets, shape), dense)
    rles = [
        np.diff(np.flatnonzero(np.diff(crop.T.ravel(), prepend=False)), prepend=0, append=crop.size)
        for crop in crops
    ]
    holds(CompactMask(rles, [crop.shape for crop in crops], masks.offsets, shape), dense)


@given(image_shapes, seeds)
def test_label_map(shape, rng):
    ids = rng.choice([-1, 0, 3, 70000], shape).repeat(2, axis=0)
    present = np.setdiff1d(ids, 0)
    holds(CompactMask.from_label_map(ids), ids == present[:, None, None])
    holds(CompactMask.from_label_map(ids, [3, 9, 0]), ids == np.array([3, 9, 0])[:, None, None])


@given(image_shapes, seeds)
def test_boxes(shape, rng):
    xyxy = rng.uniform(-10, 50, (5, 4))
    x1, y1, x2, y2 = xyxy.T[:, :, None, None]
    y, x = np.indices(shape) + 0.5
    holds(CompactMask.from_boxes(xyxy, shape), (x > x1) & (x < x2) & (y > y1) & (y < y2))


@given(stacks(), st.integers(-45, 45), st.integers(-45, 45), image_shapes)
def test_with_offset(dense, dx, dy, shape):
    moved = CompactMask.from_dense(dense).with_offset(dx, dy, shape)
    holds(moved, reference.moved(dense, dx, dy, shape))


@given(stacks(), image_shapes)
def test_resize_is_opencvs(dense, shape):
    nearest = {"interpolation": cv2.INTER_NEAREST}
    expected = [cv2.resize(mask.view(np.uint8), shape[::-1], **nearest) for mask in dense]
    holds(CompactMask.from_dense(dense).resize(shape), np.reshape(expected, (-1, *shape)) > 0)


@given(stack_pairs(), st.sampled_from(["union", "smaller"]))
def test_iou(pair, over):
    a, b = map(CompactMask.from_dense, pair)
    assert np.array_equal(a.iou(b, over=over), reference.overlap(*pair, over))
    assert np.array_equal(a.iou(a, over=over), reference.overlap(pair[0], pair[0], over))


@given(stack_pairs(3), st.sampled_from([(3, 3), (1, 3), (3, 1), (0, 1), (1, 0), (0, 0)]))
def test_set_operations(pair, counts):
    p, q = pair[0][: counts[0]], pair[1][: counts[1]]
    a, b = CompactMask.from_dense(p), CompactMask.from_dense(q)
    holds(a | b, p | q)
    holds(a & b, p & q)
    holds(a - b, p & ~q)


@given(stacks(), seeds)
def test_union_of_all_and_by_group(dense, rng):
    masks, groups = CompactMask.from_dense(dense), rng.choice(["b", "a"], len(dense))
    holds(masks.union(), dense.any(axis=0, keepdims=True))
    expected = [dense[groups == group].any(axis=0) for group in np.unique(groups)]
    holds(masks.union_by(groups), np.array(expected, bool).reshape(-1, *dense.shape[1:]))


@given(stacks(), st.sampled_from([4, 8]))
def test_connected_components(dense, connectivity):
    parts, source = CompactMask.from_dense(dense).connected_components(connectivity)
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    assert (np.diff(source) >= 0).all()
    for number, mask in enumerate(dense):
        assert parts[source == number] == CompactMask.from_label_map(
            ndimage.label(mask.T, structure)[0].T
        )


@given(stacks())
def test_measures(dense):
    masks = CompactMask.from_dense(dense)
    assert masks.area.tolist() == dense.sum(axis=(1, 2)).tolist()
    assert masks.perimeter.tolist() == [reference.perimeter(mask) for mask in dense]
    for mask, centroid, *sides in zip(
        dense, masks.centroid, masks.length, masks.width, strict=True
    ):
        expected = np.argwhere(mask).mean(axis=0)[::-1] + 0.5 if mask.any() else [np.nan] * 2
        np.testing.assert_allclose(centroid, expected)
        np.testing.assert_allclose(sides, reference.rectangle(mask))


@given(stacks())
def test_polygons_fill_back_to_the_same_pixels(dense):
    polygons = CompactMask.from_dense(dense).to_polygons()
    holds(CompactMask.from_polygons(polygons, dense.shape[1:]), dense)
    assert [len(parts) for parts in polygons] == [
        ndimage.label(m, np.ones((3, 3)))[1] for m in dense
    ]


@given(stacks(count=25), seeds, thresholds)
def test_mask_nms(dense, rng, threshold):
    scores, classes = rng.random(25).round(1), rng.integers(2, size=25)
    found = bw.Detections(np.zeros((25, 4)), classes, scores, mask=dense)
    keep = box_reference.greedy(
        reference.overlap(dense, dense).__getitem__, scores, classes, threshold
    )
    assert found.with_mask_nms(threshold) == found[keep]


def test_mask_nms_of_thousands():
    rng = np.random.default_rng(0)
    corner = rng.integers(900, size=(6000, 2))
    xyxy = np.hstack([corner, corner + rng.integers(1, 40, (6000, 2))])
    masks = CompactMask.from_boxes(xyxy, (1000, 1000))
    found = bw.Detections(xyxy, None, rng.random(6000), mask=masks)
    assert found.with_mask_nms(0.3, True) == found.with_nms(0.3, True)


@given(stacks(), seeds, st.sampled_from([0, 0.45, 1]))
def test_drawing(dense, rng, opacity):
    image = rng.integers(256, size=(*dense.shape[1:], 3), dtype=np.uint8)
    found = bw.Detections(np.zeros((len(dense), 4)), np.arange(len(dense)), mask=dense)
    expected = reference.blended(image, dense, map(class_color, range(len(dense))), opacity)
    assert np.array_equal(bw.draw_masks(image, found, opacity), expected)


def test_a_stack_large_enough_for_two_threads():
    dense = np.random.default_rng(0).random((5, 1000, 1000)) < 0.01
    holds(CompactMask.from_dense(dense), dense)
