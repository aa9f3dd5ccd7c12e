"""What programs and stored files rely on. A line may be added to a list here, but never taken out.

`BOXWRIGHT_PIN=1` rewrites the lists.
"""

import inspect
import json
import os
import re
import shutil
from pathlib import Path

import pytest
import typer
from models import spot_image, write_spot_finder, write_spot_project
from projects import LINE, TINY_CFG, write

import boxwright as bw
from boxwright.cli.app import app
from boxwright.datasets.formats.records import read_frames
from boxwright.journal import read_records
from boxwright.runtime.inspection.verdicts import read_verdicts
from boxwright.runtime.tracking import track_run

HERE = Path(__file__).parent
STORED = HERE / "version_1"


def assert_pinned(name, lines):
    text = "".join(f"{line}\n" for line in sorted(set(lines)))
    if os.environ.get("BOXWRIGHT_PIN"):
        (HERE / name).write_text(text)
    assert text.splitlines() == (HERE / name).read_text().splitlines()


def described(name, value):
    if (
        not (
            inspect.isroutine(value)
            or (inspect.isclass(value) and inspect.isfunction(value.__init__))
        )
        or name == "Position"
    ):
        return name
    parameters = [
        p.replace(
            annotation=p.empty,
            default=p.default.__name__
            if callable(p.default) and p.default is not p.empty
            else p.default,
        )
        for p in inspect.signature(value).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}"


def test_the_python_api():
    lines = []
    for name in bw.__all__:
        value = getattr(bw, name)
        lines.append(name if name in ("Dataset", "Recipe") else described(name, value))
        members = (
            [member for member in vars(value) if member[0] != "_"] if inspect.isclass(value) else []
        )
        lines += [described(f"{name}.{member}", getattr(value, member)) for member in members]
    assert_pinned("api.txt", set(lines) - {"Dataset.segmentations"})


@pytest.fixture
def project(tmp_path):
    write(tmp_path, {"n.cfg": TINY_CFG, "p/a/lost.txt": ""})
    return write_spot_project(tmp_path, "ab")


def test_the_members_of_results(project, tmp_path):
    dataset, model = bw.load_dataset(project, strict=False), bw.load_model(tmp_path / "spots.cfg")
    found = [model(sample.read_image()) for sample in dataset]
    grid, tuning = bw.analyze_grid(dataset, (64, 64)), bw.tune(dataset, found, max_escape=0.1)
    tuning.save_recipe(tmp_path / "r.toml")
    results = {
        "load_dataset": dataset,
        "dataset[0]": dataset[0],
        "dataset.images": dataset.images,
        "check_dataset": bw.check_dataset(project)[0],
        "split_dataset": bw.split_dataset(dataset),
        "export_dataset": bw.export_dataset(dataset, tmp_path / "e", "coco"),
        "box_statistics": bw.box_statistics(dataset),
        "analyze_grid": grid,
        "grid.recommendation": grid.recommendation,
        "calculate_anchors": bw.calculate_anchors(dataset, (64, 64)),
        "load_model": model,
        "read_frames": next(bw.read_frames(project)),
        "evaluate": bw.evaluate(dataset, found),
        "tune": tuning,
        "recipe.judge": bw.Recipe.load(tmp_path / "r.toml").judge(found[0]),
    }
    table = (HERE.parents[1] / "docs/reference.md").read_text().split("| From | Members |")[1]
    rows = [re.findall("`(.+?)`", row) for row in table.split("\n\n")[0].splitlines()[2:]]
    lines = [
        described(f"{source}: {member}", getattr(results[source], member))
        for source, *members in rows
        for member in members
    ]
    assert_pinned("results.txt", lines)


def test_the_flags():
    commands = typer.main.get_command(app).commands
    assert_pinned(
        "flags.txt",
        (
            f"{name} {flag}"
            for name, command in commands.items()
            for p in command.params
            for flag in (*p.opts, *p.secondary_opts)
        ),
    )


