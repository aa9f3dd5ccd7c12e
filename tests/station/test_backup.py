import hashlib
import json
import os
import shutil
import threading
import zipfile
from datetime import UTC, datetime

import pytest
from lines import UNGUARDED, png
from models import write_spot_finder
from web_bench import HeldDetector

import boxwright as bw
from boxwright.backup.archive import AboutBackup, BackupMember, zipped
from boxwright.backup.snapshot import Snapshot
from boxwright.station.settings import Settings

GOOD, BAD = png(), png((1, 1))


@pytest.fixture(autouse=True)
def usual_priority(monkeypatch):
    """The command would lower that of the tests' own thread, for good."""
    monkeypatch.setattr("boxwright.cli.backup.lower_priority", lambda: None)


def write_station(
    folder, more="", *, output="o", recipe="r.toml", model="spots.cfg", bad="bad.png"
):
    """A station whose recipe has a reference part. Each path may lead out of its folder."""
    recipe_file = folder / recipe
    folder.mkdir(parents=True, exist_ok=True)
    for file in (recipe_file, recipe_file.parent / bad, folder / model):
        file.parent.mkdir(parents=True, exist_ok=True)
    write_spot_finder((folder / model).parent)
    (recipe_file.parent / bad).write_bytes(BAD)
    image = f"{{ file = '{bad}', sha256 = '{hashlib.sha256(BAD).hexdigest()}' }}"
    reference = f'[[reference_parts]]\nverdict = "FAIL"\nimages = [{image}]\n'
    recipe_file.write_text(f"{UNGUARDED}threshold = 0.5\n{reference}")
    job = f"[[jobs]]  # Plates.\nnumber = 1\nrecipe = '{recipe}'\nmodel = '{model}'\n"
    (folder / "station.toml").write_text(
        f"version = 1\noutput = '{output}'\ndeadline = 60\n{job}{more}"
    )
    return folder / "station.toml"


def judge(settings, *images):
    with bw.Station(settings) as station:
        results = [station.submit(image).result(60) for image in images]
        return results, station.status()


def verdicts_by_id(settings):
    lines = (Settings.read(settings).output / "verdicts.jsonl").read_text().splitlines()
    return {record["id"]: record["verdict"] for record in map(json.loads, lines)}


def names_in(backup):
    with zipfile.ZipFile(backup) as archive:
        return set(archive.namelist())


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    judge(write_station(folder), GOOD, BAD)
    return bw.back_up_station(folder / "station.toml", folder / "b.zip").path


def test_a_restored_station_goes_on_with_its_lot_marks_words_images_and_chain(tmp_path):
    settings = write_station(tmp_path / "a", "[http]\nport = 0")
    (tmp_path / "a/words.toml").write_text('version = 1\nlanguage = "de"')
    with bw.Station(settings) as station:
        station.set_lot("A7", by="me")
        failed = station.submit(BAD).result(60)
        (tmp_path / "a/o/marks.jsonl").write_text("a mark\n")
        os.utime(tmp_path / "a/o" / failed.images[0].original, (10**9, 10**9))
        snapshot = Snapshot(station.settings, images=True)
        station.submit(GOOD).result(60)
        (tmp_path / "b.zip").write_bytes(b"".join(snapshot.pieces()))
    assert snapshot.about.notes == snapshot.about.needs == []
    shutil.rmtree(tmp_path / "a")

    restored = bw.restore_station(tmp_path / "b.zip", tmp_path / "b")
    assert (restored.verification.chained, restored.verification.originals["whole"]) == (1, 1)
    assert (tmp_path / "b/o" / failed.images[0].original).stat().st_mtime == 10**9
    assert (tmp_path / "b/o/marks.jsonl").read_text() == "a mark\n"
    assert (tmp_path / "b/words.toml").exists()
    (result,), status = judge(restored.settings, BAD)
    assert (result.recipe_sha256, result.model_sha256) == (
        failed.recipe_sha256,
        failed.model_sha256,
    )
    assert (result.chain.previous, result.tags["lot"]) == (failed.chain.sha256, "A7")
    assert status.alarms == ()
    assert bw.verify_records(tmp_path / "b/o")


def test_a_part_in_hand_gets_its_verdict_from_the_original_alone(tmp_path):
    settings, detector = write_station(tmp_path / "a"), HeldDetector()
    with bw.Station(settings, models={1: detector}) as station:
        station.submit(BAD).result(60)
        detector.may_run.clear()
        in_hand = station.submit(GOOD)
        made = bw.back_up_station(settings, tmp_path)
        detector.may_run.set()
        assert in_hand.result(60).passed
    restored = bw.restore_station(made.path, tmp_path / "b")
    judge(restored.settings)
    assert verdicts_by_id(restored.settings).items() < verdicts_by_id(settings).items()


