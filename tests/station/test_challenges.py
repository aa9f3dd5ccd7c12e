"""Challenge parts: the station is not ready until each has failed for its reason."""

import json
import shutil
import threading
from datetime import datetime, timedelta

import numpy as np
import pytest
from station_bench import BAD, GOOD, RECIPE, HandCamera, alarm_codes, records, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.media.png import encode_png
from boxwright.station import challenges
from boxwright.station import station as station_module
from boxwright.station.errors import NotReadyError

SPOT, DENT = BAD, np.full_like(GOOD, 128)
PARTS = """
[[challenges.parts]]
name = "red 1"
reason = "spot"
[[challenges.parts]]
name = "red 2"
reason = "dent"
"""
ONE_PART = '[[challenges.parts]]\nname = "red 1"\nreason = "spot"\n'


def find_defects(image):
    names = [name for name, level in (("spot", 255), ("dent", 128)) if (image == level).any()]
    if not names:
        return bw.Detections.empty()
    return bw.Detections([[16, 16, 32, 32]], [0], [0.9], data={"class_name": names})


@pytest.fixture
def camera():
    return HandCamera()


@pytest.fixture
def start(tmp_path, camera):
    """Opens a station whose job 1 has these tables, and whose job 2 has no challenge parts."""

    def start(tables=PARTS, cameras=(camera,), detector=find_defects, more="", **keys):
        file = write_station(tmp_path, more, cameras="", recipe=RECIPE + tables, **keys)
        return bw.Station(file, cameras=cameras, models={1: detector, 2: detector})

    return start


def show(station, image, name=None):
    station.challenges.announce(name, by="early shift")
    station.cameras[0].put(image)
    return station.trigger().result(WAIT)


def prove(station):
    show(station, SPOT)
    show(station, DENT)
    assert station.is_ready


def still_due(station):
    return [part.name for part in station.status().challenges.parts if part.caught is None]


def test_the_station_is_not_ready_until_each_part_has_failed_for_its_reason(start):
    with start() as station:
        with pytest.raises(NotReadyError, match="challenge parts have to be shown"):
            station.trigger()
        assert show(station, DENT, "red 2").verdict == "FAIL"
        assert (station.is_ready, still_due(station)) == (False, ["red 1"])
        assert show(station, SPOT).challenge == "red 1"
        result = station.trigger().result(WAIT)
    assert (result.verdict, result.challenge) == ("PASS", None)


@pytest.mark.parametrize(
    ("image", "outcome"), [(DENT, "other_reason"), (OSError("no frame"), "not_judged")]
)
def test_another_reason_or_an_error_proves_nothing(start, image, outcome):
    with start(ONE_PART) as station:
        show(station, image)
        assert station.status().challenges.last.outcome == outcome
        assert still_due(station) == ["red 1"]
        assert not station.is_ready


def test_a_part_that_would_pass_is_an_error_and_stops_the_line_through_a_restart(start, tmp_path):
    heard = []
    with start() as station:
        prove(station)
        caught = station.status().challenges.parts[1].caught
        station.challenges.ask_again(by="quality")
        station.subscribe(heard.append)
        show(station, SPOT)
        assert show(station, GOOD).cause == "challenge_passed"
    assert [result.verdict for result in heard] == ["FAIL", "ERROR"]
    assert "PASS" not in [record["verdict"] for record in records(tmp_path)]
    with start() as station:
        (alarm,) = station.status().alarms
        assert f"has passed since {caught:%Y-%m-%d %H:%M}" in alarm.cure
        with pytest.raises(NotReadyError, match="red 2 passed"):
            station.challenges.announce(by="early shift")
        station.reset_faults(by="engineer")
    with start() as station:
        assert (alarm_codes(station), still_due(station)) == (set(), ["red 1", "red 2"])
        prove(station)


def test_they_are_on_record_and_in_no_count(start, tmp_path):
    with start(more="[alarms]\nfails_in_a_row = 2") as station:
        prove(station)
        assert not alarm_codes(station)
        station.trigger().result(WAIT)
        assert str(station.status().counts).startswith("1 parts: 1 PASS")
    with start() as station:
        assert station.status().counts.parts == 1
    assert [record.get("challenge") for record in records(tmp_path)] == ["red 1", "red 2", None]
    assert bw.summarize_records(tmp_path / "out").as_json()["yield"] == 1
    assert not bw.verify_records(tmp_path / "out").problems
    lines = [line for line in records(tmp_path, "changes.jsonl") if line["change"] == "challenge"]
    assert [(line["part"], line["outcome"], line["by"]) for line in lines] == [
        ("red 1", "caught", "early shift"),
        ("red 2", "caught", "early shift"),
    ]


def test_a_restart_neither_forgets_a_part_nor_asks_for_one_again(start):
    with start() as station:
        show(station, SPOT)
    with start() as station:
        assert still_due(station) == ["red 2"]
        show(station, DENT)
    with start() as station:
        assert station.is_ready
        station.challenges.ask_again(by="quality")
    with start() as station:
        assert station.status().challenges.due == "asked"


