"""The files that release 0.3 wrote open whole. Those in `stored_by_0_3` are never edited."""

import json
import shutil
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from projects import write
from spotted_brackets import bracket
from stored_json import contains, lines_of
from waiting import WAIT

import boxwright as bw
from boxwright.plc.clients import CyclicClientsFile
from boxwright.recipes.rules import Rules
from boxwright.records.journal_tail import JournalTail
from boxwright.station.challenge_proofs import Proofs
from boxwright.station.releases.versions import JobHistory
from boxwright.station.settings import Settings
from boxwright.station.words import Words

STORED = Path(__file__).parent / "stored_by_0_3"
RECORDS = 6


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    return Path.cwd()


def json_of(path):
    return json.loads(Path(path).read_text())


def judged_by(station, job, image):
    station.change_job(job, by="test").result(WAIT)
    return station.submit(image).result(WAIT)


def test_each_record_keeps_every_value():
    released = lines_of(STORED / "line1/verdicts.jsonl")
    assert contains([bw.PartResult.from_json(record).as_json() for record in released], released)


def test_the_chain_the_archive_and_the_originals_verify(stored):
    checked = bw.verify_records("line1")
    assert (bool(checked), checked.chained, checked.originals["whole"]) == (True, RECORDS, RECORDS)


def test_a_tuned_recipe_keeps_its_identity_its_verdicts_and_its_measures(stored):
    with bw.Inspector("brackets.toml", "spots.cfg") as inspector:
        for record in lines_of(stored / "line1/verdicts.jsonl"):
            today = inspector.inspect(stored / "line1" / record["images"][0]["original"]).as_json()
            assert (today["verdict"], today["cause"]) == (record["verdict"], record["cause"])
            values = [[check["value"] for check in each["checks"]] for each in (today, record)]
            assert values[0] == pytest.approx(values[1], abs=0.01)
    assert today["recipe_sha256"] == lines_of(stored / "line1/verdicts.jsonl")[0]["recipe_sha256"]


def test_a_recipe_with_views_keeps_each_views_regions(stored):
    spotted = {"spot": (1, 2)}  # The side view ignores that place.
    with bw.Inspector("housing.toml", "spots.cfg") as inspector:
        top = inspector.inspect({"top": bracket(**spotted), "side": bracket(belt=41)})
        side = inspector.inspect({"top": bracket(), "side": bracket(**spotted, belt=41)})
    assert (top.verdict, len(top.defects), len(side.defects)) == ("FAIL", 1, 0)


def test_a_calibration_gives_the_millimetres_that_it_gave():
    measured = json_of(STORED / "measured.json")
    calibration = Rules.read(STORED / "calibrated.toml").calibration
    np.testing.assert_allclose(calibration.to_mm(measured["pixels"]), measured["mm"], atol=0.01)


