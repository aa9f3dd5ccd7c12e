"""Releases, rollbacks, uploads and edited files: each is a version, whole or not at all."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from graded_spots import bad_reference, judged, running, spots, write_blind_weights
from models import write_spot_finder
from station_bench import RECIPE, alarm_codes, find_spots, records, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.backup import snapshot
from boxwright.station.releases import manager, own_files
from boxwright.station.releases.recalling import recall_of
from boxwright.station.releases.versions import VersionStore

FAINT, PLAIN = (1, 1, 0.3), (1, 1, 0.9)


@pytest.fixture(autouse=True)
def quick_watch(monkeypatch):
    monkeypatch.setattr(manager, "_WATCH_SECONDS", 0.02)


def release(station, threshold, number=1):
    return station.jobs.draft(number).set(threshold=threshold).release("Faint spots", by="Kim")


def kinds(station, number=1):
    return [version.kind for version in station.jobs.versions(number)]


@pytest.fixture
def packed(tmp_path):
    """A job that rejects faint spots too. Its loose files are gone."""
    bench = tmp_path / "bench"
    bench.mkdir()
    reference = bad_reference(bench, spots((2, 2, 0.4)), "faint.png")
    (bench / "r.toml").write_text(RECIPE.replace("0.5", "0.2") + reference)
    path = bw.pack_job(bench / "r.toml", write_spot_finder(bench), tmp_path / "lids.job").path
    shutil.rmtree(bench)
    return path


def test_a_release_judges_the_next_part_and_says_who_when_why_and_what(tmp_path):
    with running(tmp_path) as station:
        version, result = release(station, 0.2), judged(station, FAINT)
        (change,) = station.jobs.difference(1, 2).changes
        assert station.status().job.version == 2
    assert (version.by, version.note, result.verdict) == ("Kim", "Faint spots", "FAIL")
    assert (version.recipe_sha256, version.model_sha256) == (
        result.recipe_sha256,
        result.model_sha256,
    )
    assert (change.key, change.before, change.after) == ("threshold", "0.5", "0.2")
    assert (tmp_path / "strict.toml").read_text() == RECIPE.replace("0.5", "0.2")
    assert records(tmp_path, "changes.jsonl")[-1]["note"] == "Faint spots"


def test_no_part_is_refused_or_judged_by_half_a_release(tmp_path):
    with running(tmp_path) as station:
        results, is_over = [], threading.Event()

        def run_parts():
            while not is_over.is_set():
                results.append(judged(station, FAINT))

        line = threading.Thread(target=run_parts)
        line.start()
        for threshold in (0.2, 0.6, 0.1):
            release(station, threshold)
            wait_until(lambda: results and results[-1].recipe_sha256 == station.job.rules.sha256)
        assert line.is_alive()
        is_over.set()
        line.join()
        hashes = [version.recipe_sha256 for version in station.jobs.versions(1)]
    versions = [hashes.index(result.recipe_sha256) for result in results]
    assert versions == sorted(versions)
    assert [result.verdict for result in results] == [("PASS", "FAIL")[n % 2] for n in versions]


def test_a_draft_of_an_older_version_does_not_undo_a_newer_one(tmp_path):
    with running(tmp_path) as station:
        draft = station.jobs.draft(1).set(threshold=0.7)
        station.save_regions([{"mode": "ignore", "box": [0, 0, 9, 9]}], by="Lee").result(WAIT)
        with pytest.raises(bw.InputError, match="would undo version 2 by Lee"):
            draft.release("Fewer rejects", by="Kim")
        assert (draft.is_stale, len(station.regions())) == (True, 1)


def test_a_draft_without_changes_follows_the_job(tmp_path):
    with running(tmp_path) as station:
        station.jobs.draft(1)
        station.jobs.restore(1, 1, by="Lee")
        assert release(station, 0.2).number == 3


def test_going_back_brings_back_a_model_that_was_overwritten(tmp_path):
    with running(tmp_path) as station:
        write_blind_weights(tmp_path)
        station.change_job(1, by="Kim").result(WAIT)
        assert judged(station, PLAIN).verdict == "PASS"
        assert station.jobs.difference(1, 2).changes[0].key == "model"
        assert station.jobs.restore(1, 1, by="Kim").restores == 1
        assert judged(station, PLAIN).verdict == "FAIL"
    (tmp_path / "strict.toml").write_text(RECIPE.replace("0.5", "0.6"))
    with running(tmp_path) as station:  # Neither a start nor an edit brings the blind one back.
        assert judged(station, PLAIN).verdict == "FAIL"
        assert kinds(station) == ["file", "file", "rollback", "file"]


def test_a_version_is_not_brought_back_with_another_function(tmp_path):
    with running(tmp_path, models={1: find_spots}):
        pass
    with (
        running(tmp_path, models={1: lambda image: bw.Detections.empty()}) as station,
        pytest.raises(bw.InputError, match="keeps no copy of a function"),
    ):
        station.jobs.restore(1, 1, by="Kim")


def test_versions_outlast_an_archived_output_and_a_backup(tmp_path, packed):
    with running(tmp_path / "a") as station:
        station.jobs.add(packed, by="Kim")
        station.change_job(3, by="Kim").result(WAIT)
        release(station, 0.1, number=3)
    shutil.rmtree(tmp_path / "a/out")
    with running(tmp_path / "a") as station:
        assert judged(station, (1, 1, 0.15)).verdict == "FAIL"
        backup = bw.back_up_station(tmp_path / "a/station.toml", tmp_path / "a.zip")
    shutil.rmtree(tmp_path / "a")
    bw.restore_station(backup.path, tmp_path / "b")
    with running(tmp_path / "b") as station:
        station.jobs.restore(3, 1, by="Kim")
        assert judged(station, (1, 1, 0.15)).verdict == "PASS"


def test_a_release_holds_where_the_recipes_file_cannot_be_written(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(own_files, "new_file", refuse)
    with running(tmp_path) as station:
        release(station, 0.2)
    with running(tmp_path) as station:
        assert (judged(station, FAINT).verdict, kinds(station)) == ("FAIL", ["file", "release"])


def test_an_edited_file_raises_an_alarm_until_it_is_loaded(tmp_path):
    with running(tmp_path) as station:
        draft = station.jobs.draft(1).set(threshold=0.7)
        (tmp_path / "strict.toml").write_text(RECIPE.replace("0.5", "0.2"))
        wait_until(lambda: "recipe_edited" in alarm_codes(station))
        with pytest.raises(bw.InputError, match="edited after it was loaded"):
            draft.release("It would overwrite the edit", by="Kim")
        assert station.jobs.load_file(1, by="Kim").number == 2
        assert (judged(station, FAINT).verdict, alarm_codes(station)) == ("FAIL", set())


def test_the_old_file_that_is_copied_back_after_a_release_is_an_edit(tmp_path):
    with running(tmp_path) as station:
        release(station, 0.2)
        (tmp_path / "strict.toml").write_text(RECIPE)
        wait_until(lambda: "recipe_edited" in alarm_codes(station))


def test_going_back_sets_an_edit_aside(tmp_path):
    with running(tmp_path) as station:
        (tmp_path / "strict.toml").write_text("threshold = ")
        with pytest.raises(bw.InputError, match="not valid TOML"):
            station.jobs.load_file(1, by="Kim")
        station.jobs.restore(1, 1, by="Kim")
        assert not station.jobs.is_file_edited(1)
    assert (tmp_path / "strict.toml").read_text() == RECIPE
    assert [path.read_text() for path in tmp_path.glob("strict-edited-*")] == ["threshold = "]


def test_an_uploaded_job_can_be_chosen_until_it_is_retired(tmp_path, packed):
    with running(tmp_path) as station:
        assert station.jobs.add(packed, by="Kim").title == "job 3 (lids)"
        packed.unlink()
        station.change_job(3, by="PLC").result(WAIT)
        assert judged(station, FAINT).tags["job"] == 3
        with pytest.raises(bw.InputError, match="is in use"):
            station.jobs.retire(3, by="Kim")
        station.jobs.rename(3, "Lids, 80 mm", by="Kim")
        assert station.status().job.name == "Lids, 80 mm"
        station.jobs.retire(2, by="Kim")
    with running(tmp_path) as station:
        assert ([job.number for job in station.status().jobs], station.job_number) == ([1, 3], 3)
        assert "no job 2" in str(station.change_job(2, by="PLC").exception(WAIT))


def test_a_retired_jobs_number_goes_to_no_other_product(tmp_path, packed):
    with running(tmp_path) as station:
        station.jobs.retire(station.jobs.add(packed, by="Kim").number, by="Kim")
        assert station.jobs.add(packed, by="Kim").number == 4
        station.jobs.restore(3, 1, by="Kim")
        assert [job.number for job in station.jobs.tables] == [1, 2, 3, 4]


def test_an_upload_under_a_jobs_number_is_its_next_version(tmp_path, packed):
    with running(tmp_path) as station:
        write_blind_weights(tmp_path)
        station.jobs.add(packed, number=1, by="Kim")
        assert judged(station, FAINT).verdict == "FAIL"
    with running(tmp_path) as station:
        assert (judged(station, FAINT).verdict, kinds(station)) == ("FAIL", ["file", "upload"])


def test_an_upload_writes_no_file_outside_its_place(tmp_path):
    bench = tmp_path / "bench/deep"
    bench.mkdir(parents=True)
    (bench / "r.toml").write_text(RECIPE + bad_reference(bench, spots(PLAIN), "../out.png"))
    job = bw.pack_job(bench / "r.toml", write_spot_finder(bench), tmp_path / "a.job").path
    with running(tmp_path / "line") as station:
        station.jobs.add(job, number=1, by="Kim")
    with running(tmp_path / "line") as station:
        assert len(station.job.rules.reference_parts) == 1
    assert not (tmp_path / "out.png").exists()


def test_a_job_that_is_listed_as_one_file_can_be_edited(tmp_path, packed):
    content = packed.read_bytes()
    (tmp_path / "station.toml").write_text(
        "version = 1\noutput = 'out'\njobs = { number = 1, recipe = 'lids.job' }"
    )
    with running(tmp_path) as station:
        release(station, 0.1)
    with running(tmp_path) as station:
        assert (judged(station, (1, 1, 0.15)).verdict, station.status().job.name) == (
            "FAIL",
            "lids",
        )
    assert packed.read_bytes() == content


def test_no_other_job_stands_in_for_an_uploaded_one_that_was_lost(tmp_path, packed):
    file = tmp_path / "station.toml"
    file.write_text("version = 1\noutput = 'out'\njobs = { number = 1, recipe = 'lids.job' }")
    with running(tmp_path) as station:
        station.change_job(station.jobs.add(packed, by="Kim").number, by="Kim").result(WAIT)
    shutil.rmtree(tmp_path / "station.jobs")
    with running(tmp_path) as station:
        assert (station.is_ready, station.job_number) == (False, 0)


def test_a_damaged_history_does_not_bring_back_an_older_version(tmp_path):
    with running(tmp_path) as station:
        release(station, 0.2)
    (tmp_path / "station.jobs/1.json").write_text('{"version": 1, "numb')
    with running(tmp_path) as station:
        assert "1.json: is damaged" in station.status().why_not_ready


def list_jobs(folder, *jobs, name="station.toml"):
    """Write a station's file whose jobs are these numbers and packed files."""
    tables = "".join(f"[[jobs]]\nnumber = {number}\nrecipe = '{file}'\n" for number, file in jobs)
    (folder / name).write_text(f"version = 1\noutput = 'out'\n{tables}")


