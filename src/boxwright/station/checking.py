"""Trying everything that a station's file names, without recording a part."""

import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from boxwright.errors import BoxwrightError, InputError
from boxwright.inspection.causes import Cause
from boxwright.inspection.parts import Part
from boxwright.media.bayer import mosaic_of
from boxwright.records.journal import FILE_NAME
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame
from boxwright.station.changes import Changes
from boxwright.station.jobs import Job
from boxwright.station.pairing import Delivery, check_timing, timing_of
from boxwright.station.rates import JobRate, measure_rate, tracking_rate_in_words
from boxwright.station.services import ClientService
from boxwright.station.settings import JobTable, Settings
from boxwright.station.shadow_process import check_can_shadow, depths_of
from boxwright.station.station import StationCore
from boxwright.station.words import FILE_NAME as WORDS_FILE
from boxwright.station.words import Words
from boxwright.storage.files import MB
from boxwright.storage.journal import is_being_written

# A camera that waits for a wire gets this long to send a frame.
_UNASKED_FRAME_SECONDS = 2.0
_CONNECT_SECONDS = 5.0
_PLC_LINKS = ("modbus", "opcua", "s7", "logix")
_PROTOCOLS = ("http", *_PLC_LINKS, "mqtt")
# A few seconds of parts do not show the slowest of a day's, which needs the rest of the deadline.
_TIGHT_SHARE = 0.5

_Level: TypeAlias = Literal["ok", "warning", "error"]
# The cameras that could be opened, each with its first frame if one came.
_Opened: TypeAlias = list[tuple[Camera, Frame | None]]


class TrialFinding(NamedTuple):
    """What came of trying one thing. With an "error", the station would not work.

    The finding that gives a job's rate in words also has its figures, as `rate`.
    """

    subject: str
    level: _Level
    message: str
    rate: JobRate | None = None


def check_station(station: StationCore) -> list[TrialFinding]:
    """Open each camera, run and time each job on their frames, and try the output and services.

    The station must not have been started.
    """
    settings = station.settings
    findings: list[TrialFinding] = []
    opened: _Opened = []

    def attempt(
        subject: str, trial: Callable[..., Iterator[TrialFinding]], *arguments: object
    ) -> None:
        try:
            findings.extend(trial(subject, *arguments))
        except Exception as error:
            findings.append(TrialFinding(subject, "error", str(error) or type(error).__name__))

    try:
        check_timing(settings)
    except BoxwrightError as error:
        findings.append(TrialFinding("timing", "error", str(error)))
    with ExitStack() as stack:
        for camera in station.cameras:
            attempt(f"camera {camera.name}", _try_camera, camera, settings, opened, stack)
        for table in station.jobs.tables:
            attempt(table.title, _try_job, table, station, opened)
            if table.shadow is not None:
                attempt(f"the shadow of {table.title}", _try_shadow, table, station)
    attempt("output", _try_output, settings)
    if (settings.folder / WORDS_FILE).exists():
        attempt("words", _try_words, settings)
    for protocol in _PROTOCOLS:
        if getattr(settings, protocol) is not None:
            attempt(protocol, _try_broker if protocol == "mqtt" else _try_service, station)
    return findings


def _try_camera(
    subject: str, camera: Camera, settings: Settings, opened: _Opened, stack: ExitStack
) -> Iterator[TrialFinding]:
    stack.callback(camera.close)
    camera.open()
    began = time.monotonic()
    frame = _frame_of(camera, settings)
    opened.append((camera, frame))
    if frame is not None and camera.trigger == "software":
        spent, longest = time.monotonic() - began, timing_of(settings).longest_wait(Delivery.ASKED)
        if frame.image is not None and spent > longest and not camera.plays_files:
            message = f"A frame takes {spent:.2f} s, and none counts after {longest:g} s"
            yield TrialFinding(
                subject, "error", f"{message}. Raise trigger_window, if the line allows"
            )
    if frame is None:
        message = f"It is open, and no frame came in {_UNASKED_FRAME_SECONDS:g} s"
        yield TrialFinding(subject, "error" if camera.trigger == "free" else "warning", message)
    elif frame.image is None:
        yield TrialFinding(subject, "error", frame.error or "It gave no image")
    else:
        height, width = frame.image.shape[:2]
        yield TrialFinding(subject, "ok", f"{width}x{height} pixels, {camera.trigger} trigger")
    if camera.warning:
        yield TrialFinding(subject, "warning", camera.warning)


