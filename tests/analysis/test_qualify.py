import json

import numpy as np
import pytest
from lines import UNGUARDED
from qualifying import PLAIN, find_glints, part_image, write_line, write_parts
from scenes import save_images

import boxwright as bw
from boxwright.analysis.disturbances import noise
from boxwright.analysis.qualification.sentences import rule_sentences
from boxwright.analysis.rates import Rate

LOOSE = PLAIN + "[image]\nbrightness = { min = 30, usual = 74.7 }  # A guess.\n"


@pytest.fixture
def recipe(tmp_path):
    return tmp_path / "recipe.toml"


@pytest.fixture
def run(tmp_path, recipe):
    """Qualifies a recipe's text on the folder `line`, which is the usual one if none is there."""

    def qualify(text, model=find_glints, **settings):
        if not (tmp_path / "line").exists():
            write_line(tmp_path / "line")
        if text is not None:
            recipe.write_text(text)
        return bw.qualify(tmp_path / "line", recipe, model, **{"only": "dimmer"} | settings)

    return qualify


@pytest.fixture
def line(tmp_path):
    return tmp_path / "line"


def test_a_gap_begins_where_the_model_goes_blind(run):
    result = run(PLAIN)
    assert result.gaps == ["dimmer"]
    assert not result
    assert 0.178 < result.sweeps["dimmer"].gap[0] < 0.19


def test_taught_limits_refuse_before_the_model_goes_blind(run, line, recipe):
    recipe.write_text(PLAIN)
    bw.teach(write_line(line), recipe)
    result = run(None, only="dimmer, haze, defocus")
    assert result
    assert 0.04 < result.sweeps["dimmer"].refuses_from < 0.08


def test_a_gap_between_two_usual_steps_is_found(run):
    # The model is blind from 0.178 and the limit refuses from 0.195. Both 0.15 and 0.2 look sound.
    weakest, strongest = run(PLAIN + "[image]\nbrightness = { min = 60.2 }").sweeps["dimmer"].gap
    assert 0.178 < weakest <= strongest < 0.2


def test_an_undisturbed_escape_is_no_gap(run, line):
    write_line(line, spots=[250] * 4 + [195] * 4)
    result = run(PLAIN, up_to={"dimmer": 0.1})
    assert (result.undisturbed.escapes, result.sample.disturbed) == (Rate(4, 8), 4)
    assert result.gaps == []


@pytest.mark.parametrize(("borderline", "gaps"), [(2, []), (3, ["dimmer"])])
def test_two_borderline_parts_are_no_gap_and_three_are(run, line, borderline, gaps):
    write_line(line, spots=[250] * 8 + [207] * borderline)
    result = run(PLAIN, up_to={"dimmer": 0.1})
    assert (result.sweeps["dimmer"].worst.passed.count, result.gaps) == (borderline, gaps)


def test_half_of_a_tiny_sample_is_a_gap(run, line):
    write_line(line, spots=[250, 250, 207, 207])
    assert run(PLAIN, up_to={"dimmer": 0.1}).gaps == ["dimmer"]


@pytest.mark.parametrize(
    ("parts", "bound"),
    [
        (4, "60.2% of such parts."),
        (8, "52.7% of such parts, or 36.9% if none of the sample passed."),
    ],
)
def test_the_report_says_what_a_step_without_a_gap_may_pass(run, line, parts, bound):
    write_line(line, spots=[250] * parts)
    sentences = rule_sentences(run(PLAIN, up_to={"dimmer": 0.1}))
    assert f"A step without a gap may still pass up to {bound}" in sentences


def test_the_tolerance_allows_more(run, line):
    write_line(line, spots=[250] * 5 + [207] * 3)
    assert run(PLAIN, up_to={"dimmer": 0.1}, tolerance=0.4)


def test_the_undisturbed_verdicts_are_those_of_an_inspector(run, line, recipe):
    images = {f"bad{n}": part_image(n, spot) for n, spot in enumerate((250, 250, 195))}
    bad = {*images, "dark"}
    images |= {"good": part_image(5), "shiny": part_image(6, 250), "dark": part_image(7, 250, 0.2)}
    write_parts(line, images, bad)
    clean = run(LOOSE).undisturbed
    assert (clean.escapes, clean.false_rejects, clean.errors) == (
        Rate(1, 4),
        Rate(1, 2),
        Rate(1, 6),
    )
    with bw.Inspector(recipe, find_glints) as inspector:
        for mistake in clean.mistakes:
            assert inspector.inspect(line / mistake.part).verdict == mistake.verdict
    assert [mistake.part for mistake in clean.mistakes] == ["bad2.png", "dark.png", "shiny.png"]


def test_the_model_never_sees_a_refused_image(run):
    levels = []

    def watched(image):
        levels.append(np.percentile(image, 85) / 2.55)
        return find_glints(image)

    run(LOOSE, watched)
    assert 29 < min(levels) < 40


