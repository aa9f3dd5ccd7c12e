import re
from contextlib import ExitStack

import pytest
from web_bench import served

from boxwright.station.web.routes.page import page_files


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
def browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, monkeypatch):
    """Opens a station's page. A script error, or a request to anywhere else, fails the test.

    A station in this process gets a patient page, since a busy machine can be silent for seconds.
    """
    patient, changes = re.subn(
        rb"(SILENCE|CONNECT)_MS = \d+", rb"\1_MS = 60000", page_files()["link.js"]
    )
    assert changes == 2
    monkeypatch.setitem(page_files(), "link.js", patient)
    faults = []

    def note_error(line):
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            faults.append(line.text)

    with ExitStack() as stack:

        def open_page(url, view="line", **options):
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", faults.append)
            page.on("console", note_error)
            page.on(
                "request", lambda r: r.url.startswith((url, "blob:", "data:")) or faults.append(r)
            )
            page.goto(f"{url}/#{view}")
            return page

        yield open_page
    assert not faults
