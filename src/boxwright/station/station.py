"""`StationCore`: cameras in, verdicts out, for months on end. `_start` shows the whole system.

Locks are taken in this order, and never the other way round:

1. the station's, which only `start`, `close` and `add_service` take;
2. a PLC link's;
3. the line's, which also guards the pairing and every ticket;
4. the ledger's, or the trends';
5. those that guard one object's own data and call nothing but the alarms, whose lock is the last.
"""

import itertools
import logging
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from types import TracebackType
from typing import Any, Self

from boxwright.background import part_in_hand, quick_thread_switches
from boxwright.errors import InputError, WrongTypeError, did_you_mean
from boxwright.frozen_mapping import FrozenMapping
from boxwright.inspection.detectors import Detectors
from boxwright.inspection.guards import RepeatedFrames
from boxwright.inspection.result import PartResult, TagValue
from boxwright.recipes.tables import RecipeTable, Region
from boxwright.records.history import History
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.cameras.kinds import make_camera
from boxwright.sources.frame import Frame
from boxwright.station.alarms import Alarms
from boxwright.station.cameras import CameraWorker, paired_cameras
from boxwright.station.challenges import Challenges, StationState
from boxwright.station.changes import Changes
from boxwright.station.counts import ShiftCounter
from boxwright.station.drafts.edits import checked_regions
from boxwright.station.errors import NotReadyError
from boxwright.station.headroom import HeadroomMeter
from boxwright.station.job_changer import JobChanger
from boxwright.station.jobs import BAYER_CURE, Job
from boxwright.station.judges import Judges
from boxwright.station.ledger import Ledger
from boxwright.station.line import Line, LineHooks
from boxwright.station.pairing import Delivery, check_timing, timing_of
from boxwright.station.recent_parts import SCREEN_SIDE, RecentParts
from boxwright.station.releases.catalogue import JobCatalogue, JobSource
from boxwright.station.releases.manager import JobManager
from boxwright.station.services import Service, ServiceHost
from boxwright.station.settings import JobTable, Settings
from boxwright.station.shadow import Shadow
from boxwright.station.status import JobStatus, Status
from boxwright.station.tickets import Ticket, remember_unjudged, submitted_views
from boxwright.station.tracking import PartTracker
from boxwright.station.trends import Trends
from boxwright.station.views import LiveView
from boxwright.storage.files import StrPath
from boxwright.workers import Supervisor, Worker, current_worker

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.05
_SUBSCRIBER_SECONDS = 10.0
_DISK_CHECK_SECONDS = 0.5
_DISK_HANG_SECONDS = 30.0
# Even with a short deadline, a disk gets this long to take a record before it counts as hung.
_RECORD_SECONDS = 5.0
_MAX_LOT_LENGTH = 200
_PARTS_RECALLED = 256


