"""Runs the Python and the `boxwright` commands of a manual's page, beside synthetic inputs."""

import itertools
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from isolated import only_loopback
from map_models import write_anomaly_model, write_class_model
from models import SPOT, spot_image, write_fixed_model, write_spot_finder
from PIL import Image
from projects import write

import boxwright as bw
from benchmarks.measured_scenes import TiltedCamera, chessboard, slotted_plate
from boxwright.synthetic.network import BRACKET_NETWORK_FILE, NETWORK_FILE, write_predictions
from boxwright.synthetic.project import write_brackets, write_later_clips, write_project

BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def write_inputs(folder):
    write_project(folder / "project")
    write_later_clips(folder / "later")
    write_predictions(bw.load_dataset(folder / "project"), folder / "detections.jsonl")
    write_spot_finder(folder)
    shutil.copy(NETWORK_FILE, folder / "plates.onnx")
    names = str(dict(enumerate(bw.load_dataset(folder / "project").class_names)))
    scratch = {"output0": [[32], [32], [20], [8], [0.9], [0], [0]]}
    write_fixed_model(folder / "best.onnx", scratch, {"task": "detect", "names": names})
    write_anomaly_model(folder / "padim.onnx")
    write_class_model(folder / "unet.onnx", [0, 8, 4], [0, -6, -6])
    write_class_model(folder / "ok-ng.onnx", [8, 0], [-6, 0], stride=64)
    (folder / "incoming").mkdir()
    Image.fromarray(spot_image()).save(folder / "incoming/good.png")
    Image.fromarray(spot_image((1, 2))).save(folder / "incoming/bad.png")
    (folder / "ordinary").mkdir()
    for cell in range(32):
        image = spot_image(divmod(cell, 4)) if cell < 16 else spot_image()
        Image.fromarray(image).save(folder / f"ordinary/{cell}.png")
    write_housings(folder)
    write_brackets(folder / "assembled", 1, 16, ("no screw", "no nut", "loose screw"))
    shutil.copy(BRACKET_NETWORK_FILE, folder)
    with bw.VideoWriter(folder / "belt.mp4") as video:
        for column in range(4):
            video.write(spot_image((column, 1)))
    camera = TiltedCamera()
    Image.fromarray(camera.shoot(chessboard())).save(folder / "board.png")
    Image.fromarray(camera.shoot(slotted_plate(gap_mm=8))).save(folder / "slot.png")
    return folder


def write_housings(folder):
    """Labelled parts with two views, and `dents.cfg`, a second model for the side."""
    (folder / "dents.cfg").write_text((folder / "spots.cfg").read_text() + "# For the side.\n")
    shutil.copy(folder / "spots.weights", folder / "dents.weights")
    write(folder, {"dents.names": "dent", "housings/classes.names": "spot\ndent"})
    for part, (number, view) in itertools.product(range(12), enumerate(("top", "side"))):
        is_bad = part % 4 == number
        write(folder, {f"housings/{part}_{view}.txt": f"{number}{SPOT[1:]}" * is_bad})
        Image.fromarray(spot_image(*[(1, 1)] * is_bad)).save(folder / f"housings/{part}_{view}.png")


@contextmanager
def running_station(words):
    """Run a command that a reader would leave running in a terminal of its own."""
    command = [sys.executable, "-m", "boxwright", *words]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output) as station:
        try:
            assert any(line.startswith("Ready") for line in station.stdout)
            yield
        finally:
            station.terminate()
            station.communicate(timeout=60)
    assert station.returncode == 0


def run_shell_lines(code, cli, until_the_end):
    for line in code.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True) or [None]
        if program == "cp":
            subprocess.run([program, *words], check=True)
        elif program == "boxwright" and "# runs until Ctrl-C" in line:
            until_the_end.enter_context(running_station(words))
        elif program == "boxwright":
            ran = cli(*words)
            assert ran.code == int("# exits 1" in line), (line, ran.err)


def run_page(text, name, inputs, cli):
    """Run a page's blocks in order, in the working folder."""
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    scope = {}
    with ExitStack() as until_the_end:
        if "# runs until Ctrl-C" in text:  # In a network of its own, the page's ports are free.
            until_the_end.enter_context(only_loopback())
        for language, code in BLOCK.findall(text):
            if named := re.match(r"# (\w+\.py)\n", code):
                Path(named[1]).write_text(code)
            elif language == "python":
                exec(compile(code, name, "exec"), scope)
            elif language == "sh":
                run_shell_lines(code, cli, until_the_end)
            elif named := re.match(r"# (\S+\.toml)\n", code):
                Path(named[1]).write_text(code)
            elif named := re.match(r"# Add to (\S+\.toml)\n", code):
                Path(named[1]).write_text(f"{Path(named[1]).read_text()}\n{code}")
