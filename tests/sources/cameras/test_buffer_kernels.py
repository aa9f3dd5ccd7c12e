import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.pixels import unpacked

from boxwright import _native
from boxwright.media.pixels import copy_as_rgb
from boxwright.sources.cameras.industrial.device import RawFrame
from boxwright.sources.cameras.industrial.pixel_formats import FORMATS, pixels_of


@given(st.integers(1, 3), st.integers(1, 150), st.sampled_from([10, 12]), st.booleans())
def test_unpacking_equals_numpys(rows, count, bits, in_pairs):
    length = (count * (12 if in_pairs else bits) + 7) // 8
    packed = np.random.default_rng(count).integers(256, size=(rows, length), dtype=np.uint8)
    values = np.empty((rows, count), np.uint16)
    _native.unpack(packed, bits, in_pairs, values)
    np.testing.assert_array_equal(values, unpacked(packed, count, bits, in_pairs))


def test_too_few_packed_bytes_are_refused():
    with pytest.raises(ValueError, match="row of bytes"):
        _native.unpack(np.zeros((1, 4), np.uint8), 12, False, np.empty((1, 3), np.uint16))


@given(
    st.integers(1, 99), st.sampled_from([3, 4]), st.sampled_from(["u1", "u2", "f4"]), st.booleans()
)
def test_a_copy_as_rgb_equals_numpys(width, channels, dtype, bgr):
    image = np.random.default_rng(width).integers(60000, size=(3, width, channels)).astype(dtype)
    expected = image[:, :, 2::-1] if bgr else image[:, :, :3]
    np.testing.assert_array_equal(copy_as_rgb(image, bgr=bgr), expected, strict=True)


@pytest.mark.parametrize("develop", [True, False])
def test_no_pixels_lie_in_the_buffer_that_a_driver_has_lent(develop):
    lent = np.zeros(256, np.uint8)
    for code in FORMATS:
        pixels = pixels_of(RawFrame(1, code, 4, 4, data=lent.data), develop=develop)
        assert not np.shares_memory(pixels, lent), FORMATS[code].name