def test_a_damaged_line_after_the_proof_makes_them_due(start, tmp_path):
    with start() as station:
        prove(station)
    with (tmp_path / "out/changes.jsonl").open("a") as changes:
        changes.write("{damaged\n")
    with start() as station:
        assert still_due(station) == ["red 1", "red 2"]


@pytest.mark.parametrize(("when", "is_due"), [("change", True), ("shift", False)])
@pytest.mark.parametrize("restarts", [False, True])
def test_coming_back_from_another_job_is_a_change(start, when, is_due, restarts):
    tables = f'[challenges]\nwhen = "{when}"\n{PARTS}'
    with start(tables) as station:
        prove(station)
        station.change_job(1, by="the PLC").result(WAIT)
        assert station.is_ready
        station.change_job(2, by="the PLC").result(WAIT)
        assert station.is_ready
        station.change_job(1, by="the PLC").result(WAIT)
        if not restarts:
            assert station.challenges.is_due == is_due
            return
    with start(tables) as station:
        assert station.challenges.is_due == is_due


def test_a_new_version_is_a_change_and_so_is_going_back(start, camera, tmp_path):
    with start() as station:
        prove(station)
        station.save_regions([{"mode": "ignore", "box": [0, 0, 4, 4]}], by="me").result(WAIT)
        assert station.status().challenges.due == "change"
        prove(station)
        station.jobs.restore(1, 1, by="me")
        assert station.status().challenges.due == "change"
        prove(station)
    models = {1: find_defects}
    with bw.Station(tmp_path / "station.toml", cameras=[camera], models=models) as station:
        assert station.is_ready


@pytest.mark.parametrize(("when", "due"), [("change", None), ("shift", "shift")])
def test_a_new_shift_makes_them_due(start, monkeypatch, when, due):
    class Tomorrow(datetime):
        @classmethod
        def now(cls):
            return datetime.now() + timedelta(days=1)

    with start(f'[challenges]\nwhen = "{when}"\n{PARTS}') as station:
        prove(station)
        monkeypatch.setattr(station_module, "datetime", Tomorrow)
        assert (station.status().challenges.due, station.is_ready) == (due, due is None)


def test_an_announcement_is_for_one_part_and_does_not_last(start, monkeypatch):
    with start() as station:
        show(station, SPOT)
        with pytest.raises(NotReadyError):
            station.trigger()
        monkeypatch.setattr(challenges, "ANNOUNCED_SECONDS", 0)
        station.challenges.announce(by="early shift")
        with pytest.raises(NotReadyError):
            station.trigger()


def test_an_announced_part_cannot_pass_under_the_next_job(start):
    with start() as station:
        station.challenges.announce(by="early shift")
        station.change_job(2, by="the PLC").result(WAIT)
        assert not station.is_ready
        assert station.trigger().result(WAIT).verdict == "ERROR"


def test_a_part_that_was_in_hand_when_they_were_asked_for_again_proves_nothing(start, camera):
    may_end = threading.Event()
    with start(ONE_PART, detector=lambda image: may_end.wait(WAIT) and find_defects(image)) as s:
        camera.put(SPOT)
        result = s.trigger(challenge=True)
        s.challenges.ask_again(by="quality")
        may_end.set()
        assert result.result(WAIT).verdict == "FAIL"
        assert (s.status().challenges.last.outcome, s.is_ready) == ("too_late", False)


def test_a_trigger_that_says_it_is_a_challenge_part_is_never_a_plain_part(start, camera):
    with start() as station:
        camera.put(SPOT, DENT)
        both = [station.trigger(challenge=True) for _ in range(2)]
        assert [each.result(WAIT).challenge for each in both] == ["red 1", "red 2"]
        with pytest.raises(NotReadyError, match="none is due"):
            station.trigger(challenge=True)


def test_the_check_names_them_and_warns_if_no_page_can_lead_through_them(cli, tmp_path):
    ran = cli("station", write_station(tmp_path, recipe=RECIPE + ONE_PART), "--check")
    assert "have failed: red 1. Without [http]" in " ".join(ran.out.split())


def test_an_image_file_proves_only_a_station_without_cameras(start):
    with start(ONE_PART) as station:
        station.challenges.announce(by="a program")
        with pytest.raises(NotReadyError, match="to the cameras"):
            station.submit(SPOT)
    with start(ONE_PART, cameras=()) as station:
        station.challenges.announce(by="a program")
        station.submit(SPOT).result(WAIT)
        assert station.is_ready


def test_a_part_that_was_lost_in_a_kill_is_still_known_as_a_challenge_part(start, tmp_path):
    may_end = threading.Event()
    with start(detector=lambda image: may_end.wait(WAIT) and find_defects(image)) as station:
        station.trigger(challenge=True)
        shutil.copy(tmp_path / "out/open_parts.jsonl", tmp_path / "as killed")
        may_end.set()
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "out").mkdir()
    shutil.copy(tmp_path / "as killed", tmp_path / "out/open_parts.jsonl")
    with start() as station:
        assert station.status().counts.parts == 0
    (record,) = records(tmp_path)
    assert (record["cause"], record["challenge"]) == ("station_stopped", "red 1")


