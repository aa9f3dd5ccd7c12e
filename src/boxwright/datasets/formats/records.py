"""Reading `detections.jsonl`, as `boxwright detect` writes it, as a dataset."""

from pathlib import Path

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import MAX_CLASSES, listed_by_id
from boxwright.datasets.formats.reading import BadRecord, PixelBoxes, Reading
from boxwright.datasets.image_table import ImageRow, Images
from boxwright.datasets.problems import Problem
from boxwright.detections.container import Detections
from boxwright.detections.plain import to_plain
from boxwright.storage.run_records import read_frame_records, read_run_json


def read(file: Path, reading: Reading) -> Dataset:
    """The frames as a dataset. A video's are named `<video>/<frame>.jpg`."""
    boxes = PixelBoxes()
    rows: list[ImageRow] = []
    names: dict[int, str] = {}
    for line, record in enumerate(
        reading.progress(read_frame_records(file), "Reading records", None), 1
    ):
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
    names = dict(enumerate(map(str, read_run_json(file).get("class_names", ())))) | names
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
            score, mask, corners = row.get("confidence"), row.get("mask"), row.get("corners")
            boxes.add(
                image, class_id, row["xyxy"], confidence=score, segmentation=mask, corners=corners
            )
            names[class_id] = name
        except BadRecord as bad:
            boxes.refuse(bad, file, "", line)
            boxes.spoilt.add(image)
