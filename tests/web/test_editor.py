"""The job editor, worked by a finger."""

import json
import tomllib
from contextlib import ExitStack

import numpy as np
import pytest
import zxingcpp
from editor_bench import CLAMP, PLATES, Finger, write_line
from lines import UNGUARDED, find_spots
from PIL import Image
from playwright.sync_api import expect
from web_bench import GOOD, write_settings

import boxwright as bw
from boxwright.metrology.codes import FORMATS
from boxwright.web.page_files import page_files

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def edit(tab, visit):
    """Starts a station, runs some parts, and gives it with a finger on its editor."""
    with ExitStack() as stack:

        def start(settings, parts=tuple(PLATES), **options):
            station = stack.enter_context(bw.Station(settings, **options))
            for name in parts:
                station.trigger(name).result(60)
            # Signing in on the page would load all of it twice.
            token = (station.settings.output / "configure.token").read_text("utf-8").strip()
            tab.goto(f"{station.url}/page/icon.svg")
            tab.evaluate("token => sessionStorage.setItem('boxwright-token', token)", token)
            finger = Finger(visit(station.url, "editor"))
            expect(tab.locator("#canvas")).to_be_visible()
            return station, finger

        yield start


def verdicts_of_plates(station):
    return [station.trigger().result(60).verdict for _ in PLATES]


def recipe_in(folder):
    return tomllib.loads((folder / "plates.toml").read_text())


def test_a_region_is_drawn_moved_reshaped_named_and_released(edit, tmp_path):
    station, finger = edit(write_line(tmp_path))
    finger.tap("Regions")
    finger.tap("Draw a box")
    finger.drag_on_image((30, 30), (10, 10))
    finger.page.get_by_role("button", name="Nothing within it counts").tap()
    expect(finger.button("Done")).to_be_visible()
    finger.drag_on_image((20, 20), (2, 5))  # The image's edges stop it.
    finger.drag_on_image((20, 20), (25, 18))
    finger.tap("spot")
    finger.tap("Name")
    finger.type(["ABC", "C", "ABC", *"lx", "Erase", *"ip"])
    expect(finger.page.locator("#side h2")).to_have_text("Clip")
    assert verdicts_of_plates(station) == ["FAIL", "FAIL", "FAIL", "PASS"]
    finger.release()
    region = {"name": "Clip", "mode": "ignore", "box": [0, 0, 25, 18], "classes": ["spot"]}
    assert recipe_in(tmp_path)["regions"] == [region]
    assert verdicts_of_plates(station) == ["PASS", "FAIL", "FAIL", "PASS"]


def test_a_new_region_holds_everything_up_until_it_has_a_mode_and_is_then_shaded(edit, tmp_path):
    _, finger = edit(write_line(tmp_path))
    page = finger.page
    finger.tap("Regions")
    finger.tap("Draw a polygon")
    for corner in [(20, 20), (62, 20), (40, 62), (20, 20)]:
        finger.tap_image(*corner)
    expect(page.locator("#side .entry[aria-pressed=false]")).to_have_count(2)
    expect(finger.button("Release", "#editor-bar")).to_be_disabled()
    expect(page.locator("#editor-state")).to_contain_text("RUNNING")

    def is_shaded(x, y):
        left, top = finger.on_screen(x, y)
        page.screenshot(
            path=tmp_path / "s.png", clip={"x": left, "y": top, "width": 20, "height": 20}
        )
        return np.asarray(Image.open(tmp_path / "s.png").convert("L")).max() > 50

    assert [is_shaded(4, 50), is_shaded(30, 24)] == [False, False]
    page.get_by_role("button", name="Only what touches such a region counts").tap()
    expect(page.locator("#editor-state")).to_contain_text("DRAFT")
    assert [is_shaded(4, 50), is_shaded(30, 24)] == [True, False]


