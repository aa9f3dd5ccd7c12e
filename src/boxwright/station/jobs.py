"""`Job`, a recipe and its model that fit the cameras; `JobChanger`, which holds the one in use."""

import contextlib
import posixpath
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from boxwright.errors import InputError, did_you_mean
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.detectors import Detectors
from boxwright.inspection.engine import Engine
from boxwright.inspection.guards import misfit_of_views
from boxwright.models.detector import ModelFile
from boxwright.models.function_file import named_models
from boxwright.models.providers import Provider
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.job_file import refuse_to_edit_job
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import Region
from boxwright.records.recipe_archive import archive_recipe
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame, names_view
from boxwright.station.alarms import Alarms
from boxwright.station.changes import STATION, Changes
from boxwright.station.errors import BusyError
from boxwright.station.plc_details import DetailOrder
from boxwright.station.settings import JobTable, Settings
from boxwright.storage.files import new_file
from boxwright.storage.toml_file import TomlFile
from boxwright.workers import Supervisor, Worker, current_worker

# A model may be compiled for a graphics card as it loads.
_LOAD_SECONDS = 600

BAYER_CURE = (
    "Set the camera's PixelFormat to that Bayer pattern, or change the recipe's model.bayer"
)


@dataclass(frozen=True)
class Job:
    """A loaded recipe and model. It never changes, so a part is judged by its own job alone."""

    table: JobTable
    engine: Engine

    @classmethod
    def load(
        cls,
        table: JobTable,
        folder: Path,
        detector: Detectors | None = None,
        rules: Rules | None = None,
        threads: int = 0,
    ) -> Self:
        """Read the job's files. `detector` and `rules` stand in for those that the table names."""
        rules = rules or Rules.read(folder / table.recipe)
        model = _models_of(table, folder, threads, rules) if detector is None else detector
        engine = Engine.open(rules, model)
        engine.prepare_to_share_cores()
        return cls(table, engine)

    @property
    def rules(self) -> Rules:
        """The recipe."""
        return self.engine.rules

    @property
    def identity(self) -> str:
        """This is equal for two jobs that judge alike."""
        return f"{self.table.number}:{self.rules.sha256}:{self.engine.model.sha256}"

    @cached_property
    def detail_order(self) -> DetailOrder:
        """What the bits and values that a PLC is sent stand for."""
        return DetailOrder.of(self.table.plc, self.rules, self.engine.class_names)

    def named_for_view(self, camera: str, frame: Frame) -> Frame:
        """Put a camera's name before that of its file, if only that tells the recipe's view."""
        view = self.rules.table.views.get(camera)
        if (
            view is None
            or not view.goes_by_name
            or names_view(view.chosen_by(camera), 0, frame.name)
        ):
            return frame
        folder, file = posixpath.split(frame.name)
        return replace(frame, name=posixpath.join(folder, f"{camera}_{file}"))

    def fault_of_frame(self, camera: str, frame: Frame) -> Fault | None:
        """Return a fault if a camera's frame failed, or was taken for another job."""
        if frame.image is None:
            return Fault(Cause.CAMERA_FAILED, frame.error or f"{frame.name} gave no image")
        if frame.features != self.table.features_of(camera):
            return Fault(Cause.NOT_READY, f"camera {camera} had the features of another job")
        return None

    def check_fits(self, cameras: Sequence[Camera]) -> None:
        """Raise unless the recipe is one for these cameras."""
        parts, recipe = self.rules.parts, self.table.recipe
        runs_free = any(camera.trigger == "free" for camera in cameras)
        if parts.track_class and not runs_free:
            raise InputError(f'{recipe} tracks parts, so it needs a camera with trigger = "free"')
        if runs_free and not parts.track_class:
            raise InputError(
                f"the camera runs free, and {recipe} does not say how to tell the parts apart. "
                "Set track_class in its [parts], or give the camera a trigger"
            )
        if cameras and parts.images not in (None, len(cameras)):
            raise InputError(
                f"{recipe} expects {parts.images} image(s) of a part, and there are "
                f"{len(cameras)} camera(s). Change its parts.images, or the cameras"
            )
        if misfit := self.depth_misfit(cameras):
            raise InputError(f"{misfit}. Change the pixel format, or the recipe's model.bits")
        if misfit := self.colour_misfit(cameras):
            raise InputError(f"{misfit}. {BAYER_CURE}")
        self._check_views_exist(cameras)
        _ = self.detail_order  # It raises if the job's table names a check that is not there.

    def _check_views_exist(self, cameras: Sequence[Camera]) -> None:
        """The names of files, and of images that are handed in, are known only part by part."""
        names = [camera.name for camera in cameras]
        plays_files = any(camera.plays_files for camera in cameras)
        are_known = all(view.position is not None for view in self.rules.table.views.values())
        can_tell = self.rules.views and cameras and (are_known or not plays_files)
        if can_tell and (misfit := misfit_of_views(self.rules, list(enumerate(names)))):
            raise InputError(f"with these cameras, no part fits {self.table.recipe}: {misfit}")
        for view in self.rules.views_of_regions:
            if not cameras or (isinstance(view, str) and plays_files):
                continue
            if not any(names_view(view, position, name) for position, name in enumerate(names)):
                raise InputError(
                    f"{self.table.recipe} has a region for the view {view!r}, which is none of the "
                    f"cameras ({', '.join(names)}). Give a camera's name, or its position from 0"
                )

    def colour_misfit(self, cameras: Sequence[Camera]) -> str | None:
        """Say so if the recipe would develop frames that are in colour, or have another pattern."""
        for position, camera in enumerate(cameras):
            wanted = self.rules.rules_of_image(position, camera.name).model.bayer
            if wanted and camera.gives_colour and not self.takes_raw(position, camera):
                return (
                    f"{self.table.recipe} is for raw {wanted} frames, and camera {camera.name} "
                    f"gives {camera.bayer or 'colour'}"
                )
        return None

    def takes_raw(self, position: int, camera: Camera) -> bool:
        """Whether the recipe develops this camera's Bayer frames itself."""
        wanted = self.rules.rules_of_image(position, camera.name).model.bayer
        return wanted is not None and wanted == camera.bayer

    def depth_misfit(self, cameras: Sequence[Camera]) -> str | None:
        """Say so if a camera's depth is not the recipe's. The model would see too dark an image.

        An 8-bit camera needs no `bits`, and may stand beside deeper ones that do.
        """
        has_several = (self.rules.parts.images or len(self.rules.views)) > 1
        for position, camera in enumerate(cameras):
            stated = self.rules.rules_of_image(position, camera.name).model.bits
            if camera.bits in (None, stated or 8) or (camera.bits == 8 and has_several):
                continue
            wanted = f"is for {stated}" if stated else "states no bits"
            return (
                f"camera {camera.name} gives {camera.bits} bits, and {self.table.recipe} {wanted}"
            )
        return None


