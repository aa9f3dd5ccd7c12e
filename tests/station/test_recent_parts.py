"""The last few hundred parts all have a picture, within a fixed amount of memory."""

import numpy as np
import pytest
from station_bench import GOOD, find_spots, write_station
from waiting import WAIT

import boxwright as bw
from boxwright.media.images import decode_image
from boxwright.media.reduced import reduced
from boxwright.station import recent_parts


def started(folder):
    return bw.Station(write_station(folder), models={1: find_spots})


def test_the_last_300_passes_have_a_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(recent_parts, "_MAX_FULL_BYTES", 10 * GOOD.nbytes)
    with started(tmp_path) as station:
        results = [station.submit(GOOD).result(WAIT) for _ in range(302)]
    assert station.recent.results() == results[:1:-1]
    for result in (results[2], results[-1]):
        assert decode_image(station.picture(result.id), "picture").shape == (640, 640, 3)
        assert station.picture(result.id, 1) is None
    assert station.picture(results[1].id) is None
    assert sum(station.recent.frames(result.id) is not None for result in results) == 10
    assert np.array_equal(station.recent.frames(results[-1].id)[0].image, GOOD)


def test_boxes_stay_in_place_on_a_picture_that_was_made_small(tmp_path, monkeypatch):
    monkeypatch.setattr(recent_parts, "_MAX_FULL_BYTES", 0)
    image = np.full((1200, 2400), 90, np.uint8)
    image[900:1050, 1800:2100] = 255
    with started(tmp_path) as station:
        old, _ = (station.submit(image).result(WAIT) for _ in range(2))
    assert station.recent.frames(old.id) is None
    picture = decode_image(station.picture(old.id), "picture").astype(int)
    rows, columns = np.nonzero(picture[..., 0] - picture[..., 1] > 120)
    assert picture.shape == (400, 800, 3)
    assert np.allclose([columns.min(), rows.max()], [600, 350], atol=3)
    plain = station.recent.plain_picture(old.id)
    assert (decode_image(plain.jpeg, "picture").shape, plain.size_wh) == ((400, 800), (2400, 1200))


def test_many_small_pictures_push_out_the_oldest_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(recent_parts, "_MAX_FULL_BYTES", 0)
    monkeypatch.setattr(recent_parts, "_MAX_SMALL_BYTES", 1)
    with started(tmp_path) as station:
        results = [station.submit(GOOD).result(WAIT) for _ in range(6)]
    assert station.recent.results() == results[:3:-1]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG", None])
def test_a_reduced_12_bit_frame_has_its_colours(pattern, smooth):
    colour = {"R": 4095, "G": 2048, "B": 0}
    if pattern is None:
        frame = np.full((61, 91, 3), list(colour.values()), np.uint16)
    else:
        cell = np.array([colour[letter] for letter in pattern], np.uint16).reshape(2, 2)
        frame = np.tile(cell, (31, 46))[:61, :91]
    small = reduced(frame, 30, pattern, smooth=smooth)
    assert small.shape == ((20, 30, 3) if pattern is None else (15, 22, 3))
    assert (small == (255, 128, 0)).all()