def outcomes(station, send, images):
    """Send a part that nobody has announced, then an announced one, and then a plain one."""
    heard = []
    station.subscribe(heard.append)
    for number, image in enumerate(images):
        if number == 1:
            station.challenges.announce(by="early shift")
        send(image)
        wait_until(lambda: len(heard) > number)  # noqa: B023
    return [(result.verdict, result.cause, result.challenge) for result in heard]


COME_BY_THEMSELVES = [("ERROR", "not_ready", None), ("FAIL", None, "red 1"), ("PASS", None, None)]


def test_a_wired_camera_gives_the_part_that_was_announced(start):
    camera = HandCamera(trigger="hardware")
    with start(ONE_PART, cameras=[camera]) as station:
        assert not station.status().challenges.can_trigger
        assert outcomes(station, camera.put, [SPOT, SPOT, GOOD]) == COME_BY_THEMSELVES


def test_a_camera_that_writes_files_gives_the_part_that_was_announced(start, tmp_path):
    (tmp_path / "in").mkdir()
    table = '[[cameras]]\nname = "top"\nkind = "folder"\npath = "in"\ntrigger = "hardware"\n'

    def write(image):
        (tmp_path / "in" / f"{len(list((tmp_path / 'in').iterdir()))}.png").write_bytes(
            encode_png(image)
        )

    with start(ONE_PART, cameras=(), more=table) as station:
        assert outcomes(station, write, [SPOT, SPOT | 1, GOOD]) == COME_BY_THEMSELVES


def test_a_camera_that_runs_free_gives_the_part_that_was_announced(start):
    def find_plates(image):
        names = [name for name, level in (("plate", 100), ("spot", 255)) if image.max() >= level]
        if not names:
            return bw.Detections.empty()
        boxes = [[5, 5, 60, 60], [16, 16, 32, 32]][: len(names)]
        return bw.Detections(
            boxes, range(len(names)), [0.9] * len(names), data={"class_name": names}
        )

    def pass_by(image):
        camera.put(*[GOOD] * 4, *[np.maximum(image, 100)] * 5, *[GOOD] * 4)

    camera = HandCamera(trigger="free")
    tracked = '[classes.plate]\n[classes.spot]\n[parts]\ntrack_class = "plate"\npatience = 2\n'
    with start(tracked + ONE_PART, cameras=[camera], detector=find_plates) as station:
        assert outcomes(station, pass_by, [SPOT, SPOT, GOOD]) == COME_BY_THEMSELVES


def test_a_part_for_one_view_is_not_proven_by_the_other(start):
    cameras = HandCamera("top"), HandCamera("side")
    views = f'[parts]\nimages = 2\n[views.top]\n[views.side]\n{ONE_PART}view = "side"\n'
    with start(views, cameras=cameras) as station:
        assert show(station, SPOT).verdict == "FAIL"
        assert not station.is_ready
        cameras[1].put(SPOT)
        show(station, GOOD)
        assert station.is_ready


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ("[classes.dent]\nrequired = 1\n[classes.spot]\n", "dent missing"),
        (
            '[[checks]]\nname = "hole"\nkind = "count"\nclass = "dent"\n'
            "box = [8, 8, 40, 40]\nmin = 1\n",
            "hole",
        ),
    ],
)
def test_a_missing_thing_or_a_check_can_be_the_reason(start, tables, reason):
    with start(tables + ONE_PART.replace('"spot"', json.dumps(reason))) as station:
        show(station, GOOD)
        assert station.is_ready


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ("[classes.spots]\n" + ONE_PART, "no part can fail for. Did you mean 'spots'"),
        ("[classes.spot]\nignore = true\n" + ONE_PART, "no part can fail for"),
        (ONE_PART.replace('"spot"', '"dent"'), "no class of the model"),
        (ONE_PART * 2, "a name of its own"),
        (ONE_PART + 'view = "top"', "is no view"),
        ('[challenges]\nwhen = "lot"\n' + ONE_PART, "when is 'lot'"),
        ("[challenges]\nwhen = []\n" + ONE_PART, "when is empty"),
        ("[challenges]\nparts = []", "has 0 parts"),
    ],
)
def test_a_table_that_could_never_be_met_is_refused(tmp_path, tables, words):
    write_station(tmp_path, recipe=RECIPE + tables)
    with pytest.raises(bw.InputError, match=words):
        bw.Inspector(tmp_path / "strict.toml", tmp_path / "spots.cfg")


def test_a_station_that_was_restored_elsewhere_must_be_shown_its_parts_again(start, tmp_path):
    with start() as station:
        prove(station)
        backup = bw.back_up_station(station.settings.file, tmp_path / "backup.zip")
    settings = bw.restore_station(backup.path, tmp_path / "spare").settings
    with bw.Station(settings, cameras=[HandCamera()], models={1: find_defects}) as spare:
        assert (spare.is_ready, still_due(spare)) == (False, ["red 1", "red 2"])
