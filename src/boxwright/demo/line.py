"""The simulated line of `boxwright station --demo`. Only the camera and the belt are simulated."""

import itertools
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from boxwright.analysis.teaching.teach import teach
from boxwright.demo.assembly import write_taught_recipe
from boxwright.extras import require
from boxwright.inspection.packing import pack_job
from boxwright.inspection.result import PartResult
from boxwright.progress import Progress, silent
from boxwright.serving import Station
from boxwright.station.errors import BusyError, NotReadyError
from boxwright.storage.files import write_file
from boxwright.synthetic.camera import BeltCamera, shoot
from boxwright.synthetic.network import NETWORK_FILE
from boxwright.threads import map_ahead
from boxwright.workers import Worker

NOTICE = (
    "This line is simulated: its parts are synthetic, and small real networks judge them. "
    "Dim the lamp on the page to see an ERROR, and change to job 2 to see an assembly checked. "
    "The job editor takes the token that is named below, and plates-strict.job, in the folder "
    "above that token, can be uploaded there. Its records are deleted when it stops."
)
HTTP_PORT = 8700
MODBUS_PORT = 5020
LINE_SEED = 2000
# A real station keeps every failing part's picture. A demo that is left running must not.
KEPT_PICTURES = 200

_TEACHING_SEED = 3000
_TEACHING_PLATES = 50
_TEACHING_BRACKETS = 30
_BRACKET_JOB = 2
# Both lie well under the scores that the network gives to bad plates in ordinary light.
_THRESHOLDS = {"plates.toml": 0.3, "plates-strict.toml": 0.1}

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
name = "Synthetic brackets"
recipe = "brackets.toml"
model = "brackets.onnx"

[[jobs]]
number = 3
name = "Synthetic plates, strict"
recipe = "plates-strict.job"

[originals]
budget_mb = 100
pass_share = 0.2  # So that a draft soon has PASSes to be tried on.
"""


@contextmanager
def demo_station(
    *,
    http_port: int | None = HTTP_PORT,
    modbus_port: int | None = MODBUS_PORT,
    seconds_per_part: float | None = 1.5,
    progress: Progress = silent,
) -> Iterator[Station]:
    """Yield a station that has yet to be started. Afterwards it is closed, and its files are gone.

    Args:
        http_port: where the operator's page is served: 0 for any free port, None for no page.
        modbus_port: the same for a PLC. It is left out if the `plc` extra is not installed.
        seconds_per_part: the belt's pace. With None, parts come only when they are triggered.
        progress: wraps the parts from which the image limits are learnt.
    """
    if http_port is not None:
        require("fastapi", "station")
    if find_spec("pymodbus") is None:
        modbus_port = None
    with tempfile.TemporaryDirectory(prefix="boxwright-demo-") as folder:
        settings = _write_files(Path(folder), http_port, modbus_port, progress)
        camera = BeltCamera(LINE_SEED)
        with closing(Station(settings, cameras=[camera])) as station:
            camera.carries_brackets = lambda: station.job_number == _BRACKET_JOB
            station.add_control("lamp", "Lamp", lambda: camera.lamp, camera.set_lamp)
            if seconds_per_part is not None:
                station.add_service(Belt(station, seconds_per_part))
            yield station


class Belt:
    """Triggers the station at a steady pace, as a light barrier would."""

    def __init__(self, station: Station, seconds_per_part: float) -> None:
        self._station = station
        self._seconds_per_part = seconds_per_part
        self._pictures: deque[str] = deque()
        self._is_stopping = threading.Event()
        self._worker: Worker | None = None
        station.subscribe(on_result=self._note_pictures)

    def start(self) -> None:
        """Set the belt going."""
        self._worker = self._station.supervisor.start("the belt", self._run, stops_line=False)

    def stop(self) -> None:
        """Stop the belt, and wait until it stands."""
        self._is_stopping.set()
        if self._worker is not None:
            self._worker.join()

    def _run(self) -> None:
        for number in itertools.count(1):
            if not self._deliver(number):
                return
            self._remove_old_pictures()

    def _deliver(self, number: int) -> bool:
        """A part waits until the station takes it. Return False if the belt is stopped first."""
        while not self._is_stopping.wait(self._seconds_per_part):
            with suppress(NotReadyError, BusyError):
                kind = "bracket" if self._station.job_number == _BRACKET_JOB else "plate"
                self._station.trigger(f"{kind}-{number:06}")
                return True
        return False

    def _note_pictures(self, result: PartResult) -> None:
        self._pictures.extend(image.picture for image in result.images if image.picture)

    def _remove_old_pictures(self) -> None:
        while len(self._pictures) > KEPT_PICTURES:
            with suppress(OSError):
                (self._station.settings.output / self._pictures.popleft()).unlink()


def _write_files(
    folder: Path, http_port: int | None, modbus_port: int | None, progress: Progress
) -> Path:
    """Write the networks, the jobs and the settings. Return the path of the settings."""
    write_file(folder / "plates.onnx", NETWORK_FILE.read_bytes())
    with tempfile.TemporaryDirectory(dir=folder) as samples:
        _write_samples(Path(samples), progress)
        for name, threshold in _THRESHOLDS.items():
            write_file(folder / name, f"version = 1\nthreshold = {threshold}\n")
            teach(samples, folder / name, folder / "plates.onnx")
    pack_job(folder / "plates-strict.toml", folder / "plates.onnx", folder / "plates-strict.job")
    with tempfile.TemporaryDirectory(dir=folder) as samples:
        recipe = folder / "brackets.toml"
        write_taught_recipe(recipe, Path(samples), _TEACHING_BRACKETS, progress, with_model=True)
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
