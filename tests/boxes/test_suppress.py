import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import boxes as reference
from strategies import scenes, thresholds

import boxwright as bw


@settings(max_examples=300)
@given(scenes(), thresholds, st.sampled_from([np.float32, np.float64]))
def test_matches_the_plain_twin(scene, threshold, dtype):
    rows = np.column_stack(scene).astype(dtype)
    expected = reference.nms(rows[:, :4], rows[:, 4], rows[:, 5], threshold)
    assert np.array_equal(bw.non_max_suppression(rows, threshold), expected)
    found = bw.Detections(rows[:, :4], rows[:, 5], rows[:, 4])
    assert found.with_nms(threshold) == found[expected]


@settings(max_examples=14)
@given(scenes(st.sampled_from([4096, 4097, 4500])), thresholds)
def test_matches_the_plain_twin_on_large_input(scene, threshold):
    keep = bw.non_max_suppression(np.column_stack(scene), threshold)
    assert np.array_equal(keep, reference.nms(*scene, threshold))


@settings(max_examples=10)
@given(scenes(st.just(20_000)), thresholds)
def test_classes_on_threads_agree_with_each_class_alone(scene, threshold):
    rows = np.column_stack(scene)
    keep = bw.non_max_suppression(rows, threshold)
    for own in (scene[2] == class_id for class_id in np.unique(scene[2])):
        assert np.array_equal(keep[own], bw.non_max_suppression(rows[own], threshold))


@given(scenes(), thresholds)
def test_the_index_for_large_input_agrees_with_the_one_for_small(scene, threshold):
    # Class ids 128 apart are worked on together, so these few rows meet the large index.
    rows = np.column_stack(scene) * [1, 1, 1, 1, 1, 8]
    padding = np.tile([0, 0, 7, 7, 0.5, 128_000], (4100, 1))
    keep = bw.non_max_suppression(np.vstack([rows, padding]), threshold)
    assert np.array_equal(keep[: len(rows)], bw.non_max_suppression(rows, threshold))


@settings(max_examples=80)
@given(scenes(st.integers(129, 400) | st.sampled_from([2000, 20_000])), st.floats(0.1, 1))
def test_the_grid_of_centres_agrees_with_the_index_of_cores(scene, threshold):
    # Class ids that differ beyond their lowest 30 bits are left to the index of cores.
    xyxy, scores, classes = scene
    near = bw.Detections(xyxy, classes // 16 + 1, scores, data={"row": np.arange(len(xyxy))})
    far = bw.Detections(xyxy, classes << 40, scores, data=near.data)
    kept = (found.with_nms(threshold).data["row"] for found in (near, far))
    assert np.array_equal(*kept)


@pytest.mark.parametrize("threshold", [0.1, 0.25, 0.5, 0.9])
@pytest.mark.parametrize("axes", [[0, 1, 2, 3], [1, 0, 3, 2]])
def test_a_match_whose_centre_is_as_far_away_as_can_be_falls(threshold, axes):
    # Each pair shares one edge, and the weaker box is as long as the threshold allows.
    rng = np.random.default_rng(0)
    best = rng.uniform(0, 20_000, (1000, 1)) + np.array([0, 0, 50, 50])
    weaker = best + np.array([0, 0, 50 / threshold - 50 - 1e-7, 0])
    xyxy, scores = np.vstack([best, weaker])[:, axes], np.repeat([0.9, 0.5], 1000)
    keep = bw.non_max_suppression(np.column_stack([xyxy, scores]), threshold)
    assert np.array_equal(keep, reference.nms(xyxy, scores, 0 * scores, threshold))


def test_a_heap_that_no_even_grid_suits_is_suppressed_all_the_same():
    rng = np.random.default_rng(0)
    xyxy = np.tile(rng.uniform(0, 300, (3000, 2)), 2) + np.array([0, 0, 9, 9])
    xyxy[:20] += 1e9
    scores = rng.random(3000)
    keep = bw.non_max_suppression(np.column_stack([xyxy, scores]))
    assert np.array_equal(keep, reference.nms(xyxy, scores, 0 * scores, 0.5))


@pytest.mark.parametrize("count", [200, 3000, 20_000, 50_000])
def test_the_best_of_nearly_equal_scores_wins(count):
    rng = np.random.default_rng(0)
    pile = rng.integers(count // 20, size=count)
    scores = np.where(rng.random(count) < 0.01, -1e300, 0.5 + rng.permutation(count) * 1e-13)
    xyxy = pile[:, None] * 10 + np.array([0, 0, 5, 5])
    best = {pile[row]: row for row in np.argsort(scores, kind="stable")}
    keep = bw.non_max_suppression(np.column_stack([xyxy, scores]))
    assert np.flatnonzero(keep).tolist() == sorted(best.values())


@given(scenes(st.integers(0, 60)), st.sampled_from([0.1, 0.5]), st.sampled_from([0, 0.2]))
def test_soft_nms_matches_the_plain_twin(scene, sigma, least):
    xyxy, scores, classes = scene
    expected = reference.soft_nms(xyxy, scores, classes, sigma, least)
    soft = bw.Detections(xyxy, classes, scores).with_soft_nms(sigma, min_confidence=least)
    np.testing.assert_allclose(soft.confidence, expected[expected >= least], rtol=1e-12)
    assert np.array_equal(soft.xyxy, xyxy[expected >= least])


@pytest.mark.parametrize("tenths", [1, 2, 3, 6])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8])
def test_iou_exactly_at_the_threshold_keeps_both(tenths, dtype):
    rows = np.array([[0, 0, 100, 100, 2], [0, 0, 10 * tenths, 100, 1]], dtype)
    assert bw.non_max_suppression(rows, tenths / 10).all()
    assert not bw.non_max_suppression(rows, np.nextafter(tenths / 10, 0))[1]


