"""One small line that is set up as a user would: the demo's network, and a recipe from `tune`."""

import shutil
import tomllib
from typing import NamedTuple

import pytest

import boxwright as bw
from boxwright.arrays import Array
from boxwright.synthetic import project
from boxwright.synthetic.network import NETWORK_FILE


class Plates(NamedTuple):
    """Two images that the recipe was tuned on, and its model."""

    good: Array
    bad: Array
    model: bw.Model


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """A folder with 30 labelled plates in `clips`, and in `line` the recipe and the model."""
    folder = tmp_path_factory.mktemp("promises")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(project, "_PARTS_PER_CLIP", 5)
        project.write_project(folder / "clips")
    (folder / "line").mkdir()
    model = bw.load_model(shutil.copy(NETWORK_FILE, folder / "line"), confidence=0.05)
    dataset = bw.load_dataset(folder / "clips")
    found = [model(sample.read_image()) for sample in dataset]
    bw.tune(dataset, found, max_escape=0.5).save_recipe(folder / "line/plates.toml")
    assert "unguarded" not in tomllib.loads((folder / "line/plates.toml").read_text())
    return folder


@pytest.fixture(scope="session")
def plates(tuned):
    dataset = bw.load_dataset(tuned / "clips")
    good = next(sample for sample in dataset if sample.is_good)
    bad = max(dataset, key=lambda sample: len(sample.detections))
    model = bw.load_model(tuned / "line/plates.onnx", confidence=0.05)
    return Plates(good.read_image(), bad.read_image(), model)


@pytest.fixture
def recipe(tuned, tmp_path, monkeypatch):
    """The path of the recipe, in a working folder that has a copy of `line`."""
    shutil.copytree(tuned / "line", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "plates.toml"
