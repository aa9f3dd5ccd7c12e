"""Jobs, recipes and lots change between parts, whole or not at all, and on record."""

import shutil
import threading

import pytest
from lines import UNGUARDED
from station_bench import BAD, RECIPE, alarm_codes, find_spots, records, write_station
from systems import moves_open_folder
from waiting import WAIT

import boxwright as bw
from boxwright.station.errors import NotReadyError

IGNORE_SPOT = {"mode": "ignore", "box": [10, 10, 40, 40], "name": "label"}


def changes(folder):
    return [(c["change"], c["by"], c["job"], c["lot"]) for c in records(folder, "changes.jsonl")]


def test_parts_that_are_waiting_keep_the_old_job(tmp_path):
    release = threading.Event()

    def slow(image):
        release.wait(WAIT)
        return find_spots(image)

    with bw.Station(write_station(tmp_path), models={1: slow, 2: find_spots}) as station:
        before = [station.submit(BAD), station.submit(BAD)]
        station.change_job(2, by="test").result(WAIT)
        after = station.submit(BAD)
        release.set()
    results = [future.result(0) for future in (*before, after)]
    assert [(r.tags["job"], r.verdict) for r in results] == [(1, "FAIL"), (1, "FAIL"), (2, "PASS")]


def test_no_part_is_taken_while_a_job_loads(tmp_path):
    release = threading.Event()

    class SlowToLoad:
        __call__ = staticmethod(find_spots)
        sha256 = property(lambda self: release.wait(WAIT) and "")

    with bw.Station(write_station(tmp_path), models={2: SlowToLoad()}) as station:
        change = station.change_job(2, by="test")
        with pytest.raises(NotReadyError, match="being changed"):
            station.trigger()
        assert "being changed" in str(station.change_job(1, by="test").exception(0))
        release.set()
        change.result(WAIT)
        assert (station.is_ready, station.job_number) == (True, 2)


@pytest.mark.parametrize(
    ("number", "recipe", "message"),
    [
        (3, RECIPE, "no job 3"),
        (2, UNGUARDED + "threshold = ", "not valid TOML"),
        (2, f"{RECIPE}[model]\nsha256 = 'abc'", "not the model that lenient.toml was tuned for"),
        (2, f"{RECIPE}[parts]\nimages = 2", "expects 2 image"),
    ],
)
def test_a_job_that_is_refused_leaves_the_old_one_and_says_so(tmp_path, number, recipe, message):
    with bw.Station(write_station(tmp_path)) as station:
        (tmp_path / "lenient.toml").write_text(recipe)
        with pytest.raises(bw.BoxwrightError, match=message):
            station.change_job(number, by="Kim").result(WAIT)
        assert station.submit(BAD).result(WAIT).verdict == "FAIL"
        assert "job_failed" in alarm_codes(station)
        station.reset_faults(by="Kim")
        assert alarm_codes(station) == set()
    assert changes(tmp_path)[1:] == [("refused", "Kim", 1, None), ("reset", "Kim", 1, None)]


def test_the_job_the_lot_and_the_counts_outlast_a_restart(tmp_path):
    file = write_station(tmp_path)
    with bw.Station(file) as station:
        station.submit(BAD).result(WAIT)
        station.change_job(2, by="Kim").result(WAIT)
        station.set_lot(" A7 ", by="Lee")
        station.submit(BAD).result(WAIT)
        counts = station.status().counts
    with bw.Station(file) as station:
        assert (station.status().counts, station.status().last_result) == (counts, None)
        assert station.submit(BAD).result(WAIT).tags == {"lot": "A7", "job": 2, "source": "submit"}
    assert [(bar.label, bar.parts) for bar in counts.pareto] == [("spot", 1)]
    assert changes(tmp_path) == [
        ("start", "station", 1, None),
        ("job", "Kim", 2, None),
        ("lot", "Lee", 2, "A7"),
        ("start", "station", 2, "A7"),
    ]


@pytest.mark.parametrize("is_running", [pytest.param(True, marks=moves_open_folder), False])
def test_the_job_and_the_lot_outlast_a_move_of_the_output_folder(tmp_path, is_running):
    file = write_station(tmp_path)
    with bw.Station(file) as station:
        station.change_job(2, by="Kim").result(WAIT)
        station.set_lot("A7", by="Kim")
        if is_running:
            (tmp_path / "out").rename(tmp_path / "archive")
            station.settings.state_file.unlink()  # As where the station cannot write it.
    if not is_running:
        (tmp_path / "out").rename(tmp_path / "archive")
    with bw.Station(file) as station:
        assert (station.job_number, station.status().lot) == (2, "A7")


