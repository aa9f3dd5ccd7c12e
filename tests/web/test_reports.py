import csv
import io
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from web_bench import BAD, GOOD, RECIPE, bearer, token

import boxwright as bw
from boxwright.records.joined_journal import JournalChangedError
from boxwright.records.selection import Selection

TWO_HOURS_AGO, IN_TWO_HOURS = (datetime.now() + timedelta(hours=hours) for hours in (-2, 2))
SHIFTS = (
    f'[[shifts]]\nname = "this"\nstart = "{TWO_HOURS_AGO:%H:%M}"\n'
    f'[[shifts]]\nname = "next"\nstart = "{IN_TWO_HOURS:%H:%M}"\n'
)


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def saved_by(page, button):
    with page.expect_download() as saving:
        page.get_by_role("button", name=button).last.tap()
    return saving.value.suggested_filename, Path(saving.value.path()).read_bytes()


def test_a_search_as_csv_has_every_part_that_fits_and_text_stays_text(client):
    lot = '=A1,"x"\nü/..'
    client.station.set_lot(lot, by="me")
    for name in ("@SUM(1)", "b"):
        client.inspect(GOOD, name)
    client.inspect(BAD, "c")
    answer = client.get("/api/parts.csv", params={"verdict": "PASS", "lot": lot})
    rows = [(row["part"], row["lot"], row["job_name"]) for row in rows_of(answer.content)]
    assert rows == [("'@SUM(1)", f"'{lot}", "plates"), ("b", f"'{lot}", "plates")]
    assert answer.headers["Boxwright-Parts"] == "2"
    assert "%2F" not in answer.headers["Content-Disposition"]
    assert rows_of(client.get("/api/parts.csv", params={"lot": "other"}).content) == []


def test_a_csv_that_breaks_off_says_so_to_people_and_to_programs(client, visit, monkeypatch):
    def break_off(selection):
        yield from selection.results(slice(1))
        raise JournalChangedError(Path("verdicts.jsonl"))

    monkeypatch.setattr(Selection, "__iter__", break_off)
    client.inspect(GOOD)
    received = []
    with client.stream("GET", "/api/parts.csv") as answer, pytest.raises(httpx.RemoteProtocolError):
        received.extend(answer.iter_raw())
    assert rows_of(b"".join(received))[-1]["time"] == "INCOMPLETE"
    page = visit(client.station.url, "history")
    page.get_by_role("button", name="Download as CSV").tap()
    expect(page.locator("#notice")).to_have_text("Nothing was downloaded: The download broke off.")


def test_a_csv_says_that_records_were_moved_away(client, tmp_path):
    client.inspect(GOOD, "gone")
    (tmp_path / "o/verdicts.jsonl").rename(tmp_path / "archived")
    client.inspect(GOOD, "here")
    here, note = rows_of(client.get("/api/parts.csv").content)
    assert (here["part"], note["time"], "moved away" in note["part"]) == (
        "here",
        "INCOMPLETE",
        True,
    )


def test_a_shift_is_chosen_and_its_report_and_its_parts_are_downloaded(serve, visit):
    client = serve(SHIFTS)
    client.station.set_lot("<b>A7", by="me")
    client.inspect(BAD, "bad")
    client.station.trigger("good").result(60)
    page = visit(client.station.url, "history")
    expect(page.locator("#records td:last-child")).to_have_text(["plates", "plates"])
    expect(page.get_by_alt_text("Part good with")).to_be_visible()
    shift = page.locator("#search [name=shift]")
    for label, found in [("next", "No part fits"), ("this", "2 parts")]:
        shift.select_option(label=label)
        expect(page.locator("#found")).to_contain_text(found)
    current, earlier = (option.text_content() for option in shift.locator("option").all()[3:5])
    shift.select_option(label=earlier)
    page.get_by_role("button", name="Download the report").tap()
    expect(page.locator("#notice")).to_contain_text("nothing to report")
    shift.select_option(label=current)
    page.locator("#search [name=lot]").fill("<b>A7")
    name, report = saved_by(page, "Download the report")
    assert (name.endswith(".html"), b"lot &lt;b&gt;A7" in report) == (True, True)
    assert (b"50.0%" in report, b"<b>A7" in report) == (True, False)
    rows = rows_of(saved_by(page, "Download as CSV")[1])
    assert [(row["part"], row["shift"]) for row in rows] == [("bad", "this"), ("good", "this")]


def test_views_are_called_by_their_cameras(serve, visit):
    client = serve('[[cameras]]\nname = "side"\nkind = "replay"\npath = "samples"')
    result = client.station.trigger().result(60)
    assert [image.camera for image in result.images] == ["top", "side"]
    page = visit(client.station.url)
    expect(page.locator("#last-picture figcaption button")).to_have_text(["top", "side"])


def test_the_parts_that_passed_under_a_wrong_release_are_recalled(client, visit, tmp_path):
    def release(recipe):
        (tmp_path / "plates.toml").write_text(recipe)
        headers = {"Authorization": f"Bearer {client.own_token()}"}
        client.post("/api/jobs/1/load-file", json={}, headers=headers).raise_for_status()

    blind = RECIPE.replace("0.5", "0.95")
    client.inspect(GOOD, "before")
    for recipe, part in [(blind, "first"), (RECIPE, "caught"), (blind, "second")]:
        release(recipe)
        client.inspect(BAD, part)
    page = visit(client.station.url, "history")
    page.get_by_role("button", name="Recall…").tap()
    page.locator(".recall [name=version]").select_option("2")
    expect(page.locator(".recall tbody button")).to_have_text(["second", "first"])
    expect(page.locator(".recall")).to_contain_text("Versions 2 and 4 have the same")
    name, content = saved_by(page, "Download as CSV")
    assert name == "o recall, job 1, version 2.csv"
    assert [row["part"] for row in rows_of(content)] == ["first", "second"]

    (tmp_path / "o/verdicts.jsonl").rename(tmp_path / "archived")
    page.locator(".recall [name=version]").select_option("4")
    expect(page.locator(".doubts")).to_contain_text("4 record(s) are damaged, or no longer in")
    assert "INCOMPLETE" in saved_by(page, "Download as CSV")[0]
    assert client.get("/api/recall", params={"job": 1, "version": 9}).status_code == 404


def test_the_button_saves_a_backup_that_restores_and_holds_no_token(serve, visit, tmp_path):
    client = serve(tokens=True)
    client.inspect(BAD, headers=bearer("operate"))
    page = visit(client.station.url, "backup")
    page.get_by_label("Token", exact=True).fill(token("configure"))
    page.locator("#sign-in").get_by_role("button", name="Sign in").tap()
    name, content = saved_by(page, "Download a backup")
    expect(page.locator("#backup-result")).to_contain_text("the secret file view.token")
    (tmp_path / name).write_bytes(content)
    assert bw.restore_station(tmp_path / name, tmp_path / "new").verification.chained == 1
    assert not list((tmp_path / "new").rglob("*.token"))


def test_a_link_to_a_backup_works_once(serve):
    client = serve(tokens=True)
    path = client.post("/api/backup/link", json={}, headers=bearer("configure")).json()["path"]
    asked = [f"/{path}x", "/api/backup/link/ü", f"/{path}", f"/{path}"]
    assert [client.get(each).status_code for each in asked] == [404, 404, 200, 404]
