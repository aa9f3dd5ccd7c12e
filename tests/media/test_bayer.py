import cv2
import numpy as np
import pytest
from image_files import by_pillow, decode, noise
from PIL import Image

import boxwright as bw
from boxwright.media.bayer import BAYER_PATTERNS, bayer_pattern, demosaic


def mosaic_of(colour, pattern, shape):
    cell = np.array([colour["RGB".index(letter)] for letter in pattern], np.uint16).reshape(2, 2)
    return np.tile(cell, shape)[: shape[0], : shape[1]]


@pytest.mark.parametrize("pattern", BAYER_PATTERNS)
@pytest.mark.parametrize("bits", [8, 16])
def test_all_but_the_border_equals_opencv(pattern, bits):
    mosaic = noise(31, 46, bits=bits)
    expected = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{pattern}2RGB"))
    found = demosaic(mosaic, pattern)
    np.testing.assert_array_equal(found[1:-1, 1:-1], expected[1:-1, 1:-1], strict=True)


@pytest.mark.parametrize("pattern", BAYER_PATTERNS)
@pytest.mark.parametrize("shape", [(2, 2), (3, 5), (6, 4)])
def test_a_plain_colour_is_right_up_to_the_border(pattern, shape):
    colour = 4000, 2000, 100
    assert (demosaic(mosaic_of(colour, pattern, shape), pattern) == colour).all()


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("rggb", "RGGB"), ("BayerBG8", "BGGR"), ("bayergr12p", "GRBG"), ("BayerGB10Packed", "GBRG")],
)
def test_names(name, pattern):
    assert bayer_pattern(name) == pattern


@pytest.mark.parametrize("name", ["", "RGBG", "Mono8", "RG"])
def test_other_names_are_refused(name):
    with pytest.raises(bw.BoxwrightError, match="is not a Bayer pattern"):
        demosaic(noise(4, 4), name)


def test_the_pattern_applies_before_a_file_is_turned(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(mosaic_of((900, 500, 10), "RGGB", (4, 6))).save(tmp_path / "a.png", exif=exif)
    assert (
        bw.read_image(tmp_path / "a.png", bayer="BayerRG10").tolist() == [[[900, 500, 10]] * 4] * 6
    )


def test_a_colour_file_is_refused_by_name():
    with pytest.raises(bw.BoxwrightError, match="part: .* in colour already"):
        decode(by_pillow(noise(4, 4, 3), "PNG"), bayer="RGGB")
