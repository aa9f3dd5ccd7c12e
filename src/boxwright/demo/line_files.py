"""The files of the simulated line: the network, two recipes with image limits, and the settings."""

import hashlib
import tempfile
from pathlib import Path

from PIL import Image

from boxwright.analysis.teaching.teach import teach
from boxwright.progress import Progress
from boxwright.storage.files import write_file
from boxwright.synthetic.camera import shoot
from boxwright.synthetic.network import NETWORK_FILE
from boxwright.threads import map_ahead

_TEACHING_SEED = 3000
_TEACHING_PLATES = 50
# Both lie well under the scores that the network gives to bad plates in ordinary light.
_THRESHOLDS = {"plates.toml": 0.3, "plates-strict.toml": 0.1}

_RECIPE = """\
version = 1
threshold = {threshold}

[model]
sha256 = "{sha256}"
"""

_SETTINGS = """\
version = 1
output = "simulated-line"
trigger_window = 10  # A simulated plate waits for its camera, however busy the computer is.

[[jobs]]
number = 1
name = "Synthetic plates"
recipe = "plates.toml"
model = "plates.onnx"

[[jobs]]
number = 2
name = "Synthetic plates, strict"
recipe = "plates-strict.toml"
model = "plates.onnx"

[originals]
budget_mb = 30
"""


def write_line_files(
    folder: Path, http_port: int | None, modbus_port: int | None, progress: Progress
) -> Path:
    """Write them all, and return the settings' path. A port of None leaves its server out."""
    network = NETWORK_FILE.read_bytes()
    write_file(folder / "plates.onnx", network)
    sha256 = hashlib.sha256(network).hexdigest()
    with tempfile.TemporaryDirectory(dir=folder) as samples:
        _write_samples(Path(samples), progress)
        for name, threshold in _THRESHOLDS.items():
            write_file(folder / name, _RECIPE.format(threshold=threshold, sha256=sha256))
            teach(samples, folder / name)
    settings = _SETTINGS
    for table, port in (("http", http_port), ("modbus", modbus_port)):
        if port is not None:
            settings += f"\n[{table}]\nport = {port}\n"
    write_file(folder / "station.toml", settings)
    return folder / "station.toml"


def _write_samples(folder: Path, progress: Progress) -> None:
    """Save plates under a sound lamp. JPEG would smooth the noise that the limits are to learn."""

    def write_sample(number: int) -> None:
        Image.fromarray(shoot(_TEACHING_SEED, number).image).save(folder / f"plate_{number}.bmp")

    written = map_ahead(write_sample, range(_TEACHING_PLATES))
    for _ in progress(written, "Learning image limits", _TEACHING_PLATES):
        pass
