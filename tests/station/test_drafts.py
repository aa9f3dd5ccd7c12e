"""A draft shows truly what it would change, and cannot be released if it blinds the job."""

import io
import random
import shutil
import threading
import time
from collections import Counter

import numpy as np
import pytest
from bracket_line import bracket, find_burrs
from graded_spots import bad_reference, judged, running, spots
from lines import UNGUARDED
from models import write_colour_meter
from PIL import Image
from scenes import scene
from station_bench import RECIPE, HandCamera
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.inspection.engine import Engine
from boxwright.inspection.parts import Part
from boxwright.models.session import Session
from boxwright.records import history
from boxwright.records.marks import Mark, MarksFile
from boxwright.station.drafts import live_teaching
from boxwright.station.drafts import preview as previews

TWO_VIEWS = """
[views.top]
position = 0

[views.side]
position = 1
threshold = 0.6  # The side is rougher.
"""
FIXTURE = '[fixture]\nreference = "reference.png"\nmax_angle = 30\n'


@pytest.fixture(autouse=True)
def patient_search(monkeypatch):
    monkeypatch.setattr(history, "_PATIENCE_SECONDS", 60)


def flips(preview):
    return [(flip.part, flip.before, flip.after) for flip in preview.flips]


def mark(station, result, quality):
    MarksFile(station.settings.output).add(Mark.on(result, quality, by="Kim"))


def test_flips_are_listed_with_fail_to_pass_first(tmp_path):
    with running(tmp_path) as station:
        for name, scored in {
            "faint": (3, 3, 0.3),
            "label": (0, 0, 0.9),
            "plain": (2, 2, 0.9),
        }.items():
            station.submit(spots(scored), name).result(WAIT)
        label = {"mode": "ignore", "box": [0, 0, 16, 16]}
        draft = station.jobs.draft(1).set(threshold=0.2, regions=[label])
        preview = draft.preview()
        assert flips(preview) == [("label", "FAIL", "PASS"), ("faint", "PASS", "FAIL")]
        assert (preview.counts["FAIL", "FAIL"], preview.can_release) == (1, True)
        assert Image.open(io.BytesIO(draft.picture(preview.flips[0].id))).format == "JPEG"
        assert judged(station, (0, 0, 0.9)).verdict == "FAIL"  # A draft judges no part.


@pytest.mark.parametrize("model", ["", "[model]\ntile = 64\noverlap = 0\n"])
def test_the_detector_runs_once_for_each_part(tmp_path, monkeypatch, model):
    with running(tmp_path, recipe=RECIPE + model) as station:
        for score in (0.1, 0.3, 0.7):
            judged(station, (1, 1, score))
        runs, run = [], Session.run
        monkeypatch.setattr(Session, "run", lambda *given: runs.append(1) or run(*given))
        draft = station.jobs.draft(1)
        assert len(draft.set(threshold=0.06).preview().flips) == 2
        assert len(draft.set(classes={"spot": {"threshold": 0.8}}).preview().flips) == 1
        assert (
            len(draft.set(regions=[{"mode": "ignore", "box": [0, 0, 9, 9]}]).preview().flips) == 1
        )
        assert len(runs) == 3
        # Once the parts have been seen, a threshold needs no thread and no image.
        assert len(draft.set(classes={"spot": {"threshold": 0.2}}).preview(wait=False).flips) == 1


def random_edit(rng, view):
    x, y = rng.randrange(40), rng.randrange(40)
    box = [x, y, x + 24, y + 24]
    count = {"name": f"count {view}", "kind": "count", "class": "spot", "box": box, "min": 1}
    width = {"name": f"width {view}", "kind": "width", "line": [0, 24, 40, 24], "unit": "px"}
    edits = [
        *({"threshold": round(rng.uniform(0.02, 0.99), 2)} for _ in range(4)),
        {"classes": {"spot": {"threshold": rng.choice([None, 0.15, 0.85])}}},
        {"classes": {"spot": {"allowed": rng.choice([None, 1, 2])}}},
        {"classes": {"spot": {"min_length_px": rng.choice([None, 20])}}},
        {"regions": rng.choice([[], [{"mode": rng.choice(["ignore", "inspect"]), "box": box}]])},
        {"checks": rng.choice([[], [], [count], [width | {"min": 4}]])},
    ]
    return rng.choice(edits)