def pack(folder, name, threshold):
    (folder / "loose.toml").write_text(RECIPE.replace("0.5", str(threshold)))
    (folder / name).unlink(missing_ok=True)
    bw.pack_job(folder / "loose.toml", write_spot_finder(folder), folder / name)


def test_a_file_that_never_had_the_release_does_not_undo_it_unasked(tmp_path):
    pack(tmp_path, "a.job", 0.5)
    list_jobs(tmp_path, (1, "a.job"))
    with running(tmp_path) as station:
        release(station, 0.2)
    pack(tmp_path, "a.job", 0.6)
    with running(tmp_path) as station:
        assert "never had version 2 by Kim" in station.status().why_not_ready
        station.jobs.load_file(1, by="Lee")
        station.change_job(1, by="Lee").result(WAIT)
        assert judged(station, FAINT).verdict == "PASS"
    pack(tmp_path, "a.job", 0.1)
    with running(tmp_path) as station:  # Nothing was released since.
        assert judged(station, FAINT).verdict == "FAIL"


def test_a_release_is_not_lost_unseen_with_the_name_of_the_stations_file(tmp_path):
    pack(tmp_path, "a.job", 0.5)
    list_jobs(tmp_path, (1, "a.job"))
    with running(tmp_path) as station:
        release(station, 0.2)
    file = (tmp_path / "station.toml").rename(tmp_path / "line1.toml")
    with bw.Station(file) as station:
        assert "has lost the releases of job 1" in station.status().why_not_ready
        assert station.jobs.is_file_edited(1)
        station.jobs.load_file(1, by="Lee")
    with bw.Station(file) as station:
        assert station.is_ready