def unaligned(values):
    return np.frombuffer(b"x" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize("column", ["xyxy", "confidence", "class_id"])
@pytest.mark.parametrize(
    "change",
    [
        lambda values: values.repeat(2, 0)[::2],
        lambda values: values.astype(values.dtype.newbyteorder()),
        lambda values: values.astype(np.int32 if values.dtype.kind == "i" else np.float32),
        lambda values: values.astype(np.uint64),
        unaligned,
    ],
)
def test_with_nms_keeps_the_values_and_type_of_any_column(column, change):
    found = bw.Detections([[0, 0, 9, 9.0]] * 3, [1, 1, 2], [4.0, 5.0, 3.0])
    setattr(found, column, change(getattr(found, column)))
    kept = found.with_nms()
    assert kept == found[1:]
    assert getattr(kept, column).dtype == getattr(found, column).dtype


def test_of_equal_scores_the_later_row_wins():
    assert bw.non_max_suppression([[0, 0, 9, 9, 0.5]] * 3).tolist() == [False, False, True]


def test_any_memory_layout_is_read_and_left_alone():
    rows = np.array([[0, 0, 9, 9, 0.4, 0], [0, 0, 9, 9, 0.5, 0], [0, 0, 9, 9, 0.3, 1]])
    frozen = rows.copy()
    frozen.flags.writeable = False
    for layout in (np.asfortranarray(rows), rows.repeat(2, 1)[:, ::2], rows.astype(">f8"), frozen):
        assert bw.non_max_suppression(layout).tolist() == [False, True, True]
        assert np.array_equal(layout, rows)


@pytest.mark.parametrize(
    ("rows", "threshold"),
    [
        ([[0, 0, 1, 1, np.nan]], 0.5),
        ([[0, np.nan, 1, 1, 1]], 0.5),
        ([[0, 0, np.inf, 1, 1]], 0.5),
        ([[0, 0, 1, 1, 1, np.nan]], 0.5),
        ([[0, 0, 1, 1, 3, 0.9]], 0.5),
        ([[0, 0, 1, 1]], 0.5),
        ([["a"] * 5], 0.5),
        ([[0, 0, 1, 1, 1]], 50),
        ([[0, 0, 1, 1, 1]], np.nan),
    ],
)
def test_bad_input_is_refused(rows, threshold):
    with pytest.raises(ValueError) as caught:
        bw.non_max_suppression(rows, threshold)
    assert isinstance(caught.value, bw.BoxwrightError)
