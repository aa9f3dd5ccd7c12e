"""What a tracking run is fed: each frame's record, and its pixels if there are any."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwright.datasets.formats import mot
from boxwright.detections.container import Detections
from boxwright.errors import InputError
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
    """MOT text ends at its last detection, and the frames after that have none."""
    record = None
    for frame in source.frames():
        is_records = record is not None and record.size_wh is not None
        missing = (
            (None, "the saved detections end before this frame")
            if is_records
            else (Detections.empty(), None)
        )
        found = next(saved, None)
        if found and found.time is not None and found.file != frame.name:
            raise InputError(f"the saved detections are for {found.file}, not {frame.name}")
        record = found or record
        yield (
            frame,
            found or FrameRecord(frame.index, frame.name, frame.clip, frame.time, None, *missing),
        )
    if next(saved, None):
        raise InputError(f"the saved detections are for more frames than {source.path.name} has")


def only_classes(record: FrameRecord, classes: list[str] | None) -> FrameRecord:
    """With the detections of these classes; all, if none are named."""
    if not classes or not (found := record.detections):
        return record
    names = np.asarray(found.data.get("class_name", found.class_id)).astype(str)
    return replace(record, detections=found[np.isin(names, classes)])
