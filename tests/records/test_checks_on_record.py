"""Checks in pictures, tables and the summary, and parts that a code has named."""

import csv
import io
import json

import numpy as np
import pytest
from brackets import HOLE_A, HOLE_B, HOLES, LOOSE, check, count, frame, things
from lines import find_nothing, write_recipe
from PIL import Image
from station_bench import RECIPE, write_station
from waiting import WAIT

import boxwright as bw
from boxwright.recipes import checks
from boxwright.records.pictures import picture_with_defects
from boxwright.render.records_pages import publish_summary, publish_verdicts
from boxwright.sources.frame import Frame

SERIAL = check("serial", "code", names_part=True)


def run(folder, text, parts, **options):
    """Put parts on record in `out`. Each is what the detector finds, or that and an image."""
    results, found = [], None
    with bw.Inspector(write_recipe(folder, text), lambda _: found, folder / "out") as inspector:
        for part in parts:
            found, image = part if isinstance(part, tuple) else (part, frame())
            results.append(inspector.inspect(image, **options))
    return results


def rows_of(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


# Pictures


def colours_near(picture, x, y):
    pixels = np.asarray(Image.open(picture), int)[y - 3 : y + 4, x - 3 : x + 4]
    redness = pixels[..., 0] - pixels[..., 1]
    return {word for word, sign in (("red", 1), ("green", -1)) if (sign * redness > 30).any()}


def test_colour_says_good_or_bad_and_not_the_class(tmp_path):
    found = bw.Detections.merge([things(HOLE_A, LOOSE), things((300, 200), name="dust")])
    classes = "[classes.screw]\n[classes.dust]\nallowed = 1\n"
    (result,) = run(tmp_path, classes + HOLES, [found])
    picture = tmp_path / "out" / result.images[0].picture
    good = {"hole A": (40, 70), "its screw": (60, 70), "the dust": (290, 200)}
    bad = {"hole B": (200, 70), "the loose screw": (110, 160)}
    assert all(colours_near(picture, *place) == {"green"} for place in good.values())
    assert all(colours_near(picture, *place) == {"red"} for place in bad.values())


def test_a_screw_where_none_may_lie_is_red(tmp_path):
    (result,) = run(tmp_path, count("clear", [20, 20, 200, 150], max=0), [things(HOLE_A)])
    assert colours_near(tmp_path / "out" / result.images[0].picture, 60, 70) == {"red"}


def test_a_failed_check_can_be_drawn_from_its_record_alone(tmp_path):
    (result,) = run(tmp_path, HOLES, [things(HOLE_A)])
    original = Frame(0, None, result.images[0].file, "", None, frame())
    picture = picture_with_defects(original, bw.PartResult.from_json(result.as_json()))
    assert colours_near(io.BytesIO(picture), 200, 70) == {"red"}


def test_the_image_that_failed_gets_a_picture_among_many(tmp_path):
    gap = check("gap", "width", line=[20, 230, 110, 230], unit="px", max=22)
    (result,) = run(tmp_path, gap, [(things(), [frame()] * 12 + [frame(gap=40)])])
    assert colours_near(tmp_path / "out" / result.images[12].picture, 60, 230) == {"red"}


# Tables


def test_the_pareto_and_the_csv_name_the_check(tmp_path):
    run(tmp_path, HOLES, [things(HOLE_A), things(HOLE_A, LOOSE), things(HOLE_A, HOLE_B)])
    summary, _ = publish_verdicts(tmp_path / "out", "line")
    assert [(bar.label, bar.parts) for bar in summary.pareto] == [("hole B", 2), ("screw", 1)]
    rows = rows_of(tmp_path / "out/verdicts.csv")
    assert rows[0]["reasons"] == "hole B: 0 screws, 1 wanted"
    assert rows[2]["checks"] == "hole A=1; hole B=1"
    assert bw.verify_records(tmp_path / "out").problems == ()


def test_an_export_teaches_no_model_that_screws_are_background(tmp_path):
    (tmp_path / "images").mkdir()
    Image.fromarray(frame()).save(tmp_path / "images/1.png")
    run(tmp_path, HOLES, [(things(HOLE_A, HOLE_B, LOOSE), tmp_path / "images/1.png")])
    bw.export_reviewed(
        tmp_path / "out", tmp_path / "p", images=tmp_path / "images", unreviewed=True
    )
    assert len(list((tmp_path / "p").rglob("*.png"))) == 1
    assert not list((tmp_path / "p").rglob("labels/*.txt"))


# Parts that a code names


@pytest.mark.parametrize("text", ["../../x", "=1+1", "<script>x</script>", "x'; --", "a/#/+"])
def test_the_text_of_a_code_stays_text(tmp_path, text):
    (result,) = run(tmp_path, SERIAL + HOLES, [(things(), frame(codes=[text]))])
    assert result.part == text
    (picture,) = tmp_path.rglob("*.jpg")
    assert picture.parent == tmp_path / "out/failed"
    _, page = publish_verdicts(tmp_path / "out", "line")
    other_page = publish_summary(bw.summarize_records(tmp_path / "out"), tmp_path / "summary")
    assert "<script>x" not in page.read_text() + other_page.read_text()
    shown = f"'{text}" if text.startswith("=") else text
    assert rows_of(tmp_path / "out/verdicts.csv")[0]["part"] == shown
    assert rows_of(tmp_path / "summary/checks.csv")[0]["value"] == shown


def test_a_frozen_camera_passes_no_second_part_under_the_same_code(tmp_path):
    recipe = write_recipe(tmp_path, SERIAL)
    recipe.write_text(recipe.read_text().replace('"repeats", ', ""))
    with bw.Inspector(recipe, find_nothing) as inspector:
        results = [inspector.inspect(frame(codes=["SN1"])) for _ in range(2)]
    assert [result.cause for result in results] == [None, "repeated_frame"]
    assert [result.part == "SN1" for result in results] == [True, False]


def test_a_renamed_part_is_resumed_and_counts_once(tmp_path):
    (tmp_path / "images").mkdir()
    Image.fromarray(frame(codes=["SN1"])).save(tmp_path / "images/1.png")

    def detect(image):
        return things()

    detect.sha256 = "0" * 64

    def parts_judged(text):
        with bw.Inspector(write_recipe(tmp_path, text), detect, tmp_path / "out") as inspector:
            return [
                result.part for result in inspector.inspect_all(tmp_path / "images", resume=True)
            ]

    assert [parts_judged(text) for text in ("", SERIAL, SERIAL)] == [["1.png"], ["SN1"], []]
    assert bw.summarize_records(tmp_path / "out").parts == 1


def test_a_replay_holds_the_code_against_the_name_that_came_with_the_trigger(tmp_path):
    path = write_station(tmp_path, "[originals]\npass_share = 1", recipe=RECIPE + SERIAL)
    with bw.Station(path, models={1: find_nothing, 2: find_nothing}) as station:
        assert station.submit(frame(codes=["SN1"]), "SN2").result(WAIT).part == "SN1"
    stricter = write_recipe(tmp_path, SERIAL + "matches_part = true\n")
    (change,) = bw.replay_records(tmp_path / "out", model=find_nothing, recipe=stricter).changes
    assert change.after.reasons == "serial: 'SN1', 'SN2' wanted"


# The summary


def pitch(**limits):
    return HOLES + check("pitch", "distance", between=["hole A", "hole B"], unit="px", **limits)


def brackets(pitches):
    return [things(HOLE_A) if x is None else things(HOLE_A, (70 + x, 70)) for x in pitches]


def figures_of(folder, name="pitch"):
    rows = bw.summarize_records(folder / "out").as_json()["checks"]
    return [row for row in rows if row["name"] == name]


@pytest.mark.parametrize(
    ("limits", "margin"),
    [({"min": 98, "max": 104}, 2), ({"max": 104}, 4), ({"min": 95}, 5), ({"min": 103}, -3)],
)
def test_cpk_goes_by_the_nearer_of_the_limits_that_there_are(tmp_path, limits, margin):
    pitches = [99, 101, 100, 99.5, 100.5]
    run(tmp_path, pitch(**limits), brackets(pitches))
    (row,) = figures_of(tmp_path)
    assert row["cpk"] == pytest.approx(margin / (3 * 1.125 / 1.128), rel=1e-3)
    assert row["ppk"] == pytest.approx(margin / (3 * np.std(pitches, ddof=1)))


def test_a_missing_value_is_counted_and_is_not_a_zero(tmp_path):
    run(tmp_path, pitch(min=98, max=104), brackets([99, None, 101]))
    (row,) = figures_of(tmp_path)
    assert (row["results"], row["failed"], row["missing"], row["mean"]) == (3, 1, 1, 100)
    assert "leaves out 1" in row["remark"]


def test_values_under_other_limits_are_not_mixed_in(tmp_path):
    run(tmp_path, pitch(min=98, max=102), brackets([99, 101]))
    run(tmp_path, pitch(min=108, max=114), brackets([109, 111]))
    rows = figures_of(tmp_path)
    assert [(row["min"], row["mean"]) for row in rows] == [(98, 100), (108, 110)]


@pytest.mark.parametrize("pitches", [[100], [100, 100], [None, None]])
def test_there_is_no_index_without_variation_nor_for_a_count(tmp_path, pitches):
    run(tmp_path, pitch(min=98, max=102), brackets(pitches))
    assert figures_of(tmp_path)[0]["cpk"] is figures_of(tmp_path, "hole B")[0]["cpk"] is None
    publish_summary(bw.summarize_records(tmp_path / "out"), tmp_path / "summary")


def test_the_values_of_an_error_are_left_out(tmp_path):
    recipe = write_recipe(tmp_path, pitch(min=98, max=102))
    recipe.write_text(recipe.read_text().replace('"repeats", ', ""))
    with bw.Inspector(recipe, lambda _: brackets([100])[0], tmp_path / "out", live=True) as line:
        assert [line.inspect(frame()).verdict for _ in range(2)] == ["PASS", "ERROR"]
    assert figures_of(tmp_path)[0]["results"] == 1


@pytest.mark.parametrize("by", ["parts", "day"])
def test_the_summary_charts_each_check(cli, tmp_path, by):
    run(tmp_path, pitch(min=98, max=102), brackets([99, 101, None, 103]))
    ran = cli("summary", tmp_path / "out", "--by", by, "-o", tmp_path / "summary")
    assert (ran.code, "98 to 102 px" in ran.out) == (0, True)
    page = (tmp_path / "summary/index.html").read_text()
    assert all(f'alt="The course of {name}"' in page for name in ("pitch", "hole A", "hole B"))
    assert len(rows_of(tmp_path / "summary/checks.csv")) == 12
    stored = json.loads((tmp_path / "summary/summary.json").read_text())["checks"][2]
    assert float(rows_of(tmp_path / "summary/capability.csv")[2]["cpk"]) == stored["cpk"]


def test_records_are_summed_up_by_a_program_that_lacks_their_kind(tmp_path, monkeypatch):
    run(tmp_path, pitch(min=98, max=102), brackets([99, 101]))
    monkeypatch.delitem(checks.KINDS, "distance")
    assert figures_of(tmp_path)[0]["mean"] == 100


def test_each_named_view_has_its_own_figures_in_whatever_order_it_comes(tmp_path):
    gap = check("gap", "width", line=[20, 230, 110, 230], unit="px", max=50)
    top, side = {"top": frame(20)}, {"side": frame(40)}
    parts = [(things(), top | side), (things(), side | top)]
    run(tmp_path, gap + "[views.top]\n[views.side]\n", parts)
    rows = figures_of(tmp_path, "gap")
    assert [(row["view"], row["results"], row["mean"]) for row in rows] == [
        ("top", 2, 20),
        ("side", 2, 40),
    ]
    publish_summary(bw.summarize_records(tmp_path / "out"), tmp_path / "summary")
