"""A job is one file, which stands for a recipe, its models and its images, wherever those do."""

import json
import os
import pickle
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from lines import UNGUARDED, find_spots, verdicts
from models import spot_image, write_fixed_model, write_graph, write_spot_project
from onnx import helper
from PIL import Image, ImageDraw
from station_bench import BAD, GOOD
from waiting import WAIT

import boxwright as bw
from boxwright.analysis.reference_parts import Candidate, with_reference_parts
from boxwright.inspection.engine import Engine
from boxwright.inspection.parts import Part
from boxwright.sources.files import Still, given_views

OPEN = UNGUARDED + "threshold = 0.5\n"
ONE_BOX = {"output0": [[32], [32], [20], [8], [0.9], [0]]}
HASHES = "verdict", "model", "model_sha256", "model_setup", "recipe_sha256", "model_matches_recipe"


@pytest.fixture(autouse=True)
def loose(cli, tmp_path):
    """`loose/r.toml` pins `loose/spots.cfg`, and has reference parts. `p` has labelled parts."""
    (tmp_path / "loose").mkdir()
    write_spot_project(tmp_path / "loose", ["a"]).rename("p")
    sha256 = bw.load_model("loose/spots.cfg").sha256
    text = f'version = 1\nunguarded = ["image"]\nthreshold = 0.5\n[model]\nsha256 = "{sha256}"\n'
    parts = [Candidate(name, [Still(f"p/a/{name}", name, "")]) for name in ("bad.png", "good.png")]
    text, _ = with_reference_parts(text, "loose/r.toml", parts, "loose/spots.cfg")
    Path("loose/r.toml").write_text(text)


@pytest.fixture
def job(loose):
    """`line.job`, whose loose files are gone."""
    packed = bw.pack_job("loose/r.toml", "loose/spots.cfg", "line.job")
    shutil.rmtree("loose")
    return packed


def hashes(result):
    return [getattr(result, name) for name in HASHES]


def test_a_record_made_with_the_job_equals_one_made_with_the_loose_files():
    expected = bw.Inspector("loose/r.toml", "loose/spots.cfg").inspect(BAD)
    packed = bw.pack_job("loose/r.toml", "loose/spots.cfg", "line.job")
    shutil.rmtree("loose")
    result = bw.Inspector("line.job").inspect(BAD)
    assert hashes(result) == hashes(expected)
    assert result.defects == expected.defects
    assert result.reasons == "spot: 1 found, 0 allowed"
    assert (packed.recipe_sha256, packed.model_sha256) == (
        result.recipe_sha256,
        result.model_sha256,
    )


def test_the_same_files_give_the_same_bytes_from_any_folder_at_any_time(cli):
    assert cli("pack", "loose/r.toml", "--model", "loose/spots.cfg", "-o", "a.job").code == 0
    shutil.copytree("loose", "else/where")
    for file in Path("else").rglob("*"):
        os.utime(file, (1e9, 1e9))
    bw.pack_job("else/where/r.toml", "else/where/spots.weights", "b.job")
    bw.pack_job("b.job", None, "c.job")
    assert len({Path(f"{name}.job").read_bytes() for name in "abc"}) == 1


def test_the_command_that_unpack_prints_makes_the_same_job(job, cli):
    _, *words = shlex.split(cli("unpack", "line.job", "-o", "my files").out.splitlines()[-1])
    assert json.loads(cli(*words, "--json").out)["sha256"] == job.sha256


@pytest.mark.parametrize("more", [(), ("--watch", "--idle-exit", 0.1)])
def test_inspect_needs_no_model_and_archives_all_of_the_recipe(job, cli, tmp_path, more):
    assert cli("inspect", "p/a", "--recipe", "line.job", "-o", "o", *more).code == 1
    assert sorted(record["verdict"] for record in verdicts(tmp_path)) == ["FAIL", "PASS"]
    Path("line.job").unlink()
    assert cli("verify", "o").code == 0


def test_replay_and_qualify_need_no_model(job, cli):
    cli("inspect", "p/a", "--recipe", "line.job", "-o", "o")
    assert cli("replay", "o", "--recipe", "line.job", "--images", "p/a").code == 0
    assert bw.replay_records("o", recipe="line.job", images="p/a").replayed("FAIL") == 1
    ran = cli("qualify", "p", "--recipe", "line.job", "--only", "noise", "--sample", 1, "--json")
    assert job.model_sha256 in ran.out


