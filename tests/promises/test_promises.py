"""What programs and stored files rely on. A line may be added to a list here, but never taken out.

`BOXWRIGHT_PIN=1` rewrites the lists.
"""

import inspect
import os
import shutil
from pathlib import Path

import typer
from models import spot_image, write_spot_finder
from PIL import Image
from projects import LINE, TINY_CFG, write

import boxwright as bw
from boxwright.cli.app import app
from boxwright.datasets.formats.records import read_frames
from boxwright.runtime.inspection.verdicts import read_verdicts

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
        lines.append(described(name, value := getattr(bw, name)))
        members = (
            [member for member in vars(value) if member[0] != "_"] if inspect.isclass(value) else []
        )
        lines += [described(f"{name}.{member}", getattr(value, member)) for member in members]
    assert_pinned("api.txt", lines)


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


def test_the_json_keys(cli, tmp_path):
    write_spot_finder(tmp_path)
    write(tmp_path, {"n.cfg": TINY_CFG, "p/c.names": "spot", "p/a/lost.txt": ""})
    for clip in "ab":
        write(tmp_path / "p" / clip, {"bad.txt": LINE, "good.txt": ""})
        Image.fromarray(spot_image((1, 1))).save(tmp_path / "p" / clip / "bad.png")
        Image.fromarray(spot_image()).save(tmp_path / "p" / clip / "good.png")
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
        "track d --line 0,0,9,9 --zone 0,0,9,0,9,9",
    ]
    results = {words[0]: cli(*words, "--json").json for words in map(str.split, commands)}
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
    assert list(vars(recipe.running).values()) == [(416, 256), (640, 320), 32, 8, 0.45, 12]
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
