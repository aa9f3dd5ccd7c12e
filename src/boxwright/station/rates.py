"""How many parts a minute a job can hold on this computer, measured before the line runs."""

import itertools
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, TypeAlias

from boxwright.errors import InputError
from boxwright.inspection.parts import Part
from boxwright.media.images import decode_image
from boxwright.records.chain import newest_first
from boxwright.records.originals import ImageFinder
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame
from boxwright.station.cameras import paired_cameras
from boxwright.station.headroom import per_minute
from boxwright.station.jobs import Job
from boxwright.station.pairing import HOLD_SECONDS, Delivery
from boxwright.station.rehearsal import Rehearsal
from boxwright.station.settings import Settings

FramesFrom: TypeAlias = Literal["cameras", "reference_part", "kept_part"]

# A long run also compresses, draws and indexes, which a short one can put off.
_SHARE_HELD = 0.9
_FRAMES_TIMED = 5
_RECORDS_SEARCHED = 1000
_CANDIDATES_OF_A_KIND = 3
_TRACKING_SECONDS = 1.0
_FILES = {Delivery.WIRED_FILES, Delivery.TRIGGERED_FILES}
_LIMITS = {
    "computer": "The computer sets the limit",
    "disk": "Keeping the originals sets the limit",
    "cameras": "The cameras set the limit",
}
_SOURCES = {
    "cameras": "It was timed on what is in view",
    "reference_part": "It was timed on a reference part",
    "kept_part": "It was timed on a part that was kept earlier",
}


@dataclass(frozen=True)
class JobRate:
    """What one job can do here, on an idle computer. `as_json` explains each figure."""

    job: int
    frames_from: FramesFrom
    can_hold: int
    can_hold_all_bad: int
    limited_by: Literal["computer", "disk", "cameras"]
    median_ms: float
    worst_ms: float
    deadline_ms: float
    stages_ms: Mapping[str, float]
    has_camera_time: bool
    lacks_decoding: bool

    def as_json(self) -> dict[str, Any]:
        """Return one of the `rates` that `station --check --json` prints.

        Keys:
        - `job`: its number.
        - `frames_from`: whether it was timed on the frames of the `cameras`, of a `reference_part`,
          or of a `kept_part` in the output folder.
        - `can_hold`: parts a minute, with the verdict that those frames get.
        - `can_hold_all_bad`: parts a minute if each fails, with its originals flushed to the disk.
        - `limited_by`: what sets the lower of the two: the `computer`, the `disk` or the `cameras`.
        - `median_ms`, `worst_ms`: from the trigger to the verdict, with one part at a time.
        - `deadline_ms`: the most that this may take.
        - `stages_ms`: where that time goes, on average.
        - `has_camera_time`: false unless the station asks its cameras for frames. The time in which
          an image reaches the station then comes on top.
        - `lacks_decoding`: true if images may come as files, and none was at hand to be timed. With
          large PNG or JPEG files the true rate is then much lower.
        """
        return asdict(self)

    def rate_in_words(self) -> str:
        """Say what it can hold, and on which frames that was measured."""
        words = f"It can hold {self.can_hold:,} parts a minute"
        if self.can_hold_all_bad < self.can_hold:
            words += f", and {self.can_hold_all_bad:,} if every part is bad"
        else:
            words += ", even if every part is bad"
        words += f". {_LIMITS[self.limited_by]}. {_SOURCES[self.frames_from]}"
        if self.lacks_decoding:
            words += ", as pixels. Images that come as files must be decoded, which lowers the rate"
        return words

    def latency_in_words(self) -> str:
        """Say how long a verdict takes."""
        words = (
            f"A verdict takes {self.median_ms:,.0f} ms, and took {self.worst_ms:,.0f} ms at worst: "
            f"{self.worst_ms / self.deadline_ms:.1%} of the deadline of {self.deadline_ms:,.0f} ms"
        )
        if self.has_camera_time:
            return words
        return f"{words}. Add the time that an image takes to reach the station"

    def stages_in_words(self) -> str:
        """Say where the time goes."""
        stages = (f"{name} {spent:,.1f}" for name, spent in self.stages_ms.items())
        return f"Where the time goes, in ms: {', '.join(stages)}"


class _TrialPart(NamedTuple):
    """The frames of a part that goes through all of a job's stages, and where they are from."""

    frames: Sequence[Frame]
    source: FramesFrom


class _CameraTimes(NamedTuple):
    """Seconds: to take a frame, usually and at worst, to hold a result back, and to read files."""

    usual: float = 0.0
    worst: float = 0.0
    hold: float = 0.0
    read: float = 0.0


