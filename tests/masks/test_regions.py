"""Heatmaps and semantic maps become regions, and no peak is lost on the way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import regions as twin
from reference.masks import art

import boxwright as bw
from boxwright.masks.regions import labelled_regions, regions_over

from_heatmap, from_semantic_map = bw.Detections.from_heatmap, bw.Detections.from_semantic_map


@st.composite
def heatmaps(draw):
    """Blocks and specks of a few scores, on maps whose widths lie around the kernel's blocks."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 7)), draw(st.sampled_from([1, 2, 9, 63, 64, 65, 128, 131]))
    block = draw(st.sampled_from([1, 2, 7, 70]))
    scores = (rng.random(shape) ** draw(st.sampled_from([1, 4]))).round(1)
    scores = scores.repeat(block, axis=1)[:, : shape[1]]
    return scores.astype(draw(st.sampled_from([np.float16, np.float32, np.float64])))


def assert_same(runs, values, expected, shape):
    assert values.tolist() == [value for _, value in expected]
    masks = np.reshape([mask for mask, _ in expected], (-1, *shape))
    assert np.array_equal(runs.dense(0, 0, *shape[::-1]), masks)
    assert len(runs.rows) == np.count_nonzero(np.diff(masks * 1, axis=1, prepend=0) == 1)


@given(heatmaps(), st.sampled_from([0.1, 0.5, 0.7, 1]))
def test_regions_and_peaks_equal_the_twins(scores, level):
    assert_same(*regions_over(scores, level), twin.regions_over(scores, level), scores.shape)


@given(heatmaps(), st.sampled_from("?BhiqQ"), st.sampled_from([[], [0], [1], [0, 2]]))
def test_labelled_regions_equal_the_twins(scores, dtype, background):
    labels = (3 * scores).astype(int).astype(dtype)
    found = labelled_regions(labels, background)
    assert_same(found.runs, found.class_id, twin.labelled_regions(labels, background), labels.shape)


@given(heatmaps(), st.floats(0, 1), st.floats(0, 1))
def test_the_confidence_only_drops_rows(scores, one, other):
    low, high = sorted([one, other])
    found = from_heatmap(scores, confidence=low)
    assert found[found.confidence >= high] == from_heatmap(scores, confidence=high)


@given(heatmaps(), st.integers(1, 20), st.integers(1, 200))
def test_the_highest_score_survives_any_change_of_size(scores, height, width):
    found = from_heatmap(scores, confidence=0, image_shape=(height, width))
    assert found.confidence[0] == scores.max()
    assert found.mask.image_shape == (height, width)
    assert (found.mask.area > 0).all()


def test_a_faint_region_is_outlined_at_a_lower_level_and_a_strong_one_is_not():
    found = from_heatmap([[0.3, 0.9, 0.3, 0, 0.1, 0.3, 0.4, 0.1]], confidence=0.05)
    assert found.confidence.tolist() == [0.9, 0.4]
    assert found.xyxy[:, [0, 2]].tolist() == [[1, 2], [5, 7]]


def test_a_thin_diagonal_scratch_is_one_region():
    assert from_heatmap(np.eye(100)).mask.length == pytest.approx([141.4], abs=0.1)


def test_a_good_part_has_no_regions():
    assert not from_heatmap(np.zeros((1, 1, 4, 4)), image_shape=(9, 9))
    assert not from_semantic_map(np.zeros((4, 4), int), ["background"], image_shape=(2, 2))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -2, 255])
@pytest.mark.parametrize("image_shape", [None, (1, 1)])
def test_one_value_that_is_no_score_is_refused(value, image_shape):
    scores = np.zeros((3, 130), np.float32)
    scores[2, 129] = value
    with pytest.raises(bw.BoxwrightError, match="NaN|0 to 1"):
        from_heatmap(scores, image_shape=image_shape)


def test_each_piece_of_each_class_is_a_region_with_its_name():
    labels = art("##..#", ".....") * 2 + art(".....", "###..")
    found = from_semantic_map(labels, ["background", "pit", "scratch"])
    assert found.data["class_name"].tolist() == ["scratch", "pit", "scratch"]
    assert found.mask_area.tolist() == [2, 3, 1]
    assert found.confidence.tolist() == [1, 1, 1]


def test_no_class_is_lost_on_an_image_smaller_than_its_map():
    assert from_semantic_map([[1, 2], [0, 0]], image_shape=(1, 1)).class_id.tolist() == [1, 2]


def test_doubt_between_two_defects_does_not_pass_for_background():
    found = from_semantic_map(np.reshape([0.4, 0.29, 0.31], (3, 1, 1)))
    assert found.class_id.tolist() == [2]
    assert found.confidence == pytest.approx([0.6])


def test_independent_classes_may_share_pixels():
    found = from_semantic_map(np.reshape([0.9, 0.8], (1, 2, 1, 1)), background=None)
    assert (found.class_id.tolist(), found.confidence.tolist()) == ([0, 1], [0.9, 0.8])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.full((2, 4, 4), 3.0), {}, "Apply the softmax"),
        (np.full((2, 4, 4), 0.1), {}, "give background=None"),
        (np.zeros((4, 4)), {}, "use from_heatmap"),
        (np.zeros((64, 64, 3)), {}, "classes last"),
        (np.zeros((64, 64, 3), np.uint8), {}, "whole numbers or"),
        (np.zeros((1, 4, 4)), {}, "all background"),
        (np.zeros((3, 4, 4)), {"class_names": ["pit", "scratch"]}, "background needs a name"),
        (np.zeros((3, 4, 4)), {"background": 3}, "has 3 classes"),
        ([[0, 255]], {"class_names": ["background", "pit"]}, "id 255"),
        ([[0, -1]], {}, "id -1"),
        ([[0, 1]], {"level": 50}, "level must be"),
    ],
)
def test_a_map_that_could_be_misread_is_refused(values, options, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        from_semantic_map(values, **options)
