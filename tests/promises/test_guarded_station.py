"""What the manual promises of a station with a recipe from `tune`. See `sentences.toml`."""

import errno
import json
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tomlkit
from PIL import Image
from station_bench import HandCamera, alarm_codes
from waiting import WAIT, wait_until
from web_bench import Served

import boxwright as bw
from boxwright.records.chain import ChainedJournal
from boxwright.station import checking

JOB = '[[jobs]]\nnumber = 1\nrecipe = "plates.toml"\nmodel = "plates.onnx"\n'
REPLAY = '[[cameras]]\nname = "top"\nkind = "replay"\npath = "belt"\nloop = true\n'


@pytest.fixture
def open_station(recipe, plates):
    """Opens a station with these further keys and tables. Its `belt` has a good and a bad part."""
    Path("belt").mkdir()
    Image.fromarray(plates.good).save("belt/1.bmp")
    Image.fromarray(plates.bad).save("belt/2.bmp")

    def open_station(tables="", keys="", **arguments):
        Path("station.toml").write_text(f'version = 1\noutput = "out"\n{keys}\n{JOB}{tables}')
        return bw.Station("station.toml", **arguments)

    return open_station


class HeldModel:
    """The network as a function, which waits while `may_run` is clear."""

    def __init__(self, model):
        self._model, self.may_run = model, threading.Event()
        self.may_run.set()

    def __call__(self, image):
        self.may_run.wait(WAIT)
        return self._model(image)


def records(folder="out"):
    journal = Path(folder, "verdicts.jsonl")
    return [json.loads(line) for line in journal.read_text().splitlines()]


def test_each_trigger_gets_one_result_in_order_with_its_name(open_station):
    with open_station(REPLAY) as station:
        futures = [station.trigger(name) for name in "abcd"]
        results = [future.result(WAIT) for future in futures]
    expected = [("a", "PASS"), ("b", "FAIL"), ("c", "PASS"), ("d", "FAIL")]
    assert [(result.part, result.verdict) for result in results] == expected
    assert [(record["part"], record["verdict"]) for record in records()] == expected


def test_the_record_is_on_disk_before_the_plc_learns_the_verdict(open_station, monkeypatch):
    append, on_disk = ChainedJournal.append, []

    def append_slowly(journal, result):
        time.sleep(0.3)  # A station that told the PLC first would have done so by now.
        return append(journal, result)

    monkeypatch.setattr(ChainedJournal, "append", append_slowly)
    with open_station(REPLAY + "[modbus]\nport = 0") as station:
        report = bw.play_plc(
            station.status().sections["plc"]["links"][0]["address"],
            parts=2,
            timeout=WAIT,
            on_result=lambda _: on_disk.append(records()[-1]["verdict"]),
        )
    assert on_disk == [result.verdict for result in report.results] == ["PASS", "FAIL"]


def test_pixels_that_another_part_showed_are_an_error(open_station, plates):
    with open_station() as station:
        first, second = (station.submit(plates.good, name).result(WAIT) for name in "ab")
    assert (first.verdict, second.cause) == ("PASS", "repeated_frame")


def test_a_camera_that_fails_gives_an_error_and_a_lost_one_stops_the_line(open_station):
    camera = HandCamera()
    with open_station(cameras=[camera]) as station:
        camera.put(OSError("no frame"))
        assert station.trigger().result(WAIT).verdict == "ERROR"
        camera.is_plugged_in = False
        wait_until(lambda: "camera_lost:top" in alarm_codes(station))
        with pytest.raises(bw.NotReadyError):
            station.trigger()


def test_a_frame_that_comes_late_is_an_error(open_station, plates):
    def late_frame():
        time.sleep(1.2)
        return plates.good

    camera = HandCamera()
    with open_station(cameras=[camera]) as station:
        camera.put(late_frame)
        assert station.trigger().result(WAIT).cause in ("camera_failed", "out_of_step")


def test_a_missed_deadline_is_an_error(open_station, plates):
    """The deadline is shorter than the default only to spare the wait."""
    model = HeldModel(plates.model)
    with open_station(keys="deadline = 1", models={1: model}) as station:
        model.may_run.clear()
        result = station.submit(plates.good).result(WAIT)
        model.may_run.set()
    assert result.cause == "deadline_missed"


def test_a_record_that_cannot_be_written_is_an_error(open_station, plates, monkeypatch):
    def refuse(journal, result):
        raise OSError(errno.ENOSPC, "No space left on device")

    with open_station() as station, monkeypatch.context() as patch:
        patch.setattr(ChainedJournal, "append", refuse)
        assert station.submit(plates.good).result(WAIT).cause == "not_recorded"


