"""The `result.json` of `darknet detector test -out`."""

import json
import re
from pathlib import Path
from typing import Any

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import MAX_CLASSES, listed_by_id
from boxwright.datasets.discovery.image_lists import locate
from boxwright.datasets.discovery.image_search import ImageSearch
from boxwright.datasets.discovery.pairing import clip_of
from boxwright.datasets.formats.reading import BadRecord, PixelBoxes, Reading, number, real_size
from boxwright.datasets.image_table import Images
from boxwright.errors import FileError

_BARE_PATH = re.compile(r'("filename"\s*:\s*)"([^"\n]*)"')


def with_paths_escaped(text: str) -> str:
    """Darknet writes Windows paths unescaped: invalid JSON, or worse, `\\test` with a tab in it."""

    def escaped(match: re.Match[str]) -> str:
        is_bare = "\\" in re.sub(r"\\\\|\\/|\\u[0-9a-fA-F]{4}", "", match[2])
        return match[1] + json.dumps(match[2]) if is_bare else match[0]

    return _BARE_PATH.sub(escaped, text) if "\\" in text and '"frame_id"' in text[:200] else text


def file_names(frames: list[dict[str, Any]]) -> list[str]:
    """Each frame's image, as written."""
    return [str(frame.get("filename", "")).replace("\\", "/") for frame in frames]


def images_on_disk(file: Path, frames: list[dict[str, Any]], reading: Reading) -> Images:
    """The frames' images, which give the sizes that the relative coordinates need."""
    bases = [reading.images_folder or file.parent, file.parent.parent, Path.cwd()]
    search = ImageSearch(
        reading.listings, below=[reading.images_folder] if reading.images_folder else []
    )
    rows = []
    for name in file_names(frames):
        path = (locate(name, bases) or search.find(name)) if name else None
        size = path and real_size(str(path), (0, 0), "", [])
        if path is None or not size:
            cause = f"has boxes as shares of {name or 'a video frame'}, which cannot be read"
            raise FileError(file, cause, "Name the images' folder with --images")
        rows.append(
            (str(path), str(file), clip_of(str(Path(path).parent), file.parent), "", size, True)
        )
    return Images.from_rows(rows)


def read(file: Path, frames: list[dict[str, Any]], images: Images) -> Dataset:
    """The frames' objects, on `images`, which has one row per frame."""
    boxes, names = PixelBoxes(), dict[int, str]()
    for image, frame in enumerate(frames):
        width, height = images.size_wh[image].tolist()
        try:
            for found in frame["objects"]:
                class_id = int(number(found["class_id"], "class_id"))
                if not 0 <= class_id < MAX_CLASSES:
                    raise BadRecord("bad-class", f"class_id is {class_id}", "Run Darknet again")
                keys = ("center_x", "center_y", "width", "height")
                x, y, w, h = (number(found["relative_coordinates"][key], key) for key in keys)
                xyxy = [
                    (x - w / 2) * width,
                    (y - h / 2) * height,
                    (x + w / 2) * width,
                    (y + h / 2) * height,
                ]
                boxes.add(
                    image, class_id, xyxy, confidence=number(found["confidence"], "confidence")
                )
                names[class_id] = str(found.get("name") or f"class_{class_id}")
        except (BadRecord, KeyError, TypeError) as error:
            malformed = BadRecord(
                "bad-record", "it lacks a part of Darknet's form", "Run Darknet again"
            )
            boxes.refuse(
                error if isinstance(error, BadRecord) else malformed,
                str(file),
                f"frame {image + 1}: ",
            )
            boxes.spoilt.add(image)
    class_names = listed_by_id(names)
    return boxes.dataset(file.parent, "darknet-results", class_names, images)
