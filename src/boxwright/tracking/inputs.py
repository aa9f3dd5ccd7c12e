"""What a tracking run is fed: each frame's record, and its pixels if there are any."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwright.datasets.formats import mot
from boxwright.detections.container import Detections
from boxwright.errors import InputError, did_you_mean
from boxwright.sources.files import Source
from boxwright.sources.frame import Frame
from boxwright.storage import run_records
from boxwright.storage.run_records import FrameRecord


def saved_records(path: Path) -> Iterator[FrameRecord]:
    """From `detections.jsonl` or MOT text."""
    if file := run_records.records_file(path):
        return run_records.read_frame_records(file)
    if path.suffix.lower() not in (".txt", ".csv"):
        raise InputError(
            f"{path} is neither detections.jsonl nor MOT text. For frames, add --model"
        )
    return mot.read_mot_records(path)


def with_frames(
    source: Source, saved: Iterator[FrameRecord]
) -> Iterator[tuple[Frame, FrameRecord]]:
    """Pair each frame with its saved record.

    MOT text ends at its last detection, so the frames after that have none. `detections.jsonl`
    has a record for every frame, so there a frame without one is an error.
    """
    records_every_frame = False
    for frame in source.frames():
        record = next(saved, None)
        if record is None:
            place = frame.index, frame.name, frame.clip, frame.time
            if records_every_frame:
                record = FrameRecord(
                    *place, None, None, "the saved detections end before this frame"
                )
            else:
                record = FrameRecord(*place, None, Detections.empty())
        elif record.time is not None and record.file != frame.name:
            raise InputError(f"the saved detections are for {record.file}, not {frame.name}")
        elif record.size_wh is not None:  # MOT text does not know the frame's size.
            records_every_frame = True
        yield frame, record
    if next(saved, None):
        raise InputError(f"the saved detections are for more frames than {source.path.name} has")


def check_classes(classes: list[str] | None, known: list[str]) -> None:
    """Raise if a class to track is not among the model's. One without names takes any."""
    for name in classes or ():
        if known and name not in known:
            raise InputError(f"the model has no class {name!r}. {did_you_mean(name, known)}")


def only_classes(record: FrameRecord, classes: list[str] | None) -> FrameRecord:
    """With the detections of these classes; all, if none are named."""
    if not classes or not (found := record.detections):
        return record
    names = np.asarray(found.data.get("class_name", found.class_id)).astype(str)
    return replace(record, detections=found[np.isin(names, classes)])
