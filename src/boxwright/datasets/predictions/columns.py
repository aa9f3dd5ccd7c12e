"""The columns of a detector's text files, as the user states them."""

import math
import re
from dataclasses import dataclass
from typing import Self

from boxwright.datasets.formats.yolo_lines import BadLine, as_number
from boxwright.errors import InputError, WrongTypeError

EXAMPLE = "class confidence x1 y1 x2 y2 pixels"

_CENTRE = ("cx", "cy", "w", "h")
_CORNERS = ("x1", "y1", "x2", "y2")
_CORNER_AND_SIZE = ("x1", "y1", "w", "h")
_OTHER_COLUMNS = ("class", "confidence", "track")
_SKIPPED = "_"
_SYNONYMS = {
    **dict.fromkeys(("cls", "label", "name", "class_id", "class_name"), "class"),
    **dict.fromkeys(("conf", "score"), "confidence"),
    **dict.fromkeys(("track_id", "tracker_id"), "track"),
    **dict.fromkeys(("left", "xmin"), "x1"),
    **dict.fromkeys(("top", "ymin"), "y1"),
    **dict.fromkeys(("right", "xmax"), "x2"),
    **dict.fromkeys(("bottom", "ymax"), "y2"),
    "width": "w",
    "height": "h",
}
_HOW = (
    "Name `class`, one of `cx cy w h`, `x1 y1 x2 y2` and `x1 y1 w h`, and any of `confidence`, "
    f"`track` and `_` to skip; add `pixels` unless they are shares of the image: {EXAMPLE!r}"
)


@dataclass(frozen=True)
class Columns:
    """The names of a line's fields in their order, and whether coordinates are in pixels."""

    order: tuple[str, ...]
    in_pixels: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read words such as `class confidence x1 y1 x2 y2 pixels`."""
        if not isinstance(text, str):
            raise WrongTypeError(f"columns must be text, such as {EXAMPLE!r}")
        words = [_SYNONYMS.get(word, word) for word in re.findall(r"[^\s,;]+", text.lower())]
        order = tuple(word for word in words if word != "pixels")
        named = [word for word in order if word != _SKIPPED]
        box = set(named) - set(_OTHER_COLUMNS)
        is_a_box = box in map(set, (_CENTRE, _CORNERS, _CORNER_AND_SIZE))
        if not is_a_box or "class" not in named or len(set(named)) < len(named):
            raise InputError(f"the columns {text!r} cannot be read. {_HOW}")
        return cls(order, "pixels" in words)

    def __str__(self) -> str:
        return " ".join([*self.order, "pixels"] if self.in_pixels else self.order)

    def split(self, fields: list[str]) -> tuple[str, dict[str, float]]:
        """A line's class as written, and its numbers by column. A class name may have spaces."""
        cure = f"Check the columns, which were stated as {str(self)!r}"
        start = self.order.index("class")
        stop = start + 1 + len(fields) - len(self.order)
        words = fields[start:stop]
        if stop <= start or (len(words) > 1 and _has_a_stray_number(words)):
            raise BadLine(f"has {len(fields)} fields, and not {len(self.order)}", cure)
        others = zip(
            self.order[:start] + self.order[start + 1 :],
            fields[:start] + fields[stop:],
            strict=True,
        )
        numbers = {name: as_number(text, cure) for name, text in others if name != _SKIPPED}
        if not 0 <= numbers.get("confidence", 0) <= 1:
            raise BadLine(f"{numbers['confidence']:g} is not a confidence from 0 to 1", cure)
        if numbers.get("track", 0) % 1 or numbers.get("track", 0) < -1:
            raise BadLine(f"{numbers['track']:g} is not a track id", cure)
        return " ".join(words), numbers

    def box(self, numbers: dict[str, float], size_wh: tuple[int, int]) -> list[float]:
        """The box as YOLO's `cx cy w h`, in shares of the image."""
        if "x2" in numbers:
            width, height = numbers["x2"] - numbers["x1"], numbers["y2"] - numbers["y1"]
        else:
            width, height = numbers["w"], numbers["h"]
        if "cx" in numbers:
            x, y = numbers["cx"], numbers["cy"]
        else:
            x, y = numbers["x1"] + width / 2, numbers["y1"] + height / 2
        across, down = size_wh if self.in_pixels else (1, 1)
        return [x / across, y / down, width / across, height / down]


class Translator:
    """Turns lines with stated columns into YOLO's, with a confidence and a track id or NaN.

    `names` starts as the known classes. A name that is not among them is added at its end.
    """

    def __init__(self, columns: Columns, names: list[str]) -> None:
        self.names = list(names)
        self._columns = columns
        self._ids = {name: names.index(name) for name in names}

    def translate(self, size_wh: tuple[int, int], fields: list[str]) -> list[float]:
        """Translate one line of the file for an image of that size."""
        written_class, numbers = self._columns.split(fields)
        return [
            self._class_id(written_class),
            *self._columns.box(numbers, size_wh),
            numbers.get("confidence", math.nan),
            numbers.get("track", math.nan),
        ]

    def _class_id(self, written: str) -> float:
        if _is_number(written):
            return float(written)
        if not self.names:
            cause = f"has the class {written[:30]!r}, and the truth's classes have no names"
            raise BadLine(cause, "Give them with --names")
        if written not in self._ids:
            self._ids[written] = len(self.names)
            self.names.append(written)
        return self._ids[written]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", text))


def _has_a_stray_number(words: list[str]) -> bool:
    """Whether several fields are a column too many, rather than a name such as `type 2`."""
    return _is_number(words[0]) or any(_is_number(word) and "." in word for word in words)