@pytest.mark.parametrize("number", [2, 7], ids=["swapped", "new"])
def test_a_job_keeps_its_release_under_another_number(tmp_path, number):
    pack(tmp_path, "a.job", 0.5)
    pack(tmp_path, "b.job", 0.6)
    list_jobs(tmp_path, (1, "a.job"), (2, "b.job"))
    with running(tmp_path) as station:
        release(station, 0.2)
        release(station, 0.7, number=2)
    list_jobs(tmp_path, (number, "a.job"), (1, "b.job"))
    for _ in range(2):
        with running(tmp_path) as station:
            assert station.job.rules.threshold == 0.7
            assert station.jobs.draft(number).rules.threshold == 0.2
            assert station.jobs.versions(number)[-1].note == "It was version 2 of job 1"


def test_a_job_that_is_listed_later_does_not_take_an_uploaded_ones_place(tmp_path, packed):
    pack(tmp_path, "a.job", 0.5)
    pack(tmp_path, "caps.job", 0.6)
    list_jobs(tmp_path, (1, "a.job"))
    with running(tmp_path) as station:
        station.change_job(station.jobs.add(packed, by="Kim").number, by="PLC").result(WAIT)
        release(station, 0.1, number=2)
    list_jobs(tmp_path, (1, "a.job"), (2, "caps.job"))
    with running(tmp_path) as station:
        assert "that of the uploaded job lids" in station.status().why_not_ready
        assert "uploaded job lids" in str(station.change_job(2, by="PLC").exception(WAIT))
    list_jobs(tmp_path, (1, "a.job"), (2, "lids.job"))
    with running(tmp_path) as station:
        assert station.job.rules.threshold == 0.1


