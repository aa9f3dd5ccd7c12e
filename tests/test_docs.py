"""Runs the Python and the `boxwright` commands in the docs, beside a synthetic project."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from boxwright.synthetic.project import write_project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    write_project(folder := tmp_path_factory.mktemp("docs") / "project")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, project, cli, tmp_path):
    text, scope = page.read_text(), {}
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    shutil.copytree(project, tmp_path / "project")
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), scope)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("boxwright "):
                ran = cli(*shlex.split(line, comments=True)[1:])
                assert ran.code == int("# exits 1" in line), (line, ran.err)
