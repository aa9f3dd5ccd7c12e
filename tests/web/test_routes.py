import io
import json
import socket
import struct
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from lines import png
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from waiting import wait_until
from web_bench import BAD, GOOD, HeldDetector, bearer, served

from boxwright.station import recent_parts


def changes(tmp_path):
    return [json.loads(line) for line in (tmp_path / "o/changes.jsonl").read_text().splitlines()]


def test_the_answer_is_the_record_on_disk(client):
    answers = [client.inspect(image, "A1") for image in (GOOD, BAD, BAD[:-40], b"")]
    assert [answer.status_code for answer in answers] == [200] * 4
    assert [answer.json()["verdict"] for answer in answers] == ["PASS", "FAIL", "ERROR", "ERROR"]
    assert [answer.json() for answer in answers] == client.records()


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "multipart/form-data"])
def test_an_image_is_read_whatever_its_stated_type(client, kind):
    assert client.inspect(BAD, headers={"Content-Type": kind}).json()["verdict"] == "FAIL"


def test_a_form_gives_one_part_its_views(client):
    files = [("image", ("same.png", GOOD)), ("image", ("same.png", BAD))]
    record = client.post("/api/parts", files=files).json()
    assert (record["verdict"], len(record["images"])) == ("FAIL", 2)


def test_a_name_in_the_form_is_not_taken_for_a_view(client):
    answer = client.post("/api/parts", data={"part": "A1"}, files={"image": GOOD})
    assert "?part=NAME" in answer.json()["message"]


def test_a_form_that_was_cut_before_the_bad_view_gets_no_verdict(client):
    whole = client.build_request("POST", "/", files=[("a", ("a", GOOD)), ("b", ("b", BAD))])
    body = whole.read()
    cut = body[: body.index(b'Content-Disposition: form-data; name="b"')]
    answer = client.inspect(cut, headers={"Content-Type": whole.headers["Content-Type"]})
    assert (answer.status_code, client.records()) == (400, [])


def test_each_trigger_takes_the_next_frame(client):
    records = [client.post("/api/trigger", params={"part": part}).json() for part in "ab"]
    assert [(r["part"], r["verdict"]) for r in records] == [("a", "PASS"), ("b", "FAIL")]


def test_an_image_sent_to_the_trigger_does_not_get_the_cameras_pass(client):
    assert client.post("/api/trigger", content=BAD).status_code == 400
    assert client.records() == []


@pytest.mark.parametrize("name", ["../../x", "Gehäuse 部品", "a\r\nb: c", "=1+1", "a+b&c%", "\0"])
def test_a_name_stays_text(client, name):
    assert client.inspect(BAD, name).json()["part"] == name
    assert [r["part"] for r in client.get("/api/parts", params={"part": name}).json()["parts"]] == [
        name
    ]


@pytest.mark.parametrize("query", ["part=Geh%E4use", "prat=A1", "part=" + "x" * 201])
def test_a_name_that_would_be_recorded_wrongly_is_refused(client, query):
    answer = client.post(f"/api/parts?{query}", content=GOOD)
    assert (answer.json()["refused"], client.records()) == ("invalid", [])


def test_clients_at_once_each_get_their_own_parts_verdict(client):
    def verdict(number):
        record = client.inspect(BAD if number % 3 else GOOD, str(number)).json()
        return record["part"], record["verdict"]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(verdict, range(40)))
    assert found == [(str(number), "FAIL" if number % 3 else "PASS") for number in range(40)]


def test_a_station_that_is_not_ready_refuses_and_says_why(client):
    assert client.get("/api/health").status_code == 200
    client.station.raise_alarm("door", "The door is open", "Close it", stops_line=True)
    answer = client.inspect(GOOD)
    assert answer.status_code == client.get("/api/health").status_code == 503
    assert answer.json() == {"refused": "not_ready", "message": "The door is open"}


def test_a_full_queue_refuses_without_waiting(serve):
    detector = HeldDetector()
    client = serve(detector=detector)
    detector.may_run.clear()
    try:
        for _ in range(client.station.settings.queue_size):
            client.station.submit(GOOD)
        answer = client.inspect(GOOD)
    finally:
        detector.may_run.set()
    assert (answer.json()["refused"], answer.headers["retry-after"]) == ("busy", "1")


def test_a_part_whose_client_has_gone_still_gets_its_record(serve):
    detector = HeldDetector()
    client = serve(detector=detector)
    detector.may_run.clear()
    with client.connect(b"POST /api/trigger?part=left HTTP/1.1\r\nHost: localhost\r\n\r\n") as bare:
        wait_until(lambda: client.station.status().waiting)
        bare.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    detector.may_run.set()
    assert client.inspect(GOOD, "next").json()["verdict"] == "PASS"
    assert [record["part"] for record in client.records()] == ["left", "next"]


