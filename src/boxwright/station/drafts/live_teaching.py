"""Learning a draft's image limits from what the cameras see now."""

import queue
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from boxwright.analysis.teaching.limits import MIN_IMAGES, Teaching, learn_from_frames
from boxwright.analysis.teaching.samples import developed, limits_for_views
from boxwright.background import give_way
from boxwright.errors import InputError
from boxwright.inspection.result import PartResult
from boxwright.quality.limits import ImageLimits, ViewLimits
from boxwright.recipes.rules import Rules
from boxwright.records.replay import is_fault_of_the_line
from boxwright.sources.frame import Frame, pixel_hash

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

MOST_FRAMES = 200

# A line counts as running for so long after a part. Between its parts, a camera sees none.
_RUNNING_SECONDS = 15.0
# The teaching goes on with what it has once no new image has come for so long.
_PATIENCE_SECONDS = 15.0
_STILL_PATIENCE_SECONDS = 3.0
_PAUSE_SECONDS = 0.05


def teach_live(station: "StationCore", rules: Rules, count: int, *, widen: bool) -> Teaching:
    """Learn from the next parts if the line runs, and otherwise from the cameras' live images."""
    if not MIN_IMAGES <= count <= MOST_FRAMES:
        raise InputError(f"`frames` must be from {MIN_IMAGES} to {MOST_FRAMES}, not {count!r}")
    last = station.status().last_result
    is_running = last is not None and time.time() - last.time.timestamp() < _RUNNING_SECONDS
    is_still = bool(station.cameras) and (not is_running or bool(rules.parts.track_class))
    stated = rules.image or ImageLimits()
    if not stated.views and (rules.views or len(station.cameras) > 1):
        by_position = [ViewLimits(position=number) for number in range(len(station.cameras))]
        views = max(limits_for_views(rules), by_position, key=len)
        stated = stated.model_copy(update={"views": views})

    def read_frames() -> Iterator[tuple[int, Frame]]:
        parts = _live_images(station) if is_still else _next_parts(station)
        patience = _STILL_PATIENCE_SECONDS if is_still else _PATIENCE_SECONDS
        for frames in _first_different(parts, count, patience):
            for position, frame in enumerate(frames):
                give_way()
                yield position, developed(frame, rules.for_view(position, frame.name).model.bayer)

    try:
        teaching = learn_from_frames(
            read_frames,
            stated,
            rules.model.bits,
            rules=rules,
            has_one_part=not rules.parts.track_class,
            widen=widen,
        )
    except InputError as error:
        raise InputError(_for_the_page(str(error))) from error
    if is_still and not rules.parts.track_class and station.status().last_result is not last:
        raise InputError("the line began to run, so some images may show no part. Teach again")
    source = "The limits are those of the parts that have just been judged."
    if is_still:
        source = "The limits are those of what is in view. The preview shows how other parts fare."
    notes = [source, *teaching.warnings]
    if teaching.kept:
        notes.append(f"These limits are tighter, and stay: {', '.join(teaching.kept)}.")
    return replace(teaching, notes=tuple(map(_for_the_page, notes)))


def _first_different(
    parts: Iterator[list[Frame]], count: int, patience: float
) -> Iterator[list[Frame]]:
    """A camera gives its last image again while it has no new one."""
    seen: set[str] = set()
    taken, came_at = 0, time.monotonic()
    for frames in parts:
        hashes = {pixel_hash(frame.image) for frame in frames if frame.image is not None}
        if hashes and seen.isdisjoint(hashes):
            seen |= hashes
            yield frames
            taken, came_at = taken + 1, time.monotonic()
        if taken == count or time.monotonic() - came_at > patience:
            break
    if taken < MIN_IMAGES:
        raise InputError(
            f"only {taken} different image(s) came, and limits are learnt from at least "
            f"{MIN_IMAGES}. Let good parts run, and teach again"
        )


def _live_images(station: "StationCore") -> Iterator[list[Frame]]:
    while True:
        frames = [station.live_frame(camera.name) for camera in station.cameras]
        yield [] if None in frames else list(filter(None, frames))
        time.sleep(_PAUSE_SECONDS)


def _next_parts(station: "StationCore") -> Iterator[list[Frame]]:
    """Give the frames of each part as it is judged, and none for each moment without a part."""
    results: queue.SimpleQueue[PartResult] = queue.SimpleQueue()
    job, unsubscribe = station.job_number, station.subscribe(results.put)
    try:
        while True:
            try:
                result = results.get(timeout=_PAUSE_SECONDS)
            except queue.Empty:
                yield []
                continue
            is_of_use = result.tags.get("job") == job and not is_fault_of_the_line(result)
            yield (station.recent.frames(result.id) or []) if is_of_use else []
    finally:
        unsubscribe()


def _for_the_page(message: str) -> str:
    return message.replace("`force=True`", "`widen`")
