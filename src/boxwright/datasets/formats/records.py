"""`detections.jsonl`: one record per frame, as `boxwright detect` writes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxwright.datasets.class_names import MAX_CLASSES, listed_by_id
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.image_table import ImageRow, Images
from boxwright.datasets.problems import Problem
from boxwright.datasets.reading import BadRecord, PixelBoxes, Reading
from boxwright.detections.container import Detections
from boxwright.detections.plain import from_plain, to_plain
from boxwright.errors import FileError
from boxwright.files import MB, read_own_json
from boxwright.journal import read_records
from boxwright.masks.runs import checked_shape

FILE_NAME = "detections.jsonl"
COCO_NAME = "results.json"
SETTINGS_NAME = "run.json"
VERSION = 1
SETTINGS_VERSION = 1
_SETTINGS = {"class_names", "confidence", "every_class", "size", "iou", "bits"}
_SETTINGS |= {"tile", "overlap", "combine_gap"}


@dataclass(frozen=True)
class FrameRecord:
    """What was found in one frame. With an `error` nothing is known, and `detections` is None.

    `frame` counts from 0; `time` is seconds into a video, or None.
    """

    frame: int
    file: str
    clip: str
    time: float | None
    size_wh: tuple[int, int] | None
    detections: Detections | None
    error: str | None = None

    @property
    def image_name(self) -> str:
        """What it is matched to labels by: its file, or for a video `<video>/<frame>.jpg`."""
        return self.file if self.time is None else f"{self.clip}/{self.frame:06}.jpg"

    def as_json(self) -> dict[str, Any]:
        """The stored form."""
        return {
            "version": VERSION,
            **{key: getattr(self, key) for key in ("frame", "file", "clip", "time")},
            "size": self.size_wh,
            "detections": None if self.detections is None else to_plain(self.detections),
            "error": self.error,
        }


def file_at(path: Path) -> Path | None:
    """The records that `path` names: the file itself, or a run's folder."""
    file = path / FILE_NAME if path.is_dir() else path
    return file if file.suffix.lower() == ".jsonl" and file.is_file() else None


def run_settings(path: Path) -> dict[str, Any]:
    """What the run that wrote these predictions was set to; nothing if that is not beside them."""
    file = file_at(path) or path
    beside = file.parent / SETTINGS_NAME
    if file.name not in (FILE_NAME, COCO_NAME) or not (beside.exists() and file_at(file.parent)):
        return {}
    return read_own_json(beside, 20 * MB, SETTINGS_VERSION, _SETTINGS)


def read_frames(file: Path) -> Iterator[FrameRecord]:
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
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FileError(
                file, f"is not a frame's record ({error})", "Run `boxwright detect` again", number
            ) from None


def read(file: Path, reading: Reading) -> Dataset:
    """The frames as a dataset. A video's are named `<video>/<frame>.jpg`."""
    boxes, rows, names = PixelBoxes(), list[ImageRow](), dict[int, str]()
    for line, record in enumerate(reading.progress(read_frames(file), "Reading records", None), 1):
        name = record.image_name
        if record.detections is None or record.size_wh is None:
            message = f"{name} was not looked at: {record.error}"
            boxes.problems.append(
                Problem(str(file), line, "failed-frame", "warning", message, "Run it again")
            )
            continue
        add_detections(boxes, len(rows), record.detections, names, str(file), line)
        path = str((reading.images_folder or file.parent) / name)
        rows.append((path, str(file), record.clip, "", record.size_wh, True))
    names = dict(enumerate(map(str, run_settings(file).get("class_names", ())))) | names
    class_names = listed_by_id(names)
    if reading.names and len(reading.names.names) >= len(class_names):
        class_names = reading.names.names
    return boxes.dataset(file.parent, "detections", class_names, Images.from_rows(rows))


def add_detections(
    boxes: PixelBoxes,
    image: int,
    found: Detections,
    names: dict[int, str],
    file: str,
    line: int | None,
) -> None:
    """Add one image's detections to `boxes`, and their classes to `names`."""
    for row in to_plain(found):
        class_id = row.get("class_id", 0)
        try:
            if not 0 <= class_id < MAX_CLASSES:
                raise BadRecord("bad-class", f"class_id is {class_id}", "Run it again")
            name = row.get("class_name", names.get(class_id, f"class_{class_id}"))
            if names.get(class_id, name) not in (name, f"class_{class_id}"):
                cause = f"class_id {class_id} is both {names[class_id]!r} and {name!r}"
                raise BadRecord("bad-class", cause, "Give each class one id in all images")
            score, mask = row.get("confidence"), row.get("mask")
            boxes.add(image, class_id, row["xyxy"], confidence=score, segmentation=mask)
            names[class_id] = name
        except BadRecord as bad:
            boxes.refuse(bad, file, "", line)
            boxes.spoilt.add(image)