class StationCore(ServiceHost):
    """The running line, which knows no protocol. `bw.Station` adds the services of its file."""

    def __init__(
        self,
        settings: StrPath,
        *,
        cameras: Sequence[Camera] = (),
        models: Mapping[int, Detectors] | None = None,
    ) -> None:
        self.settings = Settings.read(settings)
        if not all(isinstance(camera, Camera) for camera in cameras):
            raise WrongTypeError("cameras must be a list of instances of subclasses of Camera")
        self.supervisor = Supervisor()
        folder, tables = self.settings.folder, self.settings.cameras
        listed = [make_camera(table, folder, self.supervisor) for table in tables]
        self.cameras = (*listed, *cameras)
        catalogue = JobCatalogue(self.settings, dict(models or {}))
        for number in models or {}:
            if self.settings.job(number) is None:
                raise InputError(f"there is a model for job {number!r}, and {settings} has none")
        self._has_news, self._has_ended = threading.Event(), threading.Event()
        super().__init__(Alarms(self._has_news.set))
        self._counter = ShiftCounter(self.settings.shifts)
        self.recent = RecentParts()
        self.headroom = HeadroomMeter(self.settings.deadline)
        self.add_section("headroom", self.headroom.as_json)
        self._changes = Changes(self.settings.output, self.settings.state_file)
        self._trends = Trends(self.settings.alarms, self._alarms, self._changes)
        self._jobs = JobChanger(
            self.settings,
            catalogue,
            self.cameras,
            self._changes,
            self._alarms,
            self.supervisor,
            self._has_news.set,
            self._set_features,
        )
        self.jobs = JobManager(
            self, self._jobs, self._changes, self._alarms, self._check_is_running
        )
        self._join_cameras_to_line()
        self._ledger: Ledger | None = None
        self._shadow: Shadow | None = None
        self._last_result: PartResult | None = None
        self._idle: str | None = "the station has not been started"
        self._has_started = False
        self._stack = ExitStack()
        self._lock = threading.RLock()

    def _join_cameras_to_line(self) -> None:
        settings, paired = self.settings, paired_cameras(self.cameras)
        state = StationState(
            lambda: self.job,
            lambda: self._counter.shift_of(datetime.now().astimezone()).since,
            self._why_no_part_is_taken,
            takes_images=not paired,
            can_trigger=bool(paired) and all(each.delivery is Delivery.ASKED for each in paired),
        )
        self.challenges = Challenges(settings, state, self._changes, self._alarms)
        self._jobs.on_use.append(self.challenges.note_job)
        hooks = LineHooks(
            state.job, state.other_reason, self._usual_tags, self._on_taken, self.challenges.admit
        )
        self._line = Line(hooks, paired, timing_of(settings), settings.queue_size, self._alarms)
        self._repeats = RepeatedFrames()
        self._camera_repeats = self._repeats if all(each.is_live for each in paired) else None
        self._tracker = None
        if paired and paired[0].delivery is Delivery.FREE:
            self._tracker = PartTracker(
                self.cameras[0], self._line, hooks.job, self._camera_repeats, settings.queue_size
            )
        on_unjudged = partial(remember_unjudged, self._camera_repeats)
        self._camera_workers = [
            CameraWorker(
                camera, view, self._line, self._alarms, self._tracker, on_unjudged, hooks.job
            )
            for view, camera in enumerate(self.cameras)
        ]

    def start(self) -> None:
        """Load the job, start the services and open the cameras, or raise and leave nothing open.

        A camera that does not answer is no error. The station is not ready until it does.
        """
        with self._lock:
            if self._has_started:
                raise InputError("a Station runs once. Make a new one")
            self._has_started, self._idle = True, "the station is starting"
            try:
                self._start()
            except BaseException:
                self.close()
                raise

    def _start(self) -> None:
        """Start everything. At the close, the callbacks run from the last to the first."""
        start, at_close = self.supervisor.start, self._stack.callback
        check_timing(self.settings)
        self._stack.enter_context(quick_thread_switches())

        # The output folder and the job.
        at_close(self._changes.close)
        self._changes.open()
        self.challenges.restore()
        self._load_first_job()
        ledger = self._ledger = Ledger.open(self.settings, self._alarms, self.supervisor)
        if ledger.open_parts.awaits_files:
            self._line.inherit_debt()

        # Some threads judge and another delivers, so a detector that hangs holds up no result.
        judges = Judges(self._line, self._camera_repeats, self._repeats)
        judges.start(self.supervisor)
        deliverer = start("the writing of records", partial(self._deliver_parts, ledger))
        disk_watch = start("the disk", partial(self._watch_disk, ledger))
        watch = start("the station's watch", self._keep_watch)
        at_close(self._close_output, ledger, deliverer, disk_watch)
        at_close(self._stop_shadow)
        at_close(self._stop_services)
        at_close(self._end_watch, watch)
        at_close(judges.join)
        at_close(deliverer.join)
        at_close(self._line.close)
        self._recall(ledger)
        if any(job.shadow for job in self.settings.jobs):
            self._start_shadow()

        # The page, the PLC's links and MQTT. They see the station not ready until the last line.
        self.services += self.services_of_file(self.settings)
        for service in list(self.services):
            self._start_service(service)

        # A thread for each camera, and one that tracks the parts if the camera runs free.
        if self._tracker is not None:
            at_close(start("the tracking of parts", self._tracker.run).join)
            at_close(self._tracker.close)
        at_close(self._stop_cameras)
        at_close(self._jobs.finish)
        at_close(self.jobs.close)
        self.jobs.start()
        for worker in self._camera_workers:
            worker.connect(self.supervisor)
        self._idle = None
        for worker in self._camera_workers:
            worker.begin()
        self._update_alarms()

    def _load_first_job(self) -> None:
        self._jobs.start()

    def services_of_file(self, settings: Settings) -> list[Service]:
        """Make the services that these settings ask for. A bare core has none."""
        return []

    def load_job(self, table: JobTable) -> Job:
        """Load a job to try it, without putting it to use or touching a camera."""
        return self._jobs.load(self.source_of_job(table))

    def source_of_job(self, table: JobTable) -> JobSource:
        """Say where a job's recipe and models would be read from now."""
        return self._jobs.catalogue.source(table)

    def close(self) -> None:
        """Give the parts in hand their results, stop the services, and let go of everything."""
        with self._lock:
            self._has_started, self._idle = True, "the station has been stopped"
            self._has_news.set()
            self._stack.close()

    def add_service(self, service: Service) -> None:
        """Have something with `start()` and `stop()` run with the station, from now if it runs."""
        with self._lock:
            self.services.append(service)
            if self._idle is None:
                self._start_service(service)

    def trigger(
        self,
        part: str | int | None = None,
        *,
        tags: Mapping[str, TagValue] | None = None,
        challenge: bool = False,
    ) -> Future[PartResult]:
        """Judge a part on a new frame from each camera, without waiting for the result.

        A camera with a hardware trigger gives its next frame.

        Args:
            part: the part's name, such as a serial number. By default the station makes one up.
            tags: text or numbers to add to the record.
            challenge: it is the next challenge part that is due. It is refused if none is.

        Returns:
            A future, whose `result()` waits until the part is on record.

        Raises:
            NotReadyError: the station cannot judge parts now. The part gets no record.
            BusyError: the queue is full. The part gets no record.
        """
        self._check_is_running()
        if not self.cameras:
            raise NotReadyError("this station has no camera. Send it an image, or add [[cameras]]")
        if self._tracker is not None:
            raise NotReadyError("this station finds its parts by tracking, so it takes no trigger")
        return self._line.trigger(part, tags, challenge).future

    def submit(
        self,
        images: Any,
        part: str | int | None = None,
        *,
        tags: Mapping[str, TagValue] | None = None,
    ) -> Future[PartResult]:
        """Judge a part on images that you have already, without waiting for the result.

        It raises as `trigger` does if the part is not taken.

        Args:
            images: an array or an image file's bytes. For several views, give a list of them or a
                dict by name. Arrays are copied.
            part: the part's name, such as a serial number. By default the station makes one up.
            tags: text or numbers to add to the record.

        Returns:
            A future, whose `result()` waits until the part is on record.

        Examples:
            >>> with bw.Station("station.toml") as station:
            ...     station.submit(bw.read_image("bad.jpg"), "SN-1043").result()
            <FAIL SN-1043 (pit: 1 found, 0 allowed)>
        """
        if self._tracker is not None:
            raise NotReadyError("this station finds its parts by tracking, so it takes no images")
        self._check_is_running()
        return self._line.submit(part, tags, submitted_views(images)).future

    def change_job(self, number: int, *, by: str) -> Future[None]:
        """Load a job, from its files if those have changed. If that fails, the old one stays.

        Parts that have been taken keep the old job, and the station is not ready meanwhile.

        Args:
            number: the job's number.
            by: who asks for the change. This goes on record.
        """
        self._check_is_running()
        return self._jobs.change(number, by)

    def save_regions(
        self,
        regions: Iterable[Region | Mapping[str, Any]],
        *,
        by: str,
        drawn_for: Job | None = None,
    ) -> Future[None]:
        """Replace the `[[regions]]` in the recipe of the job in use, as its next version.

        Args:
            regions: the new regions, each a dict with the keys of a `[[regions]]` table.
            by: who asks for the change. This goes on record.
            drawn_for: the value that `job` had when the regions were drawn. If another job is in
                use by now, nothing is saved.

        Returns:
            A future, as from `change_job`.
        """
        self._check_is_running()
        return self.jobs.save_regions(checked_regions(regions), by, drawn_for)

    def set_lot(self, lot: str | None, *, by: str) -> None:
        """Tag the parts from now on with a lot.

        Args:
            lot: the lot's name. None or empty text ends the lot.
            by: who asks for the change. This goes on record.
        """
        text = "" if lot is None else str(lot).strip()
        if len(text) > _MAX_LOT_LENGTH:
            raise InputError(f"a lot's name may have {_MAX_LOT_LENGTH} characters at most")
        self._check_is_running()
        self._changes.add("lot", by, lot=text or None)
        self._has_news.set()

    def reset_faults(self, *, by: str) -> None:
        """Clear the alarms that wait for a person. One whose cause remains stays.

        Args:
            by: who asks for the reset. This goes on record.
        """
        self._check_is_running()
        if cleared := [alarm.code for alarm in self._alarms.standing if alarm.needs_reset]:
            with suppress(OSError):  # A full disk has an alarm of its own, which stays.
                self._changes.add("reset", by, alarms=cleared)
        self._trends.reset()
        if "out_of_step" in cleared:  # The line itself clears that, once it has also paused.
            cleared.remove("out_of_step")
            self._line.reset()
        self._alarms.clear_where(lambda alarm: alarm.code in cleared)

    def status(self) -> Status:
        """Describe the station as it is now. It waits for no disk, camera or detector."""
        sections = FrozenMapping(self._read_sections())
        return replace(self._own_status(), sections=sections)

    @property
    def is_ready(self) -> bool:
        """Whether a part would be taken now, if the queue has room."""
        return self._why_not_ready() is None

    @property
    def is_alive(self) -> bool:
        """Whether it is running, and no worker has hung or died."""
        is_running = self._ledger is not None and not self._has_ended.is_set()
        return is_running and not self.supervisor.troubles(stops_line=True)

    @property
    def job(self) -> Job | None:
        """The job in use, with its `table` and its recipe's `rules`."""
        return self._jobs.job

    @property
    def job_number(self) -> int:
        """The number of the job in use, or 0 if there is none."""
        job = self._jobs.job
        return 0 if job is None else job.table.number

    @property
    def history(self) -> History:
        """The records of the output folder."""
        if self._ledger is None:
            return History(self.settings.output)
        self._check_is_running()
        return self._ledger.recorder.history

    def report_missed_trigger(self, part: str | int, reason: str) -> None:
        """Say that a PLC's trigger was turned away, and `trigger` was not called for it.

        The operator gets an alarm. A wire may have triggered the cameras all the same, and that
        frame then goes to no other part.

        Args:
            part: the name or number that came with the trigger.
            reason: why it was turned away.
        """
        self._line.miss_trigger()
        message = f"The PLC's trigger for part {part} was missed: {reason}"
        cure = "That part has no verdict. Take it out, then reset the faults"
        self._alarms.set("missed_trigger", message, cure, needs_reset=True)

    def set_control(self, name: str, value: float, *, by: str) -> None:
        """Move a slider, and put that on record.

        Args:
            name: the name that was given to `add_control`.
            value: the new value, from 0 to 1.
            by: who moves it.
        """
        control = self._control_for(name, value)
        self._check_is_running()
        self._changes.add("control", by, control=name, value=value)
        control.set(float(value))
        self._has_news.set()

    def picture(
        self, result_id: str, view: int = 0, longest_side: int = SCREEN_SIDE
    ) -> bytes | None:
        """Draw a JPEG of one of the last 300 parts with its defects and regions, or return None.

        Args:
            result_id: the `id` of the part's result.
            view: which of the part's images to draw, counted from 0.
            longest_side: the most pixels that the picture may have across.
        """
        return self.recent.picture(result_id, view, longest_side)

    def live_view(self, camera_name: str | None = None) -> LiveView | None:
        """Measure a camera's image for setting up, or return None if it has none.

        It waits up to half a second for a preview. A camera that is too slow to fit one between
        triggers shows its latest frame, until the line has stood for a while. Without a name it is
        the first camera's, and without cameras the image that was last handed in.
        """
        frame, job = self.live_frame(camera_name), self._jobs.job
        if frame is None:
            return None
        names = [camera.name for camera in self.cameras]
        view = 0 if camera_name is None else names.index(camera_name)
        engine = None if job is None else job.engine
        return LiveView.of(names[view] if names else None, frame, view, engine)

    def live_frame(self, camera_name: str | None = None) -> Frame | None:
        """Return the frame that `live_view` would measure."""
        self._check_is_running()
        names = [camera.name for camera in self.cameras]
        if camera_name is not None and camera_name not in names:
            raise InputError(
                f"there is no camera {camera_name!r}. {did_you_mean(camera_name, names)}"
            )
        view = 0 if camera_name is None else names.index(camera_name)
        frame = self._camera_workers[view].fresh_frame() if names else self.recent.latest_frame()
        job = self._jobs.job
        if frame is not None and job is not None and names:
            return job.named_for_view(names[view], frame)
        return frame

    def recipe(self) -> RecipeTable | None:
        """Return the tables of the recipe in use, as they were when it was loaded."""
        job = self._jobs.job
        return None if job is None else job.rules.table

    def regions(self) -> list[Region]:
        """Return the `[[regions]]` of the recipe in use."""
        recipe = self.recipe()
        return [] if recipe is None else list(recipe.regions)

    def _set_features(self, job: JobTable | None) -> None:
        """Give the cameras a job's features, once the parts in hand have their frames."""
        if not any(table.features for table in self.settings.jobs):
            return
        self._line.wait_for_frames()
        failures = []
        for worker in self._camera_workers:  # One that fails must not keep the others from it.
            try:
                worker.set_features(() if job is None else job.features_of(worker.camera.name))
            except Exception as error:
                failures.append(error)
        if failures:
            raise failures[0]

    # A part's way through the station

    def _usual_tags(self) -> dict[str, TagValue]:
        shift = self._counter.shift_of(datetime.now().astimezone())
        usual = {"lot": self._changes.lot, "shift": shift.name}
        return {name: value for name, value in usual.items() if value is not None}

    def _on_taken(self, ticket: Ticket) -> None:
        """The line's lock is held, so all cameras are asked for the parts in the same order."""
        assert self._ledger is not None
        if ticket.tags["source"] == "trigger":
            for worker in self._camera_workers:
                worker.ask(ticket)
        self._ledger.note_taken(ticket)

    def _deliver_parts(self, ledger: Ledger) -> None:
        seconds = max(self.settings.deadline, _RECORD_SECONDS)
        while ticket := self._line.next_settled(wait=True):
            with part_in_hand(), current_worker().busy(seconds):
                self._deliver(ledger, ticket)

    def _deliver(self, ledger: Ledger, ticket: Ticket) -> None:
        """Put a result on record, and only then tell anybody."""
        settled_at, outcome = time.monotonic(), ticket.final_outcome()
        result = ledger.record(ticket, outcome, awaits_files=self._line.awaits_files)
        self._last_result = result
        if ticket.challenge is not None:
            self.challenges.conclude(ticket, outcome, result)
        try:
            self.recent.add(result, outcome.images)
            if ticket.challenge is None:
                self._counter.add(result)
                self._trends.add(ticket.job, result, outcome.images)
        except Exception:
            logger.exception("The result of %s could not be counted", result.part)
        self._tell_result(result)
        told_at = time.monotonic()
        ticket.future.set_result(result)
        ledger.recorder.finish_part()
        self.recent.make_room()
        self.headroom.add(ticket, result, settled_at, told_at, ledger.disk_seconds)
        if self._shadow is not None and ticket.challenge is None:
            self._shadow.offer(ticket, result)

    # Readiness and the status

    def _check_is_running(self) -> None:
        if self._ledger is None or self._has_ended.is_set():
            raise NotReadyError(self._idle)

    def _why_not_ready(self) -> str | None:
        return self._why_no_part_is_taken() or self.challenges.why_not_ready()

    def _why_no_part_is_taken(self) -> str | None:
        if self._idle is not None:
            return self._idle
        if self._jobs.is_changing:
            return "the job is being changed"
        if alarm := self._alarms.stopping:
            return alarm.message
        troubles = self.supervisor.troubles(stops_line=True)
        return next(filter(None, (*troubles, *self._misfits())), None)

    def _misfits(self) -> tuple[str | None, str | None]:
        """A camera tells its pixel format only once it is open, and may come back with another."""
        job = self._jobs.job
        if job is None or self._jobs.is_changing:
            return None, None
        return job.depth_misfit(self.cameras), job.colour_misfit(self.cameras)

    def _update_alarms(self) -> None:
        """Raise and clear the alarms that follow from the state of the threads and cameras."""
        keep, cure = self._alarms.keep, "If it does not come back, start the station again"
        vital, lesser = (self.supervisor.troubles(stops_line=kind) for kind in (True, False))
        keep("worker_hung", "; ".join(vital), cure, stops_line=True)
        keep("service_stopped", "; ".join(lesser), f"Parts are still judged. {cure}")
        depth, colour = self._misfits()
        cure = "Change the camera's pixel format, or the recipe's model.bits"
        keep("wrong_bits", depth, cure, stops_line=True)
        keep("not_raw", colour, BAYER_CURE, stops_line=True)
        for camera in self.cameras:
            keep(f"camera_warning:{camera.name}", camera.warning, "See to the camera")
        if self._tracker is not None:
            worker = self._camera_workers[0]
            is_silent = self._idle is None and worker.is_connected and self._tracker.has_stalled
            message = f"Camera {worker.camera.name} has stopped sending frames"
            keep("no_frames", message if is_silent else None, "Check the camera", stops_line=True)

    def _own_status(self) -> Status:
        job, reason = self._jobs.job, self._why_not_ready()
        return Status(
            ready=reason is None,
            why_not_ready=reason,
            alive=self.is_alive,
            job=None if job is None else JobStatus.in_use(job, self.jobs.tables),
            jobs=tuple(map(JobStatus.listed, self.jobs.tables)),
            lot=self._changes.lot,
            waiting=len(self._line),
            cameras=tuple(worker.status() for worker in self._camera_workers),
            counts=self._counter.counts(),
            alarms=self._alarms.standing,
            last_result=self._last_result,
            sections=FrozenMapping(),
            controls=self._read_controls(),
            challenges=self.challenges.status(),
        )

    def _keep_watch(self) -> None:
        told = None
        while not self._has_ended.is_set():
            self._has_news.clear()
            with current_worker().busy(_SUBSCRIBER_SECONDS):
                self._line.tick()
                self._update_alarms()
                now = self._own_status()
                news = (
                    now.why_not_ready,
                    now.job,
                    now.jobs,
                    now.lot,
                    now.alarms,
                    now.controls,
                    now.challenges,
                )
                if (news, now.counts.since) != told:
                    told = news, now.counts.since
                    self._tell_status(self.status())
            self._has_news.wait(_WATCH_SECONDS)

    def _watch_disk(self, ledger: Ledger) -> None:
        while not self._has_ended.wait(_DISK_CHECK_SECONDS):
            with current_worker().busy(_DISK_HANG_SECONDS):
                ledger.look_after_disk()
                self._changes.carry_over()

    # The steps of the start and the close

    def _recall(self, ledger: Ledger) -> None:
        """Go on with the shift's counts. A camera may also have stayed frozen through the stop."""
        self._counter.restore(ledger.newest_first())
        if self._camera_repeats is not None:
            latest = itertools.islice(ledger.newest_first(), _PARTS_RECALLED)
            filmed = (result for result in latest if result.tags.get("source") != "submit")
            self._repeats.remember(image.sha256 for result in filmed for image in result.images)

    def _start_shadow(self) -> None:
        def is_under_load() -> bool:
            is_short_of_room = any(code in self._alarms for code in ("disk_filling", "disk_full"))
            return len(self._line) > 1 or is_short_of_room

        self._shadow = Shadow(self.settings, self._jobs, is_under_load, self.supervisor)
        self.add_section("shadow", self._shadow.status)

    def _stop_shadow(self) -> None:
        if self._shadow is not None:
            self._shadow.close()

    def _stop_cameras(self) -> None:
        """Take the frames that have been asked for, and let go of the cameras."""
        for worker in self._camera_workers:
            worker.stop()
        for worker in self._camera_workers:
            worker.join()

    def _end_watch(self, watch: Worker) -> None:
        self._has_ended.set()
        self._has_news.set()
        watch.join()
        self._tell_status(self.status())

    def _close_output(self, ledger: Ledger, deliverer: Worker, disk_watch: Worker) -> None:
        self._has_ended.set()
        disk_watch.join()
        if deliverer.trouble or disk_watch.trouble:
            logger.error("The disk does not answer, so the output folder was not closed")
            return
        self._changes.carry_over()
        ledger.close(awaits_files=self._line.awaits_files)

    def __enter__(self) -> Self:
        if not self._has_started:
            self.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()