def test_the_recipe_is_edited_only_when_asked(run, recipe):
    tightening = run(LOOSE).tightening
    assert (tightening.closes, tightening.written) == (("dimmer",), False)
    assert recipe.read_text() == LOOSE


@pytest.mark.parametrize("text", [PLAIN, LOOSE, PLAIN + "[image]\nsize = 96  # A guess.\n"])
def test_a_tightened_recipe_has_no_gap_and_keeps_its_comments(run, recipe, text):
    assert run(text, tighten=True).tightening.written
    assert all(
        comment in recipe.read_text() for comment in ("# Agreed", "# A guess") if comment in text
    )
    again = run(None, seed=1)
    assert (again.gaps, again.undisturbed.errors.count) == ([], 0)


def test_tightened_limits_keep_well_away_from_where_the_sample_passes(run):
    (change,) = run(LOOSE).tightening.changes
    assert (change.limit, change.old) == ("brightness min", 30)
    assert 70 < change.new < 72  # The sample passes under 61.4, and clean images have 74.7.


def test_a_looser_limit_is_taken_if_a_taught_one_refuses_clean_parts(run, line):
    images = {f"bad{n}": part_image(n, 250) for n in range(12)}
    write_parts(line, images | {"dim": part_image(20, light=0.88)}, set(images))
    tightening = run(LOOSE).tightening
    assert (tightening.closes, tightening.price.count) == (("dimmer",), 0)


def write_line_with_dim_parts(line):
    images = {f"bad{n}": part_image(n, 250) for n in range(8)}
    bad = set(images)
    images |= {f"good{n}": part_image(n, light=0.7 if n < 2 else 1) for n in range(8)}
    write_parts(line, images, bad)


@pytest.mark.parametrize("text", [PLAIN, LOOSE])
def test_limits_that_cost_too_much_are_not_written(run, line, recipe, text):
    write_line_with_dim_parts(line)
    tightening = run(text, tighten=True).tightening
    assert (tightening.leaves, tightening.too_costly) == (("dimmer",), {"dimmer": Rate(2, 16)})
    assert recipe.read_text() == text


def test_the_price_is_what_the_tightened_recipe_refuses(run, line):
    write_line_with_dim_parts(line)
    price = run(LOOSE, tighten=True, max_refused=0.2).tightening.price
    assert price == run(None).undisturbed.errors == Rate(2, 16)


def test_a_recipe_that_was_edited_meanwhile_is_left_alone(run, recipe):
    def editing(image):
        recipe.write_text(LOOSE + "# Mine.\n")
        return find_glints(image)

    result = run(LOOSE, editing, tighten=True)
    assert not result.tightening.written
    assert any("edited after it was read" in warning for warning in result.warnings)
    assert recipe.read_text().endswith("# Mine.\n")


def test_each_camera_is_guarded_by_its_own_limits(run, line, recipe):
    images = {f"{n}_top": part_image(n, 250 * (n < 6)) for n in range(12)}
    images |= {f"{n}_side": part_image(n) for n in range(12)}
    write_parts(line, images, {f"{n}_top" for n in range(6)})
    views = (
        "[parts]\npattern = '^(\\d+)_'\nimages = 2\n[image]\nbrightness = { min = 30 }\n"
        "[[image.views]]\npattern = 'side'\nbrightness = { min = 72 }\n"
        "[[image.views]]\npattern = 'top'\n"
    )
    result = run(PLAIN + views, tighten=True)
    assert (result.sample.parts, result.gaps) == (12, ["dimmer"])
    changes = {change.limit: change for change in result.tightening.changes}
    assert changes["view 'top': brightness min"].old == 30
    assert run(None).gaps == []


def test_a_fixture_closes_the_gap_of_a_part_that_leaves_its_region(run, line):
    write_parts(
        line, {f"bad{n}": part_image(3, 250) for n in range(6)}, {f"bad{n}" for n in range(6)}
    )
    region = "[[regions]]\nmode = 'inspect'\nbox = [56, 40, 72, 56]\n"
    fixed = run(PLAIN + region, only="shift turn")
    assert fixed.gaps == list(fixed.tightening.leaves) == ["shift", "turn"]
    following = run(PLAIN + "[fixture]\nreference = 'line/bad0.png'\n" + region, only="shift turn")
    assert following.gaps == []
    assert following.sweeps["turn"].refuses_from is None


def test_taught_limits_close_the_gap_of_a_covered_view(run, line, recipe):
    images = {f"bad{n}": noise(part_image(3, 250), 0.5, seed=n) for n in range(12)}
    write_parts(line, images, set(images))
    assert run(PLAIN, only="cover").gaps == ["cover"]
    bw.teach(line, recipe)
    assert run(None, only="cover").gaps == []


def test_covers_are_aimed_at_the_defects(run):
    weakest = run(PLAIN, only="cover").sweeps["cover"].steps[0]
    assert (weakest.strength, weakest.passed) == (0.05, Rate(8, 8))


