"""Describes what Boxwright offers to programs, one line for each name, flag or JSON key."""

import ast
import inspect
import json
import re
from pathlib import Path

import typer
from models import spot_image, write_spot_project
from projects import TINY_CFG, write

import boxwright as bw
from boxwright.cli.app import build_app

# These are made by functions, so their constructors are not offered to users.
NOT_CONSTRUCTED_BY_USERS = ("Dataset", "Position", "Recipe")
MILLIMETRE_RECIPE = "version = 1\nthreshold = 0.5\nmm_per_pixel = 0.1\n"
COMMANDS = [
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
    "inspect p --recipe millimetres.toml --model spots.cfg -o o",
    "track v.mp4 --model spots.cfg --belt 16,0 --line 32,0,32,64 --zone 0,0,9,0,9,9",
    "model spots.cfg",
    "compare p d d",
    "qualify p --recipe r.toml --model spots.cfg --sample 2 --only dimmer -o q",
    "summary o -o u",
    "replay o --model spots.cfg --images p",
    "review o --rate",
    "verify o",
    "station station.toml --check",
]
STATION = """\
version = 1
output = "line"
jobs = [{ number = 1, recipe = "r.toml", model = "spots.cfg" }]
cameras = [{ name = "top", kind = "replay", path = "p/a" }]
"""


def write_project(folder):
    """A labelled project with one problem, a model that finds its spots, and a network's cfg."""
    write(folder, {"n.cfg": TINY_CFG, "p/a/lost.txt": "", "millimetres.toml": MILLIMETRE_RECIPE})
    return write_spot_project(folder, "ab")


def described(name, value):
    """The name, followed by its arguments and their defaults if it can be called."""
    is_class = inspect.isclass(value) and inspect.isfunction(value.__init__)
    if name in NOT_CONSTRUCTED_BY_USERS or not (is_class or inspect.isroutine(value)):
        return name
    parameters = []
    for parameter in inspect.signature(value).parameters.values():
        default = parameter.default
        if inspect.isfunction(default):
            default = "<function>"  # Its name is private.
        elif default is not parameter.empty and repr(default).startswith("<"):
            default = repr(default)  # Quoted, so that the line can be parsed as Python.
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return f"{name}{inspect.Signature(parameters)}"


def python_api():
    """Each name of `boxwright.__all__`, and the public members of its classes."""
    lines = []
    for name in bw.__all__:
        value = getattr(bw, name)
        lines.append(described(name, value))
        if inspect.isclass(value):
            own = [base for base in value.__mro__ if base.__module__.startswith("boxwright.")]
            members = [member for base in own for member in vars(base) if member[0] != "_"]
            lines += [described(f"{name}.{member}", getattr(value, member)) for member in members]
    return [line for line in lines if line != "Dataset.segmentations"]


def result_members(folder):
    """The members of returned objects that the reference's table names."""
    project = write_project(folder)
    dataset = bw.load_dataset(project, strict=False)
    model = bw.load_model(folder / "spots.cfg")
    found = [model(sample.read_image()) for sample in dataset]
    grid = bw.analyze_grid(dataset, (64, 64))
    tuning = bw.tune(dataset, found, max_escape=0.1)
    tuning.save_recipe(folder / "r.toml")
    jobs = 'jobs = [{ number = 1, recipe = "r.toml" }]'
    (folder / "station.toml").write_text(f'version = 1\noutput = "line"\n{jobs}')
    records, image = folder / "records", Path(dataset[0].path)
    with bw.Inspector(folder / "r.toml", model, records) as inspector:
        inspector.inspect(image)
    write(folder, {"taught.toml": MILLIMETRE_RECIPE})
    write(folder / "taught", {f"{number}.png": image.read_bytes() for number in range(12)})
    results = {
        "summarize_records": bw.summarize_records(records),
        "replay_records": bw.replay_records(records, model=model, images=image.parent),
        "false_reject_rate": bw.false_reject_rate(records),
        "export_reviewed": bw.export_reviewed(
            records, folder / "n", images=image.parent, unreviewed=True
        ),
        "verify_records": bw.verify_records(records),
        "station.status": bw.Station(folder / "station.toml").status(),
        "load_dataset": dataset,
        "dataset[0]": dataset[0],
        "dataset.images": dataset.images,
        "check_dataset": bw.check_dataset(project)[0],
        "split_dataset": bw.split_dataset(dataset),
        "export_dataset": bw.export_dataset(dataset, folder / "e", "coco"),
        "box_statistics": bw.box_statistics(dataset),
        "analyze_grid": grid,
        "grid.recommendation": grid.recommendation,
        "calculate_anchors": bw.calculate_anchors(dataset, (64, 64)),
        "load_model": model,
        "read_frames": next(bw.read_frames(project)),
        "evaluate": bw.evaluate(dataset, found),
        "tune": tuning,
        "qualify": bw.qualify(dataset, folder / "r.toml", model, sample=2, only=["dimmer"]),
        "teach": bw.teach(folder / "taught", folder / "taught.toml"),
        "compare": bw.compare(dataset, found, found),
        "recipe.judge": bw.Recipe.load(folder / "r.toml").judge(found[0]),
    }
    reference = (Path(__file__).parents[1] / "docs/reference.md").read_text()
    table = reference.split("| From | Members |")[1].split("\n\n")[0]
    lines = []
    for row in table.splitlines()[2:]:
        source, *members = re.findall("`(.+?)`", row)
        for member in members:
            lines.append(described(f"{source}: {member}", getattr(results[source], member)))
    return lines


