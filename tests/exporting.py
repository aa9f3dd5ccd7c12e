"""Real ONNX exports, with their frameworks' own results.

The scripts in `frameworks/makers/` export. Each has a process of its own, so it can use an older
release from the environment's `versions/` folder, which `make test-frameworks` fills. Exports are
kept in the environment's `exports/` folder until their script changes.
"""

import hashlib
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import boxwright as bw

MAKERS = Path(__file__).parent / "frameworks" / "makers"
OFFLINE = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLOv5_AUTOINSTALL": "false",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def exported(package, *arguments, release=None):
    """The model file, and what the framework found in a picture."""
    older = Path(sys.prefix, "versions", release) if release else ""
    if not importlib.util.find_spec(package) or (older and not older.is_dir()):
        pytest.skip(f"{release or package} is not installed: run `make test-frameworks`")
    script = MAKERS / f"with_{package}.py"
    version = release or importlib.metadata.version(package)
    recipe = repr([script.read_text(), (MAKERS / "samples.py").read_text(), arguments, version])
    folder = Path(sys.prefix, "exports", hashlib.sha256(recipe.encode()).hexdigest()[:16])
    if not (folder / "finished").exists():
        folder.mkdir(parents=True, exist_ok=True)
        folders = [str(older), str(Path(bw.__file__).parents[1])]
        environment = os.environ | OFFLINE | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
        if package == "anomalib":  # It downloads a trained backbone from Hugging Face.
            del environment["HF_HUB_OFFLINE"]
        subprocess.run(
            [sys.executable, script, *arguments], cwd=folder, env=environment, check=True
        )
        (folder / "finished").touch()
    with np.load(folder / "expected.npz") as expected:
        return folder / "model.onnx", dict(expected)


def from_ultralytics(name, options, release=None):
    return exported("ultralytics", name, "2", json.dumps(options | {"opset": 17}), release=release)
