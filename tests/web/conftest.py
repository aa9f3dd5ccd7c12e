import re
from contextlib import ExitStack

import pytest
from web_bench import served

from boxwright.records import history
from boxwright.web.page_files import page_files


@pytest.fixture(autouse=True)
def patient_search(monkeypatch):
    """On a busy machine a search would otherwise answer before the index has every record."""
    monkeypatch.setattr(history, "_PATIENCE_SECONDS", 60)


@pytest.fixture
def serve(tmp_path):
    """Starts a station, and returns a client of it."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            served(tmp_path, *arguments, **options)
        )


@pytest.fixture
def client(serve):
    return serve()


@pytest.fixture(scope="module")
def tab(chromium):
    """One tab for many tests, since opening one takes longer than most of them."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield browser.new_page(has_touch=True)


@pytest.fixture
def visit(tab, monkeypatch):
    """Opens a station's page. A script error, or a request to anywhere else, fails the test.

    A station in this process gets a patient page, since a busy machine can be silent for seconds.
    """
    script = page_files()["link.js"]
    patient, changes = re.subn(rb"(SILENCE|CONNECT)_MS = \d+", rb"\1_MS = 60000", script)
    assert changes == 2
    monkeypatch.setitem(page_files(), "link.js", patient)

    def open_page(url, view="line", width=1024, height=768):
        tab.set_viewport_size({"width": width, "height": height})
        tab.goto(f"{url}/#{view}")
        return tab

    faults = []

    def note_error(error):
        faults.append(error)

    def note_line(line):
        """The page's policy forbids requests to anywhere else, and the browser reports them."""
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            faults.append(line.text)

    tab.on("pageerror", note_error)
    tab.on("console", note_line)
    yield open_page
    tab.goto("about:blank")
    tab.remove_listener("pageerror", note_error)
    tab.remove_listener("console", note_line)
    assert not faults
