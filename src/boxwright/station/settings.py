"""The tables of `station.toml`, key by key. Their docstrings become `docs/keys.md`."""

import itertools
import os
import re
from collections.abc import Hashable, Sequence
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from boxwright.sources.cameras import tables as cameras
from boxwright.sources.cameras.tables import CameraTable, SettingsInOrder
from boxwright.sources.frame import Features
from boxwright.station import service_tables
from boxwright.station.service_tables import (
    HttpTable,
    JobPlcTable,
    LogixTable,
    ModbusTable,
    MqttTable,
    OpcUaTable,
    S7Table,
)
from boxwright.storage.files import StrPath, in_user_cache, refuse_to_replace, write_file
from boxwright.storage.tables import (
    ONE_OR_MANY,
    Amount,
    Count,
    SettingError,
    Share,
    Table,
    Text,
    between,
    with_cure,
)
from boxwright.storage.toml_file import TomlFile

VERSION = 1
MAX_QUEUE_SIZE = 128

_MODEL_CURE = (
    'Write "best.onnx", "line.py:detect", or by view: { top = "a.onnx", side = "b.onnx" }. '
    "Put a path with backslashes in single quotes"
)


def _as_time_of_day(value: Any) -> time:
    if isinstance(value, time):
        return value
    if isinstance(value, str) and (found := re.fullmatch(r"\s*(\d\d?):([0-5]\d)\s*", value)):
        hour, minute = int(found[1]), int(found[2])
        if hour < 24:
            return time(hour, minute)
    raise SettingError(f"is {value!r}", 'Write a time of day in quotes, such as "06:00"')


def _check_is_filled(text: str) -> str:
    if not text.strip() or not text.isprintable():
        cure = "Write text on one line. Put a path with backslashes in single quotes"
        raise SettingError(f"is {text!r}", cure)
    return text


Filled = Annotated[Text, AfterValidator(_check_is_filled)]


class JobTable(Table):
    """`[[jobs]]`: a recipe and its model, under a number that fits a PLC's register.

    Attributes:
        number: from 1 to 65,535. The PLC chooses the job by this number.
        name: a name for people. Without it, the job is named after its recipe.
        recipe: the recipe's file, or a `.job` file, which needs no `model`.
        model: the model's file, or a function such as `"line.py:detect"`. For views, write a table
            such as `{ top = "a.onnx", side = "b.onnx" }`.
        weights: a Darknet model's weights, if they are not beside its `.cfg`.
        names: a file with the model's class names, one on each line.
        provider: where the model runs: `cpu`, `cuda`, `tensorrt` or `openvino`.
        usual_yield: the share of parts that usually pass, such as 0.97, for the yield's alarms.
            Without it, the first five `yield_window`s set it.
        shadow: the number of another job that judges the same images, and decides nothing.
        features: the camera features that this job sets, by camera, as in `features.top = {
            ExposureTime = 900 }`.
        plc: which failed bits, values and code the PLC is sent.
    """

    number: Annotated[int, between(1, 65535, whole=True)]
    name: Text = ""
    recipe: Filled
    model: Annotated[Filled | dict[str, Filled], with_cure(_MODEL_CURE)] | None = None
    weights: Filled | None = None
    names: Filled | None = None
    provider: Filled = "cpu"
    usual_yield: Annotated[float, between(0.001, 0.999999)] | None = None
    shadow: Annotated[int, between(1, 65535, whole=True)] | None = None
    features: dict[str, SettingsInOrder] = Field(default_factory=dict)
    plc: JobPlcTable = Field(default_factory=JobPlcTable)

    @property
    def model_text(self) -> str | None:
        """Its model, or those of its views, in one line."""
        if not isinstance(self.model, dict):
            return self.model
        return ", ".join(f"{view}={model}" for view, model in self.model.items())

    def features_of(self, camera: str) -> Features:
        """Give the features that the job sets in the camera of this name."""
        return self.features.get(camera, ())

    @property
    def shown_name(self) -> str:
        """Its name, or else that of its recipe."""
        return self.name or Path(self.recipe).stem

    @property
    def title(self) -> str:
        """The job as messages name it."""
        return f"job {self.number} ({self.name})" if self.name else f"job {self.number}"


