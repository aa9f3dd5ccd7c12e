import io

import pytest
from lines import find_spots, write_recipe
from models import spot_image
from PIL import Image
from projects import write

import boxwright as bw

FIRST, SECOND = spot_image(), spot_image() + 1


def causes(tmp_path, parts, text="[image]", live=True):
    inspector = bw.Inspector(write_recipe(tmp_path, text), find_spots, live=live)
    return [inspector.inspect(views).cause for views in parts]


def test_a_live_camera_that_repeats_a_frame_gives_errors_until_it_moves_on(tmp_path):
    found = causes(tmp_path, [FIRST, FIRST, FIRST, SECOND])
    assert found == [None, "repeated_frame", "repeated_frame", None]


def test_one_frozen_camera_of_two_is_enough(tmp_path):
    parts = [[FIRST, SECOND], [FIRST + 2, SECOND]]
    assert causes(tmp_path, parts) == [None, "repeated_frame"]


@pytest.mark.parametrize(("text", "live"), [("", True), ("[image]", False)])
def test_repeats_need_both_a_live_camera_and_image_limits(tmp_path, text, live):
    assert causes(tmp_path, [FIRST, FIRST], text, live) == [None, None]


def test_a_dark_frame_is_called_dark_each_time(tmp_path):
    limits = "[image]\nbrightness = { min = 50 }"
    assert causes(tmp_path, [FIRST, FIRST], limits) == ["unfit_image"] * 2


def test_a_watched_file_with_the_same_pixels_in_other_bytes_is_a_repeat(tmp_path):
    for level in (1, 9):
        Image.fromarray(FIRST).save(buffer := io.BytesIO(), "PNG", compress_level=level)
        write(tmp_path, {f"in/{level}.png": buffer.getvalue()})
    inspector = bw.Inspector(write_recipe(tmp_path, "[image]"), find_spots)
    results = inspector.watch(tmp_path / "in", idle_exit=0)
    assert [result.cause for result in results] == [None, "repeated_frame"]
