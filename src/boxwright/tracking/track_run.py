"""A run over a whole source: tracks, crossings and totals."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.datasets.formats import mot
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.sources.frame import Frame
from boxwright.storage.files import new_file, write_file
from boxwright.storage.run_records import FrameRecord
from boxwright.tracking.line_zone import LineZone
from boxwright.tracking.tracker import Tracker
from boxwright.tracking.zone_visits import ZoneVisits

TRACKS_NAME = "tracks.jsonl"
VERSION = 1


@dataclass
class TrackRun:
    """Follows the frames that it is given, and keeps the totals."""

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
        """The totals. A zone's `tracks` is the number of different tracks that were in it."""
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
