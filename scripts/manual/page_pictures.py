"""`python -m scripts.manual.page_pictures` photographs the page of the demo's station."""

import io
import shutil
import time
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from boxwright.demo.line import demo_station

DOCS = Path(__file__).parents[2] / "docs"
LEAST_PARTS = 60
SECONDS_PER_PART = 1.5
PATIENCE_MS = 120_000


def run_until_a_scratch(station):
    """Run plates at the belt's pace, enough to fill the charts, and end on a scratched one."""
    station.set_lot("A7", by="Line 1")
    started, number = time.monotonic(), 0
    while True:
        number += 1
        time.sleep(max(0, started + number * SECONDS_PER_PART - time.monotonic()))
        result = station.trigger(f"plate-{number:06}").result(60)
        if number >= LEAST_PARTS and "scratch" in result.reasons:
            return result


def save(page, name):
    """Save the page with 256 colours, which keeps the file small."""
    page.wait_for_timeout(2000)  # Pictures fade in.
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(DOCS / name, optimize=True)


def show_line(page, station):
    """Show a failed plate with its defect."""
    last = run_until_a_scratch(station)
    page.goto(station.url)
    expect(page.locator("#verdict-part")).to_have_text(last.part)
    expect(page.locator("#last-picture img")).to_be_visible()
    expect(page.locator("#pareto span").first).to_be_visible()


def show_review(page):
    """Mark a few parts, so that there is a rate."""
    page.get_by_role("link", name="Review").click()
    for _ in range(4):
        expect(page.locator("#review-panel")).to_have_attribute("aria-busy", "false")
        page.keyboard.press("b")
    expect(page.locator("#review-canvas polygon").first).to_be_visible()


def show_draft(page, station):
    """Show a draft that leaves the belt around the plate uninspected."""
    region = {"mode": "inspect", "box": [70, 35, 890, 570], "name": "plate"}
    station.jobs.draft(1).set(threshold=0.45, regions=[region])
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator(".outcome").first).to_contain_text("Tried on")
    expect(page.locator("#canvas .mark").first).to_be_visible()


def main():
    """Write the pictures of the line, of Review and of the job editor."""
    expect.set_options(timeout=PATIENCE_MS)
    demo = demo_station(http_port=0, modbus_port=0, seconds_per_part=None)
    with demo as station, station, sync_playwright() as playwright:
        token = (station.settings.output / "configure.token").read_text("utf-8").strip()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.add_init_script(f"sessionStorage.setItem('boxwright-token', '{token}')")
        show_line(page, station)
        save(page, "station-page.png")
        show_review(page)
        save(page, "review.png")
        show_draft(page, station)
        save(page, "changing.png")


main()
