"""A line of spotted plates, and a finger that works the job editor on it."""

from contextlib import contextmanager

import numpy as np
from lines import UNGUARDED
from models import write_spot_finder
from PIL import Image
from playwright.sync_api import expect

from boxwright.analysis.reference_parts import Candidate, with_reference_parts
from boxwright.sources.files import stills_under

# The column, row and brightness of each plate's spot. They score 0.86, 0.67 and 0.99.
PLATES = {"clamp": (0, 0, 215), "faint": (3, 1, 200), "flawed": (2, 2, 255), "whole": (0, 0, 0)}
CLAMP = (8, 8)

_STATION = """version = 1
output = "o"
deadline = 60
trigger_window = 60
jobs = [{number = 1, name = "plates", recipe = "plates.toml", model = "spots.cfg"}]
cameras = [{name = "top", kind = "replay", path = "samples", loop = true}]
originals = {pass_share = 1}
http = {port = 0}
"""


def plate(name):
    column, row, brightness = PLATES[name]
    image = np.zeros((64, 64), np.uint8)
    image[16 * row + 4 : 16 * row + 12, 16 * column + 4 : 16 * column + 12] = brightness
    return image


def write_line(folder, recipe="", tables=""):
    """A camera shows the four plates in turn. The flawed and the whole one are reference parts."""
    model = write_spot_finder(folder)
    (folder / "samples").mkdir()
    for name in PLATES:
        Image.fromarray(plate(name)).save(folder / f"samples/{name}.png")
    known = [Candidate(still.name, [still]) for still in stills_under(folder / "samples")][2:]
    path = folder / "plates.toml"
    path.write_text(f"{UNGUARDED}threshold = 0.5\n{recipe}")
    path.write_text(with_reference_parts(path.read_text(), path, known, model)[0])
    (folder / "station.toml").write_text(_STATION + tables)
    return folder / "station.toml"


class Finger:
    """Works a page by touch alone."""

    def __init__(self, page):
        self.page = page
        self._screen = page.context.new_cdp_session(page)

    def button(self, name, within="body"):
        return self.page.locator(within).get_by_role("button", name=name, exact=True)

    def tap(self, name, within="body"):
        self.button(name, within).tap()

    def confirm(self, name):
        self.tap(name, "dialog")

    def type(self, keys):
        """Tap keys on the screen, and then OK."""
        for key in keys:
            self.tap(key, "dialog .key-rows")
        self.confirm("OK")

    @contextmanager
    def choosing(self, path):
        """Give this file to the chooser that a tap opens."""
        with self.page.expect_file_chooser() as chooser:
            yield
        chooser.value.set_files(path)

    def sign_in(self, station, to_see="#canvas"):
        self.tap("Sign in to edit")
        with self.choosing(station.settings.output / "configure.token"):
            self.page.get_by_label("Or its file").tap()
        expect(self.page.get_by_label("Token")).not_to_be_empty()
        self.confirm("Sign in")
        expect(self.page.locator(to_see)).to_be_visible()

    def on_screen(self, x, y):
        """Where a pixel of the image is drawn, going by the image's own box on the screen."""
        expect(self.page.locator("#board")).to_have_attribute("aria-busy", "false")
        image = self.page.locator("#canvas image")
        box, width = image.bounding_box(), int(image.get_attribute("width"))
        return box["x"] + x * box["width"] / width, box["y"] + y * box["width"] / width

    def tap_image(self, x, y):
        self.page.touchscreen.tap(*self.on_screen(x, y))

    def drag_on_image(self, start, end):
        self.drag([self.on_screen(*start)], [self.on_screen(*end)])

    def drag(self, starts, ends, *, lift=True):
        """Move one finger or two across the screen."""
        for step, share in enumerate(np.linspace(0, 1, 4)):
            places = np.multiply(starts, 1 - share) + np.multiply(ends, share)
            self._touch("touchMove" if step else "touchStart", places.tolist())
        if lift:
            self.lift()

    def slide(self, start, end, *, lift=True):
        """Drag the slider that is on the screen, between two shares of its length."""
        box = self.page.get_by_role("slider").bounding_box()
        middle = box["y"] + box["height"] / 2
        places = [[(box["x"] + share * box["width"], middle)] for share in (start, end)]
        self.drag(*places, lift=lift)

    def lift(self):
        """Come to rest first. After a flick, the browser takes the next tap for stopping it."""
        self.page.wait_for_timeout(150)
        self._touch("touchEnd", [])

    def show_part(self, name):
        self.tap("Choose a part")
        self.page.locator("#part-chooser .tile").filter(has_text=name).first.tap()
        expect(self.page.locator("#board")).to_have_attribute("aria-busy", "false")

    def release(self, reason="False alarms"):
        self.tap("Release", "#editor-bar")
        self.tap(reason)
        self.tap("Release the draft")
        expect(self.page.locator("#versions")).to_be_visible()

    def _touch(self, kind, places):
        points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(places)]
        self._screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