def test_a_detection_follows_the_threshold_and_the_size_and_a_draft_outlives_the_page(
    edit, tmp_path
):
    _, finger = edit(write_line(tmp_path))
    page, spot = finger.page, finger.page.locator("#canvas .mark")
    finger.show_part("faint")
    finger.slide(0.5, 0.8, lift=False)
    expect(spot).to_have_attribute("data-tone", "weak")
    finger.lift()
    finger.tap("Undo")
    expect(spot).to_have_attribute("data-tone", "counts")
    page.locator("#side .chips button", has_text="spot").tap()
    finger.tap("Length, px")
    finger.type("16")
    finger.tap("Length, px: more")
    expect(spot).to_have_attribute("data-tone", "small")
    page.reload()
    expect(page.locator("#editor-state")).to_contain_text("DRAFT")
    finger.tap("Discard")
    finger.confirm("Discard")
    expect(page.locator("#editor-state")).to_contain_text("RUNNING")


def test_two_fingers_zoom_and_one_then_pans(edit, tmp_path):
    _, finger = edit(write_line(tmp_path))
    (left, middle), (right, _) = finger.on_screen(24, 32), finger.on_screen(40, 32)
    finger.drag([(left, middle), (right, middle)], [(left - 80, middle), (right + 80, middle)])
    zoomed = finger.on_screen(0, 0)
    assert finger.on_screen(16, 0)[0] - zoomed[0] > 1.2 * (right - left)
    finger.drag([(left, middle)], [(left, middle + 30)])
    assert finger.on_screen(0, 0)[1] > zoomed[1] + 10
    finger.tap("Fit")
    assert finger.on_screen(24, 32) == pytest.approx((left, middle))


def write_assembly(folder):
    """Two screws, a bar that is 20 pixels wide, and a code."""
    image = np.zeros((200, 300), np.uint8)
    image[120:180, 40:60] = 200
    code = zxingcpp.create_barcode("SN-042", zxingcpp.BarcodeFormat.DataMatrix)
    label = np.asarray(code.to_image(scale=5))
    image[100 : 100 + label.shape[0], 180 : 180 + label.shape[1]] = label
    settings = write_line(folder)
    for sample in (folder / "samples").iterdir():
        Image.fromarray(image).save(sample)
    text = (folder / "plates.toml").read_text().partition("threshold")[0]
    (folder / "plates.toml").write_text(f"{text}threshold = 0.5\n[classes.screw]\n")
    return settings


def find_screws(image):
    boxes = [[40, 40, 60, 50], [140, 40, 160, 50]]
    return bw.Detections(boxes, [0, 0], [0.9, 0.9], data={"class_name": ["screw"] * 2})


def test_every_kind_of_check_is_made_and_shows_its_value(edit, tmp_path):
    station, finger = edit(write_assembly(tmp_path), ["first"], models={1: find_screws})
    reading = finger.page.locator("#reading")

    def add(kind, value, *drag):
        finger.tap(kind, "#side")
        if drag:
            finger.drag_on_image(*drag)
        expect(reading).to_have_text(f"Passes on this image: {value}")

    finger.tap("Checks")
    for check in [
        ("Count", "1", (20, 20), (80, 70)),
        ("Count", "1", (120, 20), (180, 70)),
        ("Size", "20 px"),
        ("Distance", "100 px"),
        ("Width", "20 px", (25, 150), (80, 150)),
    ]:
        add(*check)
        finger.tap("Done")
    add("Code", "SN-042", (170, 90), (280, 195))
    finger.tap("Take this text, with any digits")
    finger.tap("Done")

    finger.tap_image(50, 45)
    finger.tap("At least: more")
    expect(finger.page.locator("#side")).to_contain_text("This is not in the draft")
    finger.tap("At least: less")
    finger.tap("Name")
    finger.type(["Erase", "a"])
    finger.tap("Done")
    finger.release()
    checks = {check["name"]: check for check in recipe_in(tmp_path)["checks"]}
    assert checks["Distance 1"]["between"] == ["Count a", "Count 2"]
    assert (checks["Width 1"]["min"], checks["Width 1"]["max"]) == (19, 21)
    assert checks["Code 1"]["pattern"] == r"SN-\d{3}"
    assert station.trigger().result(60).verdict == "PASS"


