import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import boxes as reference
from strategies import scenes, thresholds

import boxwright as bw
from boxwright.boxes.overlap import close_pairs

SAME_BOX = {
    "xyxy": [40, 24, 60, 56],
    "xywh": [40, 24, 20, 32],
    "cxcywh": [50, 40, 20, 32],
    "xyxyn": [0.4, 0.3, 0.6, 0.7],
    "xywhn": [0.4, 0.3, 0.2, 0.4],
    "cxcywhn": [0.5, 0.5, 0.2, 0.4],
}


@given(scenes(st.integers(0, 40)), st.sampled_from(["union", "smaller"]))
def test_overlap_matches_the_plain_twin(scene, over):
    a, b = scene[0][:9], scene[0]
    assert np.array_equal(bw.box_iou(a, b, over=over), reference.overlap(a, b, over))


@given(scenes(), thresholds.filter(bool))
def test_close_pairs_match_the_plain_twin(scene, least):
    a, b = scene[0][::2], scene[0]
    overlap = reference.overlap(a, b)
    expected = *np.nonzero(overlap >= least), overlap[overlap >= least]
    assert np.array_equal(close_pairs(a, b, least), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16])
def test_narrow_types_do_not_overflow(dtype):
    xyxy = np.array([[0, 0, 255, 255], [200, 200, 250, 250]], dtype)
    found = bw.Detections(xyxy)
    assert found.area.tolist() == [65025, 2500]
    assert bw.box_iou(xyxy, xyxy)[0, 1] == 2500 / 65025
    assert found.get_anchor_coordinates(bw.Position.CENTER)[1].tolist() == [225, 225]
    assert found.move(-10, 40000).xyxy[0].tolist() == [-10, 40000, 245, 40255]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(SAME_BOX, repeat=2)))
def test_every_format_converts_to_every_other(source, target):
    converted = bw.convert_boxes([SAME_BOX[source]], source, target, size_wh=(100, 80))
    np.testing.assert_allclose(converted, [SAME_BOX[target]])


def test_errors_name_the_cure():
    with pytest.raises(ValueError, match="size_wh"):
        bw.convert_boxes([], "xyxy", "xyxyn")
    with pytest.raises(ValueError, match="cxcywh"):
        bw.convert_boxes([], "yolo", "xyxy")
    with pytest.raises(ValueError, match="smaller"):
        bw.box_iou([], [], over="min")
