import numpy as np
from lines import find_spots
from PIL import Image
from playwright.sync_api import expect
from scipy.ndimage import gaussian_filter
from web_bench import BAD, GOOD, write_settings

import boxwright as bw
from boxwright.analysis.reference_parts import Candidate, with_reference_parts
from boxwright.sources.files import stills_under


def on_screen(page, x, y):
    """Where a pixel of the image is drawn, going by the image's own box on the screen."""
    image = page.locator("#canvas image")
    box, width = image.bounding_box(), int(image.get_attribute("width"))
    return box["x"] + x * box["width"] / width, box["y"] + y * box["width"] / width


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def open_setup(visit, station, **size):
    """Open the set-up view, and sign in with the file that the station has made."""
    page = visit(station.url, "setup", **size)
    expect(page.get_by_role("button", name="Draw a box")).to_be_disabled()
    page.locator("#account").click()
    page.get_by_label("Or its file").set_input_files(station.settings.output / "configure.token")
    expect(page.get_by_label("Token")).not_to_be_empty()
    page.locator("dialog").get_by_role("button", name="Sign in").click()
    expect(page.locator("#account")).to_have_text("engineer")
    return page


def try_to_save(page):
    page.get_by_role("button", name="Save to the recipe").click()
    page.get_by_role("button", name="Save", exact=True).click()


def save(page):
    try_to_save(page)
    expect(page.locator("#notice")).to_contain_text("saved, and in use")


def test_a_box_is_drawn_moved_reshaped_and_saved(serve, visit):
    client = serve(camera=False)
    client.inspect(GOOD)
    page = open_setup(visit, client.station)
    expect(page.locator("#measures")).to_contain_text("Sharpness across")
    page.get_by_role("button", name="Draw a box").click()
    drag(page, (30, 30), (10, 10))
    drag(page, (20, 20), (2, 15))  # The image's edge stops it.
    drag(page, (20, 25), (40, 41))
    page.get_by_label("Name of region 1").fill('the "clamp"')
    page.get_by_label("Mode of region 1").select_option("ignore")
    page.get_by_text("For every class").click()
    page.get_by_label("spot").check()
    save(page)
    [region] = client.station.regions()
    assert (list(region.box), region.name, region.classes) == (
        [0, 5, 40, 41],
        'the "clamp"',
        ["spot"],
    )
    assert client.inspect(BAD).json()["verdict"] == "PASS"


def test_with_a_fixture_a_finger_draws_on_the_reference_only(serve, visit, tmp_path):
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(120, 160)), 3)
    Image.fromarray(np.uint8(texture > 0) * 150).save(tmp_path / "good.png")
    client = serve(camera=False, recipe='[fixture]\nreference = "good.png"\n')
    client.inspect(GOOD)
    page = open_setup(visit, client.station, width=820, height=1180)
    expect(page.locator("#image-size")).to_have_text("160 × 120 pixels")
    page.get_by_role("button", name="Draw a polygon").tap()
    corners = [[20, 20], [140, 30], [80, 100]]
    for corner in [*corners, corners[0]]:
        page.touchscreen.tap(*on_screen(page, *corner))
    page.get_by_label("Mode of region 1").select_option("inspect")
    save(page)
    assert client.station.regions()[0].points == corners

    page.locator("#setup-source").select_option(index=1)
    expect(page.get_by_role("button", name="Draw a box")).to_be_disabled()
    expect(page.locator("#canvas polygon")).to_be_hidden()


def test_a_new_region_cannot_be_saved_until_its_mode_is_chosen(client, visit):
    page = open_setup(visit, client.station)
    page.get_by_role("button", name="Draw a box").click()
    drag(page, (10, 10), (30, 30))
    expect(page.get_by_label("Mode of region 1")).to_have_value("")
    expect(page.locator("#save-regions")).to_be_disabled()
    page.get_by_label("Mode of region 1").select_option("inspect")
    expect(page.locator("#save-regions")).to_be_enabled()


def test_regions_that_hide_a_bad_reference_part_are_refused_with_its_name(visit, tmp_path):
    settings, recipe = write_settings(tmp_path), tmp_path / "plates.toml"
    parts = [Candidate(still.name, [still]) for still in stills_under(tmp_path / "samples")]
    text, _ = with_reference_parts(recipe.read_text(), recipe, parts, find_spots)
    recipe.write_text(text)
    with bw.Station(settings, models=dict.fromkeys((1, 2, 3), find_spots)) as station:
        page = open_setup(visit, station)
        page.get_by_role("button", name="Draw a box").click()
        drag(page, (50, 50), (60, 60))
        page.get_by_label("Mode of region 1").select_option("inspect")
        try_to_save(page)
        expect(page.locator("#regions-problem")).to_contain_text("2.png, which is a bad reference")
        assert (recipe.read_text(), station.regions()) == (text, [])
        page.get_by_role("button", name="Discard changes").click()
        expect(page.locator("#regions-problem")).to_be_hidden()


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


def test_edits_do_not_follow_a_change_of_job(serve, visit):
    client = serve(camera=False)
    client.inspect(GOOD)
    page = open_setup(visit, client.station)
    expect(page.locator("#image-size")).to_contain_text("pixels")
    page.get_by_role("button", name="Draw a box").click()
    drag(page, (10, 10), (30, 30))
    expect(page.locator("#regions li")).to_have_count(1)
    client.put("/api/job", json={"number": 2})
    expect(page.locator("#notice")).to_contain_text("your edits were dropped")
    expect(page.locator("#regions li")).to_have_count(0)


def test_each_camera_has_its_own_regions(visit, tmp_path):
    of_side = '[[regions]]\nmode = "inspect"\nbox = [0, 0, 50, 50]\nviews = 1  # Agreed.\n'
    settings = write_settings(tmp_path, recipe=of_side)
    side = '[[cameras]]\nname = "side"\nkind = "replay"\npath = "samples"\nloop = true\n'
    settings.write_text(settings.read_text() + side)
    (tmp_path / "samples/1.png").unlink()
    with bw.Station(settings, models=dict.fromkeys((1, 2, 3), find_spots)) as station:
        station.trigger().result(60)
        page = open_setup(visit, station)
        expect(page.locator("#regions-note")).to_contain_text("which are kept: 1")
        expect(page.locator("#canvas polygon, #regions li")).to_have_count(0)
        page.get_by_role("button", name="Draw a box").click()
        drag(page, (40, 41), (1, 1))
        page.get_by_label("Mode of region 2").select_option("ignore")
        save(page)
        assert [region.views for region in station.regions()] == [[1], [0]]
        assert "# Agreed.\n" in (tmp_path / "plates.toml").read_text()
        defects = station.trigger().result(60).defects
        assert [defect.image for defect in defects] == ["side/2.png"]

        page.locator("#setup-source").select_option(label="Camera side")
        expect(page.get_by_label("Camera of region 1")).to_have_value("[1]")
        expect(page.locator("#regions li")).to_have_count(1)


def test_the_header_keeps_to_one_line_on_a_small_panel(client, visit):
    page = visit(client.station.url, "setup", width=1024)
    expect(page.locator("#job")).to_contain_text("plates")
    page.evaluate("document.querySelector('h1').textContent = 'Final inspection, line 12'")
    assert page.locator("header").bounding_box()["height"] < 70
    assert page.evaluate("document.documentElement.scrollWidth") == 1024