def test_the_job_outlasts_a_move_where_the_settings_cannot_be_written_to(tmp_path, monkeypatch):
    file = write_station(tmp_path / "etc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Permissions would not hold back root.
    monkeypatch.setattr("os.access", lambda path, mode, **_: path != file.parent)
    with bw.Station(file) as station:
        station.change_job(2, by="Kim").result(WAIT)
    (file.parent / "out").rename(tmp_path / "archive")
    with bw.Station(file) as station:
        assert station.job_number == 2
    assert not list(file.parent.glob("*.state.json"))


def test_a_restored_backup_does_not_bring_back_an_earlier_job(tmp_path):
    file = write_station(tmp_path)
    with bw.Station(file) as station:
        shutil.copy(tmp_path / "out/changes.jsonl", tmp_path / "backup")
        station.change_job(2, by="Kim").result(WAIT)
    shutil.copy(tmp_path / "backup", tmp_path / "out/changes.jsonl")
    with bw.Station(file) as station:
        assert (station.is_ready, station.job_number) == (False, 0)
        station.change_job(1, by="Kim").result(WAIT)
    with bw.Station(file) as station:
        assert (station.is_ready, station.job_number) == (True, 1)


@pytest.mark.parametrize("has_state", [True, False])
def test_a_damaged_change_neither_stops_the_start_nor_brings_back_a_job(tmp_path, has_state):
    file, path = write_station(tmp_path), tmp_path / "out/changes.jsonl"
    with bw.Station(file) as station:
        station.change_job(2, by="Kim").result(WAIT)
    path.write_text(path.read_text().splitlines()[0] + "\ntorn\n")
    if not has_state:
        station.settings.state_file.unlink()
    with bw.Station(file) as station:
        assert (station.is_ready, station.job_number) == (False, 0)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 1, "output": 1, "mount_point": 2, "job": "x", "lot": 3}']
)
def test_a_state_file_that_cannot_be_read_is_made_anew(tmp_path, text):
    (tmp_path / "station.state.json").write_text(text)
    with bw.Station(write_station(tmp_path), models={1: find_spots}) as station:
        assert station.is_ready
    assert '"job": 1' in (tmp_path / "station.state.json").read_text()


def test_the_status_names_the_guards_that_the_job_waives(tmp_path):
    with bw.Station(write_station(tmp_path)) as station:
        assert (
            station.status().as_json()["job"]["unguarded"]
            == list(station.job.rules.unguarded)
            != []
        )


def test_no_other_job_stands_in_for_the_last_one(tmp_path):
    file = write_station(tmp_path)
    with bw.Station(file) as station:
        station.change_job(2, by="test").result(WAIT)
    (tmp_path / "lenient.toml").unlink()
    with bw.Station(file) as station:
        assert (station.is_ready, station.job_number) == (False, 0)
        station.change_job(1, by="test").result(WAIT)
        assert station.is_ready


def test_saved_regions_take_effect_and_keep_the_comments(tmp_path):
    recipe = (
        f"{RECIPE}\n[[regions]]\nname = 'label'\nmode = 'ignore'  # Print.\nbox = [0, 0, 5, 5]\n"
    )
    recipe += "\n# The network.\n[model]\niou = 0.4\n"
    with bw.Station(write_station(tmp_path, recipe=recipe)) as station:
        triangle = {"mode": "ignore", "polygon": [[50, 50], [60, 50], [55, 60.5]]}
        station.save_regions([IGNORE_SPOT, triangle], by="Kim").result(WAIT)
        result = station.submit(BAD).result(WAIT)
        text = (tmp_path / "strict.toml").read_text()
        assert [region.name for region in station.regions()] == ["label", None]
        station.save_regions([], by="Kim").result(WAIT)
        assert not station.submit(BAD).result(WAIT).passed
    assert result.passed
    for later_text in (text, (tmp_path / "strict.toml").read_text()):
        assert "# Agreed in May." in later_text
        assert "# The network.\n[model]" in later_text
    assert "# Print." in text
    change = records(tmp_path, "changes.jsonl")[1]
    assert (change["recipe_text"], change["recipe_sha256"]) == (text, result.recipe_sha256)


def test_regions_that_do_not_load_leave_the_file_alone(tmp_path):
    with bw.Station(write_station(tmp_path)) as station:
        files = set(tmp_path.iterdir())
        with pytest.raises(ValueError, match="strict.toml:11: regions.classes names 'dent'"):
            station.save_regions([IGNORE_SPOT | {"classes": ["dent"]}], by="test").result(WAIT)
    assert (tmp_path / "strict.toml").read_text() == RECIPE
    assert set(tmp_path.iterdir()) == files


def test_regions_do_not_overwrite_somebody_elses_edit(tmp_path):
    with bw.Station(write_station(tmp_path)) as station:
        (tmp_path / "strict.toml").write_text(RECIPE.replace("0.5", "0.99"))
        with pytest.raises(ValueError, match="edited after it was loaded"):
            station.save_regions([IGNORE_SPOT], by="test").result(WAIT)


def test_a_control_is_in_the_status_and_on_record(tmp_path):
    lamp = [1.0]
    with bw.Station(write_station(tmp_path)) as station:
        station.add_control("lamp", "Lamp", lambda: lamp[-1], lamp.append)
        station.add_section("plc", lambda: {"links": []})
        station.set_control("lamp", 0.25, by="Kim")
        with pytest.raises(ValueError, match="from 0 to 1"):
            station.set_control("lamp", float("nan"), by="Kim")
        status = station.status().as_json()
    assert status["controls"] == [{"name": "lamp", "label": "Lamp", "value": 0.25}]
    assert status["sections"] == {"headroom": None, "plc": {"links": []}}
    assert changes(tmp_path)[-1][:2] == ("control", "Kim")


@pytest.mark.parametrize("value", ["bright", float("nan")])
def test_a_control_that_gives_no_number_does_not_break_the_status(tmp_path, value):
    station = bw.Station(write_station(tmp_path))
    station.add_control("lamp", "Lamp", lambda: value, print)
    assert station.status().controls[0].value == 0