def measure_rate(
    job: Job, in_view: Sequence[Frame], cameras: Sequence[Camera], settings: Settings
) -> JobRate:
    """Rehearse a job for a few seconds, and add what its open cameras take.

    `in_view` has a frame from each camera, or is empty.
    """
    part = _find_trial_part(job, in_view, settings)
    times = _time_cameras(cameras, in_view, settings)
    with Rehearsal.of(settings, job, part.frames) as rehearsal:
        alone = rehearsal.one_at_a_time()
        as_it_is = rehearsal.seconds_each(is_bad=False, queue_size=settings.queue_size)
        all_bad = rehearsal.seconds_each(is_bad=True, queue_size=settings.queue_size)
    as_it_is, all_bad = as_it_is / _SHARE_HELD, all_bad / _SHARE_HELD
    of_cameras = times.usual + times.read + times.hold
    # Bad parts cost the processor something too. The disk is the cause only of a clear difference.
    limit: Literal["computer", "disk"] = "disk" if all_bad > 1.5 * as_it_is else "computer"
    stages = {"camera": times.usual * 1000, **alone.stages_ms}
    stages["read"] = times.read * 1000
    stages["hold"] = max(times.hold * 1000 - alone.median_ms, 0)
    longest_first = sorted(stages.items(), key=lambda stage: -stage[1])
    held_ms = max(alone.median_ms, times.hold * 1000)
    gives_files = not cameras or any(each.delivery in _FILES for each in paired_cameras(cameras))
    return JobRate(
        job=job.table.number,
        frames_from=part.source,
        can_hold=per_minute(max(as_it_is, of_cameras)),
        can_hold_all_bad=per_minute(max(as_it_is, all_bad, of_cameras)),
        limited_by="cameras" if of_cameras > max(as_it_is, all_bad) else limit,
        median_ms=round((times.usual + times.read) * 1000 + held_ms, 1),
        worst_ms=round((times.worst + times.read + times.hold) * 1000 + alone.worst_ms, 1),
        deadline_ms=settings.deadline * 1000,
        stages_ms={name: round(spent, 1) for name, spent in longest_first if spent >= 0.05},
        has_camera_time=times.usual > 0,
        lacks_decoding=gives_files and not in_view,
    )


def tracking_rate_in_words(job: Job, in_view: Sequence[Frame]) -> str:
    """Time a job that tracks parts. Its limit is one of frames, however many parts they show."""
    if not in_view:
        raise InputError("the camera gave no frame")
    started, count = time.monotonic(), 0
    while count < _FRAMES_TIMED or time.monotonic() < started + _TRACKING_SECONDS:
        if fault := job.engine.examine(replace(in_view[0], sha256=None)).fault:
            raise InputError(fault.message)
        count += 1
    rate = count / (time.monotonic() - started)
    return f"It can examine {rate:,.1f} frames a second. Keep the camera's frame rate under that"


def _find_trial_part(job: Job, in_view: Sequence[Frame], settings: Settings) -> _TrialPart:
    """Find frames to time a job on, those of a PASS if there are any.

    An ERROR would not do, since it may end before the detector. Nor would frames of another size
    or depth than the cameras give.
    """
    failing = None
    for part in _candidates(job, in_view, settings):
        if in_view and list(map(_kind_of, part.frames)) != list(map(_kind_of, in_view)):
            continue
        result = job.engine.inspect(Part("trial", part.frames)).result
        if result.passed:
            return part
        if result.verdict == "FAIL":
            failing = failing or part
    if failing is None:
        raise InputError(
            "there is no image of a part to time it on. Put one of this job's parts in view and "
            "trigger the cameras during the check, or give the recipe reference parts with `teach`"
        )
    return failing


def _candidates(job: Job, in_view: Sequence[Frame], settings: Settings) -> Iterator[_TrialPart]:
    if in_view:
        yield _TrialPart(in_view, "cameras")
    good_first = sorted(job.rules.reference_parts, key=lambda part: part.is_bad)
    for part in good_first[:_CANDIDATES_OF_A_KIND]:
        frames = []
        for image in part.images:
            pixels = decode_image(job.rules.read_image(image), image.file)
            frames.append(Frame(0, None, PurePosixPath(image.file).name, "", None, pixels))
        yield _TrialPart(frames, "reference_part")
    yield from itertools.islice(_kept_parts(job, settings), _CANDIDATES_OF_A_KIND)


def _kept_parts(job: Job, settings: Settings) -> Iterator[_TrialPart]:
    finder = ImageFinder(settings.output)
    for result in itertools.islice(newest_first(settings.output), _RECORDS_SEARCHED):
        is_of_job = result.tags.get("job") == job.table.number and result.verdict != "ERROR"
        if is_of_job and finder.may_have(result):
            frames = finder.frames_of(result)
            if not isinstance(frames, str):
                yield _TrialPart(frames, "kept_part")


def _kind_of(frame: Frame) -> object:
    return None if frame.image is None else (frame.image.shape, frame.image.dtype)


def _time_cameras(
    cameras: Sequence[Camera], in_view: Sequence[Frame], settings: Settings
) -> _CameraTimes:
    """Each camera has a thread of its own, so the slowest counts."""
    deliveries = {each.delivery for each in paired_cameras(cameras)}
    hold = 0.0
    if len(cameras) > 1 and deliveries & {Delivery.WIRED, Delivery.WIRED_FILES}:
        hold = settings.view_window
    if deliveries & _FILES:
        hold = max(hold, min(HOLD_SECONDS, settings.deadline / 2))
    usual = worst = 0.0
    for camera, paired in zip(cameras, paired_cameras(cameras), strict=True):
        if paired.delivery is Delivery.ASKED:
            seconds = [_time_frame(camera, settings.deadline) for _ in range(_FRAMES_TIMED)]
            usual, worst = max(usual, statistics.median(seconds)), max(worst, *seconds)
    with_frames = zip(paired_cameras(cameras), in_view, strict=False)
    reads_ms = [frame.read_ms for paired, frame in with_frames if paired.delivery in _FILES]
    return _CameraTimes(usual, worst, hold, max(reads_ms, default=0) / 1000)


def _time_frame(camera: Camera, timeout: float) -> float:
    started = time.monotonic()
    camera.take(timeout)
    return time.monotonic() - started
