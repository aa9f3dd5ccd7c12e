"""A tracking run over a whole source: what it is fed, and its tracks, crossings and totals."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.datasets.formats import mot
from boxwright.detections.container import Detections
from boxwright.errors import InputError, did_you_mean
from boxwright.sources.files import Source
from boxwright.sources.frame import Frame
from boxwright.storage import run_records
from boxwright.storage.files import new_file, write_file
from boxwright.storage.run_records import FrameRecord
from boxwright.tracking.tracker import Tracker
from boxwright.tracking.zones import LineZone, ZoneVisits

TRACKS_NAME = "tracks.jsonl"
VERSION = 1


@dataclass
class TrackRun:
    """Follows the frames that it is given, and keeps the totals.

    Notes:
        `tracks.jsonl` has the records of `detect`, with `tracker_id`. `tracks.txt` is MOT text,
        `frame,id,left,top,width,height,score,-1,-1,-1`, with frames and pixels from 1. Each line of
        `crossings.jsonl` has `version`, `frame`, `time`, `line` (its number from 0), `direction`,
        `tracker_id` and `class`. A stopped run cannot be resumed.
    """

    tracker: Tracker
    lines: list[LineZone]
    zones: list[ZoneVisits]
    frames: int = 0
    errors: int = 0
    tracks: int = 0
    _class_names: dict[int | None, str] = field(default_factory=dict)

    def run(
        self, pairs: Iterable[tuple[Frame | None, FrameRecord]], folder: Path
    ) -> Iterator[tuple[Frame | None, Detections]]:
        """Yields each frame with its tracks. The files appear once the last one has been taken."""
        with (
            new_file(folder / TRACKS_NAME) as tracks_path,
            new_file(folder / "tracks.txt") as mot_path,
            new_file(folder / "crossings.jsonl") as crossings_path,
            tracks_path.open("w") as tracks,
            mot_path.open("w") as mot_text,
            crossings_path.open("w") as crossings,
        ):
            for frame, record in pairs:
                has_had_a_result = self.frames > self.errors
                if not has_had_a_result:
                    self._check_places(record.size_wh)
                tracked = self.tracker.update(record.detections or Detections.empty())
                saved = record if record.detections is None else replace(record, detections=tracked)
                tracks.write(json.dumps(saved.as_json()) + "\n")
                mot_text.write(mot.lines_of(record.frame, tracked))
                self._count(record, tracked)
                for event in self._crossings(record, tracked):
                    crossings.write(json.dumps(event) + "\n")
                yield frame, tracked
        write_file(folder / "totals.json", json.dumps(self.as_json(), indent=2) + "\n")

    def as_json(self) -> dict[str, Any]:
        """Give the content of `totals.json`.

        Keys:
            - `version`: 1.
            - `frames`, `errors`: the number of frames, and how many had no result.
            - `tracks`: the number of ids, those of false alarms included.
            - `lines`: for each, its `points`, `in`, `out`, `in_per_class` and `out_per_class`.
            - `zones`: for each, its `points`, and the number of different `tracks` that were in it.
        """
        return {
            "version": VERSION,
            "frames": self.frames,
            "errors": self.errors,
            "tracks": self.tracks,
            "lines": [
                {
                    "points": [*line.start.tolist(), *line.end.tolist()],
                    "in": line.in_count,
                    "out": line.out_count,
                    "in_per_class": self._by_name(line.in_count_per_class),
                    "out_per_class": self._by_name(line.out_count_per_class),
                }
                for line in self.lines
            ],
            "zones": [
                {"points": visits.zone.polygon.ravel().tolist(), "tracks": visits.count}
                for visits in self.zones
            ],
        }

    def _by_name(self, counts: Mapping[int | None, int]) -> dict[str, int]:
        return {self._class_names[class_id]: count for class_id, count in counts.items()}

    def _check_places(self, size_wh: tuple[int, int] | None) -> None:
        """A line or zone that nothing can reach would count nothing, and look right."""
        outlines = [np.array([line.start, line.end]) for line in self.lines]
        for points in outlines + [visits.zone.polygon for visits in self.zones]:
            low, high = points.min(axis=0), points.max(axis=0)
            text = ",".join(f"{value:g}" for value in points.ravel())
            if np.abs(points).max() <= 1:
                raise InputError(f"{text} looks like shares of the frame. Give pixels")
            if size_wh and ((high < 0) | (low > size_wh)).any():
                raise InputError("{} lies outside the {}x{} frame".format(text, *size_wh))

    def _count(self, record: FrameRecord, tracked: Detections) -> None:
        self.frames += 1
        if record.detections is None:
            self.errors += 1
        # Ids count from 1, so the highest is the number of tracks so far.
        self.tracks = max(self.tracks, int(np.asarray(tracked.tracker_id).max(initial=0)))
        for visits in self.zones:
            visits.update(tracked, self.tracker.active_ids)

    def _crossings(self, record: FrameRecord, tracked: Detections) -> Iterator[dict[str, Any]]:
        names = tracked.data.get("class_name")
        for number, line in enumerate(self.lines):
            for direction, flags in zip(("in", "out"), line.trigger(tracked), strict=True):
                for row in np.flatnonzero(flags):
                    class_id = None if tracked.class_id is None else int(tracked.class_id[row])
                    name = f"class_{class_id}" if names is None else str(names[row])
                    self._class_names[class_id] = name
                    yield {
                        "version": VERSION,
                        "frame": record.frame,
                        "time": record.time,
                        "line": number,
                        "direction": direction,
                        "tracker_id": int(np.asarray(tracked.tracker_id)[row]),
                        "class": name,
                    }


def saved_records(path: Path) -> Iterator[FrameRecord]:
    """Read `detections.jsonl` or MOT text."""
    if file := run_records.records_file(path):
        return run_records.read_frame_records(file)
    if path.suffix.lower() not in (".txt", ".csv"):
        raise InputError(
            f"{path} is neither detections.jsonl nor MOT text. For frames, add `model`"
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
    """Keep the detections of these classes; all, if none are named."""
    if not classes or not (found := record.detections):
        return record
    names = np.asarray(found.data.get("class_name", found.class_id)).astype(str)
    return replace(record, detections=found[np.isin(names, classes)])