def test_a_recipe_that_is_a_job_loads_its_own_model(job):
    recipe = bw.Recipe.load("line.job")
    assert recipe.judge(recipe.load_model()(BAD), BAD).verdict == "FAIL"


def test_a_station_and_its_shadow_need_no_model(job, cli):
    jobs = "".join(f'[[jobs]]\nnumber = {n}\nrecipe = "line.job"\n' for n in (2, 1))
    Path("s.toml").write_text(f'version = 1\noutput = "out"\ndeadline = {WAIT}\n{jobs}shadow = 2')
    assert cli("station", "s.toml", "--check").code == 0
    with bw.Station("s.toml") as station:
        results = [station.submit(image).result(WAIT) for image in (GOOD, BAD)]
    assert [result.verdict for result in results] == ["PASS", "FAIL"]
    assert results[0].recipe_sha256 == job.recipe_sha256


def test_a_worker_opens_the_job_where_it_lies(job):
    engine = pickle.loads(pickle.dumps(Engine.open(bw.Recipe.load("line.job"))))
    assert engine.inspect(Part("p", given_views(BAD, bgr=False))).result.verdict == "FAIL"


def test_nothing_is_unpacked_and_a_replaced_job_does_not_reach_a_running_model(job, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    before = set(Path().rglob("*"))
    inspector = bw.Inspector("line.job")
    assert set(Path().rglob("*")) == before
    Path("line.job").write_bytes(b"another")
    assert [result.verdict for result in inspector.inspect_all("p/a")] == ["FAIL", "PASS"]


def test_a_job_that_is_replaced_before_its_model_loads_is_refused(job):
    recipe, files = bw.Recipe.load("line.job"), bw.unpack_job("line.job", "files")
    Path("files/recipe.toml").write_text(OPEN)
    with open(files.models["*"].path, "a") as cfg:
        cfg.write("# Another.\n")
    bw.pack_job(files.recipe, files.models, "line.job", force=True)
    with pytest.raises(bw.FileError, match="has changed since it was opened"):
        bw.Inspector(recipe)


def test_a_loose_recipe_still_needs_a_model(cli):
    assert "or a job as --recipe" in cli("inspect", "p", "--recipe", "loose/r.toml").err
    assert "give --model" in cli("pack", "loose/r.toml", "-o", "a.job").err
    with pytest.raises(bw.InputError, match="Only a job"):
        bw.Inspector("loose/r.toml")


def test_another_model_is_held_against_the_pin_of_a_job(job):
    write_fixed_model("other.onnx", ONE_BOX, {"task": "detect", "names": "{0: 'spot', 1: 'b'}"})
    with pytest.raises(bw.InputError, match="is not the model"):
        bw.Inspector("line.job", "other.onnx")


@pytest.mark.parametrize(
    "words",
    [
        "teach p --recipe line.job",
        "calibrate p/a/good.png --recipe line.job --square-mm 10",
        "qualify p --recipe line.job --tighten",
        "tune p p --recipe line.job -o new.toml",
    ],
)
def test_a_command_that_edits_a_recipe_says_how_to_change_a_job(job, cli, words):
    before = Path("line.job").read_bytes()
    ran = cli(*words.split())
    assert ran.code == 2
    assert "boxwright unpack line.job" in ran.err
    assert Path("line.job").read_bytes() == before


def test_a_recipe_that_would_be_refused_on_the_line_is_not_packed(cli):
    recipe = Path("loose/r.toml")
    recipe.write_text(recipe.read_text().replace("threshold = 0.5", "threshold = 1.001"))
    ran = cli("pack", recipe, "--model", "loose/spots.cfg", "-o", "a.job")
    assert "bad reference part" in ran.err
    assert not list(Path().glob("*.job"))


def test_a_function_is_refused_without_being_run(cli):
    Path("line.py").write_text("open('ran', 'w').close()\ndef detect(image): ...")
    assert "no code" in cli("pack", "loose/r.toml", "--model", "line.py:detect", "-o", "a.job").err
    assert not Path("ran").exists()
    with pytest.raises(bw.InputError, match="no code"):
        bw.pack_job("loose/r.toml", find_spots, "a.job")


def test_nothing_is_replaced_unasked(job, cli):
    assert "--force" in cli("pack", "line.job", "-o", "line.job").err
    assert "must end in .job" in cli("pack", "line.job", "-o", "line.zip").err
    assert "new or empty folder" in cli("unpack", "line.job", "-o", "p").err


def write_model_with_data(path, location):
    rows = np.float32([[[32], [32], [20], [8], [0.9], [0]]])
    nodes = [helper.make_node("Identity", ["rows"], ["output0"])]
    saving = {"save_as_external_data": True, "location": location, "size_threshold": 0}
    return write_graph(path, nodes, {"rows": rows}, {"output0": rows.shape}, **saving)


def test_each_view_has_its_model_with_its_weights_and_its_names():
    write_model_with_data("loose/dents.onnx", "dents.onnx.data")
    Path("loose/dents.names").write_text("dent\ncrack")
    views = '[parts]\nimages = 2\n[views.top]\n[views.side]\nmodel.layout = "yolov8"\n'
    Path("loose/v.toml").write_text(OPEN + views)
    models = {"top": "loose/spots.cfg", "side": "loose/dents.onnx"}
    part = {"top": GOOD, "side": GOOD}
    expected = bw.Inspector("loose/v.toml", models).inspect(part)
    packed = bw.pack_job("loose/v.toml", models, "views.job")
    shutil.rmtree("loose")
    result = bw.Inspector("views.job").inspect(part)
    assert hashes(result) == hashes(expected)
    assert "dent" in result.reasons
    files = bw.unpack_job("views.job", "files")
    assert bw.pack_job(files.recipe, files.models, "again.job").sha256 == packed.sha256


def test_names_and_a_layout_that_were_given_are_kept(cli):
    write_fixed_model("bare.onnx", ONE_BOX)
    Path("classes.txt").write_text("dent\ncrack")
    Path("open.toml").write_text(OPEN)
    words = "pack open.toml --model bare.onnx --names classes.txt --layout yolov8 -o a.job"
    assert cli(*words.split()).code == 0
    assert bw.Inspector("a.job").inspect(GOOD).reasons == "dent: 1 found, 0 allowed"


def bracket():
    image = Image.new("L", (320, 240), 40)
    pen = ImageDraw.Draw(image)
    pen.polygon([(100, 75), (220, 75), (220, 115), (150, 115), (135, 165), (100, 165)], 120)
    pen.ellipse((190, 85, 210, 105), 40)
    return image


@pytest.mark.parametrize("written", ["golden.png", "../golden.png", "{here}/golden.png"])
def test_a_fixture_is_packed_from_anywhere_and_unpacked_inside_the_folder(tmp_path, written):
    written = written.format(here=tmp_path.as_posix())
    bracket().save(Path("loose", written))
    Path("loose/f.toml").write_text(f"{OPEN}[fixture]\nreference = '{written}'\n")
    expected = bw.Recipe.load("loose/f.toml").sha256
    bw.pack_job("loose/f.toml", "loose/spots.cfg", "f.job")
    Path("loose", written).unlink()
    result = bw.Inspector("f.job").inspect(np.asarray(bracket()))
    assert (result.verdict, result.recipe_sha256) == ("PASS", expected)
    files = bw.unpack_job("f.job", "deep/files")
    assert [path.name for path in Path("deep").iterdir()] == ["files"]
    assert (bw.Recipe.load(files.recipe).sha256 == expected) == (not files.moved)
    assert files.moved == (() if written == "golden.png" else (written,))


def test_reference_parts_outside_the_folder_still_prove_the_unpacked_recipe():
    Path("loose/r-reference-parts").rename("shared")
    text = Path("loose/r.toml").read_text().replace('"r-reference-parts/', '"../shared/')
    Path("loose/r.toml").write_text(text)
    bw.pack_job("loose/r.toml", "loose/spots.cfg", "a.job")
    shutil.rmtree("shared")
    files = bw.unpack_job("a.job", "files")
    assert len(files.moved) == 2
    assert bw.Inspector(files.recipe, files.models).inspect(spot_image((2, 2))).verdict == "FAIL"