def keys_in(value, path):
    """Keys that are class names are the user's, not ours."""
    if isinstance(value, dict):
        for key in value.keys() - {"spot"}:
            yield f"{path}.{key}"
            yield from keys_in(value[key], f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(item, f"{path}[]")


def test_the_json_keys(cli, project, tmp_path):
    with bw.VideoWriter(tmp_path / "v.mp4") as video:
        for column in range(4):
            video.write(spot_image((column, 1)))
    commands = [
        "check p",
        "report p --cfg n.cfg",
        "boxes p",
        "grid p --cfg n.cfg",
        "anchors p --cfg n.cfg",
        "split p s --to coco",
        "convert p c --to voc",
        "detect p --model spots.cfg -o d",
        "export-onnx spots.cfg -o e.onnx",
        "evaluate p d",
        "tune p d --max-escape 0.1 -o r.toml",
        "inspect p --recipe r.toml --model spots.cfg",
        "track v.mp4 --model spots.cfg --belt 16,0 --line 32,0,32,64 --zone 0,0,9,0,9,9",
    ]
    results = {words[0]: cli(*words, "--json").json for words in map(str.split, commands)}
    for name in ("detections", "verdicts", "tracks", "crossings"):
        (file,) = tmp_path.rglob(f"{name}.jsonl")
        results[file.name] = [json.loads(line) for line in file.read_text().splitlines()]
    results["run.json"] = json.loads((tmp_path / "d/run.json").read_text())
    assert_pinned(
        "json_keys.txt", (key for name, result in results.items() for key in keys_in(result, name))
    )


def test_a_version_1_recipe():
    recipe = bw.Recipe.load(STORED / "recipe.toml")._rules
    scratch, screw = recipe.classes["scratch"], recipe.classes["screw"]
    assert (scratch.threshold, scratch.min_length, scratch.min_area, scratch.allowed) == (
        0.4,
        4,
        8,
        1,
    )
    assert (screw.threshold, screw.required, screw.allowed, screw.id) == (0.5, 2, None, 1)
    assert [(region.mode, len(region.points)) for region in recipe.regions] == [
        ("inspect", 4),
        ("ignore", 3),
    ]
    assert list(vars(recipe.running).values()) == [(416, 256), (640, 320), 32, 8, 0.45, 12, True]
    assert list(vars(recipe.parts).values()) == ["image", "^(\\d+)_", 2, "plate", 2, 5, (40, 0)]


def test_version_1_detections():
    found, good, failed = read_frames(STORED / "detections.jsonl")
    mask = bw.CompactMask.from_boxes([[1, 1, 4, 4]], (6, 6))
    assert found.detections == bw.Detections(
        [[1, 1, 4, 4]], [2], [0.75], [7], data={"class_name": ["pit"]}, mask=mask
    )
    assert (len(good.detections), failed.detections, failed.error) == (0, None, "cannot be decoded")
    assert bw.load_dataset(STORED / "detections.jsonl").batch.counts.tolist() == [1, 0]


def test_version_1_verdicts_are_read_and_appended_to(cli, tmp_path):
    assert [record["verdict"] for record in read_verdicts(STORED / "verdicts.jsonl")] == ["FAIL"]
    write(
        tmp_path,
        {
            "in/a.png": None,
            "r.toml": "version = 1\nthreshold = 0.9",
            "o/verdicts.jsonl": (STORED / "verdicts.jsonl").read_bytes(),
        },
    )
    ran = cli(
        "inspect",
        "in",
        "--recipe",
        "r.toml",
        "--model",
        write_spot_finder(tmp_path),
        "-o",
        "o",
        "--json",
    )
    assert (ran.json["parts"], ran.json["causes"]) == (2, [{"cause": "pit", "parts": 1}])


def test_a_version_1_export_keeps_its_clips(tmp_path):
    shutil.copy(STORED / "boxwright-export.json", tmp_path)
    assert bw.load_dataset(write(tmp_path, {"obj/a.png": None, "obj/a.txt": LINE})).clips == [
        "day/1"
    ]


def test_a_version_1_run_gives_a_recipe_its_settings(tmp_path):
    truth = bw.load_dataset(STORED / "detections.jsonl")
    bw.tune(truth, STORED, max_escape=0.1).save_recipe(tmp_path / "r.toml")
    running = bw.Recipe.load(tmp_path / "r.toml")._rules.running
    assert list(vars(running).values()) == [(416, 256), (640, 320), 32, 8, 0.45, 12, True]


def test_version_1_tracks_are_tracked_again(cli):
    totals = json.loads((STORED / "totals.json").read_text())
    options = "--belt", "16,0", "--line", "32,0,32,64", "--json"
    assert cli("track", STORED / "tracks.jsonl", *options).json.items() >= totals.items()
    (crossing,) = read_records(STORED / "crossings.jsonl", track_run.VERSION)
    assert (crossing["direction"], crossing["class"]) == ("in", "spot")
