"""Running programs, and doing each step of a set-up only once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / "build" / "platforms"
# The wheels are for the version of Python that runs this script, such as "3.11".
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# CMake, uv and the like lie beside that Python.
TOOLS = Path(sys.executable).parent

Word = str | Path


def run(*command: Word, env: Mapping[str, Word] | None = None, cwd: Path = REPOSITORY) -> None:
    """Run a program with these variables added, and raise if it fails."""
    variables = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    subprocess.run(command, env=variables, cwd=cwd, check=True)


def announce(step: str) -> None:
    """Say what is about to be done."""
    print(f"== {step}", flush=True)


def install_debian_packages(*packages: str) -> None:
    """Install those that are missing. Nothing else is put outside `BUILD` and dist/."""
    if subprocess.run(["dpkg", "-s", *packages], capture_output=True).returncode == 0:
        return
    announce(f"Installing {', '.join(packages)}")
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    run(*as_root, "apt-get", "update", "-qq")
    run(*as_root, "apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages)


def make_once(folder: Path, inputs: str, fill: Callable[[Path], None]) -> Path:
    """Fill a folder afresh, unless it was filled to the end from the same inputs before."""

    def fill_afresh() -> None:
        announce(f"Making {folder.relative_to(REPOSITORY)}")
        shutil.rmtree(folder, ignore_errors=True)
        fill(folder)

    do_once(folder / ".made-from", inputs, fill_afresh)
    return folder


def do_once(stamp: Path, inputs: str, step: Callable[[], None]) -> None:
    """Take a step, unless the stamp says that it was finished with the same inputs."""
    if stamp.exists() and stamp.read_text() == inputs:
        return
    stamp.unlink(missing_ok=True)
    stamp.parent.parent.mkdir(parents=True, exist_ok=True)
    step()
    stamp.write_text(inputs)


def without_network(command: Sequence[Word]) -> list[Word]:
    """Return a command that runs this one in a network namespace that has only loopback."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    script = 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"'
    return ["unshare", "--net", *as_root, "sh", "-c", script, "sh", *command]