def test_every_backup_of_a_busy_line_verifies(tmp_path):
    settings, is_over = write_station(tmp_path / "a"), threading.Event()

    def run_line():
        while not is_over.wait(0.01):  # Without pauses, each backup would dwarf the one before.
            station.submit(BAD).result(60)

    with bw.Station(settings) as station:
        station.submit(GOOD).result(60)
        line = threading.Thread(target=run_line)
        line.start()
        try:
            made = [bw.back_up_station(settings, tmp_path / f"{n}.zip") for n in range(3)]
        finally:
            is_over.set()
            line.join()
    for number, each in enumerate(made):
        restored = bw.restore_station(each.path, tmp_path / str(number))
        assert restored.verification, restored.verification.problems
        assert restored.verification.originals["gone"] == 0
        assert verdicts_by_id(restored.settings).items() <= verdicts_by_id(settings).items()


def test_a_journal_that_is_renamed_during_the_backup_loses_no_record(tmp_path):
    settings = write_station(tmp_path / "a")
    judge(settings, GOOD)
    (tmp_path / "a/o/verdicts.jsonl").rename(tmp_path / "a/o/verdicts.jsonl.2")
    judge(settings, GOOD)
    snapshot = Snapshot(Settings.read(settings), images=False)
    (tmp_path / "a/o/verdicts.jsonl").rename(tmp_path / "a/o/verdicts.jsonl.1")
    (tmp_path / "b.zip").write_bytes(b"".join(snapshot.pieces()))
    found = bw.restore_station(tmp_path / "b.zip", tmp_path / "b").verification
    assert (bool(found), found.chained) == (True, 2)


def test_a_record_that_the_disk_gave_back_fails_the_backup(tmp_path):
    settings = write_station(tmp_path)
    judge(settings, GOOD)
    snapshot = Snapshot(Settings.read(settings), images=False)
    os.truncate(tmp_path / "o/verdicts.jsonl", 0)
    with pytest.raises(bw.FileError, match="has changed while"):
        list(snapshot.pieces())


def test_a_pass_is_not_copied_without_the_error_that_takes_it_back(tmp_path):
    settings, withdrawal = write_station(tmp_path), b'{"tags": {"withdraws": "7"}}\n'
    judge(settings, GOOD)
    snapshot = Snapshot(Settings.read(settings), images=False)
    with (tmp_path / "o/verdicts.jsonl").open("ab") as journal:
        journal.write(withdrawal + b"a later one\n")
    (tmp_path / "b.zip").write_bytes(b"".join(snapshot.pieces()))
    assert zipfile.Path(tmp_path / "b.zip", "o/verdicts.jsonl").read_bytes().endswith(withdrawal)


@pytest.mark.parametrize(
    "paths",
    [
        {"output": "{top}/records", "recipe": "../shared/r.toml", "model": "{top}/nets/spots.cfg"},
        {"bad": "../golden/bad.png"},
        {"bad": "../line/bad.png", "recipe": "{top}/line/r.toml", "output": "."},
    ],
)
def test_files_outside_the_folder_come_along_and_the_recipe_keeps_its_hash(tmp_path, paths):
    top = tmp_path / "plant"
    settings = write_station(top / "line", **{k: v.format(top=top) for k, v in paths.items()})
    (before,), _ = judge(settings, BAD)
    bw.back_up_station(settings, tmp_path / "b.zip")
    shutil.rmtree(top)
    restored = bw.restore_station(tmp_path / "b.zip", tmp_path / "new")
    (after,), status = judge(restored.settings, BAD)
    assert (after.recipe_sha256, after.chain.number, status.alarms) == (before.recipe_sha256, 2, ())
    assert sorted(os.listdir(tmp_path)) == ["b.zip", "new"]
    assert "# Plates." in restored.settings.read_text()


def test_a_function_comes_with_the_modules_that_it_imports_and_is_not_run(tmp_path):
    settings = write_station(tmp_path)
    settings.write_text(settings.read_text().replace("spots.cfg", "line.py:detect"))
    scripts = {"line": "import os, helper\nexit()", "helper": "from deeper import x", "deeper": ""}
    for name, code in (scripts | {"private": ""}).items():
        (tmp_path / f"{name}.py").write_text(code)
    made = bw.back_up_station(settings, tmp_path / "b.zip")
    assert {name[:-3] for name in names_in(made.path) if name.endswith(".py")} == set(scripts)
    assert "any file that it opens" in made.needs[0]


