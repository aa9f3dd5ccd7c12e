import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from brackets import HOLE_A, HOLES, LOOSE, check, frame, things
from playwright.sync_api import expect
from waiting import wait_until
from web_bench import BAD, GOOD, token, write_settings

from boxwright.media.png import encode_png
from boxwright.web import events

STATION = """
import sys, boxwright as bw
from lines import find_spots
with bw.Station(sys.argv[1], models=dict.fromkeys((1, 2, 3), find_spots)) as station:
    print(station.url, flush=True)
    sys.stdin.read()
"""


def expect_banner(page, word):
    expect(page.locator("#verdict-word")).to_have_text(word)
    expect(page.locator("#verdict-word")).to_be_visible()


def test_the_line_shows_each_verdict_with_its_picture_and_the_counts(client, visit):
    client.inspect(GOOD, "before")
    page = visit(client.station.url)
    expect_banner(page, "PASS")
    colours = {page.locator("#verdict").evaluate("e => getComputedStyle(e).backgroundColor")}
    for image, word in [(b"", "ERROR"), (BAD, "FAIL")]:
        client.inspect(image, word.lower())
        expect_banner(page, word)
        colours.add(page.locator("#verdict").evaluate("e => getComputedStyle(e).backgroundColor"))
    assert len(colours) == 3
    expect(page.locator("#verdict-reasons")).to_have_text("1 × spot")
    expect(page.get_by_alt_text("Part fail with")).to_have_js_property("naturalWidth", 640)
    expect(page.locator("#recent span")).to_have_text(["fail", "error", "before"])
    expect(page.locator("#shift dd")).to_have_text(["33.3%", "1", "1", "1"])
    expect(page.locator("#pareto span")).to_have_text(["spot", "unreadable image"])


def test_the_line_shows_its_headroom_once_it_has_judged_a_few_parts(client, visit):
    page = visit(client.station.url)
    expect_banner(page, "WAITING")
    expect(page.locator("#headroom")).to_be_hidden()
    for _ in range(6):
        client.inspect(GOOD)
    expect(page.locator("#headroom-rate")).to_have_text(re.compile(r"\d a minute, of [\d,]+ that"))
    expect(page.locator("#headroom-time")).to_have_text(re.compile(r"\d of [\d,]+ ms"))


def test_a_failed_check_is_named_and_a_code_stays_text(serve, visit):
    recipe = "[classes.screw]\n" + HOLES + check("serial", "code", names_part=True)
    client = serve(recipe=recipe, detector=lambda _: things(HOLE_A, LOOSE))
    page = visit(client.station.url)
    expect_banner(page, "WAITING")
    client.inspect(encode_png(frame(codes=["<b>SN1</b>"])), "7")
    expect(page.locator("#verdict-part")).to_have_text("<b>SN1</b>")
    expect(page.locator("#verdict-reasons")).to_have_text("hole B: 0 screws, 1 wanted; 1 × screw")
    expect(page.locator("#pareto span")).to_have_text(["hole B", "screw"])
    page.locator("#last-picture img").click()
    rows = page.locator(".checks tr[data-verdict]")
    expect(rows).to_have_text(["✗ hole B0 1", "✓ hole A1 1", "✓ serial<b>SN1</b>"])
    assert 'boxwright_broken_rules_total{job="1",rule="hole B"} 1' in client.get("/metrics").text


def test_a_pass_goes_when_it_may_be_old_and_does_not_come_back(client, visit, monkeypatch):
    client.inspect(GOOD)
    page = visit(client.station.url)
    expect_banner(page, "PASS")
    client.station.raise_alarm("door", "The door is open", "Close it", stops_line=True)
    expect_banner(page, "NOT READY")
    expect(page.locator("[data-code=door]")).to_contain_text(re.compile("is open.*Close it"))
    client.station.clear_alarm("door")
    expect_banner(page, "WAITING")
    client.inspect(GOOD)
    expect_banner(page, "PASS")
    as_json, long_ago = events.status_as_json, {"time": "2020-01-01T00:00:00Z"}
    monkeypatch.setattr(events, "status_as_json", lambda *status: as_json(*status) | long_ago)
    expect_banner(page, "WAITING")  # The news came late, so the page connected again.
    client.inspect(GOOD)
    expect_banner(page, "PASS")
    client.station.close()
    expect(page.get_by_text("NO CONNECTION")).to_be_visible()
    assert "PASS" not in page.inner_text("body")