@pytest.mark.parametrize(
    "tables",
    ["", TWO_VIEWS, "[model]\ncombine_gap = 4\n", "[model]\ntile = 40\noverlap = 16\n"],
    ids=["plain", "views", "combined", "tiled"],
)
def test_the_preview_is_what_a_newly_opened_engine_says(tmp_path, tables):
    rng, views = random.Random(1), [None, "top", "side"] if tables == TWO_VIEWS else [None]

    def random_image():
        cells = rng.sample([(column, row) for column in range(4) for row in range(4)], 3)
        return spots(*((*cell, rng.uniform(0.02, 0.98)) for cell in cells[: rng.randrange(4)]))

    with running(tmp_path, recipe=RECIPE + tables) as station:
        images = 2 if tables == TWO_VIEWS else 1
        parts = [
            station.submit([random_image() for _ in range(images)]).result(WAIT) for _ in range(10)
        ]
        draft, kinds = station.jobs.draft(1), set()
        for _ in range(20):
            view = rng.choice(views)
            try:
                draft.set(view, **random_edit(rng, view))
            except bw.InputError:  # Such as a region that hides a check's place.
                continue
            (tmp_path / "draft.toml").write_text(draft.rules.file.text)
            engine = Engine.open(bw.Recipe.load(tmp_path / "draft.toml"), tmp_path / "spots.cfg")
            real = [engine.inspect(Part("", station.recent.frames(p.id))).result for p in parts]
            pairs = list(zip(parts, real, strict=True))
            preview = draft.preview()
            assert preview.counts == Counter((old.verdict, new.verdict) for old, new in pairs)
            assert {flip.id: flip.reasons_after for flip in preview.flips} == {
                old.id: new.reasons for old, new in pairs if old.verdict != new.verdict
            }
            kinds |= preview.counts.keys()
            if rng.random() < 0.5:  # Then the next answer is one that was prepared.
                wait_until(lambda: not draft._previewer._is_working)
    assert {("FAIL", "PASS"), ("PASS", "FAIL")} <= kinds


def test_the_preview_says_what_it_could_not_run_again(tmp_path):
    with running(tmp_path) as station:
        judged(station, (1, 1, 0.9))
    shutil.rmtree(tmp_path / "out/originals")
    with running(tmp_path) as station:
        preview = station.jobs.draft(1).set(threshold=0.99).preview()
    assert (preview.flips, preview.skipped) == ((), {"gone": 1})
    assert "No kept FAIL was tried" in " ".join(preview.notes)


def test_a_draft_under_which_a_bad_reference_part_passes_is_not_released(tmp_path):
    recipe = RECIPE + bad_reference(tmp_path, spots((1, 1, 0.7)))
    with running(tmp_path, recipe=recipe) as station:
        draft = station.jobs.draft(1).set(threshold=0.8)
        preview = draft.preview()
        assert preview.blockers == ("The bad reference part bad.png would pass",)
        assert (flips(preview), preview.can_release) == ([("bad.png", "FAIL", "PASS")], False)
        with pytest.raises(bw.InputError, match="no draft can drop it"):
            draft.remove_reference_part(preview.flips[0].id)
        with pytest.raises(bw.InputError, match="bad reference part"):
            draft.release("Fewer rejects", by="Kim")
        assert (judged(station, (1, 1, 0.7)).verdict, len(station.jobs.versions(1))) == ("FAIL", 1)
    assert (tmp_path / "strict.toml").read_text() == recipe


def test_a_reviewed_escape_must_fail_before_it_is_released_as_a_reference_part(tmp_path):
    with running(tmp_path) as station:
        escape, draft = judged(station, (1, 1, 0.3)), station.jobs.draft(1)
        with pytest.raises(bw.InputError, match="has not been reviewed"):
            draft.add_reference_part(escape.id)
        mark(station, escape, "bad")
        with pytest.raises(bw.InputError, match="must FAIL"):
            draft.add_reference_part(escape.id, "PASS")
        assert not draft.add_reference_part(escape.id).preview().can_release
        draft.set(threshold=0.2).release("It got through", by="Kim")
    # The recipe's own file has the part too, with its image beside it.
    text = (tmp_path / "strict.toml").read_text()
    (tmp_path / "lax.toml").write_text(text.replace("threshold = 0.2", "threshold = 0.5"))
    with pytest.raises(bw.InputError, match="which is a bad reference part"):
        bw.Inspector(tmp_path / "lax.toml", tmp_path / "spots.cfg")


