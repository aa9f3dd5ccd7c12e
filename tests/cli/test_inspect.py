import csv
import hashlib
import io
import json
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from models import spot_image, write_fixed_model, write_spot_finder
from PIL import Image
from projects import write

import boxwright as bw
from boxwright.inspection import watch
from boxwright.inspection.counting import counted_among
from boxwright.inspection.tracked_parts import inspect_tracks
from boxwright.inspection.verdicts import ModelId, Shot
from boxwright.storage.run_records import FrameRecord


def png(*cells):
    Image.fromarray(spot_image(*cells)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def verdicts(tmp_path):
    return [json.loads(line) for line in (tmp_path / "o/verdicts.jsonl").read_text().splitlines()]


@pytest.fixture
def command(tmp_path):
    write(tmp_path, {"r.toml": "version = 1\nthreshold = 0.5\n"})
    return "inspect", "in", "--recipe", "r.toml", "--model", write_spot_finder(tmp_path), "-o", "o"


def test_pass_fail_and_error(cli, browse, tmp_path, command):
    write(tmp_path / "in", {"=1+1.png": png(), "bad.png": png((1, 1)), "cut.png": png()[:50]})
    ran = cli(*command, "--json")
    assert (ran.code, ran.json["yield"]) == (1, 1 / 3)
    good, bad, cut = verdicts(tmp_path)
    assert [record["verdict"] for record in (good, bad, cut)] == ["PASS", "FAIL", "ERROR"]
    assert bad["rules"] == [{"class": "spot", "rule": "allowed", "limit": 0, "found": 1}]
    assert bad["images"][0]["sha256"] == hashlib.sha256(png((1, 1))).hexdigest()
    assert bad["recipe_sha256"] == hashlib.sha256((tmp_path / "r.toml").read_bytes()).hexdigest()
    assert (tmp_path / "o" / bad["images"][0]["picture"]).exists()
    rows = csv.DictReader(io.StringIO((tmp_path / "o/verdicts.csv").read_text("utf-8-sig")))
    assert [row["part"] for row in rows] == ["'=1+1.png", "bad.png", "cut.png"]
    assert browse(tmp_path / "o/index.html").locator("img").count() == 2
    assert [
        (cli(*command, *more, "--json").json["parts"], len(verdicts(tmp_path)))
        for more in (["--resume"], [])
    ] == [(3, 3), (3, 6)]
    write(tmp_path / "in", {"cut.png": png()})
    assert cli(*command, "--resume", "--json").json["yield"] == 2 / 3


def test_a_failing_model_is_an_error(cli, tmp_path, command, monkeypatch):
    write(tmp_path / "in", {"a.png": png()})
    monkeypatch.setattr("boxwright.models.session.Session.run", lambda *_: 1 / 0)
    assert (cli(*command).code, verdicts(tmp_path)[0]["verdict"]) == (1, "ERROR")


def test_the_views_of_a_part_are_judged_together(cli, tmp_path, command):
    rules = "version = 1\n[classes.spot]\nthreshold = 0.5\nallowed = 1\n"
    rules += "[parts]\npattern = '(.)_'\nimages = 2"
    files = {"1_a": png((0, 0)), "1_b": png((0, 0)), "2_a": png((0, 0)), "2_b": png(), "3_a": png()}
    write(
        tmp_path, {"r.toml": rules} | {f"in/{name}.png": content for name, content in files.items()}
    )
    cli(*command)
    assert [(r["part"], r["verdict"]) for r in verdicts(tmp_path)] == [
        ("in/1", "FAIL"),
        ("in/2", "PASS"),
        ("in/3", "ERROR"),
    ]


def test_records_survive_a_full_disk_and_a_kill(cli, tmp_path, command):
    write(tmp_path / "in", {f"{i:03}.png": png() for i in range(300)})
    main = "from boxwright.cli.app import main; main()"
    limited = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); {main}"
    full = subprocess.run(
        [sys.executable, "-B", "-c", limited, *command], capture_output=True, text=True
    )
    assert (full.returncode, "verdicts.jsonl" in full.stderr) == (2, True)
    assert 0 < len(verdicts(tmp_path)) < 10

    dying = "import os; from boxwright.storage.journal import Journal as J\n"
    dying += "J.append = lambda j, _: (j._file.write(b'{\"version'), os.kill(os.getpid(), 9))\n"
    assert (
        subprocess.run([sys.executable, "-c", dying + main, *command]).returncode == -signal.SIGKILL
    )
    assert cli(*command, "--resume").code == 0
    assert [record["part"] for record in verdicts(tmp_path)] == [f"{i:03}.png" for i in range(300)]


def test_watch_waits_for_half_written_files(cli, tmp_path, command, monkeypatch):
    monkeypatch.setattr(watch, "SETTLE_SECONDS", 0.05)
    monkeypatch.setattr(watch, "PATIENCE_SECONDS", 3)
    write(tmp_path / "in", {"first.png": png(), "never.png": b"", "slow.png": png((2, 2))[:60]})

    def camera():
        deadline = time.monotonic() + 30
        while not (file := tmp_path / "o/verdicts.jsonl").exists() or not file.stat().st_size:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        time.sleep(0.3)
        write(tmp_path / "in", {"slow.png": png((2, 2))})

    (thread := threading.Thread(target=camera)).start()
    cli(*command, "--watch", "--idle-exit", "0")
    thread.join()
    cli(*command, "--watch", "--idle-exit", "0")
    assert sorted((r["part"], r["verdict"]) for r in verdicts(tmp_path)) == [
        ("first.png", "PASS"),
        ("never.png", "ERROR"),
        ("slow.png", "FAIL"),
    ]


