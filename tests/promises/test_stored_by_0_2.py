"""The files that release 0.2 introduced open whole. Those in `stored_by_0_2` are never edited."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bracket_line import bracket, find_burrs
from stored_json import contains, lines_of

import boxwright as bw
from boxwright.plc.clients import CyclicClientsFile
from boxwright.records.journal_tail import JournalTail
from boxwright.station.settings import Settings

MODELS = {1: find_burrs, 2: find_burrs}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored_by_0_2", tmp_path / "stored")


def test_each_record_keeps_every_value(stored):
    released = lines_of(stored / "line1/verdicts.jsonl")
    today = [bw.PartResult.from_json(record).as_json() for record in released]
    assert contains(today, released)


def test_the_chain_the_archive_and_the_originals_verify(stored):
    checked = bw.verify_records(stored / "line1")
    assert (bool(checked), checked.chained) == (True, 4)


def test_a_station_goes_on_with_its_job_its_lot_and_its_chain(stored):
    with bw.Station(stored / "station.toml", models=MODELS) as station:
        result = station.submit(bracket(), "next").result()
    assert (result.verdict, result.tags["job"], result.tags["lot"]) == ("PASS", 2, "A7")
    assert bw.verify_records(stored / "line1").chained == 5


def test_a_part_that_was_in_hand_at_a_kill_becomes_an_error(stored):
    shutil.copy(stored / "killed/open_parts.jsonl", stored / "line1")
    with bw.Station(stored / "station.toml", models=MODELS):
        pass
    last = lines_of(stored / "line1/verdicts.jsonl")[-1]
    assert (last["part"], last["cause"]) == ("in hand", "station_stopped")


def test_a_recipe_with_limits_and_a_fixture_gives_the_verdicts_that_it_gave(stored):
    replayed = bw.replay_records(
        stored / "line1", recipe=stored / "brackets.toml", model=find_burrs
    )
    assert (sum(replayed.verdicts.values()), len(replayed.changes)) == (4, 0)


def test_a_recipe_with_a_fixture_keeps_its_identity(stored):
    first = lines_of(stored / "line1/verdicts.jsonl")[0]
    assert bw.Recipe.load(stored / "brackets.toml").sha256 == first["recipe_sha256"]


def test_marks_still_count(stored):
    found = bw.false_reject_rate(stored / "line1")
    assert (found.fails.reviewed, found.escapes, found.rate) == (1, 1, 0.5)


def test_an_export_says_of_each_image_what_it_said(stored, tmp_path):
    bw.export_reviewed(stored / "line1", tmp_path / "project")
    today = json.loads((tmp_path / "project/review.json").read_text())
    assert contains(today, json.loads((stored / "review.json").read_text()))


def test_a_station_file_keeps_its_cameras_and_connections(stored):
    settings = Settings.read(stored / "connected.toml")
    assert [camera.trigger_in_use for camera in settings.cameras] == ["hardware", "hardware"]
    assert settings.cameras[0].features == (("ExposureTime", 2000),)
    assert (settings.jobs[0].shadow, settings.http.tokens[0].right) == (2, "operate")
    assert (settings.modbus.port, settings.opcua.port) == (5020, 4840)
    assert settings.mqtt.topic == "plant/line2"


def test_cyclic_plcs_are_remembered(stored):
    assert CyclicClientsFile(stored / "line1/modbus-clients.json").addresses == {"192.0.2.10"}


def test_mqtt_goes_on_after_the_last_record_that_it_sent(stored):
    line = stored / "line1"
    tail = JournalTail(line / "verdicts.jsonl", line / "mqtt-position.json", lambda _: True)
    unsent = [json.loads(record.payload)["part"] for record in tail.unsent(10)]
    tail.close()
    assert unsent == ["doubtful", "dark"]


def test_saved_detections_keep_their_corners(stored):
    (record,) = lines_of(stored / "oriented/detections.jsonl")
    found = bw.load_dataset(stored / "oriented")[0].detections
    np.testing.assert_allclose(found.corners[0], record["detections"][0]["corners"])