def test_an_image_has_its_weak_detections_and_what_the_draft_makes_of_each(tmp_path):
    with running(tmp_path) as station:
        result = judged(station, (0, 0, 0.9), (1, 1, 0.8), (2, 2, 0.1))
        draft = station.jobs.draft(1).set(regions=[{"mode": "ignore", "box": [0, 0, 16, 16]}])

        def states():
            return [each.state for each in draft.image(result.id).detections]

        assert states() == ["ignored", "counts", "weak"]
        draft.set(classes={"spot": {"min_area_px": 300}})
        assert states() == ["ignored", "small", "weak"]


def test_a_false_alarm_is_ignored_in_its_own_view_alone(tmp_path):
    with running(tmp_path, recipe=RECIPE + TWO_VIEWS) as station:
        alarm, clean = spots((1, 1, 0.9)), spots()
        result, draft = station.submit([clean, alarm]).result(WAIT), station.jobs.draft(1)
        draft.ignore(draft.image(result.id, 1), 0).release("A label", by="Kim")
        assert station.submit([clean, alarm]).result(WAIT).verdict == "PASS"
        assert station.submit([alarm, clean]).result(WAIT).verdict == "FAIL"
    assert "# The side is rougher." in (tmp_path / "strict.toml").read_text()


def test_without_views_a_false_alarm_is_ignored_at_its_position_alone(tmp_path):
    with running(tmp_path) as station:
        alarm, clean = spots((1, 1, 0.9)), spots()
        result, draft = station.submit([clean, alarm]).result(WAIT), station.jobs.draft(1)
        draft.ignore(draft.image(result.id, 1), 0).release("A label", by="Kim")
        assert station.submit([clean, alarm]).result(WAIT).verdict == "PASS"
        assert station.submit([alarm, clean]).result(WAIT).verdict == "FAIL"


def test_with_a_fixture_an_image_and_its_false_alarm_lie_on_the_reference(tmp_path):
    def turned(angle, shift):
        image = Image.fromarray(bracket(burr=0.9))
        return np.asarray(image.rotate(angle, translate=shift, fillcolor=40))

    Image.fromarray(bracket()).save(tmp_path / "reference.png")
    with running(tmp_path, recipe=RECIPE + FIXTURE, models={1: find_burrs}) as station:
        result, draft = station.submit(turned(15, (9, 4))).result(WAIT), station.jobs.draft(1)
        image = draft.image(result.id)
        x1, y1, x2, y2 = image.detections[0].box
        assert ((x1 + x2) / 2, (y1 + y2) / 2) == pytest.approx((93, 41), abs=1.5)
        shown = np.asarray(Image.open(io.BytesIO(image.jpeg())).convert("L"), float)
        assert np.abs(shown - bracket(burr=0.9))[20:100, 25:135].mean() < 5
        assert draft.ignore(image, 0).image(result.id).detections[0].state == "ignored"
        draft.release("A stamp", by="Kim")
        assert station.submit(turned(-12, (-8, 3))).result(WAIT).verdict == "PASS"


def test_an_edit_that_makes_no_recipe_changes_nothing(tmp_path):
    with running(tmp_path) as station:
        draft = station.jobs.draft(1)
        for edit, cause in [
            ({"threshold": 50}, "threshold is 50"),
            ({"classes": {"spots": {"allowed": 1}}}, "no class 'spots'"),
            ({"classes": {"spot": {"min_length_mm": 1}}}, "mm_per_pixel"),
            ({"regions": [{"box": [0, 0, 9, 9]}]}, "mode is missing"),
            ({"unguarded": ["image"]}, "cannot set 'unguarded'"),
        ]:
            with pytest.raises(bw.InputError, match=cause):
                draft.set(**edit)
        assert (draft.has_changes, draft.can_undo) == (False, False)


def test_the_moves_of_one_threshold_are_undone_together(tmp_path):
    with running(tmp_path) as station:
        draft = station.jobs.draft(1).set(classes={"spot": {"allowed": 1}})
        draft.set(threshold=0.4).set(threshold=0.3).undo()
        assert [change.key for change in draft.difference.changes] == ["classes.spot.allowed"]
        assert not draft.undo().has_changes


