"""The requests that the operator's page makes, without a browser to draw the answers."""

import json
import threading
import time

import httpx

# The page waits so long after a picture, and after the figures for its charts.
PICTURE_GAP_SECONDS = 0.25
CHART_GAP_SECONDS = 2.0


def show_two(url, pictures):
    """Run two screens until the process is ended. `pictures` is 1 once both have connected."""
    screens = [Screen(url, pictures), Screen(url, pictures)]
    for screen in screens:
        screen.is_connected.wait()
    pictures.value = 1
    threading.Event().wait()


class Screen:
    def __init__(self, url, pictures):
        self.is_connected = threading.Event()
        self._client = httpx.Client(base_url=url, trust_env=False, timeout=60)
        self._pictures = pictures
        self._latest = None
        self._for_picture, self._for_charts = threading.Event(), threading.Event()
        for work in (self._follow_events, self._fetch_pictures, self._fetch_charts):
            threading.Thread(target=work, daemon=True).start()

    def _follow_events(self):
        with self._client.stream("GET", "/api/events") as events:
            name = None
            for line in events.iter_lines():
                self.is_connected.set()
                if line.startswith("event: "):
                    name = line.removeprefix("event: ")
                elif line.startswith("data: ") and name == "result":
                    self._latest = json.loads(line.removeprefix("data: "))["id"]
                    self._for_picture.set()
                    self._for_charts.set()

    def _fetch_pictures(self):
        while self._for_picture.wait():
            self._for_picture.clear()
            self._client.get(f"/api/parts/{self._latest}/picture").raise_for_status()
            self._pictures.value += 1
            time.sleep(PICTURE_GAP_SECONDS)

    def _fetch_charts(self):
        while self._for_charts.wait():
            self._for_charts.clear()
            self._client.get("/api/statistics").raise_for_status()
            time.sleep(CHART_GAP_SECONDS)
