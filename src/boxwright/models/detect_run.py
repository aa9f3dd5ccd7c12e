"""A run over a whole source into `detections.jsonl`, which can be killed and resumed."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.cluster import Mapper
from boxwright.detections.container import Detections
from boxwright.errors import InputError, OutputExistsError, WrongTypeError
from boxwright.models.detector import Detector
from boxwright.models.function_file import FunctionFile
from boxwright.models.model import Model
from boxwright.models.run_settings import RunSettings
from boxwright.progress import Progress
from boxwright.sources.files import Source, Still
from boxwright.sources.frame import Frame
from boxwright.storage.files import write_file
from boxwright.storage.journal import Journal
from boxwright.storage.run_records import (
    FILE_NAME,
    SETTINGS_NAME,
    FrameRecord,
    read_frame_records,
)
from boxwright.threads import in_groups, map_ahead


@dataclass
class DetectionTotals:
    """What a run found, resumed frames included."""

    frames: int = 0
    detections: int = 0
    errors: int = 0
    first_error: str | None = None
    classes: Counter[str] = field(default_factory=Counter)

    def add(self, record: FrameRecord) -> None:
        """Count one frame."""
        self.frames += 1
        if record.detections is None:
            self.errors += 1
            self.first_error = self.first_error or record.error
        elif record.detections:
            self.detections += len(record.detections)
            self.classes.update(record.detections.data["class_name"].tolist())

    def as_json(self) -> dict[str, Any]:
        """Give the totals as plain data, as `boxwright detect --json` prints them.

        Keys:
            - `frames`, `detections`: how many there were, resumed frames included.
            - `errors`, `first_error`: the number of frames without a result, and the first cause.
            - `classes`: the `name` and the number of `detections` of each, the commonest first.
        """
        classes = [{"name": name, "detections": n} for name, n in self.classes.most_common()]
        return vars(self) | {"classes": classes}


def run_detection(
    source: Source,
    detector: Model | FunctionFile,
    folder: Path,
    *,
    resume: bool,
    force: bool,
    progress: Progress,
    mapper: Mapper | None = None,
) -> DetectionTotals:
    """Write one record per frame, in order. Resuming needs the same source, model and settings.

    Nothing is known of how a user's function runs, so its records have no settings beside them.
    """
    file, totals = folder / FILE_NAME, DetectionTotals()
    settings = _settings_of(source, detector) if isinstance(detector, Model) else None
    if resume and force:
        raise InputError("`resume=True` goes on and `force=True` starts over: pass one of them")
    if file.exists() and not (resume or force):
        raise OutputExistsError(
            f"{file} exists. Pass `resume=True` to go on, or `force=True` to start over"
        )
    with Journal(file) as journal:
        if resume and settings and file.stat().st_size:
            settings = _checked_to_be_same(RunSettings.beside(file), settings)
            for record in read_frame_records(file):
                _check_is_frame_of(source, totals.frames, record)
                totals.add(record)
        else:
            journal.clear()
            _write_settings(folder, settings)
        left = source.count and max(source.count - totals.frames, 0)
        if mapper is None:
            records = _records(source, detector, totals.frames)
        else:
            records = _records_by_workers(source, detector, totals.frames, mapper)
        for record in progress(records, "Detecting", left):
            run = None if record.detections is None else record.detections.made_by
            if run and settings and (run.built_in_cut or 0) > (settings.built_in_cut or 0):
                # This frame filled the model's table, so no threshold under that is true of it.
                settings = replace(settings, built_in_cut=run.built_in_cut)
                _write_settings(folder, settings)
            journal.append(record.as_json())
            totals.add(record)
    return totals


def detect_frame(detector: Detector, frame: Frame) -> FrameRecord:
    """Make the frame's record. Whatever goes wrong becomes its error, never an empty result."""
    place = frame.index, frame.name, frame.clip, frame.time
    if frame.image is None:
        return FrameRecord(*place, None, None, frame.error)
    try:
        return _record_of(frame, _with_names(detector(frame.image)))
    except Exception as error:
        return FrameRecord(*place, None, None, str(error) or type(error).__name__)


