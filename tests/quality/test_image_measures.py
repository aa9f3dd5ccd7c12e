from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import quality as reference
from scenes import scene
from strategies import seeds

import boxwright as bw
from boxwright import _native
from boxwright.analysis.disturbances import defocus, dimmer, haze, motion, noise
from boxwright.media.bayer import for_kernel
from boxwright.quality.measures import measure_image
from boxwright.quality.presence import Thumbnail


def values(pixels, **options):
    return np.array(list(measure_image(pixels, **options).as_json().values()))


def sharpness(pixels):
    return values(pixels)[3:7]


@settings(max_examples=40)
@given(seeds, st.sampled_from([8, 10, 16]), st.sampled_from([(), (3,)]), st.booleans())
def test_the_kernels_agree_with_numpy(rng, bits, channels, is_flipped):
    white = 2**bits - 1
    height, width = rng.integers(16, 700, 2)
    blocks = rng.uniform(-1, 2, (height // 40 + 1, width // 40 + 1, *channels))
    shares = blocks.repeat(40, 0).repeat(40, 1)[:height, :width]
    shares = shares + rng.normal(0, rng.choice([0, 0.02]), shares.shape)
    pixels = (shares.clip(0, 1) * white).astype(np.uint8 if bits == 8 else np.uint16)
    if is_flipped:
        pixels = pixels[::-1]
    patches = rng.choice([512, 768, 4096]).item()
    expected = reference.measures(pixels, white, patches)
    assert values(pixels, bits=bits, patches=patches) == pytest.approx(expected, abs=0.03)

    matrix, spots = rng.normal(0, 30, (2, 3)), np.empty((5, 9, 11), np.float32)
    _native.read_spots(*for_kernel(pixels), white, matrix, spots)
    assert spots == pytest.approx(reference.spots(pixels, white, matrix, (9, 11)), abs=1e-5)


@settings(max_examples=25)
@given(seeds, st.integers(0, 5))
def test_cells_are_aligned_as_numpy_does_it(rng, reach):
    rows, columns = rng.integers(3, 12, 2)
    planes = rng.integers(0, 256, (4, 3 * rows, 3 * columns), np.uint8)
    usual = rng.uniform(0, 255, (4, rows, columns)).astype(np.float32)
    cells, shift = Thumbnail(planes, 0, np.eye(2, 3)).cells(usual, reach)
    expected_cells, expected_shift = reference.aligned_cells(planes, usual, reach)
    assert (cells, shift) == (pytest.approx(expected_cells, abs=1e-3), expected_shift)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_the_depth_changes_nothing(bits):
    deep = np.rint(scene() * ((2**bits - 1) / 255)).astype(np.uint16)
    assert values(deep, bits=bits) == pytest.approx(values(scene()), abs=0.3)


def test_grey_as_colour_measures_the_same():
    assert measure_image(np.dstack([scene()] * 3)) == measure_image(scene())


def test_the_order_of_channels_changes_only_red_and_blue():
    rgb = np.dstack([scene(1), scene(2), scene(3) // 2])
    usual = measure_image(rgb)
    assert measure_image(rgb[:, :, ::-1]) == replace(usual, red=usual.blue, blue=usual.red)


def test_a_dim_16_bit_frame_is_not_taken_for_one_of_fewer_bits():
    frame = scene().astype(np.uint16) * 16
    quarter = measure_image(frame // 4).brightness / measure_image(frame).brightness
    assert quarter == pytest.approx(0.25, abs=0.01)


def test_the_pattern_changes_little():
    few, many = values(scene(1, blocks=5)), values(scene(2, blocks=60))
    assert few == pytest.approx(many, rel=0.12, abs=0.2)


def test_haze_raises_the_black_level():
    assert measure_image(haze(scene(), 0.2)).black_level > measure_image(scene()).black_level + 9


@pytest.mark.parametrize("sigma", [0.5, 2, 6])
def test_noise_is_given_as_its_sigma(sigma):
    grainy = noise(np.full((300, 300), 128, np.uint8), sigma)
    assert measure_image(grainy).noise == pytest.approx(sigma, rel=0.1)


def test_a_ground_that_is_cut_off_at_white_hides_no_noise():
    backlit = noise(np.full((300, 300), 100, np.uint8), 3)
    backlit[:, :180] = 255
    assert measure_image(backlit).noise == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("angle", range(0, 180, 15))
def test_motion_at_any_angle_shows(angle):
    assert (sharpness(motion(scene(), 5, angle=angle)) / sharpness(scene())).min() < 0.6


def test_motion_along_the_rows_leaves_the_columns_sharp():
    moved = measure_image(motion(scene(), 7, angle=0))
    assert moved.sharpness_vertical > 2 * moved.sharpness_horizontal


@pytest.mark.parametrize("sigma", [1, 3, 10, 30])
def test_noise_does_not_make_a_blurred_image_sharp(sigma):
    assert (sharpness(noise(defocus(scene(), 2), sigma)) < 0.6 * sharpness(scene())).all()


def test_stuck_pixels_do_not_make_a_blurred_image_sharp():
    blurred = dimmer(defocus(scene(), 2), 0.7)
    stuck = blurred.copy()
    stuck[::23, ::29] = 255
    assert sharpness(stuck) == pytest.approx(sharpness(blurred), rel=0.1)


def test_dimming_leaves_sharpness_alone():
    assert sharpness(dimmer(scene(), 0.7)) == pytest.approx(sharpness(scene()), rel=0.03)


def test_a_box_is_measured_like_its_crop():
    assert measure_image(scene(), box=(10.5, 20, 99.5, 80)) == measure_image(scene()[20:80, 10:100])


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.zeros((15, 99), np.uint8), {}, "too few"),
        (np.zeros((32, 32), np.float32), {}, "not float32"),
        (np.zeros((32, 32, 4), np.uint8), {}, "shape"),
        (np.full((32, 32), 4096, np.uint16), {"bits": 12}, "more than 12 bits"),
        (np.zeros((32, 32), np.uint16), {"bits": 0}, "from 1 to 16"),
        (np.zeros((32, 32), np.uint8), {"box": (8, 8, 40, 32)}, "not within"),
    ],
)
def test_what_cannot_be_measured_is_an_error(pixels, options, cause):
    with pytest.raises(bw.BoxwrightError, match=cause):
        measure_image(pixels, **options)
