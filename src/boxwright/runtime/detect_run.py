"""A run over a whole source into `detections.jsonl`, which can be killed and resumed."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from boxwright.cluster import Mapper
from boxwright.datasets.formats.records import (
    FILE_NAME,
    SETTINGS_NAME,
    SETTINGS_VERSION,
    FrameRecord,
    read_frames,
    run_settings,
)
from boxwright.errors import InputError, OutputExistsError
from boxwright.files import write_file
from boxwright.journal import Journal
from boxwright.progress import Progress
from boxwright.runtime.frames import Source
from boxwright.runtime.pipeline import Pipeline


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
    pipeline: Pipeline,
    folder: Path,
    *,
    resume: bool,
    force: bool,
    progress: Progress,
    mapper: Mapper | None = None,
) -> Totals:
    """Write one record per frame, in order. Resuming needs the same source, model and settings."""
    file, settings, totals = folder / FILE_NAME, _settings(source, pipeline), Totals()
    if resume and force:
        raise InputError("--resume goes on and --force starts over: pass one of them")
    if file.exists() and not (resume or force):
        raise OutputExistsError(f"{file} exists. Pass --resume to go on, or --force to start over")
    with Journal(file) as journal:
        if resume and file.stat().st_size:
            _check_same(run_settings(file), settings)
            for record in read_frames(file):
                still = source.stills[totals.frames : totals.frames + 1]
                if record.frame != totals.frames or (
                    source.stills and [s.name for s in still] != [record.file]
                ):
                    raise InputError(
                        f"the source has changed at {record.file}, so it cannot be resumed"
                    )
                totals.add(record)
        else:
            journal.clear()
            write_file(folder / SETTINGS_NAME, json.dumps(settings, indent=2) + "\n")
        left = source.count and max(source.count - totals.frames, 0)
        for record in progress(
            _records(source, pipeline, totals.frames, mapper), "Detecting", left
        ):
            journal.append(record.as_json())
            totals.add(record)
    return totals


def _records(
    source: Source, pipeline: Pipeline, start: int, mapper: Mapper | None
) -> Iterator[FrameRecord]:
    """Workers read image files themselves. A video is decoded here, and its frames are sent."""
    if mapper is None or source.fps:
        return (mapper or map)(pipeline.record, source.frames(start))
    return mapper(
        lambda pair: pipeline.record(pair[1].read(pair[0])), enumerate(source.stills[start:], start)
    )


def _settings(source: Source, pipeline: Pipeline) -> dict[str, Any]:
    model = pipeline.model
    settings = {
        "version": SETTINGS_VERSION,
        "source": str(source.path),
        "video_bytes": source.fps and source.path.stat().st_size,
        "model_sha256": model.sha256,
        "size": model.size_wh,
        "every_class": model._reports_every_class(),
        **{
            key: getattr(model, key)
            for key in ("layout", "confidence", "iou", "bits", "class_names")
        },
        **{key: getattr(pipeline, key) for key in ("tile", "overlap", "combine_gap")},
    }
    return json.loads(json.dumps(settings))


def _check_same(earlier: dict[str, Any], now: dict[str, Any]) -> None:
    if changed := [key for key in now if earlier.get(key) != now[key]]:
        raise InputError(
            f"the earlier run had another {', '.join(changed)}. Use the same, "
            "or pass --force to start over"
        )