def checked_regions(regions: Iterable[Region | Mapping[str, Any]]) -> list[Region]:
    """Take regions, or dicts with the keys of a recipe's `[[regions]]`."""
    checked = []
    for region in regions:
        if not isinstance(region, Region | Mapping):
            raise InputError(f"{region!r} is not a region. Give its mode, and a box or a polygon")
        checked.append(region if isinstance(region, Region) else Region.checked(**region))
    return checked


def _models_of(table: JobTable, folder: Path, threads: int, rules: Rules) -> Detectors:
    if table.model is None and rules.job is not None and not (table.weights or table.names):
        return rules.job.models(table.provider, threads)
    if table.model is None:
        raise InputError(f'{table.title} has no model. Add a line such as model = "boards.onnx"')
    weights = folder / table.weights if table.weights else None
    names = folder / table.names if table.names else None
    provider = str(Provider.parse(table.provider).relative_to(folder))
    opened_as = ModelFile("", weights, names, provider=provider, threads=threads)
    return named_models(table.model, opened_as, folder)


class JobChanger:
    """Holds the job in use, and replaces it whole or not at all.

    A job loads on a thread of its own. The station takes no part meanwhile.

    Attributes:
        job: the one in use, or None if none could be loaded.
        is_changing: whether a change has been asked for and has not ended.
        on_use: functions to call with each job just before it is put to use.
    """

    def __init__(
        self,
        settings: Settings,
        models: Mapping[int, Detectors],
        cameras: Sequence[Camera],
        changes: Changes,
        alarms: Alarms,
        supervisor: Supervisor,
        on_change: Callable[[], None],
        set_features: Callable[[JobTable | None], None],
    ) -> None:
        self.job: Job | None = None
        self.is_changing = False
        self.on_use: list[Callable[[Job], None]] = []
        self._worker: Worker | None = None
        self._changes, self._supervisor = changes, supervisor
        self._settings, self._models, self._cameras = settings, models, cameras
        self._alarms, self._on_change, self._set_features = alarms, on_change, set_features
        self._lock = threading.Lock()

    def detector_for(self, number: int) -> Detectors | None:
        """Return the detector that the caller gave in place of a job's model, if any."""
        return self._models.get(number)

    def load(self, table: JobTable) -> Job:
        """Load a job without putting it to use, or holding it against the cameras' settings."""
        names = [camera.name for camera in self._cameras]
        for name in table.features:
            if name not in names:
                hint = did_you_mean(name, names)
                raise InputError(
                    f"{table.title} has features for {name!r}, which is no camera. {hint}"
                )
        return Job.load(table, self._settings.folder, self._models.get(table.number))

    def start(self) -> None:
        """Load the job that was last in use. No other takes its place, as it is for other parts."""
        jobs = self._settings.jobs
        doubt, number = self._changes.doubt, self._changes.job_number
        has_no_choice = (number is None and not doubt) or len(jobs) == 1
        if doubt and not has_no_choice:
            message = f"It is not known which job was last in use: {doubt}"
            self._alarms.set("no_job", message, "Choose a job", stops_line=True)
            return
        try:
            job = self.load(jobs[0] if has_no_choice else self._table_of(number))
            job.check_fits(self._cameras)
        except Exception as error:
            if has_no_choice:
                raise
            message = f"Job {number} was last in use, and cannot be loaded: {error}"
            self._alarms.set("no_job", message, "Mend it, and choose a job", stops_line=True)
            return
        with contextlib.suppress(OSError):  # On a full disk it starts, and is not ready.
            self._put_on_record("start", STATION, job)
        self._set_features(job.table)
        self._use(job)

    def change(self, number: int, by: str) -> Future[None]:
        """Change to a job. Its files are read again, even if it is the one in use."""

        def load() -> Job:
            job = self.load(self._table_of(number))
            try:
                self._set_features(job.table)
                job.check_fits(self._cameras)  # Its features may have changed a pixel format.
                self._put_on_record("job", by, job)
            except Exception:
                self._set_features(None if self.job is None else self.job.table)
                raise
            return job

        return self._begin(by, f"Job {number} was not loaded", load)

    def save_regions(
        self, regions: Sequence[Region], by: str, drawn_for: Job | None
    ) -> Future[None]:
        """Write regions into the recipe in use, and go on with that."""
        load = partial(self._load_with_regions, regions, by, drawn_for)
        return self._begin(by, "The regions were not saved", load)

    def finish(self) -> None:
        """Wait for a change that is under way."""
        if self._worker is not None:
            self._worker.join()

    def _begin(self, by: str, failure: str, load: Callable[[], Job]) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                with current_worker().busy(_LOAD_SECONDS):
                    self._use(load())
            except Exception as error:
                self._report(by, f"{failure}: {error}")
                self._end()
                future.set_exception(error)
            else:
                self._end()
                future.set_result(None)

        with self._lock:
            if self.is_changing:
                future.set_exception(BusyError("the job is being changed. Try again after that"))
                return future
            self.is_changing = True
        self._on_change()
        self._worker = self._supervisor.start("the loading of a job", work)
        return future

    def _end(self) -> None:
        self.is_changing = False
        self._on_change()

    def _report(self, by: str, message: str) -> None:
        cure = "Mend that, and try again"
        if self.job is not None:
            cure += f". Parts are still judged by {self.job.table.title}"
        self._alarms.set("job_failed", message, cure, needs_reset=True)
        with contextlib.suppress(OSError):
            self._changes.add("refused", by, error=message)

    def _load_with_regions(self, regions: Sequence[Region], by: str, drawn_for: Job | None) -> Job:
        """The file is replaced only once the new text has been loaded and put on record."""
        if self.job is None:
            raise InputError("no job is in use")
        if drawn_for is not None and drawn_for.identity != self.job.identity:
            raise InputError("the job or its recipe has changed since these regions were drawn")
        table, file = self.job.table, self.job.rules.file
        if any(view.fixture for view in self.job.rules.table.views.values()):
            raise InputError(
                f"a view of {table.recipe} has a fixture of its own, on whose reference its "
                "regions lie. Write them in the file, under [[views.NAME.regions]]"
            )
        refuse_to_edit_job(file.path)
        if TomlFile.read(file.path).sha256 != file.sha256:
            raise InputError(f"{table.recipe} was edited after it was loaded. Choose the job again")
        text = RecipeEditor(file.text).set_regions(regions).text
        rules = Rules.parse(TomlFile.draft(file.path, text))
        job = Job.load(table, self._settings.folder, self._models.get(table.number), rules)
        job.check_fits(self._cameras)
        with new_file(file.path.resolve()) as partial_file:
            partial_file.write_bytes(text.encode())
            shutil.copymode(file.path, partial_file)
            self._put_on_record("recipe", by, job)
        return job

    def _table_of(self, number: int | None) -> JobTable:
        table = None if isinstance(number, bool) else self._settings.job(number)
        if table is None:
            known = ", ".join(str(job.number) for job in self._settings.jobs)
            raise InputError(f"there is no job {number!r}. The station has: {known}")
        return table

    def _use(self, job: Job) -> None:
        with contextlib.suppress(OSError):  # Then its first record tries again, and has to wait.
            archive_recipe(self._settings.output, job.rules)
        for tell in self.on_use:
            tell(job)
        self.job = job
        self._alarms.clear("no_job")
        self._alarms.clear("job_failed")

    def _put_on_record(self, change: str, by: str, job: Job) -> None:
        """The recipe's text goes with it, so that every record's recipe can be looked up."""
        self._changes.add(
            change,
            by,
            job=job.table.number,
            name=job.table.name,
            recipe=job.table.recipe,
            recipe_sha256=job.rules.sha256,
            recipe_text=job.rules.file.text,
            model=job.engine.model.name,
            model_sha256=job.engine.model.sha256,
            **({"features": job.table.features} if job.table.features else {}),
        )
