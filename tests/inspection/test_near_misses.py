import numpy as np
import pytest
from lines import write_recipe
from models import spot_image, write_spot_finder
from station_bench import write_station
from waiting import WAIT

import boxwright as bw

IGNORED = '[[regions]]\nmode = "ignore"\nbox = [0, 0, 30, 30]'


def scoring(*scores, name="spot"):
    boxes = [[4 + place, 4, 14 + place, 14] for place in range(len(scores))]
    names = {"class_name": [name] * len(scores)}
    return lambda image: bw.Detections(boxes, [0] * len(scores), list(scores), data=names)


def judged(folder, detector, recipe="", image=None):
    with bw.Inspector(write_recipe(folder, recipe), detector, folder / "o") as inspector:
        return inspector.inspect(spot_image() if image is None else image)


def test_a_pass_has_its_best_near_miss_on_record(tmp_path):
    result = judged(tmp_path, scoring(0.25, 0.45, 0.1))
    assert result.is_doubtful
    assert result.near_miss.confidence == pytest.approx(0.45)
    assert bw.PartResult.from_json(result.as_json()) == result


@pytest.mark.parametrize(
    ("score", "recipe"),
    [(0.24, ""), (0.4, IGNORED), (0.4, "[classes.spot]\nmin_length_px = 20")],
    ids=["too weak", "in an ignored region", "too small"],
)
def test_what_would_not_count_at_half_the_threshold_leaves_no_doubt(tmp_path, score, recipe):
    result = judged(tmp_path, scoring(score), recipe)
    assert result.passed
    assert not result.is_doubtful


def test_an_allowed_defect_makes_a_pass_doubtful(tmp_path):
    assert judged(tmp_path, scoring(0.9), "[classes.spot]\nallowed = 1").is_doubtful


def test_a_model_of_ours_is_run_low_enough_to_see_near_misses(tmp_path):
    dim = (spot_image((1, 1)) * (186 / 255)).round().astype(np.uint8)
    result = judged(tmp_path, write_spot_finder(tmp_path), image=dim)
    assert result.passed
    assert not result.defects
    assert 0.25 < result.near_miss.confidence < 0.5


def test_a_station_keeps_doubtful_passes_but_no_flood_of_them(tmp_path):
    file = write_station(tmp_path, "[originals]\npass_share = 0", cameras="")
    with bw.Station(file, models={1: scoring(0.4)}) as station:
        results = [station.submit(spot_image()).result(WAIT) for _ in range(130)]
    kept = [result.images[0].original for result in results]
    assert all(kept[:100])
    assert (tmp_path / "out" / kept[0]).is_file()
    assert 1 <= sum(map(bool, kept[110:])) <= 2
