"""A run over a whole source into `detections.jsonl`, which can be killed and resumed."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from boxwright.cluster import Mapper
from boxwright.detections.container import Detections
from boxwright.errors import InputError, OutputExistsError
from boxwright.models.detector import Detector, ModelDetector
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
class Totals:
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
        """Plain data, with the commonest class first."""
        classes = [{"name": name, "detections": n} for name, n in self.classes.most_common()]
        return vars(self) | {"classes": classes}


def run_detection(
    source: Source,
    detector: ModelDetector,
    folder: Path,
    *,
    resume: bool,
    force: bool,
    progress: Progress,
    mapper: Mapper | None = None,
) -> Totals:
    """Write one record per frame, in order. Resuming needs the same source, model and settings."""
    file, settings, totals = folder / FILE_NAME, _settings_of(source, detector), Totals()
    if resume and force:
        raise InputError("--resume goes on and --force starts over: pass one of them")
    if file.exists() and not (resume or force):
        raise OutputExistsError(f"{file} exists. Pass --resume to go on, or --force to start over")
    with Journal(file) as journal:
        if resume and file.stat().st_size:
            _check_same(RunSettings.beside(file), settings)
            for record in read_frame_records(file):
                _check_is_frame_of(source, totals.frames, record)
                totals.add(record)
        else:
            journal.clear()
            write_file(folder / SETTINGS_NAME, json.dumps(settings.as_json(), indent=2) + "\n")
        left = source.count and max(source.count - totals.frames, 0)
        if mapper is None:
            records = _records(source, detector, totals.frames)
        else:
            records = _records_by_workers(source, detector, totals.frames, mapper)
        for record in progress(records, "Detecting", left):
            journal.append(record.as_json())
            totals.add(record)
    return totals


def detect_frame(detector: Detector, frame: Frame) -> FrameRecord:
    """Make the frame's record. Whatever goes wrong becomes its error, never an empty result."""
    place = frame.index, frame.name, frame.clip, frame.time
    if frame.image is None:
        return FrameRecord(*place, None, None, frame.error)
    try:
        return _record_of(frame, detector(frame.image))
    except Exception as error:
        return FrameRecord(*place, None, None, str(error) or type(error).__name__)


def _record_of(frame: Frame, found: Detections) -> FrameRecord:
    assert frame.image is not None
    height, width = frame.image.shape[:2]
    place = frame.index, frame.name, frame.clip, frame.time
    return FrameRecord(*place, (width, height), found, sha256=frame.sha256)


def _detect_together(detector: ModelDetector, frames: list[Frame]) -> list[FrameRecord]:
    """If frames fail in one batch, they are run singly, so that each gets its own outcome."""
    images = [frame.image for frame in frames if frame.image is not None]
    if len(images) == len(frames) > 1:
        with suppress(Exception):
            return list(map(_record_of, frames, detector.detect_each(images)))
    return [detect_frame(detector, frame) for frame in frames]


def _records(source: Source, detector: ModelDetector, start: int) -> Iterator[FrameRecord]:
    """Run several frames side by side, and give their records in order."""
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
    source: Source, detector: ModelDetector, start: int, mapper: Mapper
) -> Iterator[FrameRecord]:
    """Workers read image files themselves. A video is decoded here, and its frames are sent."""
    if source.fps:
        return mapper(partial(detect_frame, detector), source.frames(start))

    def read_and_detect(numbered: tuple[int, Still]) -> FrameRecord:
        index, still = numbered
        return detect_frame(detector, still.read(index))

    return mapper(read_and_detect, enumerate(source.stills[start:], start))


def _settings_of(source: Source, detector: ModelDetector) -> RunSettings:
    model = detector.model
    least = model.confidence
    return RunSettings(
        source=str(source.path),
        video_bytes=source.path.stat().st_size if source.fps else None,
        model_sha256=model.sha256,
        class_names=model.class_names,
        confidence=dict(least) if isinstance(least, Mapping) else {"*": least},
        detector=detector.settings_in_effect,
        built_in_cut=model.built_in_cut,
        layout_stated=detector.settings.layout is not None,
        video_sha256=source.video_sha256(),
    )


def _check_same(earlier: RunSettings | None, now: RunSettings) -> None:
    stored = {} if earlier is None else earlier.as_json()
    changed = [key for key, value in now.as_json().items() if stored.get(key) != value]
    # These two change no detection, and older runs did not record them.
    changed = [key for key in changed if key not in ("built_in_cut", "layout_stated")]
    if stored.get("video_sha256") is None:  # A run of 0.1 knows its video by its size alone.
        changed = [key for key in changed if key != "video_sha256"]
    if changed:
        raise InputError(
            f"the earlier run had another {', '.join(changed)}. Use the same, "
            "or pass --force to start over"
        )


def _check_is_frame_of(source: Source, index: int, record: FrameRecord) -> None:
    """Raise unless the record is that of the source's frame with this index."""
    names = [still.name for still in source.stills[index : index + 1]]
    is_other_file = bool(source.stills) and names != [record.file]
    if record.frame != index or is_other_file:
        raise InputError(f"the source has changed at {record.file}, so it cannot be resumed")