def test_the_editor_offers_every_kind_of_code_that_can_be_read():
    listed = f"CODE_FORMATS = {json.dumps(FORMATS)};"
    assert listed in page_files()["editor/checks.js"].decode()


def write_two_cameras(folder):
    settings = write_line(folder)
    side = '{name = "side", kind = "replay", path = "samples", loop = true}'
    settings.write_text(settings.read_text().replace("loop = true}", f"loop = true}}, {side}"))
    return settings


def test_each_view_of_a_recipe_gets_its_own_threshold(edit, tmp_path):
    settings, views = write_two_cameras(tmp_path), "[views.top]\n[views.side]\n"
    (tmp_path / "plates.toml").write_text(f"{UNGUARDED}threshold = 0.5\n{views}")
    _, finger = edit(settings, ["clamp"])
    finger.tap("side")
    expect(finger.page.locator("#side")).to_contain_text("Class, in side")
    finger.tap("Threshold")
    finger.type("0.9")
    expect(finger.page.locator("#canvas .mark")).to_have_attribute("data-tone", "weak")
    finger.tap("top")
    expect(finger.page.locator("#canvas .mark")).to_have_attribute("data-tone", "counts")
    expect(finger.button("Threshold")).to_have_text("0.5")


def test_a_region_belongs_to_the_camera_that_it_was_drawn_on(edit, tmp_path):
    _, finger = edit(write_two_cameras(tmp_path))
    finger.show_part("clamp")
    finger.tap("Regions")
    finger.tap("Draw a box")
    finger.tap("side")
    finger.drag_on_image((20, 20), (0, 0))
    finger.page.get_by_role("button", name="Nothing within it counts").tap()
    finger.tap("Done")
    expect(finger.page.locator("#canvas [data-tone=ignored]")).to_be_visible()
    finger.tap("top")
    expect(finger.page.locator("#side")).to_contain_text("Another view has 1 more region")
    expect(finger.page.locator("#canvas .mark")).to_have_attribute("data-tone", "counts")


def test_a_reviewed_part_becomes_a_reference_part_that_guards_the_draft(edit, tmp_path):
    _, finger = edit(write_line(tmp_path), ["clamp"])
    page = finger.page
    page.get_by_role("link", name="Review").tap()
    expect(finger.button("Make it a reference part")).to_be_disabled()
    page.locator("[data-key=b]").tap()
    expect(page.locator("#review-canvas")).to_contain_text("nothing more")
    page.locator("[data-key=arrowleft]").tap()
    finger.tap("Make it a reference part")
    finger.confirm("Add to the draft")
    expect(page.locator("#notice")).to_contain_text("It is in the job's draft")
    page.get_by_role("link", name="Jobs").tap()
    expect(page.locator("#editor-state")).to_contain_text("DRAFT")
    finger.tap_image(*CLAMP)
    finger.tap("Ignore this false alarm")
    finger.tap("Release", "#editor-bar")
    expect(page.locator("#release .blockers")).to_contain_text("clamp")


class NoisyCamera(bw.Camera):
    """Sees one still scene, whose noise differs from frame to frame."""

    name = "top"
    chance = np.random.default_rng(0)
    scene = np.kron(chance.integers(40, 160, (8, 8)), np.ones((8, 8)))

    def capture(self, timeout):
        return np.uint8(self.scene + self.chance.normal(0, 2, self.scene.shape))

    def preview(self):
        return self.frame_of(self.capture(0))


def test_image_limits_are_taught_from_the_live_camera(edit, tmp_path):
    settings, models = write_settings(tmp_path, camera=False), dict.fromkeys((1, 2, 3), find_spots)
    _, finger = edit(settings, [], models=models, cameras=[NoisyCamera()])
    finger.tap("Guards")
    expect(finger.page.locator("#side .allowed")).to_have_count(0)
    finger.tap("Teach from the camera")
    finger.confirm("Teach")
    expect(finger.page.locator("dialog[open]")).to_contain_text("The limits are in the draft")
    finger.confirm("Close")
    expect(finger.page.locator("#side .allowed").first).to_be_attached()
    assert "image" not in recipe_in(tmp_path)
    finger.release("New light or lens")
    assert "brightness" in recipe_in(tmp_path)["image"]


