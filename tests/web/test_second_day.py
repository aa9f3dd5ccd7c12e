"""A job is uploaded, changed, released and rolled back by touch, while a PLC runs the line."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import PurePosixPath

from editor_bench import CLAMP, PLATES, Finger, write_line
from lines import verdicts
from playwright.sync_api import expect
from pymodbus.client import ModbusTcpClient
from waiting import wait_until

import boxwright as bw

TRIGGER, RESULT_ACK, CHANGE_JOB = range(3)
READY, TRIGGER_ACK, RESULT_VALID, MISSED_TRIGGER, JOB_DONE = 0, 1, 2, 6, 8
VERDICTS = {1: "PASS", 2: "FAIL", 3: "ERROR"}
SECONDS_PER_PART = 0.05

# The release makes two changes, and each lets one kind of plate pass. Half of it would show.
BEFORE = {"clamp": "FAIL", "faint": "FAIL", "flawed": "FAIL", "whole": "PASS"}
AFTER = BEFORE | {"clamp": "PASS", "faint": "PASS"}

COUNT_OTHER_INPUT = """() => {
    window.otherInput = 0;
    addEventListener("keydown", () => otherInput++, true);
    addEventListener("pointerdown", (event) => event.pointerType === "touch" || otherInput++, true);
}"""


class Line:
    """A PLC that triggers part after part. It does not wait for Ready, as a belt does not."""

    def __init__(self, client):
        self.results = []
        self.wanted_job = 1
        self.is_stopping = threading.Event()
        self._client = client

    def run(self):
        job = self.wanted_job
        for part in itertools.count(1):
            if self.is_stopping.wait(SECONDS_PER_PART):
                return
            if job != self.wanted_job:
                job = self.wanted_job
                self._client.write_register(2, job)
                self._pulse(CHANGE_JOB, JOB_DONE)
                self._wait_for(READY)
            self._client.write_registers(0, [0, part])
            self._pulse(TRIGGER, TRIGGER_ACK)
            self._wait_for(RESULT_VALID)
            _, number, verdict = self._client.read_input_registers(0, count=3).registers
            self.results.append((str(number), VERDICTS[verdict]))
            self._pulse(RESULT_ACK, RESULT_VALID, False)

    def let_every_plate_pass_by(self):
        wanted = len(self.results) + len(PLATES) + 1
        wait_until(lambda: len(self.results) >= wanted)

    def _pulse(self, coil, answer, level=True):
        self._client.write_coil(coil, True)
        self._wait_for(answer, level)
        self._client.write_coil(coil, False)

    def _wait_for(self, signal, level=True):
        def has_come():
            signals = self._client.read_discrete_inputs(0, count=11).bits
            assert not signals[MISSED_TRIGGER]
            return signals[signal] == level

        wait_until(has_come)


@contextmanager
def running_line(station):
    (link,) = station.status().sections["plc"]["links"]
    port = int(link["address"].rpartition(":")[2])
    with (
        ModbusTcpClient("127.0.0.1", port=port, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        line = Line(client)
        running = pool.submit(line.run)
        try:
            yield line
        finally:
            line.is_stopping.set()
            running.result()


def upload(finger, job_file):
    finger.tap("All jobs")
    with finger.choosing(job_file):
        finger.tap("Add a job from a file")
    expect(finger.page.locator("#jobs article")).to_have_count(2)


def ignore_the_clamp(finger, part):
    finger.tap("Edit", "#editor-bar")
    finger.show_part(part)
    finger.tap_image(*CLAMP)
    finger.tap("Ignore this false alarm")
    expect(finger.page.locator("#canvas .mark[data-tone=ignored]")).to_be_visible()
    expect(finger.page.locator("#editor-state")).to_contain_text("DRAFT")


def try_to_release_a_blind_threshold(finger):
    page = finger.page
    finger.tap("Next: compare")
    finger.slide(0.5, 1, lift=False)
    expect(page.locator("#flips .tile").first).to_contain_text("Reference part")
    finger.lift()
    finger.tap("Next: release")
    expect(page.locator("#release .blockers")).to_contain_text("flawed")
    expect(finger.button("Release the draft")).to_be_disabled()


def release_a_sound_threshold(finger):
    finger.tap("Compare")
    finger.tap("Threshold")
    finger.type("0.7")
    expect(finger.page.locator("#flips")).not_to_contain_text("Reference part")
    expect(finger.page.locator("#flips [data-flip='FAIL PASS'] img").first).to_be_visible()
    finger.release()
    expect(finger.page.locator(".version").first).to_contain_text("False alarms")


def go_back(finger):
    finger.tap("Go back to version 1")
    finger.confirm("Go back")
    expect(finger.page.locator(".version.current")).to_contain_text("As version 1")


def plate_in(record):
    return PurePosixPath(record["images"][0]["file"]).stem


def test_a_job_is_changed_by_touch_alone_and_the_plc_loses_no_part(visit, tmp_path):
    settings = write_line(tmp_path, tables="modbus = {port = 0}\n")
    bw.pack_job(tmp_path / "plates.toml", tmp_path / "spots.cfg", tmp_path / "lids.job")
    with bw.Station(settings) as station, running_line(station) as line:
        finger = Finger(visit(station.url, "editor"))
        finger.sign_in(station)
        finger.page.evaluate(COUNT_OTHER_INPUT)
        upload(finger, tmp_path / "lids.job")
        line.wanted_job = 2
        expect(finger.page.locator("#editor-state")).to_contain_text("2 · lids")
        line.let_every_plate_pass_by()
        clamped = [record for record in verdicts(tmp_path) if plate_in(record) == "clamp"]
        ignore_the_clamp(finger, clamped[-1]["part"])
        try_to_release_a_blind_threshold(finger)
        release_a_sound_threshold(finger)
        line.let_every_plate_pass_by()
        go_back(finger)
        line.let_every_plate_pass_by()
        assert finger.page.evaluate("otherInput") == 0

    records = verdicts(tmp_path)
    assert [part for part, _ in line.results] == [str(n + 1) for n in range(len(records))]
    assert [(record["part"], record["verdict"]) for record in records] == line.results
    stretches = itertools.groupby(records, lambda record: record["recipe_sha256"])
    judged = [{(plate_in(each), each["verdict"]) for each in parts} for _, parts in stretches]
    assert judged == [set(BEFORE.items()), set(AFTER.items()), set(BEFORE.items())]


def test_a_file_that_would_undo_a_release_is_settled_on_the_page(visit, tmp_path):
    settings = write_line(tmp_path)
    with bw.Station(settings) as station:
        station.jobs.draft(1).set(threshold=0.4).release("Faint spots", by="Kim")
    (tmp_path / "station.jobs").rename(tmp_path / "lost")
    with bw.Station(settings) as station:
        finger = Finger(visit(station.url, "editor"))
        expect(finger.page.locator(".alarm")).to_contain_text("has lost the releases of job 1")
        finger.sign_in(station, to_see=".offer.file .primary:enabled")
        finger.tap("Load the file")
        finger.confirm("Load the file")
        finger.tap("All jobs")
        finger.tap("Run")
        finger.page.locator("dialog .primary").tap()
        wait_until(lambda: station.is_ready)