class ShiftTable(Table):
    """`[[shifts]]`: a shift lasts from its start until the next one's.

    Attributes:
        name: the `shift` tag of its records.
        start: a local time of day, such as `"06:00"`. The shift lasts until the next one starts.
    """

    name: Filled
    start: Annotated[time, BeforeValidator(_as_time_of_day)]


class AlarmsTable(Table):
    """`[alarms]`: when the station calls for a person. A 0 turns an alarm off.

    Attributes:
        errors_in_a_row: this many ERRORs in a row raise an alarm. 0 turns it off.
        fails_in_a_row: this many FAILs in a row raise an alarm. 0 turns it off.
        near_limit: an alarm rises when an image measure's running mean has gone this share of the
            way from its usual value to its limit. 0 turns it off.
        yield_window: the yield is checked after this many parts, and after ten times as many. 0
            turns its alarms off.
    """

    errors_in_a_row: Count = 3
    fails_in_a_row: Count = 10
    near_limit: Share = 0.8
    yield_window: Annotated[int, between(0, 10_000, whole=True)] = 200


class OriginalsTable(Table):
    """`[originals]`: which images are kept as they came, in how much space, and how long.

    Attributes:
        budget_mb: the room for originals. With 0, none are kept.
        pass_share: the share of PASSes whose originals are kept as samples.
        doubtful_share: PASSes with a near miss or an allowed defect are kept too, up to this share
            of all PASSes.
        keep_days: the originals of FAILs and ERRORs stay this long, even past the budget.
    """

    budget_mb: Amount = 10_000
    pass_share: Share = 0.01
    doubtful_share: Share = 0.05
    keep_days: Amount = 30


class ShadowTable(Table):
    """`[shadow]`: how long a shadow may take over a part, and the room for its images.

    Attributes:
        timeout: the seconds after which a shadow that has not judged its part is restarted.
        budget_mb: the room for the shadow's pictures and originals. The oldest are deleted first.
    """

    timeout: Annotated[float, between(0.1, 3600)] = 60.0
    budget_mb: Amount = 1000


class DiskTable(Table):
    """`[disk]`: the free space for an alarm and for a stop, and the room for `failed/`.

    Attributes:
        warn_mb: with less free space there is an alarm, and new originals only replace samples.
        stop_mb: with less free space the station is not ready.
        pictures_mb: the room for the pictures in `failed/`. The oldest are deleted first.
    """

    warn_mb: Amount = 1000
    stop_mb: Amount = 50
    pictures_mb: Amount = 2000


