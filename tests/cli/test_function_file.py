"""`--model line.py:detect`, and the same in a station's file. Ray is in `test_ray.py`."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from lines import UNGUARDED, png
from models import SPOT, spot_image, write_spot_finder
from PIL import Image
from projects import write
from waiting import WAIT, wait_until
from web_bench import served

import boxwright as bw
from boxwright.cli.model_options import by_view
from boxwright.errors import BoxwrightWarning
from boxwright.models.detector import ModelFile
from boxwright.models.function_file import FunctionFile, named_models, split_function_name

LINE = """\
from __future__ import annotations

from dataclasses import dataclass

import boxwright as bw
from helpers import LEVEL

print("Loading")

@dataclass
class Stage:
    level: int

def detect(image):
    if image.max() < Stage(LEVEL).level:
        return bw.Detections.empty()
    return bw.Detections([[16, 16, 32, 32]], [0], [0.9], data={"class_name": ["spot"]})

if __name__ == "__main__":
    raise SystemExit("It was run as a program")
"""
TWO_STAGES = """\
from pathlib import Path

import boxwright as bw

first, second = (bw.load_model(Path(__file__).parent / name / "spots.cfg") for name in "ab")

def detect(image):
    return second(image) if first(image) else bw.Detections.empty()

detect.sha256 = first.sha256 + second.sha256
"""
FUNCTION = "code/line.py:detect"
STATION = 'version = 1\noutput = "out"\ndeadline = 100\n'
JOB = "[[jobs]]\nnumber = {}\nrecipe = 'r.toml'\nmodel = '{}'\n"


@pytest.fixture(autouse=True)
def files(cli, tmp_path):
    write(tmp_path, {"code/line.py": LINE, "code/helpers.py": "LEVEL = 200", "p/c.names": "spot"})
    write(tmp_path, {"r.toml": UNGUARDED + "threshold = 0.5"})
    for part in range(12):
        noise = np.random.default_rng(part).integers(60, 80, (64, 64), np.uint8)
        is_bad = part % 3 == 0
        Image.fromarray(np.maximum(spot_image(*[(1, 1)] * is_bad), noise)).save(f"p/{part}.png")
        write(tmp_path, {f"p/{part}.txt": SPOT * is_bad})


def inspected(cli, model=FUNCTION, *flags):
    ran = cli("inspect", "p", "--recipe", "r.toml", "--model", model, "--stream", *flags)
    assert ran.code != 2, ran.err
    return [json.loads(line) for line in ran.out.splitlines()]


def refusal(cli, model=FUNCTION, *flags):
    ran = cli("inspect", "p", "--recipe", "r.toml", "--model", model, *flags)
    assert (ran.code, "Traceback" in ran.err) == (2, False)
    return " ".join(ran.err.split())


def test_a_function_judges_and_is_named_in_the_records(cli):
    records = inspected(cli)
    assert [record["verdict"] for record in records] == ["FAIL", "PASS", "PASS"] * 4
    assert records[0]["model"] == "line.py:detect"


def test_it_leaves_no_trace_among_the_modules_or_the_files(cli):
    search_path = list(sys.path)
    inspected(cli)
    assert (sys.path, "helpers" in sys.modules) == (search_path, False)
    assert sorted(path.name for path in Path("code").iterdir()) == ["helpers.py", "line.py"]


def test_a_function_goes_from_detect_through_tune_and_teach_to_replay(cli):
    assert (
        cli("detect", "p", "--model", FUNCTION, "-o", "run", "--draw", "--json").json["frames"]
        == 12
    )
    goal = ("--max-escape", "0", "--assurance", "none")
    assert cli("tune", "p", "run", *goal, "-o", "r.toml", "--force").code == 0
    assert cli("teach", "p", "--recipe", "r.toml", "--model", FUNCTION).code == 0
    assert cli("qualify", "p", "--recipe", "r.toml", "--model", FUNCTION, "--only", "haze").code < 2
    assert sum(record["verdict"] == "FAIL" for record in inspected(cli, FUNCTION, "-o", "o")) == 4
    assert cli("replay", "o", "--model", FUNCTION, "--images", "p").code == 0
    Path("code/helpers.py").write_text("LEVEL = 300")
    assert "which is a bad reference part" in refusal(cli)


def test_a_functions_run_does_not_inherit_the_settings_of_a_models(cli, tmp_path):
    cli("detect", "p", "--model", str(write_spot_finder(tmp_path)), "-o", "run")
    assert cli("detect", "p", "--model", FUNCTION, "-o", "run", "--force").code == 0
    assert not Path("run/run.json").exists()


def test_a_function_can_be_tracked_with(cli):
    assert cli("track", "p", "--model", FUNCTION, "--no-draw", "--json").json["frames"] == 12


@pytest.mark.parametrize("flags", [("--tile", "32"), ("--labels",), ("--resume",)])
def test_a_flag_that_a_function_would_ignore_is_refused(cli, flags):
    assert cli("detect", "p", "--model", FUNCTION, *flags).code == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"C:\line\line.py:detect", (r"C:\line\line.py", "detect")),
        ("C:line.PY:detect", ("C:line.PY", "detect")),
        (r"\\server\share\a.py\line.py::detect", (r"\\server\share\a.py\line.py", "detect")),
        (" my line.py : detect ", ("my line.py", "detect")),
        (r"C:\a.py\best.onnx", None),
        ("12:30.onnx", None),
    ],
)
def test_a_colon_in_a_path_is_not_taken_for_the_functions(text, expected):
    assert split_function_name(text) == expected


def test_an_equals_sign_in_a_path_is_not_taken_for_a_views():
    write(Path(), {"lr=0.1/best.onnx": "", "v=2.py": ""})
    assert by_view(["lr=0.1/best.onnx", r"top=C:\a.py:f"], "") == {
        "*": "lr=0.1/best.onnx",
        "top": r"C:\a.py:f",
    }
    assert by_view(["v=2.py:f"], "") == {"*": "v=2.py:f"}


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("code/line.py", "as in code/line.py:detect"),
        ("code/line.py:detect()", "names no function"),
        ("code/line.py:detec", "Did you mean 'detect'?"),
        ("code/line.py:LEVEL", "has no function LEVEL"),
        ("code/lien.py:detect", "no such file"),
    ],
)
def test_a_wrong_name_is_explained(cli, model, complaint):
    assert complaint in refusal(cli, model)


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("\n1 / 0", "line.py:2: raised ZeroDivisionError"),
        ("import helpers\nimport torchh", "line.py:2: raised ModuleNotFoundError"),
        ("\n\ndef detect(:", "line.py:3: raised SyntaxError"),
        ("raise SystemExit(0)", "line.py:1: raised SystemExit"),
    ],
)
def test_a_file_that_raises_as_it_loads_is_refused_with_its_line(cli, code, complaint):
    Path("code/line.py").write_text(code)
    assert complaint in refusal(cli)
    assert "helpers" not in sys.modules


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("raise SystemExit(0)", "called exit()"),
        ("import helpers", "at the top of a file"),
        ("print('0 found')", "must return bw.Detections"),
    ],
)
def test_a_function_that_goes_wrong_gives_errors(cli, body, complaint):
    Path("code/line.py").write_text(f"def detect(image):\n    {body}")
    assert all(complaint in record["error"] for record in inspected(cli))


def test_a_file_from_notepad_loads(cli):
    Path("code/line.py").write_bytes(("\ufeff# Größe\n" + LINE).replace("\n", "\r\n").encode())
    assert len(inspected(cli)) == 12


def test_the_hash_covers_the_neighbours_and_no_other_module(cli):
    write(Path(), {"code/venv/lib/elsewhere_25.py": "A = 1", "code/package/stage.py": "B = 1"})
    lead = "import sys; sys.path.append('code/venv/lib'); import elsewhere_25, package.stage\n"
    Path("code/helpers.py").write_text(lead + "sys.path.pop(); LEVEL = 200")

    def hash_after(file):
        Path(file).write_text(Path(file).read_text() + "\n# Edited.")
        return FunctionFile.load(Path("code/line.py"), "detect").code_sha256

    edited = ["code/line.py", "code/venv/lib/elsewhere_25.py", "code/package/stage.py"]
    first, second, third = map(hash_after, edited)
    assert first == second != third
    assert sys.modules.pop("elsewhere_25")


def test_resume_skips_nothing_while_the_weights_are_unknown(cli):
    inspected(cli)
    assert len(inspected(cli, FUNCTION, "--resume")) == 12


@pytest.fixture
def two_stages():
    for name in "ab":
        Path("code", name).mkdir()
        cfg = write_spot_finder(Path("code", name))
        cfg.write_text(f"{cfg.read_text()}# Stage {name}.\n")
    write(Path(), {"code/line.py": TWO_STAGES, "r.toml": "version = 1\nthreshold = 0.5"})


def test_a_function_is_pinned_by_the_hashes_that_it_states(cli, two_stages):
    assert cli("teach", "p", "--recipe", "r.toml", "--model", FUNCTION).code == 0
    assert {(r["error"], r["model_matches_recipe"]) for r in inspected(cli)} == {(None, True)}
    assert inspected(cli, FUNCTION, "--resume") == []
    Path("code/line.py").write_text(TWO_STAGES + "# Edited.")
    assert len(inspected(cli, FUNCTION, "--resume")) == 12
    Path("code/a/spots.cfg").write_text(Path("code/b/spots.cfg").read_text())
    assert "is not the model that r.toml was tuned for" in refusal(cli)


def test_a_worker_refuses_code_that_has_changed():
    sent = pickle.dumps(FunctionFile.load(Path("code/line.py"), "detect"))
    Path("code/helpers.py").write_text("LEVEL = 300")
    with pytest.raises(bw.BoxwrightError, match="differs on a worker"):
        pickle.loads(sent)


def test_each_job_has_its_own_neighbours_as_they_now_are(tmp_path, monkeypatch):
    write(tmp_path, {"other/line.py": LINE, "other/helpers.py": "LEVEL = 300"})
    jobs = JOB.format(1, FUNCTION) + JOB.format(2, "other/line.py:detect")
    write(tmp_path, {"station.toml": STATION + jobs})
    monkeypatch.chdir("p")
    with bw.Station(tmp_path / "station.toml") as station:

        def verdict_of(job):
            station.change_job(job, by="test").result(WAIT)
            return station.submit(png((1, 1))).result(WAIT).verdict

        assert [verdict_of(job) for job in (1, 2, 1)] == ["FAIL", "PASS", "FAIL"]
        write(tmp_path, {"other/helpers.py": "LEVEL = 100"})
        assert verdict_of(2) == "FAIL"
        write(tmp_path, {"code/line.py": "raise SystemExit"})
        with pytest.raises(bw.BoxwrightError, match="raised SystemExit"):
            verdict_of(1)
        assert (station.job_number, station.is_ready) == (2, True)


def test_a_shadow_loads_its_function_in_its_own_process():
    jobs = JOB.format(1, FUNCTION) + "shadow = 2\n" + JOB.format(2, FUNCTION)
    Path("station.toml").write_text(STATION + jobs)
    with bw.Station("station.toml") as station:
        wait_until(lambda: station.status().sections["shadow"]["state"] != "loading", 110)
        station.submit(png((1, 1))).result(WAIT)
        wait_until(lambda: station.status().sections["shadow"]["compared"], 110)
    assert json.loads(Path("out/shadow/verdicts.jsonl").read_text())["verdict"] == "FAIL"


# No other place may name code. `marker.py` shows that it ran by leaving a file.

MARKER = "marker.py:detect"


@pytest.fixture
def marker():
    Path("marker.py").write_text("open('ran', 'w').close()\ndetect = print")
    yield
    assert not Path("ran").exists()
    FunctionFile.load(Path("marker.py"), "detect")
    assert Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        f"model = '{MARKER}'",
        f"[model]\nfile = '{MARKER}'",
        f"[model]\nlayout = '{MARKER}'",
        f"[views.top]\nmodel = '{MARKER}'",
        f"[fixture]\nreference = '{MARKER}'",
        f"[[checks]]\nname = 'a'\nkind = '{MARKER}'",
    ],
)
def test_a_recipe_cannot_name_code(cli, marker, text):
    Path("r.toml").write_text(f"{UNGUARDED}threshold = 0.5\n{text}")
    assert "r.toml" in refusal(cli)


def test_a_models_path_in_python_is_never_code(marker):
    for opening in (bw.load_model, lambda path: bw.Inspector("r.toml", path)):
        with pytest.raises(bw.BoxwrightError):
            opening(MARKER)


def test_a_record_that_names_a_function_does_not_run_it(cli, marker):
    inspected(cli, FUNCTION, "-o", "o")
    journal = Path("o/verdicts.jsonl")
    journal.write_text(journal.read_text().replace("line.py:detect", MARKER))
    assert cli("summary", "o").code < 2
    assert cli("replay", "o", "--model", FUNCTION, "--images", "p").code == 0


def test_nothing_that_is_sent_to_a_station_names_code(marker, tmp_path):
    with served(tmp_path) as client:
        content = Path("marker.py").read_bytes()
        answer = client.post(
            "/api/parts", params={"part": MARKER}, files={"image": (MARKER, content)}
        )
        assert answer.json()["verdict"] == "ERROR"
        for body in ({"number": MARKER}, {"number": 2, "model": MARKER}):
            assert client.put("/api/job", json=body).status_code == 422


def test_a_provider_is_not_passed_over_in_silence_for_a_function(tmp_path):
    (tmp_path / "own.py").write_text("def find(image): ...")
    with pytest.warns(BoxwrightWarning, match="the provider cuda is not used"):
        named_models("own.py:find", ModelFile("", provider="cuda"), tmp_path)