@pytest.mark.parametrize("output", ["o", "."])
def test_no_secret_and_nothing_that_is_not_the_stations_is_copied(tmp_path, output):
    tables = (
        '[http]\ncertificate = "both.pem"\nprivate_key = "https.pem"\n'
        '[[http.tokens]]\nname = "a"\nright = "view"\ntoken = { file = "opcua-trusted/a" }\n'
        '[mqtt]\nuser = "a"\npassword = { env = "BROKER" }\n'
    )
    settings = write_station(tmp_path, tables, output=output)
    own = ("configure.token", "https.key", ".env", "cloud.json")
    for name in ("both.pem", "https.pem", "opcua-trusted/a", *(f"{output}/{n}" for n in own)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("PRIVATE KEY")
    made = bw.back_up_station(settings, tmp_path / "b.zip")
    with zipfile.ZipFile(made.path) as archive:
        assert [name for name in archive.namelist() if b"PRIVATE KEY" in archive.read(name)] == []
    for name in ("both.pem", "https.pem", "opcua-trusted/a", "BROKER"):
        assert name in " ".join(made.needs)


def test_the_commands_back_up_without_images_and_restore(tmp_path, cli):
    judge(write_station(tmp_path), BAD)
    made = cli("backup", "--no-images", "-o", "backups/", "--json").json["file"]
    assert not [name for name in names_in(made) if name.startswith(("o/originals", "o/failed"))]
    assert cli("backup", "-o", made).code == 2
    ran = cli("restore", made, "spare")
    assert (ran.code, "1 record(s) is whole" in ran.out) == (0, True)


def test_records_that_were_damaged_before_are_restored_and_said_to_be(tmp_path, cli):
    judge(write_station(tmp_path), BAD)
    journal = tmp_path / "o/verdicts.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"FAIL"', b'"PASS"'))
    cli("backup", "-o", "b.zip")
    ran = cli("restore", "b.zip", "spare", "--json")
    assert (ran.code, ran.json["verification"]["whole"]) == (1, False)


def test_restoring_replaces_nothing(tmp_path, backup):
    (tmp_path / "notes.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "notes.txt", backup.parent):
        with pytest.raises(FileExistsError, match="replaces nothing"):
            bw.restore_station(backup, place)
    assert os.listdir(tmp_path) == ["notes.txt"]


def files_of(folder):
    """All but the record of changes, which has the time of the restoring."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.stem != "changes")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_backup_that_is_cut_or_damaged_is_refused_or_restores_the_same(tmp_path, backup):
    whole = backup.read_bytes()
    bw.restore_station(backup, tmp_path / "whole")
    expected, refused = files_of(tmp_path / "whole"), 0
    for place in range(0, len(whole), len(whole) // 40):
        flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for content in (whole[:place], flipped):
            (tmp_path / "bad.zip").write_bytes(content)
            try:
                bw.restore_station(tmp_path / "bad.zip", tmp_path / "new")
            except bw.FileError:
                refused += 1
                assert not (tmp_path / "new").exists()
            else:
                assert files_of(tmp_path / "new") == expected
                shutil.rmtree(tmp_path / "new")
    assert refused > 60


SETTINGS = 'version = 1\noutput = "{}"\n[[jobs]]\nnumber = 1\nrecipe = "r.toml"'


@pytest.mark.parametrize(
    ("name", "output", "version", "message"),
    [
        ("../escaped", "o", 1, "no name for a file inside"),
        ("{top}/escaped", "o", 1, "no name for a file inside"),
        ("station.toml/a", "o", 1, "takes for one"),
        ("fine", "../o", 1, "would write outside its folder"),
        ("fine", "o", 2, "Upgrade Boxwright"),
    ],
)
def test_a_backup_that_reaches_outside_or_is_too_new_is_refused(
    tmp_path, name, output, version, message
):
    said = {"boxwright": "9", "settings": "station.toml", "images": True, "needs": [], "notes": []}
    about = AboutBackup(version=version, time=datetime.now(UTC), **said)
    files = {
        "station.toml": SETTINGS.format(output).encode(),
        name.format(top=tmp_path.as_posix()): b"",
    }
    members = [BackupMember(each, [content], 0) for each, content in files.items()]
    (tmp_path / "b.zip").write_bytes(b"".join(zipped(about, members)))
    with pytest.raises(bw.FileError, match=message):
        bw.restore_station(tmp_path / "b.zip", tmp_path / "new")
    assert os.listdir(tmp_path) == ["b.zip"]
