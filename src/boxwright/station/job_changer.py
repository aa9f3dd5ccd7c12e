"""`JobChanger`: holds the job in use, and replaces it whole or not at all."""

import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from boxwright.errors import BoxwrightError, InputError, did_you_mean
from boxwright.records.recipe_archive import archive_recipe
from boxwright.sources.cameras.camera import Camera
from boxwright.station.alarms import Alarms
from boxwright.station.changes import MOVED, STATION, Changes
from boxwright.station.errors import BusyError
from boxwright.station.jobs import Job
from boxwright.station.releases.catalogue import JobCatalogue, JobSource, UndoesReleaseError
from boxwright.station.settings import JobTable, Settings
from boxwright.workers import Supervisor, Worker, current_worker

logger = logging.getLogger(__name__)

# A model may be compiled for a graphics card as it loads.
LOAD_SECONDS = 600


class JobChanger:
    """Loads the job that is chosen, on a thread of its own. The station takes no part meanwhile.

    Attributes:
        job: the one in use, or None if none could be loaded.
        is_changing: whether a change has been asked for and has not ended.
        catalogue: the jobs that there are.
        lock: held by whoever changes the job in use, or the catalogue. No part waits for it.
        on_use: each is called with a job just before that is put to use.
    """

    def __init__(
        self,
        settings: Settings,
        catalogue: JobCatalogue,
        cameras: Sequence[Camera],
        changes: Changes,
        alarms: Alarms,
        supervisor: Supervisor,
        on_change: Callable[[], None],
        set_features: Callable[[JobTable | None], None],
    ) -> None:
        self.job: Job | None = None
        self.is_changing = False
        self.catalogue = catalogue
        self.lock = threading.RLock()
        self.on_use: list[Callable[[Job], object]] = []
        self._worker: Worker | None = None
        self._changes, self._supervisor = changes, supervisor
        self._settings, self._cameras = settings, cameras
        self._alarms, self._on_change, self._set_features = alarms, on_change, set_features
        self._asking = threading.Lock()

    def load(self, source: JobSource) -> Job:
        """Load a job without putting it to use, or holding it against the cameras' settings."""
        names = [camera.name for camera in self._cameras]
        for name in source.table.features:
            if name not in names:
                hint = did_you_mean(name, names)
                raise InputError(
                    f"{source.table.title} has features for {name!r}, which is no camera. {hint}"
                )
        return source.load()

    def start(self) -> None:
        """Load the job that was last in use. No other takes its place, as it is for other parts."""
        self.catalogue.open(self._changes.released_jobs)
        if self._changes.was_empty and self.catalogue.store.numbers():
            with contextlib.suppress(OSError):  # So a recall knows that it lacks the older parts.
                self._changes.add(MOVED, STATION)
        jobs = self.catalogue.tables
        doubt, number = self._changes.doubt, self._changes.job_number
        # A job that was uploaded may have been lost with its folder.
        is_only_job = len(self.catalogue.numbers) == 1 and not self._changes.was_uploaded
        has_no_choice = bool(jobs) and ((number is None and not doubt) or is_only_job)
        if doubt and not has_no_choice:
            message = f"It is not known which job was last in use: {doubt}"
            self._alarms.set("no_job", message, "Choose a job", stops_line=True)
            return
        try:
            source = self.catalogue.source(
                jobs[0] if has_no_choice else self.catalogue.table(number)
            )
            job = self.load(source)
            job.check_fits(self._cameras)
        except UndoesReleaseError as error:  # The page is where that is settled.
            cure = "Do one of the two, and choose the job"
            self._alarms.set("no_job", str(error), cure, stops_line=True)
            return
        except Exception as error:
            if has_no_choice:
                raise
            message = f"Job {number} was last in use, and cannot be loaded: {error}"
            self._alarms.set("no_job", message, "Mend it, and choose a job", stops_line=True)
            return
        job = self._with_version(job, source, STATION)
        with contextlib.suppress(OSError):  # On a full disk it starts, and is not ready.
            self.put_on_record("start", STATION, job)
        self._set_features(job.table)
        self.use(job)

    def change(self, number: int, by: str) -> Future[None]:
        """Change to a job. Its files are read again, even if it is the one in use."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                with self.lock, current_worker().busy(LOAD_SECONDS):
                    self._change(number, by)
            except Exception as error:
                self.report(by, f"Job {number} was not loaded: {error}")
                self._end()
                future.set_exception(error)
            else:
                self._end()
                future.set_result(None)

        with self._asking:
            if self.is_changing:
                future.set_exception(BusyError("the job is being changed. Try again after that"))
                return future
            self.is_changing = True
        self._on_change()
        self._worker = self._supervisor.start("the loading of a job", work)
        return future

    def finish(self) -> None:
        """Wait for a change that is under way."""
        if self._worker is not None:
            self._worker.join()

    def use(self, job: Job) -> None:
        """Judge the parts that come from now on by this job. Those in hand keep their own."""
        with contextlib.suppress(OSError):  # Then its first record tries again, and has to wait.
            archive_recipe(self._settings.output, job.rules)
        for tell in self.on_use:
            tell(job)
        self.job = job
        self._alarms.clear("no_job")
        self._alarms.clear("job_failed")
        self._alarms.clear("recipe_edited")
        self._on_change()

    def put_on_record(self, change: str, by: str, job: Job, **details: object) -> None:
        """Record that a job is put to use, with its recipe's text."""
        if self._settings.job(job.table.number) is None:
            details["uploaded"] = True
        if job.table.features:
            details["features"] = job.table.features
        self._changes.add(
            change,
            by,
            job=job.table.number,
            job_version=job.version,
            name=job.table.name,
            recipe=job.table.recipe,
            recipe_sha256=job.rules.sha256,
            recipe_text=job.rules.file.text,
            model=job.engine.model.name,
            model_sha256=job.engine.model.sha256,
            **details,
        )

    def report(self, by: str, message: str) -> None:
        """Say that a change was refused, by an alarm and on record."""
        cure = "Mend that, and try again"
        if self.job is not None:
            cure += f". Parts are still judged by {self.job.table.title}"
        self._alarms.set("job_failed", message, cure, needs_reset=True)
        with contextlib.suppress(OSError):
            self._changes.add("refused", by, error=message)

    def _change(self, number: int, by: str) -> None:
        source = self.catalogue.source(self.catalogue.table(number))
        job = self.load(source)
        try:
            self._set_features(job.table)
            job.check_fits(self._cameras)  # Its features may have changed a pixel format.
            job = self._with_version(job, source, by)
            self.put_on_record("job", by, job)
        except Exception:
            self._set_features(None if self.job is None else self.job.table)
            raise
        self.use(job)

    def _with_version(self, job: Job, source: JobSource, by: str) -> Job:
        """That a version cannot be kept is no reason to stop a line."""
        try:
            return self.catalogue.note_loaded(job, source, str(by))
        except (BoxwrightError, OSError) as error:
            logger.warning("This version of %s could not be kept: %s", job.table.title, error)
            return job

    def _end(self) -> None:
        self.is_changing = False
        self._on_change()