def _frame_of(camera: Camera, settings: Settings) -> Frame | None:
    camera.leaves_raw = False
    if camera.trigger == "software":
        return camera.take(settings.deadline)
    return camera.preview() or camera.take_next(_UNASKED_FRAME_SECONDS)


def _frames_for(job: JobTable, cameras: list[Camera], settings: Settings) -> Iterator[Frame]:
    for camera in cameras:
        camera.set_features(job.features_of(camera.name))
        if frame := _frame_of(camera, settings):
            yield frame


def _as_given_to(job: Job, position: int, camera: Camera, frame: Frame) -> Frame:
    """Make a frame what a running station would give this job. A wire may fire only once."""
    camera.leaves_raw = job.takes_raw(position, camera)
    if camera.leaves_raw and camera.bayer and frame.image is not None:
        frame = replace(frame, image=mosaic_of(frame.image, camera.bayer), bayer=camera.bayer)
    return job.named_for_view(camera.name, frame)


def _try_job(
    subject: str, table: JobTable, station: StationCore, opened: _Opened
) -> Iterator[TrialFinding]:
    job = station.load_job(table)
    frames = [frame for _, frame in opened if frame is not None]
    if any(each.features for each in station.settings.jobs):
        frames = [*_frames_for(table, [camera for camera, _ in opened], station.settings)]
    job.check_fits(station.cameras)
    yield TrialFinding(subject, "ok", f"{table.recipe} and {job.engine.model.name} fit together")
    if any(getattr(station.settings, link) for link in _PLC_LINKS):
        yield from (TrialFinding(subject, "ok", line) for line in job.detail_order.in_words())
    if job.rules.unguarded:
        waived = ", ".join(job.rules.unguarded)
        yield TrialFinding(subject, "warning", f"The recipe waives these guards: {waived}")
    elif not job.rules.parts.track_class and not any(p.is_bad for p in job.rules.reference_parts):
        message = (
            "The recipe has no bad reference part, so nothing stops a change that blinds it. "
            "Teach it with its model, on images that include bad parts"
        )
        yield TrialFinding(subject, "warning", message)
    if (challenges := job.rules.table.challenges) is not None:
        names = ", ".join(part.name for part in challenges.parts)
        message = f"The station is not ready until these challenge parts have failed: {names}"
        if station.settings.http is None:
            message += ". Without [http] there is no page, so a PLC or a program must show them"
        yield TrialFinding(subject, "ok" if station.settings.http else "warning", message)
    frames = [frame for frame in frames if frame.image is not None]
    if len(frames) < len(station.cameras):
        frames = []
    frames = [_as_given_to(job, n, station.cameras[n], frame) for n, frame in enumerate(frames)]
    findings = list(_try_frames(subject, job, frames, station)) if frames else []
    yield from findings
    if len(opened) == len(station.cameras) and all(each.level != "error" for each in findings):
        yield from _try_rate(subject, job, frames, station)


def _try_frames(
    subject: str, job: Job, frames: list[Frame], station: StationCore
) -> Iterator[TrialFinding]:
    job.engine.inspect(Part("trial", frames))  # A model's first run is slower than the rest.
    result = job.engine.inspect(Part("trial", frames)).result
    spent_ms = result.timings_ms["total"]
    if result.error:  # What is in view now may be another job's part, or none.
        is_the_camera = result.cause == Cause.WRONG_IMAGE_SIZE
        message = f"What is in view would be an ERROR: {result.error}"
        yield TrialFinding(subject, "error" if is_the_camera else "warning", message)
    elif spent_ms > station.settings.deadline * 1000:
        yield TrialFinding(
            subject, "error", f"A part takes {spent_ms:,.0f} ms, which is past the deadline"
        )
    elif not job.rules.parts.track_class:
        message = f"What is in view would be a {result.verdict}"
        yield TrialFinding(subject, "ok", message)