def test_a_release_does_not_change_another_job_that_has_the_same_file(tmp_path):
    file = write_station(tmp_path, cameras="")
    file.write_text(file.read_text().replace("lenient.toml", "strict.toml"))
    with running(tmp_path) as station:
        release(station, 0.95)
        station.change_job(2, by="PLC").result(WAIT)
        assert judged(station, PLAIN).verdict == "FAIL"
        station.change_job(1, by="PLC").result(WAIT)
        assert judged(station, PLAIN).verdict == "PASS"


def test_a_model_that_was_rolled_back_can_be_put_in_place_again(tmp_path):
    with running(tmp_path) as station:
        write_blind_weights(tmp_path)
        second = station.jobs.load_file(1, by="Kim")
        station.jobs.restore(1, 1, by="Kim")
        write_spot_finder(tmp_path)
        station.change_job(1, by="Kim").result(WAIT)
        write_blind_weights(tmp_path)
        assert station.jobs.load_file(1, by="Kim").model_sha256 == second.model_sha256


@pytest.mark.parametrize("place", ["samples", "linked/new"])
def test_an_upload_puts_no_image_into_a_cameras_folder_or_behind_a_link(tmp_path, place):
    bench, line = tmp_path / "bench", tmp_path / "line"
    for folder in (bench / place, tmp_path / "elsewhere", line):
        folder.mkdir(parents=True)
    (line / "linked").symlink_to(tmp_path / "elsewhere")
    (bench / "r.toml").write_text(RECIPE + bad_reference(bench, spots(PLAIN), f"{place}/x.png"))
    job = bw.pack_job(bench / "r.toml", write_spot_finder(bench), tmp_path / "a.job").path
    with running(line) as station:
        station.jobs.add(job, number=1, by="Kim")
    assert not (line / place / "x.png").exists()


def test_another_function_in_the_stations_file_takes_an_uploaded_models_place(tmp_path, packed):
    file = write_station(tmp_path, cameras="")
    (tmp_path / "own.py").write_text("from station_bench import find_spots\nother = find_spots\n")
    file.write_text(file.read_text().replace("spots.cfg", "own.py:find_spots"))
    with running(tmp_path) as station:
        station.jobs.add(packed, number=1, by="Kim")
    (tmp_path / "strict.toml").write_text(RECIPE)
    file.write_text(file.read_text().replace(":find_spots", ":other"))
    with running(tmp_path) as station:
        assert not station.job.models


def test_a_version_says_how_many_known_bad_parts_it_lacks(tmp_path):
    with running(tmp_path) as station:
        draft = station.jobs.draft(1).set(threshold=0.2)
        draft.add_reference_part(judged(station, FAINT).id, "FAIL").release("Escape", by="Kim")
        assert station.jobs.lacking_bad_parts(1) == {1: 1, 2: 0}


def doubts_of_recall(station, version):
    history = VersionStore(station.settings.jobs_folder).history(1)
    return " ".join(recall_of(station.settings.output, history, version)[0].doubts)