def flags():
    """Each command's flags with their defaults, and its arguments by position."""
    lines = []
    for name, command in typer.main.get_command(build_app()).commands.items():
        position = 0
        for parameter in command.params:
            default = getattr(parameter.default, "value", parameter.default)
            state = "is required" if parameter.required else f"= {json.dumps(default, default=str)}"
            if parameter.param_type_name == "argument":
                position += 1
                lines.append(f"{name} argument-{position} {state}")
                continue
            for flag in (*parameter.opts, *parameter.secondary_opts):
                lines.append(f"{name} {flag} {state}")
    return lines


def json_keys(cli, folder):
    """The keys of each command's `--json`, and of the JSON files that the commands write."""
    write_project(folder)
    with bw.VideoWriter(folder / "v.mp4") as video:
        for column in range(4):
            video.write(spot_image((column, 1)))
    (folder / "station.toml").write_text(STATION)
    results = {}
    for command in COMMANDS:
        words = command.split()
        results[words[0]] = cli(*words, "--json").json
    for name in ("detections", "verdicts", "tracks", "crossings"):
        (file,) = folder.rglob(f"{name}.jsonl")
        results[file.name] = [json.loads(line) for line in file.read_text().splitlines()]
    results["run.json"] = json.loads((folder / "d/run.json").read_text())
    with bw.Station(folder / "station.toml") as station:
        results["station's record"] = station.trigger().result().as_json()
        results["station's status"] = station.status().as_json()
    return [key for name, result in results.items() for key in _keys_in(result, name)]


def _keys_in(value, path):
    """Keys that are class names are the user's, not ours."""
    if isinstance(value, dict):
        for key in value.keys() - {"spot"}:
            yield f"{path}.{key}"
            yield from _keys_in(value[key], f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _keys_in(item, f"{path}[]")


def broken_calls(released, today):
    """The released names that are gone, or that some released call no longer fits."""
    signatures = dict(map(_name_and_arguments, today))
    broken = []
    for line in released:
        name, arguments = _name_and_arguments(line)
        if name not in signatures or not _accepts_same_calls(arguments, signatures[name]):
            broken.append(line)
    return broken


def broken_flags(released, today):
    """The released flags that are gone or have another default, and new ones that are required."""
    states = {tuple(line.split()[:2]): line for line in today}
    broken = []
    for line in released:
        now = states.get(tuple(line.split()[:2]))
        became_optional = now is not None and line.endswith("is required")
        if now != line and not became_optional:
            broken.append(line)
    commands = {line.split()[0] for line in released}
    for line in sorted(set(today) - set(released)):
        if line.endswith("is required") and line.split()[0] in commands:
            broken.append(line)
    return broken


def _name_and_arguments(line):
    """The arguments are None for a name that is not called."""
    name, bracket, rest = line.partition("(")
    if not bracket:
        return name, None
    return name, ast.parse(f"def call({rest}: pass").body[0].args


def _accepts_same_calls(old, new):
    if old is None or new is None:
        return old is new
    old_order = [argument.arg for argument in old.args]
    new_order = [argument.arg for argument in new.args]
    if new_order[: len(old_order)] != old_order:
        return False
    if (old.vararg and not new.vararg) or (old.kwarg and not new.kwarg):
        return False
    old_defaults, new_defaults = _defaults(old), _defaults(new)
    for name, default in old_defaults.items():
        if name not in new_defaults or default not in (None, new_defaults[name]):
            return False
    added = new_defaults.keys() - old_defaults.keys()
    return all(new_defaults[name] is not None for name in added)


def _defaults(arguments):
    """Each argument's default as text, or None if it is required."""
    required = [None] * (len(arguments.args) - len(arguments.defaults))
    names = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
    values = [*required, *arguments.defaults, *arguments.kw_defaults]
    return {name: value and ast.unparse(value) for name, value in zip(names, values, strict=True)}