def test_folders_of_good_and_bad_parts_need_no_boxes(run, line):
    images = {f"ng/{n}.png": part_image(n, 250 if n else 195) for n in range(6)}
    save_images(line, images | {f"ok/{n}.png": part_image(n + 10) for n in range(4)})
    result = run(PLAIN, only="cover")
    assert (result.undisturbed.escapes, result.undisturbed.false_rejects) == (
        Rate(1, 6),
        Rate(0, 4),
    )
    assert result.sweeps["cover"].steps[0].passed == Rate(5, 5)


def test_a_recipe_that_an_inspector_refuses_is_refused(run):
    with pytest.raises(bw.BoxwrightError, match="no image limits"):
        run("version = 1\nthreshold = 0.5\n")


def test_labels_of_a_required_class_are_no_defects(run, line):
    images = {f"has{n}": part_image(n, 250) for n in range(3)} | {"lacks": part_image(9)}
    write_parts(line, images, {"has0", "has1", "has2"})
    clean = run(PLAIN + "[classes.glint]\nrequired = 1").undisturbed
    assert (clean.escapes, clean.false_rejects) == (Rate(0, 1), Rate(0, 3))


def test_an_unlabelled_image_is_neither_good_nor_bad(run, line):
    (write_line(line) / "good0.txt").unlink()
    result = run(PLAIN)
    assert result.undisturbed.false_rejects.of == 5
    assert any("neither good nor bad" in warning for warning in result.warnings)


def test_photographed_repeats_give_the_agreement_study(run, line):
    spots = {"1": (250, 250), "2": (250, 195), "3": (0, 0), "4": (0, 0), "5": (250, 250)}
    images = {f"{n}_{k}": part_image(k, spots[n][k]) for n in spots for k in range(2)}
    write_parts(line, images, {"1_0", "1_1", "2_0", "2_1"})
    result = run(PLAIN, repeats=r"^(\d+)_")
    study = result.agreement
    assert (result.sample.parts, study.simulated) == (5, ())
    assert (study.effectiveness, study.repeatability) == (Rate(3, 5), Rate(4, 5))
    assert (study.miss_rate, study.false_alarm_rate) == (Rate(1, 4, 2), Rate(2, 6, 3))
    assert study.kappa == pytest.approx(0.4)  # 70% agree, and 50% would by chance.
    assert study.miss_rate.upper > Rate(1, 4).upper


def test_simulated_repeats_are_named_and_differ(run, line):
    write_line(line, spots=[206] * 8)
    study = run(PLAIN).agreement
    assert len(study.simulated) == 3
    assert 0 < study.miss_rate.count < study.miss_rate.of == 24


def test_no_time_still_gives_a_small_sample_and_says_so(run, line):
    write_line(line, spots=[250] * 22, good=24)
    result = run(PLAIN, seconds=1e-9)
    assert (result.sample.parts, result.sample.judged, result.sample.disturbed) == (46, 40, 10)
    assert any("Raise `seconds`" in warning for warning in result.warnings)


def test_a_fixed_sample_gives_the_same_findings_again(run, line):
    write_line(line, spots=range(210, 250, 3))
    first, second = (run(PLAIN, sample=12, only="noise cover").as_json() for _ in range(2))
    assert first["sample"]["disturbed"] == 12
    assert json.dumps(first["sweeps"]) == json.dumps(second["sweeps"])


def test_12_bit_raw_frames_keep_their_colours_when_blurred(run, line):
    red = np.zeros((96, 96), np.uint16)
    red[::2, ::2] = 4000
    write_parts(line, {"bad": red}, {"bad"})
    raw = PLAIN + "[model]\nbayer = 'RGGB'\nbits = 12\n"
    result = run(raw, lambda image: find_glints(image // 16), only="dimmer defocus")
    assert result.gaps == ["dimmer"]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (PLAIN, {"only": ["dimer"]}, "Did you mean 'dimmer'"),
        (PLAIN, {"skip": ["Dimmer"]}, "every disturbance is skipped"),
        (PLAIN, {"up_to": {"shift": 60}}, "at most 0.3 .share of the shorter side"),
        (PLAIN, {"tolerance": 2}, "0.02 for 2%"),
        (PLAIN, {"seconds": float("nan")}, "seconds is nan"),
        (PLAIN, {"sample": 0}, "sample is 0"),
        (PLAIN, {"repeats": "(.*)"}, "no part that was photographed twice"),
        (UNGUARDED + "threshold = 0.95", {}, "none of 8 bad parts FAILs undisturbed: 8 PASS"),
        (PLAIN + "[image]\nsize = 64", {}, "8 are an ERROR.*the image is 96x96"),
        (PLAIN + "[classes.glint]\nignore = true", {}, "no bad parts"),
        (
            PLAIN + "[classes.glint]\n[classes.a]\n[parts]\ntrack_class = 'a'",
            {},
            "parts are tracks",
        ),
    ],
)
def test_what_cannot_be_qualified_names_its_cause(run, text, settings, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        run(text, **settings)