def test_a_job_file_judges_by_itself_and_unpacks_to_its_files(tmp_path):
    with bw.Inspector(STORED / "brackets.job") as inspector:
        result = inspector.inspect(bracket((1, 1)))
    first = lines_of(STORED / "line1/verdicts.jsonl")[0]
    assert (result.verdict, result.recipe_sha256) == ("FAIL", first["recipe_sha256"])
    bw.unpack_job(STORED / "brackets.job", tmp_path / "files")
    unpacked = {path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    names = "brackets.toml", "good.png", "spots.cfg", "spots.weights"
    assert {(STORED / name).read_bytes() for name in names} <= unpacked


@pytest.mark.parametrize("job", [1, 2, 3, 4])
def test_a_jobs_history_keeps_every_value(job):
    released = json_of(STORED / f"station.jobs/{job}.json")
    assert contains(JobHistory.model_validate(released).model_dump(mode="json"), released)


def test_a_station_goes_on_with_its_jobs_their_versions_its_lot_and_its_chain(stored):
    with bw.Station("station.toml") as station:
        assert station.job_number == 2
        names = {table.number: table.name for table in station.jobs.tables}
        assert names == {1: "old tool", 2: "challenged", 3: "packed"}
        assert [each.kind for each in station.jobs.versions(1)] == ["file", "release", "rollback"]
        assert judged_by(station, 3, bracket((1, 1))).verdict == "FAIL"
        released = station.jobs.restore(1, 2, by="test")
        result = judged_by(station, 1, bracket(shift=(-1, 1)))
    assert (result.verdict, result.tags["lot"]) == ("PASS", "A7")
    assert result.recipe_sha256 == released.recipe_sha256
    assert tomllib.loads(Path("brackets.toml").read_text())["threshold"] == 0.4
    assert bw.verify_records("line1").chained == RECORDS + 2


def test_the_state_file_keeps_the_job_and_the_lot_without_the_output_folder(stored):
    """It holds only for the folder and the volume that it names, so those are put right."""
    place = {"output": str(stored / "line1"), "mount_point": stored.anchor}
    Path("station.state.json").write_text(json.dumps(json_of("station.state.json") | place))
    shutil.rmtree("line1")
    with bw.Station("station.toml") as station:
        assert (station.job_number, station.status().lot) == (2, "A7")


def test_the_proof_of_a_challenge_part_keeps_every_value():
    *_, released = (line for line in lines_of(STORED / "line1/changes.jsonl") if "proofs" in line)
    proofs = Proofs.read(STORED / "line1")
    assert contains(proofs.model_dump(mode="json"), released["proofs"])
    assert proofs.by_job[2]["red 1"].record == lines_of(STORED / "line1/verdicts.jsonl")[-1]["id"]


def test_a_part_that_was_in_hand_at_a_kill_becomes_an_error(stored):
    shutil.copy("killed/open_parts.jsonl", "line1")
    with bw.Station("station.toml"):
        pass
    last = lines_of(stored / "line1/verdicts.jsonl")[-1]
    assert (last["part"], last["cause"]) == ("in hand", "station_stopped")


def test_a_backup_restores_every_file_and_a_station_that_runs(tmp_path):
    restored = bw.restore_station(STORED / "backup.zip", tmp_path / "spare")
    assert (bool(restored.verification), restored.verification.chained) == (True, RECORDS)
    with zipfile.ZipFile(STORED / "backup.zip") as backup:
        for member in map(json.loads, backup.read("backup-files.jsonl").splitlines()):
            if member["name"] != "backup.json":
                restored_bytes = (tmp_path / "spare" / member["name"]).read_bytes()
                assert restored_bytes.startswith(backup.read(member["name"]))
    with bw.Station(tmp_path / "spare/station.toml") as station:
        assert len(station.jobs.versions(1)) == 3
        assert judged_by(station, 3, bracket((1, 1))).verdict == "FAIL"


def test_a_translation_keeps_every_word_that_the_page_still_has():
    words = Words.read(STORED / "words.toml")
    tables = tomllib.loads((STORED / "words.toml").read_text("utf-8"))
    keys = {
        f"{name}.{key}" for name in tables.keys() - {"version", "language"} for key in tables[name]
    }
    assert (words.language, words.by_key["verdicts.PASS"]) == ("de", "GUT")
    assert words.translated == len(keys & words.by_key.keys())


def test_a_station_file_keeps_its_jobs_and_its_plcs():
    settings = Settings.read(STORED / "connected.toml")
    packed, with_views = settings.jobs
    assert (packed.recipe, packed.model) == ("brackets.job", None)
    assert packed.features_of("top") == (("ExposureTime", 1500),)
    assert (packed.plc.bits, packed.plc.values) == (["leg", "spot"], ["leg"])
    assert with_views.model == {"top": "top.onnx", "side": "line.py:detect"}
    assert (settings.s7.commands_db, settings.s7.signals_db) == (11, 12)
    assert (settings.logix.commands_tag, settings.logix.signals_tag) == ("Commands", "Signals")


def test_marks_still_count_and_export_as_they_did(stored):
    assert bw.false_reject_rate("line1").fails.reviewed == 1
    bw.export_reviewed("line1", "project")
    assert contains(json_of("project/review.json"), json_of("review.json"))


def test_a_summary_gives_the_counts_that_it_gave(stored):
    today, released = bw.summarize_records("line1").as_json(), json_of("summary.json")
    assert today.keys() >= released.keys()
    assert all(today[key] == released[key] for key in ("parts", "pass", "fail", "error"))


def test_cyclic_plcs_are_remembered():
    assert CyclicClientsFile(STORED / "line1/modbus-clients.json").addresses == {"192.0.2.10"}


def test_mqtt_goes_on_after_the_last_record_that_it_sent(stored):
    line = stored / "line1"
    tail = JournalTail(line / "verdicts.jsonl", line / "mqtt-position.json", lambda _: True)
    unsent = [record.number for record in tail.unsent(10)]
    tail.close()
    assert unsent == [4, 5, 6]


def test_an_original_that_awaits_compression_has_its_pixels():
    pixels = np.atleast_3d(bw.read_image(STORED / "uncompressed.png"))[..., 0]
    np.testing.assert_array_equal(pixels, bracket()[16:48, 16:48])


def test_a_run_keeps_its_detections():
    released = [len(line["detections"]) for line in lines_of(STORED / "run/detections.jsonl")]
    assert bw.load_dataset(STORED / "run/detections.jsonl").batch.counts.tolist() == released
    assert sum(released) == 3


def test_tracks_are_tracked_again(cli):
    options = "--belt", "16,0", "--line", "32,0,32,64", "--json"
    today = cli("track", STORED / "tracked/tracks.jsonl", *options).json
    assert contains(today, json_of(STORED / "tracked/totals.json"))


def test_an_export_keeps_its_clips(tmp_path):
    released = json_of(shutil.copy(STORED / "boxwright-export.json", tmp_path))
    for name in released["clips"]:
        write(tmp_path, {f"obj/{name}.png": None, f"obj/{name}.txt": ""})
    assert sorted(set(bw.load_dataset(tmp_path).clips)) == ["day1", "day2"]
