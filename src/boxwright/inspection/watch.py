"""Taking images as a camera drops them in a folder.

A file is taken once it has stopped changing and decodes whole. One that stays undecodable, or a
part that stays incomplete, becomes an ERROR in the end. A file that changes later is taken again.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from boxwright.errors import InputError
from boxwright.inspection.inspector import Inspector, load
from boxwright.inspection.verdicts import Inspected, inspected
from boxwright.sources.files import Still, stills_under

POLL_SECONDS = 0.1
SETTLE_SECONDS = 0.5
PATIENCE_SECONDS = 10.0


@dataclass
class _Sighting:
    state: tuple[int, int]
    since: float
    is_taken: bool = False


def watch(
    folder: Path, inspector: Inspector, should_stop: Callable[[bool], bool]
) -> Iterator[Inspected]:
    """Inspect what is there and what comes, until `should_stop(is_idle)`."""
    rule = inspector.recipe.parts
    if (rule.pattern or rule.by == "clip") and not rule.images:
        raise InputError("to know when a part is complete, --watch needs `images` under [parts]")
    if rule.track_class:
        raise InputError(
            "--watch takes single images, and this recipe tracks parts through a video"
        )
    seen: dict[Still, _Sighting] = {}
    while True:
        seen = _looked_again(folder, seen)
        waiting = [still for still, sighting in seen.items() if not sighting.is_taken]
        for part, stills, error in _parts(inspector, waiting):
            quiet_for = time.monotonic() - max(seen[still].since for still in stills)
            is_overdue = quiet_for >= PATIENCE_SECONDS
            if quiet_for < SETTLE_SECONDS or (
                len(stills) < (rule.images or 1) and not (is_overdue or error)
            ):
                continue
            if not inspector.is_done(part, stills):
                images = [load(still) for still in stills]
                has_changed = any(
                    _state(still) not in (None, seen[still].state) for still in stills
                )
                if has_changed or (any(image.frame.error for image in images) and not is_overdue):
                    continue
                result = inspector.inspect_part(part, images)
                yield (
                    inspected(part, result.shots, inspector.recipe, inspector.model, error)
                    if error
                    else result
                )
            for still in stills:
                seen[still].is_taken = True
            if should_stop(False):
                return
        if should_stop(not waiting):
            return
        time.sleep(POLL_SECONDS)


def _parts(
    inspector: Inspector, stills: list[Still]
) -> Iterator[tuple[str, list[Still], str | None]]:
    """A file whose name fits no part is an ERROR of its own, and does not stop the line."""
    parts: dict[str, list[Still]] = {}
    for still in stills:
        try:
            parts.setdefault(next(iter(inspector.parts_of([still]))), []).append(still)
        except InputError as error:
            yield still.name, [still], str(error)
    yield from ((part, members, None) for part, members in parts.items())


def _looked_again(folder: Path, before: dict[Still, _Sighting]) -> dict[Still, _Sighting]:
    if not folder.is_dir():
        raise InputError(f"{folder} is gone, so nothing is being inspected")
    seen = {}
    for still in stills_under(folder):
        if state := _state(still):
            known = before.get(still)
            seen[still] = (
                known if known and known.state == state else _Sighting(state, time.monotonic())
            )
    return seen


def _state(still: Still) -> tuple[int, int] | None:
    try:
        status = os.stat(still.path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
