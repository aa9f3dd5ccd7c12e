"""Advice names the user's own paths, and works as it stands."""

import json
import re
import shlex

import pytest
from lines import png
from models import write_spot_finder

from boxwright.synthetic.project import write_project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice") / "my plates"
    write_project(folder)
    return folder


def test_the_command_that_a_report_advises_can_be_pasted(cli, project):
    names = project / "classes.names"
    ran = cli("report", project, "--cfg", project / "network.cfg", "--names", names, "--json")
    actions = " ".join(finding["action"] + "\n" for finding in json.loads(ran.out)["findings"])
    _, *words = shlex.split(re.search(r"boxwright anchors .*", actions)[0])
    assert words[1:4] == [str(project), "--names", str(names)]
    assert cli(*words).code == 0
    assert cli("grid", project, "--cfg", words[-1]).code == 0


def test_a_recommended_size_is_said_to_be_geometry_alone(cli, project):
    assert "geometry alone" in " ".join(cli("grid", project, "--size", "416x256").out.split())


def test_the_page_of_grid_opens_with_its_grid_on(cli, project, tmp_path):
    cli("grid", project, "--size", "416x256", "-o", "out")
    assert 'id="show-grid" checked' in (tmp_path / "out/index.html").read_text()


def test_the_advice_to_teach_a_recipe_names_the_model_that_was_given(cli, tmp_path):
    (tmp_path / "part.png").write_bytes(png())
    (tmp_path / "my recipe.toml").write_text("version = 1\nthreshold = 0.5\n")
    model = write_spot_finder(tmp_path).name
    ran = cli("inspect", "part.png", "--recipe", "my recipe.toml", "--model", model, "-o", "o")
    assert f"--recipe 'my recipe.toml' --model {model}" in " ".join(ran.err.split())


@pytest.mark.parametrize("wrong", ["check", "report"])
def test_a_command_for_clips_that_is_given_records_names_the_right_ones(
    cli, command, wrong, tmp_path
):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/part.png").write_bytes(png((1, 1)))
    cli(*command)
    ran = cli(wrong, "o")
    assert ran.code == 2
    assert "`boxwright summary o` charts them" in " ".join(ran.err.split())


def test_check_on_a_stations_file_names_the_command_that_tries_it(cli):
    assert "station station.toml --check" in " ".join(cli("check", "station.toml").err.split())


@pytest.mark.parametrize(
    "name",
    ["Bounding Box Visualizer", "Grid/Stride Visualizer", "Anchor Calculator", "Mini-Box Combiner"],
)
def test_the_help_names_each_dataset_utility(cli, name):
    assert name in " ".join(cli("--help").out.split())
