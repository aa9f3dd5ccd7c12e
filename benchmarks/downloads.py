"""How fast a station sends a CSV, a recall, a report and a backup, and what that costs a verdict.

Parts are triggered ten times a second on the demo's station, in turn with and without a download.

    python -m benchmarks.downloads [RECORDS]
"""

import statistics
import sys
import time
import urllib.request
import uuid
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

from boxwright.demo.line import demo_station
from boxwright.records.chain import chained, head_at, last_head
from boxwright.serving import Station

HEADING = "| Download | Verdicts before | Verdicts meanwhile |\n|-|-|-|"
DOWNLOADS = ("parts.csv", "recall.csv?job=1&version=1", "report", "backup")
SECONDS_PER_PART = 0.1
QUIET_PARTS = 40


def download(url: str, token: str) -> tuple[int, float]:
    """Return the bytes that came, and the seconds that they took."""
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    began = time.perf_counter()
    with opener.open(request) as answer:
        size = sum(map(len, iter(lambda: answer.read(1 << 20), b"")))
    return size, time.perf_counter() - began


def verdict_ms(station: Station) -> float:
    """Wait for the next part, and return the time from its trigger to its result."""
    time.sleep(SECONDS_PER_PART)
    began = time.perf_counter()
    station.trigger().result()
    return 1000 * (time.perf_counter() - began)


def in_words(times: list[float]) -> str:
    return f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms of {len(times)}"


def add_records(station: Station, count: int) -> None:
    """Put copies of a few real results on record, each under an id of its own."""
    results = [station.trigger().result() for _ in range(10)]
    journal = station.settings.output / "verdicts.jsonl"
    head, lines = last_head(journal), []
    for number in range(count):
        _, line = chained(replace(results[number % 10], id=uuid.uuid4().hex), head)
        head = head_at(line)
        lines.append(line + b"\n")
    # The station takes up the chain anew from a journal that has been replaced.
    longer = journal.with_name("longer")
    longer.write_bytes(journal.read_bytes() + b"".join(lines))
    longer.replace(journal)
    station.history.catch_up()


def rows(records: int = 100_000):
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as client,
        demo_station(http_port=0, modbus_port=None, seconds_per_part=None) as station,
        station,
    ):
        add_records(station, records)
        token = (station.settings.output / "configure.token").read_text().strip()
        client.submit(download, f"{station.url}/api/status", token).result()
        for path in DOWNLOADS:
            quiet = [verdict_ms(station) for _ in range(QUIET_PARTS)]
            coming, busy = client.submit(download, f"{station.url}/api/{path}", token), []
            while not (busy and coming.done()):
                busy.append(verdict_ms(station))
            size, seconds = coming.result()
            case = f"{path}: {size / 1e6:.1f} MB in {seconds:.1f} s, for {records:,} records"
            yield f"| {case} | {in_words(quiet)} | {in_words(busy)} |"


if __name__ == "__main__":
    print(HEADING, *rows(*map(int, sys.argv[1:])), sep="\n")