def test_a_part_in_hand_at_a_crash_becomes_an_error(open_station, plates, tmp_path_factory):
    """The copy of the folder is what a crash at that moment would have left."""
    model, crashed = HeldModel(plates.model), tmp_path_factory.mktemp("crashed")
    with open_station(models={1: model}) as station:
        model.may_run.clear()
        station.submit(plates.good, "in hand")
        wait_until(lambda: b"in hand" in Path("out/open_parts.jsonl").read_bytes())
        shutil.copytree(".", crashed, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*sqlite*"))
        model.may_run.set()
    with bw.Station(crashed / "station.toml"):
        pass
    (record,) = records(crashed / "out")
    assert (record["part"], record["cause"]) == ("in hand", "station_stopped")


def test_a_draft_that_passes_a_bad_reference_part_is_not_released(open_station, plates):
    with open_station() as station:
        draft = station.jobs.draft(1).set(regions=[{"mode": "inspect", "box": [0, 0, 64, 64]}])
        with pytest.raises(bw.BoxwrightError, match="reference"):
            draft.release("Fewer rejects", by="Line 1")
        assert station.submit(plates.bad).result(WAIT).verdict == "FAIL"


def test_a_job_is_changed_tried_and_rolled_back_by_the_pages_routes(open_station):
    with open_station(REPLAY + "[http]\nport = 0") as station, Served(station) as client:
        client.headers["Authorization"] = f"Bearer {client.own_token()}"

        def ask(method, route, **body):
            answer = client.request(method, f"/api/{route}", json=body or None)
            return answer.raise_for_status().json()

        before = ask("POST", "trigger")
        ask("POST", "jobs/1/draft")
        ask("PUT", "jobs/1/draft/settings", regions=[{"mode": "ignore", "box": [0, 0, 8, 8]}])
        wait_until(lambda: ask("GET", "jobs/1/draft/preview")["complete"])
        ask("POST", "jobs/1/draft/release", note="Glare in the corner")
        changed = ask("POST", "trigger")
        ask("POST", "jobs/1/versions/1/restore", note="It was dust")
        after = ask("POST", "trigger")
    assert before["recipe_sha256"] == after["recipe_sha256"] != changed["recipe_sha256"]
    assert [record["verdict"] for record in (before, changed, after)] == ["PASS", "FAIL", "PASS"]


def test_a_record_names_what_judged_it_and_verify_notices_a_change(open_station, recipe, plates):
    with open_station(REPLAY) as station:
        results = [station.trigger().result(WAIT) for _ in range(3)]
    hashes = bw.Recipe.load(recipe).sha256, plates.model.sha256
    assert {(each["recipe_sha256"], each["model_sha256"]) for each in records()} == {hashes}
    assert len({result.images[0].sha256 for result in results}) == 2
    assert bw.verify_records("out")

    journal = Path("out/verdicts.jsonl")
    first, failed, last = journal.read_bytes().splitlines(keepends=True)
    for lines in ([first, failed.replace(b'"FAIL"', b'"PASS"'), last], [first, last]):
        journal.write_bytes(b"".join(lines))
        assert not bw.verify_records("out")


def test_a_station_is_not_ready_until_its_challenge_part_has_failed(open_station, recipe, plates):
    found = plates.model(plates.bad)
    reason = found.data["class_name"][np.argmax(found.confidence)]
    with recipe.open("a") as file:
        file.write(f'\n[[challenges.parts]]\nname = "red 1"\nreason = "{reason}"\n')
    with open_station() as station:
        assert not station.is_ready
        station.challenges.announce(by="Line 1")
        assert station.submit(plates.bad).result(WAIT).verdict == "FAIL"
        assert station.is_ready


def test_the_check_warns_of_a_recipe_without_reference_parts(open_station, recipe, monkeypatch):
    """A recipe from 0.2 has none, and runs all the same if it has limits and names its model."""
    monkeypatch.setattr(checking, "_try_rate", lambda *_: ())

    def is_warned_of():
        return any("no bad reference part" in each.message for each in open_station().check())

    assert not is_warned_of()
    recipe.write_text(recipe.read_text().partition("[[reference_parts]]")[0])
    assert is_warned_of()


def test_the_file_that_init_writes_runs_once_it_names_the_job_and_the_camera(open_station, cli):
    assert cli("station", "--init").code == 0
    settings = tomlkit.parse(Path("station.toml").read_text())
    settings["jobs"][0].update(recipe="plates.toml", model="plates.onnx")
    settings["cameras"][0].update(kind="replay", path="belt")
    settings["http"]["port"] = 0
    Path("station.toml").write_text(tomlkit.dumps(settings))
    with bw.Station("station.toml") as station:
        assert [station.trigger().result(WAIT).verdict for _ in range(2)] == ["PASS", "FAIL"]
