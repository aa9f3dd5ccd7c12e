"""The page leads the operator through the challenge parts, by touch alone."""

from playwright.sync_api import expect
from web_bench import BAD, bearer

PARTS = """
[[challenges.parts]]
name = "red <1>"
reason = "spot"
note = "In the red box."
[[challenges.parts]]
name = "red 2"
reason = "spot"
"""


def tap(page, label):
    page.get_by_role("button", name=label).last.tap()


def test_a_part_that_passes_stops_the_line_and_parts_that_fail_make_it_ready(serve, visit):
    client = serve(recipe=PARTS)  # Its camera gives a good part, a bad one, a good one...
    page, camera = visit(client.station.url), client.station.cameras[0]
    panel = page.locator("#challenges")
    expect(page.locator("#verdict")).to_contain_text("Show the challenge parts.")
    expect(panel.locator(".step")).to_have_text("Show red <1>It must fail for: spotIn the red box.")
    tap(page, "It is in place")
    expect(panel.get_by_role("alert")).to_contain_text("red <1> was not caught")
    expect(panel.get_by_role("alert")).to_contain_text("Hold the parts")
    expect(page.locator("#verdict-word")).to_have_text("NOT READY")

    tap(page, "Reset faults, and start again")
    tap(page, "It is in place")
    expect(panel).to_contain_text("red <1> failed as it must.")
    expect(page.locator("#last-picture img")).to_be_visible()
    camera.take(60)
    tap(page, "It is the next part on the line")
    expect(panel).to_contain_text("Waiting for red 2")
    assert client.post("/api/trigger").json()["challenge"] == "red 2"
    expect(page.locator("#verdict-word")).to_have_text("WAITING")
    expect(page.locator("#shift dd")).to_have_text(["–", "0", "0", "0"])
    expect(page.locator("#recent li")).to_have_count(0)
    assert 'verdict="FAIL"} 0.0' in client.get("/metrics").text

    tap(page, "Show them again")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.get_by_role("dialog").get_by_role("button", name="Show them again").tap()
    expect(panel).to_contain_text("0 of 2")


def test_the_routes_need_the_right_to_operate_and_name_what_is_wrong(serve):
    client = serve(recipe=PARTS, tokens=True, camera=False)
    path, operate = "/api/challenges/next", bearer("operate")
    assert client.put(path, json={}, headers=bearer("view")).status_code == 403
    assert "red 2" in client.put(path, json={"name": "red2"}, headers=operate).json()["message"]
    assert client.put(path, json={}, headers=operate).json()["challenges"]["awaited"] == "red <1>"
    assert client.delete(path, headers=operate).json()["challenges"]["awaited"] is None
    assert client.inspect(BAD, headers=operate).json()["refused"] == "not_ready"