class Settings(Table):
    """The whole file. `folder` is where it lies, and paths in it start there.

    Attributes:
        output: the folder for the records. One station at a time can use it. Like every path here,
            it starts at this file's folder.
        deadline: the seconds from a trigger to its record. A part that takes longer is an ERROR.
        queue_size: how many parts may wait for their verdicts, up to 128.
        trigger_window: for this many seconds after a part has left the view, no other part enters
            it. A frame must come this soon after its trigger. Without it, 0.25 is assumed, and a
            slow camera with a software trigger may take up to 1.
        view_window: the seconds within which wired cameras give all views of a part. Its result
            waits as long again, in case another frame follows.
        resync_pause: the seconds without a frame or trigger after which frames and parts can be in
            step again.
        jobs: the recipes and models that can be chosen. The first is loaded at the first start.
        cameras: the cameras, in the order of a part's views. Without any, programs send the images.
        shifts: the shifts by which parts are counted. Without any, they are counted by the day.
        alarms: when runs of bad parts, drifting images and the yield raise an alarm.
        originals: which images are kept, and for how long.
        disk: the limits on free space.
        shadow: the limits of a job that runs in shadow.
        http: serves the operator's page and the HTTP routes.
        modbus: serves the PLC's handshake over Modbus TCP.
        opcua: serves the PLC's handshake over OPC UA.
        s7: polls the two blocks in a Siemens PLC.
        logix: polls the two blocks in an Allen-Bradley Logix controller.
        mqtt: publishes the records and the station's state.
    """

    output: Annotated[Path, BeforeValidator(lambda text: _as_path(text))]
    deadline: Annotated[float, between(0.001, 3600)] = 10.0
    queue_size: Annotated[int, between(1, MAX_QUEUE_SIZE, whole=True)] = 32
    trigger_window: Annotated[float, between(0.001, 3600)] | None = None
    view_window: Annotated[float, between(0.001, 60)] = 0.1
    resync_pause: Annotated[float, between(0.01, 3600)] = 1.0
    jobs: Annotated[list[JobTable], ONE_OR_MANY]
    cameras: Annotated[list[CameraTable], ONE_OR_MANY] = Field(default_factory=list)
    shifts: Annotated[list[ShiftTable], ONE_OR_MANY] = Field(default_factory=list)
    alarms: AlarmsTable = Field(default_factory=AlarmsTable)
    originals: OriginalsTable = Field(default_factory=OriginalsTable)
    disk: DiskTable = Field(default_factory=DiskTable)
    shadow: ShadowTable = Field(default_factory=ShadowTable)
    http: HttpTable | None = None
    modbus: ModbusTable | None = None
    opcua: OpcUaTable | None = None
    s7: S7Table | None = None
    logix: LogixTable | None = None
    mqtt: MqttTable | None = None

    _file: Path = PrivateAttr(default=Path("station.toml"))

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read and check a station's file. Its `output` becomes an absolute path."""
        stated = TomlFile.read(path).parse(cls, VERSION)
        folder = Path(path).absolute().parent
        settings = stated.model_copy(update={"output": folder / stated.output})
        settings._file = Path(path).absolute()
        return settings

    @property
    def file(self) -> Path:
        """The file itself."""
        return self._file

    @property
    def folder(self) -> Path:
        """The folder of the file."""
        return self._file.parent

    @property
    def state_file(self) -> Path:
        """Where the job and the lot are remembered: beside the file, if that can be written."""
        if os.access(self.folder, os.W_OK):
            return self._file.with_suffix(".state.json")
        return in_user_cache(self._file, "state.json")

    @property
    def jobs_folder(self) -> Path:
        """Where the jobs' versions are kept. No release is lost when the output is archived.

        It is beside the file, or in the output folder if the file's folder cannot be written.
        """
        beside, within = self._file.with_suffix(".jobs"), self.output / "jobs"
        if beside.is_dir() or (os.access(self.folder, os.W_OK) and not within.is_dir()):
            return beside
        return within

    def check_with(self, job: JobTable) -> None:
        """Raise unless the file could list one more job."""
        self.model_copy(update={"jobs": [*self.jobs, job]})._refuse_features_left_behind()

    def job(self, number: object) -> JobTable | None:
        """Find the job with this number."""
        return next((job for job in self.jobs if job.number == number), None)

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if not self.jobs:
            raise SettingError("is empty", "Add [[jobs]] with a number, recipe and model", "jobs")
        _refuse_repeats([job.number for job in self.jobs], "jobs", "number")
        _refuse_repeats([camera.name for camera in self.cameras], "cameras", "name")
        _refuse_repeats([str(shift.start) for shift in self.shifts], "shifts", "start")
        for place, job in enumerate(self.jobs):
            if job.shadow == job.number or (job.shadow and self.job(job.shadow) is None):
                cure = "Give the number of another job in this file"
                raise SettingError(f"is {job.shadow}", cure, "jobs", place, "shadow")
        return self

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        return self._refuse_features_left_behind()

    def _refuse_features_left_behind(self) -> Self:
        """A camera keeps its values through a restart, so what it has is never taken for usual."""
        usual = {camera.name: camera.features for camera in self.cameras}
        for (place, job), other in itertools.product(enumerate(self.jobs), self.jobs):
            for camera, features in job.features.items():
                later = (*usual.get(camera, ()), *other.features_of(camera))
                if name := cameras.left_behind(features, later):
                    cause = f"sets {name}, which would stay so for {other.title}"
                    cure = (
                        f"Give its usual value in the features of camera {camera}, or in each job"
                    )
                    if usual and camera not in usual:
                        cure += f". The file's cameras are: {', '.join(usual)}"
                    raise SettingError(cause, cure, "jobs", place, "features", camera)
            if job.shadow == other.number and job.features != other.features:
                cause = f"is {other.title}, which has other features and would get the same frames"
                raise SettingError(cause, "Give both jobs the same", "jobs", place, "shadow")
        return self

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        hardware = [camera for camera in self.cameras if camera.trigger_in_use == "hardware"]
        if len(hardware) > 1 and self.view_window >= min(self.deadline, self.resync_pause):
            cure = "Make it shorter than both deadline and resync_pause"
            raise SettingError(f"is {self.view_window}", cure, "view_window")
        return self