def test_one_verdict_per_tracked_part(cli, tmp_path):
    """Four plates pass: scratched, with flickers in different places, missing a screw, and good."""
    rules = "version = 1\nthreshold = 0.5\n"
    rules += "[classes.plate]\n[classes.scratch]\n[classes.screw]\nrequired = 1\n"
    lines = []
    with bw.VideoWriter(tmp_path / "line.mp4") as video:
        for frame in range(40):
            video.write(spot_image())
            plate, age = divmod(frame, 10)
            x, rows = 100 * age, [("plate", 0, 0, 50, 50)] * (age != 5)
            rows += [("screw", 2, 2, 6, 6)] * (plate != 2)
            rows += [("scratch", 20, 20, 24, 24)] * (plate == 0 and age in (2, 5, 8))
            rows += [("scratch", 4 * age, 40, 4 * age + 4, 44)] * (plate == 1 and age in (1, 4, 9))
            found = bw.Detections(
                [row[1:] for row in rows],
                [0] * len(rows),
                [0.9] * len(rows),
                data={"class_name": [row[0] for row in rows]},
            )
            found.class_id = np.array(
                [("plate", "scratch", "screw").index(row[0]) for row in rows], int
            )
            lines.append(
                json.dumps(
                    FrameRecord(
                        frame, "line.mp4", "line", frame / 25, (1000, 64), found.move(x, 0)
                    ).as_json()
                )
                + "\n"
            )
    write(
        tmp_path,
        {
            "r.toml": rules + "[parts]\ntrack_class = 'plate'\nbelt = [100, 0]",
            "d.jsonl": "".join(lines),
        },
    )
    cli("inspect", "line.mp4", "--recipe", "r.toml", "--detections", "d.jsonl", "-o", "o")
    assert [(r["verdict"], [rule["class"] for rule in r["rules"]]) for r in verdicts(tmp_path)] == [
        ("FAIL", ["scratch"]),
        ("PASS", []),
        ("FAIL", ["screw"]),
        ("PASS", []),
    ]


def test_a_harmless_class_does_not_hide_a_defect(cli, tmp_path):
    names = {"names": "{0: 'dust', 1: 'crack'}", "stride": "32"}
    model = write_fixed_model(
        tmp_path / "m.onnx", {"output0": [[9, 9, 8, 8, 1, 0.94, 0.89]]}, names
    )
    rules = "version = 1\nthreshold = 0.5\n[classes.crack]\n[classes.dust]\nignore = true"
    write(tmp_path, {"r.toml": rules, "in/a.png": png()})
    assert cli("inspect", "in", "--recipe", "r.toml", "--model", model, "--json").json["fail"] == 1


def test_a_region_that_misses_the_image_is_an_error(cli, tmp_path, command):
    region = "[[regions]]\nmode = 'inspect'\nbox = [100, 100, 900, 900]"
    write(tmp_path, {"r.toml": f"version = 1\nthreshold = 0.5\n{region}", "in/a.png": png((1, 1))})
    assert cli(*command, "--json").json["error"] == 1


def test_detections_cut_above_the_recipes_threshold_are_refused(cli, tmp_path, command):
    write(tmp_path / "in", {"a.png": png((1, 1))})
    cli("detect", "in", "--model", "spots.cfg", "--confidence", "0.999", "-o", "d")
    assert "lower --confidence" in cli(*command[:4], "--detections", "d").err


def tracked(tmp_path, frames, rules=""):
    """The verdicts on frames that are each a dict of boxes by class."""
    text = (
        f"version = 1\nthreshold = 0.5\n[classes.plate]\n[classes.pit]\n[classes.dent]\n{rules}\n"
    )
    recipe = bw.Recipe.load(
        write(tmp_path, {"r.toml": text + "[parts]\ntrack_class = 'plate'"}) / "r.toml"
    )
    found = (
        bw.Detections([*f.values()], None, [1] * len(f), data={"class_name": [*f]}) for f in frames
    )
    shots = (Shot("v", None, None, counted_among(recipe._rules, frame)) for frame in found)
    return [
        result.record["verdict"]
        for result in inspect_tracks("v", shots, recipe._rules, ModelId(""))
    ]


def test_tracked_parts_lose_no_defect(tmp_path):
    plate, spot = {"plate": [0, 0, 50, 50]}, [20, 20, 24, 24]
    one_station = [plate | {"screw": spot}] * 9 + [{}] * 9 + [plate] * 9
    assert tracked(tmp_path, one_station, "[classes.screw]\nrequired = 1") == ["PASS", "FAIL"]
    assert tracked(tmp_path, [plate | {"pit": [49, 20, 55, 24]}, plate] * 3) == ["FAIL"]
    assert tracked(tmp_path, [plate | {"pit": spot}, plate | {"dent": spot}] * 2) == ["FAIL"]
    assert tracked(tmp_path, [{"pit": spot}, {}] * 4) == ["ERROR"]


def test_resume_inspects_again_under_other_class_names(cli, tmp_path, command):
    write(tmp_path, {"in/a.png": png(), "other.names": "dent"})
    for more in ([], [], ["--names", "other.names"]):
        cli(*command, "--resume", *more)
    assert len(verdicts(tmp_path)) == 2