def test_a_recall_knows_that_the_output_was_archived_while_the_station_stood(tmp_path):
    with running(tmp_path) as station:
        judged(station, FAINT)
        assert not doubts_of_recall(station, 1)
    (tmp_path / "out").rename(tmp_path / "last-year")
    with running(tmp_path) as station:
        judged(station, FAINT)
        release(station, 0.2)
        assert "no record from before" in doubts_of_recall(station, 1)
        assert not doubts_of_recall(station, 2)


def test_a_recall_knows_that_a_backup_lacks_the_parts_after_it(tmp_path):
    with running(tmp_path / "a") as station:
        release(station, 0.9)
        bw.back_up_station(tmp_path / "a/station.toml", tmp_path / "a.zip")
        judged(station, FAINT)
    bw.restore_station(tmp_path / "a.zip", tmp_path / "b")
    with running(tmp_path / "b") as station:
        assert "restored from a backup" in doubts_of_recall(station, 2)
        assert not doubts_of_recall(station, 1)


def test_a_rollback_during_a_backup_is_restored_with_its_model(tmp_path, monkeypatch):
    with running(tmp_path / "a") as station:
        write_blind_weights(tmp_path / "a")
        (tmp_path / "a/strict.toml").write_text(RECIPE.replace("0.5", "0.6"))
        station.jobs.load_file(1, by="Kim")

        def after_a_rollback(*given, **options):
            monkeypatch.undo()
            station.jobs.restore(1, 1, by="Kim")
            return snapshot.NamedFiles(*given, **options)

        monkeypatch.setattr(snapshot, "NamedFiles", after_a_rollback)
        bw.back_up_station(tmp_path / "a/station.toml", tmp_path / "a.zip")
    bw.restore_station(tmp_path / "a.zip", tmp_path / "b")
    with running(tmp_path / "b") as station:
        assert judged(station, PLAIN).verdict == "FAIL"


# It is killed just before its Nth call that makes something lasting, counted from the change.
KILLED = """
import gc, os, shutil, signal, sys
import boxwright as bw
from boxwright.records import history

history._PATIENCE_SECONDS = 60

def change(folder, last):
    with bw.Station(folder + "/station.toml") as station:
        if sys.argv[1] == "release":
            draft = station.jobs.draft(1).set(threshold=0.2)
            draft.add_reference_part(sys.argv[3], "FAIL")
        steps = iter(range(1, 1000))

        def die_at_last_step(event, arguments):
            is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if (is_writing or event == "os.rename") and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(die_at_last_step)
        if sys.argv[1] == "release":
            draft.release("Faint spots", by="Kim")
        else:
            station.jobs.restore(1, 1, by="Kim")
        os._exit(0)

# One start here does all the imports, so that no child has to.
with bw.Station(shutil.copytree(sys.argv[2], sys.argv[2] + "_warm") + "/station.toml") as station:
    station.jobs.draft(1).set(threshold=0.2).preview()
del station
gc.collect()
for last in range(1, 100):
    folder = shutil.copytree(sys.argv[2], f"{sys.argv[2]}-{last}")
    if os.fork() == 0:
        change(folder, last)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != -signal.SIGKILL:
        sys.exit(status)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it forks, to start each station quickly")
@pytest.mark.parametrize("change", ["release", "rollback"])
def test_a_kill_at_any_step_leaves_the_old_version_or_the_new(tmp_path, change):
    with running(tmp_path / "line") as station:
        bad = judged(station, PLAIN)
        if change == "rollback":  # Then both the recipe and the model are to go back.
            write_blind_weights(tmp_path / "line")
            (tmp_path / "line/strict.toml").write_text(RECIPE.replace("0.5", "0.6"))
            station.jobs.load_file(1, by="Kim")
        old = station.job.identity
    subprocess.run([sys.executable, "-c", KILLED, change, tmp_path / "line", bad.id], check=True)
    found = []
    for folder in sorted(tmp_path.glob("line-*"), key=lambda path: int(path.name[5:])):
        with running(folder) as station:
            job, versions = station.job, kinds(station)
            assert job.is_version(station.jobs.versions(1)[-1])
            assert (versions[-1] == change) == (job.identity != old)
            assert Path(folder, "strict.toml").read_text() == job.rules.file.text
            found.append(job.identity)
    new = found[-1]
    assert found == [old] * found.count(old) + [new] * found.count(new)
    assert min(found.count(old), found.count(new)) >= 2