@pytest.mark.skipif(os.name != "posix", reason="it stops a process with signals")
def test_a_station_that_hangs_or_is_killed_leaves_no_pass_on_the_page(tmp_path, visit):
    def show_a_pass():
        def is_shown():
            page.request.post(f"{url}/api/parts", data=GOOD)
            return page.locator("#verdict[data-verdict=PASS]").is_visible()

        wait_until(is_shown, 60)

    def expect_loss():
        expect(page.get_by_text("NO CONNECTION")).to_be_visible()
        assert "PASS" not in page.inner_text("body")

    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    with subprocess.Popen(
        [sys.executable, "-c", STATION, write_settings(tmp_path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        text=True,
    ) as station:
        try:
            url = station.stdout.readline().strip()
            page = visit(url)
            show_a_pass()
            station.send_signal(signal.SIGSTOP)
            expect_loss()
            station.send_signal(signal.SIGCONT)
            expect_banner(page, "WAITING")
            show_a_pass()
        finally:
            station.kill()
    expect_loss()


def test_an_operator_signs_in_and_runs_the_line(serve, visit):
    station, lamp = serve(tokens=True).station, [1.0]
    station.add_control("lamp", "Lamp", lambda: lamp[-1], lamp.append)
    page = visit(station.url)
    sign_in(page, "wrong")
    expect(page.locator("#sign-in-problem")).to_contain_text("not one of the station's tokens")
    sign_in(page, token("operate"))

    for number in ("2", "3"):
        page.locator("#job").select_option(number)
        page.get_by_role("button", name="Change job").click()
        expect(page.locator("#notice")).to_contain_text("lids" if number == "2" else "caps.toml")
    expect(page.locator("#job")).to_have_value("2")
    page.get_by_role("button", name="Reset faults").click()
    expect(page.locator("[data-code=job_failed]")).to_have_count(0)

    page.locator("#lot").click()
    page.keyboard.type("A7\n")
    expect(page.locator("#lot")).to_have_text("A7")
    page.get_by_role("slider").fill("0.2")
    wait_until(lambda: lamp[-1] == 0.2)
    page.get_by_role("button", name="Inspect a part").click()
    expect_banner(page, "PASS")
    assert {"lot": "A7", "job": 2}.items() <= station.status().last_result.tags.items()

    page.locator("#account").click()
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, token("view"))
    expect_banner(page, "PASS")
    expect(page.locator("#job")).to_be_disabled()


def sign_in(page, text):
    page.get_by_label("Token", exact=True).fill(text)
    page.locator("#sign-in").get_by_role("button", name="Sign in").click()


def test_the_history_is_searched_and_names_stay_text(client, visit):
    name = '<img src=x onerror="document.title=1">'
    client.put("/api/lot", json={"lot": name})
    for number in range(51):
        client.station.submit(GOOD, number).result(60)
    client.inspect(BAD, name)
    page = visit(client.station.url, "history")
    page.get_by_role("button", name="Show older parts").click()
    expect(page.locator("#records tr")).to_have_count(52)
    page.locator("#search [name=verdict]").select_option("FAIL")
    page.get_by_label("From").fill("2020-01-01T06:00")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#found")).to_contain_text("1 part: 0 passed, 1 failed")
    page.locator("#records tr").click()
    expect(page.locator("dialog h2")).to_have_text(name)
    expect(page.locator("dialog img")).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_the_plcs_signals_are_live(client, visit):
    link = {"protocol": "Modbus TCP", "client": None, "signals": {"trigger": False}, "changes": []}
    client.station.add_section("plc", lambda: {"links": [link], "mqtt": None})
    page = visit(client.station.url, "plc")
    expect(page.locator("[data-signal=trigger] dd")).to_have_text("Off")
    change = {"time": "2026-03-02T06:00:00.125+00:00", "signal": "trigger", "value": True}
    link |= {"signals": {"trigger": True}, "changes": [change]}
    expect(page.locator("[data-signal=trigger] dd")).to_have_text("On")
    expect(page.locator(".changes td")).to_have_text([re.compile(r"\.125$"), "Trigger", "On"])


def test_the_jobs_name_is_shown_whole_on_a_panel(client, visit):
    page = visit(client.station.url, width=1280, height=800)
    job = page.locator("#job")
    job.locator("option").first.evaluate("option => { option.text = '1 · Circuit boards'; }")
    width = job.bounding_box()["width"]
    job.evaluate("select => { select.style.maxWidth = 'none'; }")
    assert job.bounding_box()["width"] == width


def test_the_verdict_fits_screens_from_a_phone_to_a_wall(client, visit):
    client.inspect(b"", "W" * 200)
    page = visit(client.station.url)
    expect_banner(page, "ERROR")
    for width, height in [(390, 844), (768, 1024), (1024, 768), (1920, 1080)]:
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator("#verdict-word")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#verdict-word").bounding_box()["height"] > 120