def _as_path(text: Any) -> Path:
    if not isinstance(text, str):
        raise SettingError(f"is {text!r}", "Write a folder's name in quotes")
    return Path(_check_is_filled(text))


def _refuse_repeats(values: Sequence[Hashable], table: str, key: str) -> None:
    seen = set()
    for place, value in enumerate(values):
        if value in seen:
            raise SettingError(f"is {value!r} twice", "Give each its own", table, place, key)
        seen.add(value)


# The commented file that a new station starts from.
_START = f"""\
# A Boxwright station. Paths start at this file's folder. Try it with: boxwright station --check
version = {VERSION}
output = "line1"      # Records, pictures and originals go here.
# deadline = 10.0     # A part that is not judged so many seconds after its trigger is an ERROR.
# queue_size = 32     # So many parts may wait.
# trigger_window = 0.25  # Under the gap between two parts, and over a camera's delay.
# view_window = 0.1   # Hardware-triggered cameras give a part's views within so many seconds.
# resync_pause = 1.0  # Once they are out of step, the line must pause for so many seconds.

[[jobs]]              # The first is loaded at a first start; after that, the last one in use.
number = 1
name = "boards"
recipe = "recipe.toml"
model = "model.onnx"  # Or a function of your own, as in "line.py:detect".
# usual_yield = 0.97  # For the yield's alarms. Without it, it is learnt from the first parts.
# shadow = 2          # That job judges the same images too. It is recorded, and decides nothing.
# plc.values = ["pitch", "gap"]  # The checks whose values the PLC is sent.
# features.top = {{ ExposureTime = 900 }}  # For this job, in a genicam or basler camera.
"""

_END = """\
# [[shifts]]          # Each lasts until the next one starts. Without any, counts are by the day.
# name = "early"
# start = "06:00"

# [alarms]            # A 0 turns an alarm off.
# errors_in_a_row = 3
# fails_in_a_row = 10
# near_limit = 0.8    # An image measure has gone this share of the way to its limit.
# yield_window = 200  # The yield is held against its control limits after so many parts.

# [originals]         # The images of every FAIL and ERROR are kept, and of a share of the PASSes.
# budget_mb = 10000   # The oldest make room. Records are never deleted.
# pass_share = 0.01
# doubtful_share = 0.05  # Doubtful PASSes are kept too, up to this share of the PASSes.

# [disk]
# warn_mb = 1000      # With less free space there is an alarm, and originals take no more room.
# stop_mb = 50        # With less, the station is not ready.
# pictures_mb = 2000  # The room for the pictures of failing parts. The oldest make room.
"""


def write_starter(path: StrPath, *, force: bool = False) -> None:
    """Write a station's file that has every table, most of them as comments."""
    refuse_to_replace(Path(path), force)
    write_file(path, "\n".join([_START, cameras.EXAMPLE, service_tables.EXAMPLE, _END]))
