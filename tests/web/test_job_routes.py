"""The routes behind the job editor."""

import base64

import pytest
from graded_spots import bad_reference, judged, running, spots
from models import write_spot_finder
from station_bench import RECIPE
from waiting import wait_until
from web_bench import Served

import boxwright as bw

DRAFT = "/api/jobs/1/draft"


@pytest.fixture
def engineer(tmp_path):
    recipe = RECIPE + bad_reference(tmp_path, spots((3, 3, 0.7)))
    with running(tmp_path, "[http]\nport = 0", recipe=recipe) as station, Served(station) as client:
        client.headers["Authorization"] = f"Bearer {client.own_token()}"
        yield client


def preview(client):
    wait_until(lambda: client.get(f"{DRAFT}/preview").json()["complete"])
    return client.get(f"{DRAFT}/preview").json()


def test_a_false_alarm_is_ignored_previewed_released_and_rolled_back(engineer):
    alarm = judged(engineer.station, (0, 0, 0.9))
    assert engineer.get(DRAFT).status_code == 404
    assert engineer.post(DRAFT).json()["tables"][0]["thresholds"] == {"spot": 0.5}
    assert engineer.get(f"{DRAFT}/parts").json()["parts"][0]["id"] == alarm.id
    canvas = engineer.get(f"{DRAFT}/image", params={"part": alarm.id}).json()
    assert base64.b64decode(canvas["jpeg"])[:2] == b"\xff\xd8"
    draft = engineer.post(f"{DRAFT}/ignore", json={"image": canvas["id"], "detection": 0}).json()
    assert [change["key"] for change in draft["changes"]] == ["regions.0"]
    (shown,) = engineer.get(f"{DRAFT}/images/{canvas['id']}").json()["detections"]
    assert (shown["class"], shown["state"]) == ("spot", "ignored")

    (flip,) = preview(engineer)["flips"]
    assert (flip["id"], flip["before"], flip["after"]) == (alarm.id, "FAIL", "PASS")
    assert engineer.get(f"{DRAFT}/picture", params={"part": alarm.id}).content[:2] == b"\xff\xd8"
    assert engineer.post(f"{DRAFT}/release", json={"note": " "}).status_code == 422
    newest = engineer.post(f"{DRAFT}/release", json={"note": "A label"}).json()["versions"][0]
    assert (newest["by"], newest["note"]) == ("engineer (HTTP from 127.0.0.1)", "A label")
    assert judged(engineer.station, (0, 0, 0.9)).verdict == "PASS"

    newest = engineer.post("/api/jobs/1/versions/1/restore").json()["versions"][0]
    assert (newest["version"], newest["restores"], newest["is_current"]) == (3, 1, True)
    assert judged(engineer.station, (0, 0, 0.9)).verdict == "FAIL"


def test_a_blinding_draft_is_refused(engineer):
    engineer.post(DRAFT)
    engineer.put(f"{DRAFT}/settings", json={"threshold": 0.9})
    assert preview(engineer)["can_release"] is False
    answer = engineer.post(f"{DRAFT}/release", json={"note": "Fewer rejects"})
    assert (answer.status_code, "bad reference part" in answer.json()["message"]) == (409, True)


def test_a_screen_cannot_edit_or_release_a_draft_that_it_has_not_seen(engineer):
    seen = {"revision": engineer.post(DRAFT).json()["revision"]}
    assert engineer.put(f"{DRAFT}/settings", json=seen | {"threshold": 0.4}).status_code == 200
    assert engineer.put(f"{DRAFT}/settings", json=seen | {"regions": []}).status_code == 409
    assert engineer.post(f"{DRAFT}/release", json=seen | {"note": "Mine"}).status_code == 409


def test_settings_come_back_as_they_were_sent(engineer):
    engineer.post(DRAFT)
    check = {"name": "hole", "kind": "count", "class": "spot", "box": [0, 0, 9, 9], "max": 0}
    sent = {"classes": {"spot": {"min_area_px": 4, "allowed": 0}}, "checks": [check]}
    top = engineer.put(f"{DRAFT}/settings", json=sent).json()["tables"][0]
    assert {key: top[key] for key in sent} == sent
    no_mode = engineer.put(f"{DRAFT}/settings", json={"regions": [{"box": [0, 0, 9, 9]}]})
    assert no_mode.status_code == 422


def test_a_job_is_uploaded_chosen_and_retired(engineer, tmp_path):
    job = bw.pack_job(tmp_path / "strict.toml", write_spot_finder(tmp_path), tmp_path / "a.job")
    content = job.path.read_bytes()
    damaged = engineer.post("/api/jobs", content=content[:-40])
    assert (damaged.status_code, damaged.json()["message"][:22]) == (409, "the upload: is damaged")
    added = engineer.post("/api/jobs", content=content, params={"name": "lids"}).json()["jobs"][-1]
    assert (added["number"], added["name"], added["uploaded"]) == (3, "lids", True)
    assert engineer.put("/api/job", json={"number": 3}).json()["job"]["version"] == 1
    assert engineer.delete("/api/jobs/3").status_code == 409
    assert [job["number"] for job in engineer.delete("/api/jobs/1").json()["jobs"]] == [2, 3]
    assert engineer.put("/api/job", json={"number": 1}).status_code == 404


def test_an_edited_file_is_offered_and_loaded(engineer, tmp_path):
    (tmp_path / "strict.toml").write_text(RECIPE.replace("0.5", "0.2"))
    assert engineer.get("/api/jobs").json()["jobs"][0]["file_edited"]
    newest = engineer.post("/api/jobs/1/load-file").json()["versions"][0]
    assert [change["key"] for change in newest["changes"]] == ["threshold", "reference_parts"]
    assert not engineer.get("/api/jobs").json()["jobs"][0]["file_edited"]