def _with_names(found: Detections) -> Detections:
    """Give a user's detections what a record needs, as a model's have it."""
    if not isinstance(found, Detections):
        raise WrongTypeError(f"the detector must return bw.Detections, not {type(found).__name__}")
    if not len(found) or "class_name" in found.data:
        return found
    ids = [0] * len(found) if found.class_id is None else found.class_id.tolist()
    names = np.array([f"class_{each}" for each in ids])
    return replace(found, data=found.data | {"class_name": names})


def _record_of(frame: Frame, found: Detections) -> FrameRecord:
    assert frame.image is not None
    height, width = frame.image.shape[:2]
    place = frame.index, frame.name, frame.clip, frame.time
    return FrameRecord(*place, (width, height), found, sha256=frame.sha256)


def _detect_together(detector: Model, frames: list[Frame]) -> list[FrameRecord]:
    """If frames fail in one batch, they are run singly, so that each gets its own outcome."""
    images = [frame.image for frame in frames if frame.image is not None]
    if len(images) == len(frames) > 1:
        with suppress(Exception):
            return list(map(_record_of, frames, detector.detect_each(images)))
    return [detect_frame(detector, frame) for frame in frames]


def _records(source: Source, detector: Detector, start: int) -> Iterator[FrameRecord]:
    """Run several frames side by side if the model is ours, and give their records in order."""
    if not isinstance(detector, Model):
        yield from (detect_frame(detector, frame) for frame in source.frames(start))
        return
    size = detector.frames_per_run
    calls = None if source.count is None else math.ceil(max(source.count - start, 1) / size)
    detector, workers = detector.side_by_side(calls)
    detect = partial(_detect_together, detector)

    def read_and_detect(stills: list[tuple[int, Still]]) -> list[FrameRecord]:
        return detect([still.read(index) for index, still in stills])

    if workers == 1:
        groups: Iterable[list[FrameRecord]] = map(detect, in_groups(source.frames(start), size))
    elif source.fps:
        groups = map_ahead(detect, in_groups(source.frames(start), size), workers)
    else:
        stills = enumerate(source.stills[start:], start)
        groups = map_ahead(read_and_detect, in_groups(stills, size), workers)
    for group in groups:
        yield from group


def _records_by_workers(
    source: Source, detector: Detector, start: int, mapper: Mapper
) -> Iterator[FrameRecord]:
    """Workers read image files themselves. A video is decoded here, and its frames are sent."""
    if source.fps:
        return mapper(partial(detect_frame, detector), source.frames(start))

    def read_and_detect(numbered: tuple[int, Still]) -> FrameRecord:
        index, still = numbered
        return detect_frame(detector, still.read(index))

    return mapper(read_and_detect, enumerate(source.stills[start:], start))


def _settings_of(source: Source, model: Model) -> RunSettings:
    return replace(
        model.run_settings,
        source=str(source.path),
        video_bytes=source.path.stat().st_size if source.fps else None,
        video_sha256=source.video_sha256(),
    )


def _write_settings(folder: Path, settings: RunSettings | None) -> None:
    if settings is None:
        (folder / SETTINGS_NAME).unlink(missing_ok=True)
    else:
        write_file(folder / SETTINGS_NAME, json.dumps(settings.as_json(), indent=2) + "\n")


def _checked_to_be_same(earlier: RunSettings | None, now: RunSettings) -> RunSettings:
    """Raise unless a run can go on. Give the settings that hold for both its halves."""
    stored = {} if earlier is None else earlier.as_json()
    # These follow from the model, or change no detection. Older runs did not record them.
    ignored = {"built_in_cut", "layout_stated", "stated_names", "inner_size", "blind_edge"}
    if stored.get("video_sha256") is None:  # A run of 0.1 knows its video by its size alone.
        ignored.add("video_sha256")
    changed = [
        k for k, value in now.as_json().items() if stored.get(k) != value and k not in ignored
    ]
    if earlier is None or changed:
        raise InputError(
            f"the earlier run had another {', '.join(changed)}. Use the same, "
            "or pass `force=True` to start over"
        )
    return replace(now, built_in_cut=RunSettings.shared_by([earlier, now]).built_in_cut)


def _check_is_frame_of(source: Source, index: int, record: FrameRecord) -> None:
    """Raise unless the record is that of the source's frame with this index."""
    names = [still.name for still in source.stills[index : index + 1]]
    is_other_file = bool(source.stills) and names != [record.file]
    if record.frame != index or is_other_file:
        raise InputError(f"the source has changed at {record.file}, so it cannot be resumed")