def _try_rate(
    subject: str, job: Job, frames: list[Frame], station: StationCore
) -> Iterator[TrialFinding]:
    """The line can run without knowing its rate, so what stands in the way is only a warning."""
    settings = station.settings
    try:
        _prepare_output(settings)
        if is_being_written(settings.output / FILE_NAME):
            raise InputError("a station is running on this output. Its page shows its headroom")
        if job.rules.parts.track_class:
            yield TrialFinding(subject, "ok", tracking_rate_in_words(job, frames))
            return
        rate = measure_rate(job, frames, station.cameras, settings)
    except (BoxwrightError, OSError) as error:
        yield TrialFinding(subject, "warning", f"Its rate was not measured: {error}")
        return
    yield TrialFinding(subject, "ok", rate.rate_in_words(), rate)
    share = rate.worst_ms / rate.deadline_ms
    level: _Level = "error" if share > 1 else "warning" if share > _TIGHT_SHARE else "ok"
    yield TrialFinding(subject, level, rate.latency_in_words())
    yield TrialFinding(subject, "ok", rate.stages_in_words())


def _try_shadow(subject: str, table: JobTable, station: StationCore) -> Iterator[TrialFinding]:
    """The line would run without it, so what stands in its way is only a warning."""
    shadow = station.settings.job(table.shadow)
    assert shadow is not None
    try:
        live = station.source_of_job(table).read_rules()
        check_can_shadow(station.source_of_job(shadow).read_rules(), live.parts, depths_of(live))
    except BoxwrightError as error:
        yield TrialFinding(subject, "warning", str(error))
    else:
        yield TrialFinding(subject, "ok", f"The recipe of {shadow.title} fits the same images")


def _prepare_output(settings: Settings) -> None:
    Changes(settings.output, settings.state_file).check_volume()
    settings.output.mkdir(parents=True, exist_ok=True)


def _try_output(subject: str, settings: Settings) -> Iterator[TrialFinding]:
    _prepare_output(settings)
    with tempfile.TemporaryFile(dir=settings.output, buffering=0) as file:
        file.write(b"trial")
    free_mb = shutil.disk_usage(settings.output).free / MB
    message = f"{settings.output} has {free_mb:,.0f} MB free"
    if free_mb < settings.disk.stop_mb:
        yield TrialFinding(subject, "error", f"{message}, which is under disk.stop_mb")
    elif free_mb < settings.disk.warn_mb:
        yield TrialFinding(subject, "warning", f"{message}, which is under disk.warn_mb")
    else:
        yield TrialFinding(subject, "ok", message)


def _try_words(subject: str, settings: Settings) -> Iterator[TrialFinding]:
    words = Words.read(settings.folder / WORDS_FILE)
    for mistake in words.mistakes:
        yield TrialFinding(subject, "warning", mistake)
    share = f"{words.translated} of the page's {len(words.by_key)} words"
    yield TrialFinding(subject, "ok", f"{WORDS_FILE} gives {share} in {words.language!r}")


def _try_service(protocol: str, station: StationCore) -> Iterator[TrialFinding]:
    """The station has not been started, so a client that connects meanwhile sees it not ready."""
    others = {other: None for other in _PROTOCOLS if other != protocol}
    for service in station.services_of_file(station.settings.model_copy(update=others)):
        if isinstance(service, ClientService):
            yield TrialFinding(protocol, "ok", service.check())
            return
        service.start()
        service.stop()
    table = getattr(station.settings, protocol)
    yield TrialFinding(protocol, "ok", f"It can listen on {table.host}:{table.port}")


def _try_broker(subject: str, station: StationCore) -> Iterator[TrialFinding]:
    """Signing in would put a running station off the broker, so only the address is tried."""
    table = station.settings.mqtt
    assert table is not None
    if table.password is not None:
        table.password.read(station.settings.folder)
    address = f"{table.host}:{table.broker_port}"
    try:
        socket.create_connection((table.host, table.broker_port), _CONNECT_SECONDS).close()
    except OSError as error:
        yield TrialFinding(subject, "error", f"{address} does not answer: {error}")
    else:
        yield TrialFinding(subject, "ok", f"{address} answers. Signing in was not tried")