def test_the_history_is_filtered_and_paged(client):
    client.put("/api/lot", json={"lot": 7})
    for part in "abc":
        client.inspect(BAD, part)
    client.inspect(GOOD, "d")
    wanted = {"lot": "7", "job": 1, "class": "spot", "since": "2020-01-01T00:00:00Z"}
    first = client.get("/api/parts", params=wanted | {"limit": 2}).json()
    second = client.get("/api/parts", params=wanted | {"before": first["next"]}).json()
    assert [record["part"] for record in first["parts"] + second["parts"]] == ["c", "b", "a"]
    assert client.get(f"/api/parts/{first['parts'][0]['id']}").json() == first["parts"][0]
    statistics = client.get("/api/statistics", params={"lot": "7"}).json()
    assert statistics["counts"] == {"parts": 4, "pass": 1, "fail": 3, "error": 0, "yield": 0.25}
    assert statistics["pareto"] == [{"label": "spot", "verdict": "FAIL", "parts": 3}]


def test_pictures_of_parts_that_did_not_pass_outlive_the_run(tmp_path):
    with served(tmp_path, recipe="[image]\nbrightness = { min = 99 }\n") as client:
        dark = client.inspect(GOOD).json()
    with served(tmp_path) as client:
        bad, broken = client.inspect(BAD).json(), client.inspect(b"no image").json()
    with served(tmp_path) as client:
        answers = [client.get(f"/api/parts/{r['id']}/picture") for r in (dark, bad, broken)]
    assert (dark["verdict"], [answer.status_code for answer in answers]) == (
        "ERROR",
        [200, 200, 404],
    )
    assert Image.open(io.BytesIO(answers[1].content)).format == "JPEG"


def test_a_picture_that_takes_for_ever_delays_no_verdict(client, monkeypatch):
    record, drawing = client.inspect(GOOD).json(), HeldDetector()
    drawing.may_run.clear()
    monkeypatch.setattr(recent_parts, "drawn_on", lambda pixels, *_: drawing(pixels) or b"x")
    with ThreadPoolExecutor(1) as pool:
        picture = pool.submit(client.get, f"/api/parts/{record['id']}/picture")
        assert drawing.was_called.wait(60)
        assert client.inspect(BAD).json()["verdict"] == "FAIL"
        assert not picture.done()
        drawing.may_run.set()


def test_a_change_of_job_is_on_record_with_the_tokens_name(serve, tmp_path):
    client = serve(tokens=True)
    status = client.put("/api/job", json={"number": 2}, headers=bearer("operate")).json()
    assert (status["job"]["name"], status["ready"]) == ("lids", True)
    assert changes(tmp_path)[-1]["by"] == "operate-panel (HTTP from 127.0.0.1)"


def test_a_job_that_does_not_load_leaves_the_old_one(client):
    answer = client.put("/api/job", json={"number": 3})
    assert (answer.status_code, client.station.job_number) == (409, 1)
    assert "caps.toml" in answer.json()["message"]
    codes = [alarm["code"] for alarm in client.post("/api/reset").json()["alarms"]]
    assert "job_failed" not in codes


def save(client, setup, *regions):
    body = {"job": setup["job"], "recipe_sha256": setup["recipe_sha256"], "regions": regions}
    headers = {"Authorization": f"Bearer {client.own_token()}"}
    return client.put("/api/setup/regions", json=body, headers=headers)


def test_saved_regions_judge_the_next_part(client, tmp_path):
    region = {"mode": "ignore", "box": [0, 0, 40, 40], "classes": ["spot"]}
    saved = save(client, client.get("/api/setup").json(), region).json()
    assert saved["regions"] == [region | {"polygon": None, "name": None, "views": []}]
    assert [client.inspect(image).json()["verdict"] for image in (BAD, png((3, 3)))] == [
        "PASS",
        "FAIL",
    ]
    text = (tmp_path / "plates.toml").read_text()
    assert (tomllib.loads(text)["regions"], "# Agreed" in text) == ([region], True)


def test_regions_are_not_saved_to_another_job_than_they_were_drawn_for(client, tmp_path):
    setup, job = client.get("/api/setup").json(), client.station.job
    client.put("/api/job", json={"number": 2})
    region = {"mode": "ignore", "box": [0, 0, 40, 40]}
    assert save(client, setup, region).status_code == 409
    assert client.station.save_regions([region], by="test", drawn_for=job).exception()
    assert "regions" not in (tmp_path / "lids.toml").read_text()


def test_a_region_without_area_is_refused(client):
    answer = save(
        client, client.get("/api/setup").json(), {"mode": "inspect", "box": [9, 9, 9, 20]}
    )
    assert (answer.status_code, client.station.regions()) == (422, [])


def test_the_live_image_has_its_measures_and_their_limits(serve):
    client = serve(camera=False, recipe="[image]\nbrightness = { min = 99 }\n")
    assert client.get("/api/setup/live").status_code == 404
    record = client.inspect(GOOD).json()
    live = client.get("/api/setup/live").json()
    brightness = record["images"][0]["measures"]["brightness"]
    assert {"name": "brightness", "value": brightness, "min": 99, "max": None} in live["measures"]
    assert "too dark" in live["problem"]


def test_prometheus_reads_the_metrics(client):
    client.inspect(BAD), client.inspect(BAD), client.inspect(b"")
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert [found["boxwright_parts_total", "1", word] for word in ("PASS", "FAIL")] == [0, 2]
    assert found["boxwright_errors_total", "unreadable_image"] == found["boxwright_ready",] == 1
    assert found["boxwright_camera_connected", "top"] == 1


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
def test_there_is_no_page_that_loads_from_elsewhere(client, path):
    assert client.get(path).status_code == 404
