import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import boxes as reference
from strategies import scenes, seeds

import boxwright as bw

PIECES = bw.Detections(
    [[0, 0, 10, 10], [13, 0, 43, 10], [100, 0, 110, 10]], [0, 0, 0], [0.9, 0.5, 0.3]
)


def forwards(xyxy):
    return np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


@settings(max_examples=300)
@given(scenes(), st.sampled_from([0, 1, 7.5, 200]))
def test_groups_match_the_plain_twin(scene, gap):
    found = bw.Detections(forwards(scene[0]), scene[2])
    members = found.combined_members(gap)
    assert {frozenset(rows.tolist()) for rows in members} == reference.linked_groups(
        found.xyxy, scene[2], gap
    )
    enclosing = [[*found.xyxy[rows, :2].min(0), *found.xyxy[rows, 2:].max(0)] for rows in members]
    assert found.with_combined(gap).xyxy.tolist() == enclosing


@given(scenes(), seeds, st.booleans(), st.sampled_from(["max", "mean", "area"]))
def test_input_order_does_not_matter(scene, rng, agnostic, pooling):
    count = len(scene[0])
    found = bw.Detections(
        forwards(scene[0]), scene[2], scene[1], data={"class_name": rng.choice(["a", "b"], count)}
    )
    a, b = (
        d.with_combined(3, agnostic, confidence=pooling)
        for d in (found, found[rng.permutation(count)])
    )
    assert a == b


def test_the_gap_is_inclusive():
    assert [len(PIECES.with_combined(gap)) for gap in (2.99, 3)] == [3, 2]


@pytest.mark.parametrize(("pooling", "expected"), [("max", 0.9), ("mean", 0.7), ("area", 0.6)])
def test_confidence(pooling, expected):
    assert PIECES.with_combined(3, confidence=pooling).confidence.tolist() == pytest.approx(
        [expected, 0.3]
    )


def test_a_large_box_is_no_fragment_and_is_never_dropped():
    assert PIECES.with_combined(3, min_fragments=2).xyxy.tolist() == [[0, 0, 43, 10]]
    assert PIECES.with_combined(3, max_size=20, min_fragments=2) == PIECES[1]


def test_footprints():
    assert PIECES.combined_footprints(3, image_shape=(20, 200)).area.tolist() == [400, 100]
    masked = bw.Detections(
        PIECES.xyxy, mask=bw.CompactMask.from_boxes(PIECES.xyxy * [1, 1, 1, 0.5], (20, 200))
    )
    assert masked.with_combined(3).mask == masked.combined_footprints(3)
    assert masked.with_combined(3).mask_area.tolist() == [200, 50]


def test_the_best_member_gives_class_name_and_colour():
    boxes = [
        bw.BoundingBox(0, "a", 0.2, 0, 0, 5, 5, 1, 1, 1),
        bw.BoundingBox(1, "b", 0.7, 5, 5, 5, 5, 2, 3, 4),
    ]
    assert bw.combine_mini_boxes(boxes, 0) == boxes
    assert bw.combine_mini_boxes(boxes, 0, class_agnostic=True) == [
        bw.BoundingBox(1, "b", 0.7, 0, 0, 10, 10, 2, 3, 4)
    ]


def test_a_pile_in_which_all_pairs_link():
    corner = np.random.default_rng(0).random((100_000, 2))
    assert len(bw.Detections(np.hstack([corner, corner + 5])).with_combined(0)) == 1


@pytest.mark.parametrize("options", [{"gap": -1}, {"gap": np.nan}, {"gap": 1, "confidence": "sum"}])
def test_bad_options(options):
    with pytest.raises(ValueError):
        PIECES.with_combined(**options)
