"""A raw frame that is left raw gives the very answers of the developed one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from reference.pixels import demosaiced

from boxwright.media.bayer import BAYER_PATTERNS, Mosaic, demosaic, mosaic_of
from boxwright.models.prepare import Preparation
from boxwright.quality.measures import measure_image
from boxwright.quality.presence import Thumbnail


@st.composite
def mosaics(draw, least_side=2):
    """Some are wider than the kernel's pieces, and all are cut from a larger array."""
    height = draw(st.integers(least_side, 40))
    width = draw(st.integers(least_side, 40) | st.sampled_from([511, 512, 513, 1025]))
    dtype = draw(st.sampled_from([np.uint8, np.uint16]))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    raw = random.integers(np.iinfo(dtype).max, size=(height, width + 3), dtype=dtype, endpoint=True)
    return Mosaic(raw[:, 1:-2], draw(st.sampled_from(BAYER_PATTERNS)))


def developed(mosaic):
    return demosaiced(mosaic.raw, mosaic.pattern)


@given(mosaics())
def test_the_whole_image_equals_numpys(mosaic):
    np.testing.assert_array_equal(np.asarray(mosaic), developed(mosaic), strict=True)


@given(mosaics(), st.data())
def test_a_window_is_that_of_the_whole_image(mosaic, data):
    starts = [data.draw(st.integers(0, side - 1)) for side in mosaic.raw.shape]
    window = tuple(slice(start, start + data.draw(st.integers(1, 20))) for start in starts)
    np.testing.assert_array_equal(mosaic[window], developed(mosaic)[window], strict=True)


@given(mosaics(), st.tuples(st.integers(1, 50), st.integers(1, 50)), st.booleans(), st.booleans())
def test_a_networks_input_is_the_same(mosaic, size_wh, antialias, is_grey):
    preparation = Preparation(1 if is_grey else 3, "letterbox", antialias)
    ours, expected = (
        preparation.apply(image, size_wh, bits=16)[0] for image in (mosaic, developed(mosaic))
    )
    np.testing.assert_array_equal(ours, expected, strict=True)


@given(mosaics(least_side=16))
def test_the_image_measures_are_the_same(mosaic):
    assert measure_image(mosaic) == measure_image(developed(mosaic))


@given(mosaics(least_side=16))
def test_the_thumbnail_is_the_same(mosaic):
    ours, expected = (Thumbnail.of(image, (5, 4)) for image in (mosaic, developed(mosaic)))
    np.testing.assert_array_equal(ours.planes, expected.planes)
    assert ours.midtones == expected.midtones


@given(mosaics())
def test_the_raw_frame_can_be_had_back(mosaic):
    colour = demosaic(mosaic.raw, mosaic.pattern)
    np.testing.assert_array_equal(mosaic_of(colour, mosaic.pattern), mosaic.raw)
