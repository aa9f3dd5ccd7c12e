"""What `boxwright detect` stores: a record per frame in `detections.jsonl`, and `run.json`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxwright.detections.container import Detections
from boxwright.detections.plain import from_plain, to_plain
from boxwright.errors import FileError
from boxwright.masks.runs import checked_shape
from boxwright.storage.files import MB, read_own_json
from boxwright.storage.journal import read_records

FILE_NAME = "detections.jsonl"
COCO_NAME = "results.json"
SETTINGS_NAME = "run.json"
VERSION = 1
SETTINGS_VERSION = 1


@dataclass(frozen=True)
class FrameRecord:
    """What was found in one frame. With an `error` nothing is known, and `detections` is None.

    `frame` counts from 0; `time` is seconds into a video, or None. `sha256` is the hash of an
    image's file; records of 0.1 and frames of a video have none.
    """

    frame: int
    file: str
    clip: str
    time: float | None
    size_wh: tuple[int, int] | None
    detections: Detections | None
    error: str | None = None
    sha256: str | None = None

    @property
    def image_name(self) -> str:
        """What it is matched to labels by: its file, or for a video `<video>/<frame>.jpg`."""
        return self.file if self.time is None else f"{self.clip}/{self.frame:06}.jpg"

    def as_json(self) -> dict[str, Any]:
        """Give the frame's line of `detections.jsonl`.

        Keys:
            - `version`: 1.
            - `frame`, `file`, `clip`: the number from 0, the path from the source, and the clip.
            - `time`: seconds into a video, or null.
            - `size`: the width and height. Null with an error.
            - `detections`: for each, `xyxy`, `class_id`, `confidence`, `class_name`, and any
              `corners`, `tracker_id` or `mask` as COCO RLE. Nothing is rounded. With an error it is
              null, not empty.
            - `error`: the cause, or null.
            - `sha256`: the hash of the image's file. Null for a frame of a video.
        """
        return {
            "version": VERSION,
            "frame": self.frame,
            "file": self.file,
            "clip": self.clip,
            "time": self.time,
            "size": self.size_wh,
            "detections": None if self.detections is None else to_plain(self.detections),
            "error": self.error,
            "sha256": self.sha256,
        }


def records_file(path: Path) -> Path | None:
    """The records that `path` names: the file itself, or a run's folder."""
    file = path / FILE_NAME if path.is_dir() else path
    return file if file.suffix.lower() == ".jsonl" and file.is_file() else None


def read_run_json(path: Path) -> dict[str, Any]:
    """The `run.json` that lies beside these predictions, or an empty dict if there is none."""
    file = records_file(path) or path
    beside = file.parent / SETTINGS_NAME
    if file.name not in (FILE_NAME, COCO_NAME) or not (
        beside.exists() and records_file(file.parent)
    ):
        return {}
    return read_own_json(beside, 20 * MB, SETTINGS_VERSION, {"class_names", "confidence"})


def read_frame_records(file: Path) -> Iterator[FrameRecord]:
    """Each record, one at a time."""
    for number, record in enumerate(read_records(file, VERSION), 1):
        try:
            failed = record["error"] is not None
            yield FrameRecord(
                int(record["frame"]),
                str(record["file"]),
                str(record["clip"]),
                None if record["time"] is None else float(record["time"]),
                None if record["size"] is None else checked_shape(record["size"]),
                None if failed else from_plain(list(record["detections"])),
                record["error"],
                record.get("sha256"),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FileError(
                file, f"is not a frame's record ({error})", "Run `boxwright detect` again", number
            ) from None
