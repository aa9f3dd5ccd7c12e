import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.pixels import with_frame
from strategies import image_shapes

import boxwright as bw
from boxwright.detections.class_colors import class_color
from boxwright.drawing.text import label_tile


def test_the_frame_surrounds_the_box_and_hides_none_of_it():
    image = np.zeros((80, 100), np.uint8)
    drawn = bw.draw_detections(image, bw.Detections([[40, 24, 60, 56]], [1]), False)
    expected = np.zeros((80, 100, 3), np.uint8)
    expected[23:57, 39:61] = class_color(1)
    expected[24:56, 40:60] = 0
    assert np.array_equal(drawn, expected)
    assert not image.any()


def test_bgr_is_the_same_picture():
    image = np.random.default_rng(0).integers(255, size=(80, 100, 3), dtype=np.uint8)
    found = bw.Detections([[0, 0, 60, 56], [90, 70, 300, 300]], [0, 12], [0.5, 0.6])
    swapped = bw.draw_detections(image[:, :, ::-1], found, bgr=True)
    assert np.array_equal(swapped[:, :, ::-1], bw.draw_detections(image, found))


def test_boxes_off_the_image_draw_nothing():
    far = bw.Detections([[-50, -50, -20, -20], [1e12, 0, 2e12, 9]], [0, 0])
    assert not bw.draw_detections(np.zeros((80, 100, 3), np.uint8), far).any()


@pytest.mark.parametrize("names", [("划痕", "凹坑"), ("скол", "риск"), ("خدش", "بقع")])
def test_names_in_any_script_look_different(names):
    first, second = (label_tile(name, 20, (0, 0, 0)) for name in names)
    assert first.any()
    assert not np.array_equal(first, second)


def test_labels_grow_with_the_image():
    def label_height(side):
        found = bw.Detections([[side // 2] * 4], [0])
        return bw.draw_detections(np.zeros((side, side), np.uint8), found).any(axis=(1, 2)).sum()

    assert label_height(4000) > 4 * label_height(700)


@given(image_shapes, st.lists(st.integers(-9, 50), min_size=4, max_size=4), st.integers(0, 5))
def test_frames_match_the_plain_twin(shape, box, thickness):
    image = np.zeros((*shape, 3), np.uint8)
    drawn = bw.draw_detections(image, bw.Detections([box]), False, thickness=thickness)
    reach = 2 * max(image.shape)
    assert np.array_equal(
        drawn, with_frame(image, np.clip(box, -reach, reach), class_color(0), thickness)
    )
