"""`python -m scripts.manual.editor_picture` photographs the job editor on the demo's station."""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from boxwright.demo.line import demo_station

PICTURE = Path(__file__).parents[2] / "docs/changing.png"
PARTS = 40


def photograph(station):
    """Show a draft with a region, and what it does to the kept parts."""
    token = (station.settings.output / "configure.token").read_text("utf-8").strip()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        page.add_init_script(f"sessionStorage.setItem('boxwright-token', '{token}')")
        page.goto(f"{station.url}/#editor")
        expect(page.locator(".outcome").first).to_contain_text("Tried on", timeout=120_000)
        expect(page.locator("#canvas .mark").first).to_be_visible(timeout=120_000)
        return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def main():
    """Run some plates, and leave the belt around them uninspected in a draft."""
    with demo_station(http_port=0, modbus_port=None, seconds_per_part=None) as station, station:
        for number in range(1, PARTS + 1):
            station.trigger(f"plate-{number:06}").result(60)
        region = {"mode": "inspect", "box": [70, 35, 890, 570], "name": "plate"}
        station.jobs.draft(1).set(threshold=0.45, regions=[region])
        picture = photograph(station)
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(PICTURE, optimize=True)


main()
