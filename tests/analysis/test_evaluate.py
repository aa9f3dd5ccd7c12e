import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import LINE, one_image, write
from reference.coco import twelve_figures
from strategies import seeds

import boxwright as bw


def assert_equals_pycocotools(truth, results, kind="bbox"):
    ours = bw.evaluate(truth, results, masks=kind == "segm")
    np.testing.assert_allclose(
        list(ours.stats.values()), twelve_figures(truth, results, kind), atol=1e-9, rtol=0
    )
    return ours


@pytest.mark.parametrize(
    ("truth", "results", "kind", "expected"),
    [
        ("pcb-model/truth", "pcb-model/results", "bbox", (0.62490, 0.86200, 0.75945)),
        (
            "coco/instances_val2014_100",
            "coco/instances_val2014_fakebbox100_results",
            "bbox",
            (0.50458, 0.69697, 0.57298),
        ),
        (
            "coco/instances_val2014_100",
            "coco/instances_val2014_fakesegm100_results",
            "segm",
            (0.31955, 0.56229, 0.29893),
        ),
    ],
)
def test_real_data(data, truth, results, kind, expected):
    ours = assert_equals_pycocotools(data / f"{truth}.json", data / f"{results}.json", kind)
    assert (ours.ap, ours.ap50, ours.ap75) == pytest.approx(expected, abs=1e-5)


@given(seeds, st.sampled_from([1, 2.1, 8, 3.3]), st.sampled_from([1, 30, 400]))
def test_ties_crowds_and_borders_equal_pycocotools(tmp_path, rng, unit, count):
    """Boxes on a coarse grid meet the IoU thresholds and the size limits exactly."""
    ids = rng.permutation(9)[:3].tolist()

    def record():
        bbox = (rng.integers([0, 0, 1, 1], [4, 4, 14, 14]) * unit).round(2).tolist()
        return {
            "image_id": int(rng.choice(ids)),
            "category_id": int(rng.choice([1, 1, 1, 5])),
            "bbox": bbox,
        }

    truths = [
        record() | {"id": i + 1, "iscrowd": int(rng.random() < 0.15)}
        for i in range(rng.integers(1, 25))
    ]
    content = {
        "info": {},
        "images": [{"id": i, "file_name": f"{i}.png", "width": 200, "height": 200} for i in ids],
        "categories": [{"id": i, "name": f"c{i}"} for i in (5, 1, 7)],
        "annotations": [
            t | {"area": t["bbox"][2] * t["bbox"][3] * rng.choice([1, 0.5])} for t in truths
        ],
    }
    results = [record() | {"score": round(rng.random(), 1)} for _ in range(count)]
    write(tmp_path, {"t.json": json.dumps(content), "r.json": json.dumps(results)})
    assert_equals_pycocotools(tmp_path / "t.json", tmp_path / "r.json")


def test_the_cap_is_announced_and_can_be_lifted(tmp_path):
    lines = [f"0 {0.03 + i % 15 / 16} {0.05 + i // 15 / 11} .04 .04" for i in range(150)]
    project = one_image(tmp_path, "\n".join(lines))
    run = write(tmp_path / "run", {"a.txt": " .9\n".join([*lines, ""])})
    capped, lifted = (bw.evaluate(project, run, max_detections=cap) for cap in (100, None))
    assert (capped.ap < 0.7, "cut 50" in capped.warnings[0]) == (True, True)
    assert (lifted.ap, lifted.warnings) == (pytest.approx(1), [])


def test_no_predictions_score_nothing(tmp_path):
    result = bw.evaluate(one_image(tmp_path), write(tmp_path / "run", {"a.txt": ""})).as_json()
    assert (result["ap"], result["misses"], result["warnings"]) == (
        0,
        1,
        ["Never predicted: scratch."],
    )


def test_the_review_sorts_and_shows_the_mistakes(cli, browse, tmp_path):
    project = one_image(tmp_path, f"{LINE}\n0 .1 .1 .1 .1\n1 .9 .9 .1 .1")
    guesses = f"{LINE} .8\n1 .1 .1 .1 .1 .7\n1 .9 .1 .1 .1 .95\n0 .52 .5 .2 .4 .6\n1 .9 .9 .1 .1 .2"
    write(tmp_path / "run", {"a.txt": guesses, "stranger.txt": f"{LINE} .9"})
    ran = cli("evaluate", project, "run", "--confidence", "0.5", "-o", "o", "--json")
    assert (ran.code, "stranger.txt: matches no image" in ran.json["warnings"][0]) == (1, True)
    assert (ran.json["precision"], ran.json["recall"]) == (1 / 4, 1 / 3)
    assert {
        (cell["truth"], cell["predicted"]): cell["count"] for cell in ran.json["confusion"]
    } == {
        **{("scratch", "scratch"): 1, ("scratch", "pit"): 1, ("pit", None): 1},
        **{(None, "pit"): 1, (None, "scratch"): 1},
    }
    page = browse(tmp_path / "o/index.html")
    assert page.locator(".crops span").all_inner_texts() == [
        "pit seen at only 0.20",
        "pit 0.95",
        "scratch 0.60",
        "pit 0.70, labelled scratch",
    ]
    page.click(".crops b")
    assert page.locator("#viewer .box").count() == 7