def test_a_recipe_that_is_edited_on_disk_is_offered_and_loaded(edit, tmp_path):
    station, finger = edit(write_line(tmp_path))
    recipe = tmp_path / "plates.toml"
    recipe.write_text(recipe.read_text().replace("= 0.5", f"= 0.7  # {MARKUP}", 1))
    finger.tap("Load the file")
    finger.confirm("Load the file")
    finger.tap("Versions")
    newest = finger.page.locator(".version.current")
    expect(newest.locator(".changes")).to_have_text("Threshold0.5→0.7")
    expect(newest.locator("pre")).to_contain_text(MARKUP)
    expect(finger.page.locator("#editor-offers")).to_be_empty()
    assert verdicts_of_plates(station) == ["FAIL", "PASS", "FAIL", "PASS"]


def test_a_damaged_job_is_refused_and_a_sound_one_is_renamed_and_retired(edit, tmp_path):
    station, finger = edit(write_line(tmp_path))
    job = bw.pack_job(tmp_path / "plates.toml", tmp_path / "spots.cfg", tmp_path / "lids.job").path
    (tmp_path / "cut.job").write_bytes(job.read_bytes()[:-40])
    finger.tap("All jobs")
    with finger.choosing(tmp_path / "cut.job"):
        finger.tap("Add a job from a file")
    expect(finger.page.locator("dialog[open]")).to_contain_text("The job was not taken")
    finger.confirm("Close")
    with finger.choosing(job):
        finger.tap("Add a job from a file")
    finger.tap("Rename", "article[aria-label='2 · lids']")
    finger.page.get_by_role("textbox").fill(MARKUP)
    finger.confirm("OK")
    expect(finger.page.locator("#jobs h2").last).to_have_text(f"2 · {MARKUP}")
    expect(finger.button("Retire", "#jobs .current")).to_be_disabled()
    finger.tap("Retire", "#jobs .job:not(.current)")
    finger.confirm("Retire")
    expect(finger.page.locator("#jobs article")).to_have_count(1)
    assert [job.number for job in station.status().jobs] == [1]


def test_a_draft_stays_with_its_job_when_the_line_changes_to_another(serve, visit):
    client = serve()
    finger = Finger(visit(client.station.url, "editor"))
    finger.sign_in(client.station)
    finger.tap("Threshold: more")
    expect(finger.page.locator("#editor-state")).to_contain_text("Version 1 runs")
    client.put("/api/job", json={"number": 2})
    expect(finger.page.locator("#editor-state")).to_contain_text("The job is not in use")
    expect(finger.page.locator("#editor-state")).to_contain_text("1 · plates")


def test_without_the_right_there_is_the_live_image_and_no_way_to_change(serve, visit):
    client = serve(camera=False)
    client.inspect(GOOD)
    finger = Finger(visit(client.station.url, "editor"))
    expect(finger.page.locator("#onlooker")).to_contain_text("Sharpness across")
    finger.tap("All jobs")
    expect(finger.button("Add a job from a file")).to_be_disabled()


def test_the_guards_that_a_job_waives_stand_over_every_view(client, visit):
    page = visit(client.station.url, "history")
    for word in client.station.job.rules.unguarded:
        expect(page.locator("#unguarded")).to_contain_text(f"{word} (")


def test_a_token_that_is_withdrawn_leaves_the_line_in_view(client, visit):
    page = visit(client.station.url)
    page.evaluate("sessionStorage.setItem('boxwright-token', 'one-from-an-earlier-demo')")
    page.reload()
    expect(page.locator("#account")).to_have_text("Sign in")
    expect(page.locator("#verdict")).to_be_visible()


def test_the_header_keeps_to_one_line_on_a_small_panel(client, visit):
    page = visit(client.station.url, "editor", width=1024)
    expect(page.locator("#job")).to_contain_text("plates")
    page.evaluate("document.querySelector('h1').textContent = 'Final inspection, line 12'")
    assert page.locator("header").bounding_box()["height"] < 70
    assert page.evaluate("document.documentElement.scrollWidth") == 1024
