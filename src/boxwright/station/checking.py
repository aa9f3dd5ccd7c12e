"""Trying everything that a station's file names, without recording a part."""

import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Literal, NamedTuple, TypeAlias

from boxwright.errors import BoxwrightError
from boxwright.inspection.causes import Cause
from boxwright.inspection.parts import Part
from boxwright.recipes.rules import Rules
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame
from boxwright.station.changes import Changes
from boxwright.station.pairing import Delivery, check_timing, timing_of
from boxwright.station.settings import JobTable, Settings
from boxwright.station.shadow_process import check_can_shadow, depths_of
from boxwright.station.station import StationCore
from boxwright.station.words import FILE_NAME as WORDS_FILE
from boxwright.station.words import Words
from boxwright.storage.files import MB

# A camera that waits for a wire gets this long to send a frame.
_UNASKED_FRAME_SECONDS = 2.0
_CONNECT_SECONDS = 5.0
_PROTOCOLS = ("http", "modbus", "opcua", "mqtt")

# The cameras that could be opened, each with its first frame if one came.
_Opened: TypeAlias = list[tuple[Camera, Frame | None]]


class TrialFinding(NamedTuple):
    """What came of trying one thing. With an "error", the station would not work."""

    subject: str
    level: Literal["ok", "warning", "error"]
    message: str


def check_station(station: StationCore) -> list[TrialFinding]:
    """Open each camera, run each job on their frames, and try the output and each service.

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
        for table in settings.jobs:
            attempt(table.title, _try_job, table, station, opened)
            if table.shadow is not None:
                attempt(f"the shadow of {table.title}", _try_shadow, table, settings)
    attempt("output", _try_output, settings)
    if (settings.folder / WORDS_FILE).exists():
        attempt("words", _try_words, settings)
    for protocol in _PROTOCOLS:
        if getattr(settings, protocol) is not None:
            attempt(protocol, _try_broker if protocol == "mqtt" else _try_listener, station)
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
    if camera.trigger == "software":
        return camera.take(settings.deadline)
    return camera.preview() or camera.take_next(_UNASKED_FRAME_SECONDS)


def _frames_for(job: JobTable, cameras: list[Camera], settings: Settings) -> Iterator[Frame]:
    for camera in cameras:
        camera.set_features(job.features_of(camera.name))
        if frame := _frame_of(camera, settings):
            yield frame


def _try_job(
    subject: str, table: JobTable, station: StationCore, opened: _Opened
) -> Iterator[TrialFinding]:
    job = station.load_job(table)
    frames = [frame for _, frame in opened if frame is not None]
    if any(each.features for each in station.settings.jobs):
        frames = [*_frames_for(table, [camera for camera, _ in opened], station.settings)]
    job.check_fits(station.cameras)
    yield TrialFinding(subject, "ok", f"{table.recipe} and {job.engine.model.name} fit together")
    if job.rules.unguarded:
        waived = ", ".join(job.rules.unguarded)
        yield TrialFinding(subject, "warning", f"The recipe waives these guards: {waived}")
    frames = [frame for frame in frames if frame.image is not None]
    if not frames or len(frames) < len(station.cameras):
        return
    frames = list(map(job.named_for_view, (camera.name for camera in station.cameras), frames))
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
        message = f"What is in view would be a {result.verdict}, in {spent_ms:,.1f} ms"
        yield TrialFinding(subject, "ok", message)


def _try_shadow(subject: str, table: JobTable, settings: Settings) -> Iterator[TrialFinding]:
    """The line would run without it, so what stands in its way is only a warning."""
    shadow = settings.job(table.shadow)
    assert shadow is not None
    try:
        live = Rules.read(settings.folder / table.recipe)
        check_can_shadow(Rules.read(settings.folder / shadow.recipe), live.parts, depths_of(live))
    except BoxwrightError as error:
        yield TrialFinding(subject, "warning", str(error))
    else:
        yield TrialFinding(subject, "ok", f"The recipe of {shadow.title} fits the same images")


def _try_output(subject: str, settings: Settings) -> Iterator[TrialFinding]:
    Changes(settings.output, settings.state_file).check_volume()
    settings.output.mkdir(parents=True, exist_ok=True)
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


def _try_listener(protocol: str, station: StationCore) -> Iterator[TrialFinding]:
    """The station has not been started, so a client that connects meanwhile sees it not ready."""
    others = {other: None for other in _PROTOCOLS if other != protocol}
    for service in station.services_of_file(station.settings.model_copy(update=others)):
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
