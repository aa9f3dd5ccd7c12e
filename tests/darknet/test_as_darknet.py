"""A cfg means what it means to Darknet."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import spot_image, write_spot_finder
from strategies import seeds

import boxwright as bw
from boxwright.boxes.suppress import distance_nms_keep
from boxwright.errors import BoxwrightWarning


def spot_finder(folder, old, new):
    cfg = write_spot_finder(folder)
    cfg.write_text(cfg.read_text().replace(old, new))
    return cfg


def one_by_one(xyxy, scores, class_id, threshold, exponent):
    iou = bw.box_iou(xyxy, xyxy)
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    distances = ((centres[:, None] - centres) ** 2).sum(axis=2)
    sides = np.maximum(xyxy[:, None, 2:], xyxy[:, 2:]) - np.minimum(xyxy[:, None, :2], xyxy[:, :2])
    closeness = iou - (distances / (sides**2).sum(axis=2)) ** exponent
    keep = np.zeros(len(xyxy), bool)
    for row in np.argsort(-scores):
        keep[row] = not (keep & (class_id == class_id[row]) & (closeness[row] > threshold)).any()
    return keep


@given(seeds, st.integers(1, 300), st.floats(0, 1), st.sampled_from([0.6, 1.0]))
def test_distance_nms_matches_a_plain_loop(rng, count, threshold, exponent):
    corner = rng.uniform(0, 30, (count, 2))
    xyxy = np.hstack([corner, corner + rng.uniform(10, 30, (count, 2))])
    arguments = xyxy, rng.random(count), rng.integers(2, size=count), threshold, exponent
    assert np.array_equal(distance_nms_keep(*arguments), one_by_one(*arguments))


@pytest.mark.parametrize(
    ("lines", "count"),
    [("", 1), ("nms_kind=greedynms", 2), ("nms_kind=diounms\nbeta_nms=2", 1)],
)
def test_nms_kind_is_followed_also_after_an_export(cli, tmp_path, lines, count):
    # Two neighbours of 48x48 have an IoU of 0.5, and their distance term is 0.04 ** exponent.
    cfg = spot_finder(tmp_path, "anchors=16,16", f"anchors=48,48\n{lines}")
    cli("export-onnx", cfg, "-o", "e.onnx")
    for file in (cfg, tmp_path / "e.onnx"):
        assert len(bw.load_model(file)(spot_image((1, 1), (2, 1)))) == count


@pytest.mark.parametrize("word", ["linear # note", "Linear", "linar", "linear;"])
def test_an_activation_that_darknet_does_not_know_is_relu(tmp_path, word):
    with pytest.warns(BoxwrightWarning, match=r"spots.cfg:11: .* so it uses relu"):
        model = bw.load_model(spot_finder(tmp_path, "linear", word))
    # ReLU turns the dark cells' objectness from -15 into 0, which scores a half.
    np.testing.assert_allclose(model(spot_image()).confidence, [0.5] * 16, atol=1e-3)


def test_spaces_around_a_word_and_comments_after_numbers_change_nothing(tmp_path):
    cfg = spot_finder(tmp_path, "6\nactivation=linear", "6 # note\nactivation = linear \t\r")
    assert len(bw.load_model(cfg)(spot_image((1, 1)))) == 1


def test_a_key_with_capitals_is_said(tmp_path):
    with pytest.warns(BoxwrightWarning, match="ignores a key that has capitals"):
        bw.load_model(spot_finder(tmp_path, "activation", "Activation"))


@pytest.mark.parametrize("layer", ["region", "Gaussian_yolo", "connected", "softmax"])
def test_real_layers_are_named_as_unsupported(tmp_path, layer):
    with pytest.raises(
        ValueError, match=rf"\[{layer.lower()}\] is a Darknet layer that .* not support"
    ):
        bw.load_model(spot_finder(tmp_path, "yolo", layer))