def test_a_function_gets_one_image_at_a_time_from_the_line_and_the_preview(tmp_path):
    busy, overlaps = threading.Lock(), []

    def detect(image):
        if not busy.acquire(blocking=False):
            overlaps.append(image)
            return bw.Detections.empty()
        time.sleep(0.01)
        busy.release()
        return bw.Detections.empty()

    with running(tmp_path, recipe=RECIPE + TWO_VIEWS, models={1: detect}) as station:
        for _ in range(8):
            station.submit([spots(), spots()]).result(WAIT)
        draft = station.jobs.draft(1).set(threshold=0.4)
        while not draft.preview(wait=False).complete:
            station.submit([spots(), spots()]).result(WAIT)
    assert not overlaps


class LitCamera(HandCamera):
    lamp, rng = 1.0, np.random.default_rng(0)

    def preview(self):
        return self._as_frame(self.capture(0))

    def capture(self, timeout):
        noisy = scene() * self.lamp + self.rng.normal(0, 1.5, scene().shape)
        return noisy.clip(0, 255).astype(np.uint8)


def test_limits_are_taught_from_the_live_camera_and_never_widened_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(live_teaching, "_RUNNING_SECONDS", 0)
    monkeypatch.setattr(live_teaching, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(live_teaching, "_STILL_PATIENCE_SECONDS", WAIT)
    camera, recipe = LitCamera(), UNGUARDED + "threshold = 0.5\n"
    nothing = {1: lambda image: bw.Detections.empty()}
    with running(tmp_path, recipe=recipe, cameras=[camera], models=nothing) as station:
        station.jobs.draft(1).teach(10)
        station.jobs.draft(1).release("Taught", by="Kim")
        camera.lamp = 0.4
        assert station.trigger().result(WAIT).cause == "unfit_image"
        with pytest.raises(bw.InputError, match="does not widen"):
            station.jobs.draft(1).teach(10)
        station.jobs.draft(1).teach(10, widen=True)
        station.jobs.draft(1).release("A dimmer lamp", by="Kim")
        assert station.trigger().result(WAIT).verdict == "PASS"


def test_on_a_running_line_limits_are_taught_from_its_parts_and_not_the_empty_belt(tmp_path):
    camera, nothing = LitCamera(), {1: lambda image: bw.Detections.empty()}
    camera.preview = lambda: camera._as_frame(camera.rng.integers(0, 9, (99, 99), np.uint8))
    with running(tmp_path, cameras=[camera], models=nothing) as station:
        station.trigger().result(WAIT)
        draft = station.jobs.draft(1)
        teacher = threading.Thread(target=draft.teach, args=(10,))
        teacher.start()
        while teacher.is_alive():
            station.trigger().result(WAIT)
            teacher.join(0.05)
        assert draft.rules.image.size == (240, 160)


def test_a_threshold_for_one_class_of_several_is_answered_from_memory(tmp_path):
    model = write_colour_meter(tmp_path / "colours.onnx")
    with running(tmp_path, recipe=RECIPE, models={1: model}) as station:
        # Its box scores 0.4 as "first", which hides that it scores 0.3 as "second".
        station.submit(np.full((64, 64, 3), (102, 77, 0), np.uint8), "hidden").result(WAIT)
        draft = station.jobs.draft(1)
        draft.preview()
        wait_until(lambda: not draft._previewer._is_working)
        draft.set(classes={"second": {"threshold": 0.2}})
        assert flips(draft.preview(wait=False)) == [("hidden", "PASS", "FAIL")]


def test_a_screen_that_comes_back_to_a_draft_sees_the_parts_since_its_edit(tmp_path, monkeypatch):
    monkeypatch.setattr(previews, "_PAUSE_SECONDS", 0)
    with running(tmp_path) as station:
        draft = station.jobs.draft(1).set(threshold=0.8)
        assert not draft.preview().flips
        judged(station, (1, 1, 0.6))
        wait_until(lambda: draft.preview(wait=False).flips)


def test_a_search_that_failed_half_way_hides_no_flip_from_the_next(tmp_path, monkeypatch):
    with running(tmp_path) as station:
        for _ in range(2):
            judged(station, (1, 1, 0.6))
        page = station.history.page

        def first_page_alone(query, limit, before):
            if before is not None:
                raise OSError("the disk does not answer")
            return page(query, 1, before)

        draft = station.jobs.draft(1).set(threshold=0.8)
        with monkeypatch.context() as patch:
            patch.setattr(station.history, "page", first_page_alone)
            assert not draft.preview().can_release
        assert len(draft.preview().flips) == 2
