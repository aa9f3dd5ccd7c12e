"""Reading a recipe's TOML, strictly."""

import hashlib
import json
import math
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boxwright.errors import FileError, did_you_mean
from boxwright.files import MB, StrPath, read_bytes, read_text
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE
from boxwright.runtime.inspection.rules import ClassRule, Parts, Region, Rules, Running

VERSION = 1
MAX_RECIPE_BYTES = 2 * MB
# Just over 1 is how a threshold says that no score rejects.
_TOP_THRESHOLD = 1.001
_SIZES = {"min_length": ("px", "mm", 1), "min_width": ("px", "mm", 1), "min_area": ("px", "mm2", 2)}
_TOP_KEYS = ("version", "threshold", "mm_per_pixel", "classes", "regions", "model", "parts")
_REGION_KEYS = ("name", "mode", "box", "polygon", "classes")
_CLASS_KEYS = ["threshold", "id", "allowed", "required", "ignore"]
_CLASS_KEYS += [f"{size}_{unit}" for size, units in _SIZES.items() for unit in units[:2]]


class _Table:
    """One table of the file. A key that is not among `keys` is an error."""

    def __init__(
        self, file: Path, text: str, name: str, values: Any, keys: Sequence[str] | None
    ) -> None:
        self._file, self._text, self._name, self.values = file, text, name, values
        if not isinstance(values, dict):
            raise self.error("", "must be a table", f"Start it with a line [{name}]")
        for key in values:
            if keys is not None and key not in keys:
                raise self.error(key, "is not a key here", did_you_mean(key, list(keys)))

    def child(self, name: str, values: Any, keys: Sequence[str] | None) -> "_Table":
        return _Table(self._file, self._text, name, values, keys)

    def error(self, key: str, cause: str, cure: str) -> FileError:
        heading = re.search(rf"(?m)^\s*\[.*{re.escape(self._name.rpartition('.')[2])}", self._text)
        start = heading.start() if heading and self._name else 0
        found = (
            re.compile(rf"(?m)^[ \t]*[\[\"]*{re.escape(key)}\b").search(self._text, start)
            if key
            else heading
        )
        line = found and self._text.count("\n", 0, found.end()) + 1
        return FileError(
            self._file, f"{'.'.join(filter(None, (self._name, key)))} {cause}", cure, line
        )

    def number(
        self, key: str, default: Any = None, low: float = 0, high: float = 1e9, whole: bool = False
    ) -> Any:
        value = self.values.get(key, default)
        if key in self.values and not (
            type(value) in ((int,) if whole else (int, float)) and low <= value <= high
        ):
            kind = "whole number" if whole else "number"
            raise self.error(
                key,
                f"is {value!r}",
                f"Write a {kind} from {low:g} to {math.floor(high):,}, without quotes",
            )
        return value

    def choice(self, key: str, choices: Sequence[Any]) -> Any:
        value = self.values.get(key, choices[0])
        value = value.strip().lower() if isinstance(value, str) else value
        if type(value) is not type(choices[0]) or value not in choices:
            raise self.error(key, f"is {value!r}", f"Write {' or '.join(map(json.dumps, choices))}")
        return value

    def text(self, key: str) -> str | None:
        if not isinstance(value := self.values.get(key), str | None):
            raise self.error(key, f"is {value!r}", "Write text in quotes")
        return value

    def numbers(self, key: str, values: Any, count: int) -> list[float]:
        if (
            not isinstance(values, list)
            or len(values) != count
            or not all(type(v) in (int, float) and abs(v) <= 1e6 for v in values)
        ):
            raise self.error(key, f"has {values!r}", f"Write {count} numbers in brackets")
        return values

    def size(self, key: str) -> tuple[int, int] | None:
        """One side, or width and height."""
        if (given := self.values.get(key)) is None:
            return None
        width, height = self.numbers(key, given if isinstance(given, list) else [given] * 2, 2)
        if min(width, height) < 1:
            raise self.error(key, f"is {given!r}", "Write pixels, such as 640 or [640, 320]")
        return int(width), int(height)


def read_rules(path: StrPath) -> Rules:
    """An unknown key is an error that suggests the right one."""
    file, text = Path(path), read_text(path, MAX_RECIPE_BYTES)
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cure = "Write decimals with a point, and text in straight quotes"
        raise FileError(file, f"is not valid TOML: {error}", cure) from None
    if values.get("version") != VERSION:
        cure = f"Start it with version = {VERSION}; a later version needs a later Boxwright"
        raise FileError(file, f"has version {values.get('version')!r}", cure)
    top = _Table(file, text, "", values, _TOP_KEYS)
    threshold = top.number("threshold", high=_TOP_THRESHOLD)
    scale = top.number("mm_per_pixel", low=1e-9)
    classes = {
        name: _class_rule(top.child(f"classes.{name}", rule, _CLASS_KEYS), threshold, scale)
        for name, rule in top.child("classes", values.get("classes", {}), None).values.items()
    }
    if threshold is None and not classes:
        raise top.error("threshold", "is missing", "Add a line such as threshold = 0.5")
    regions = [
        _region(top.child("regions", region, _REGION_KEYS), list(classes))
        for region in _listed(values.get("regions", []))
    ]
    running = _running(top.child("model", values.get("model", {}), list(vars(Running()))))
    parts = _parts(top.child("parts", values.get("parts", {}), list(vars(Parts()))), list(classes))
    sha256 = hashlib.sha256(read_bytes(path, MAX_RECIPE_BYTES)).hexdigest()
    return Rules(threshold, scale, classes, regions, running, parts, sha256)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _class_rule(table: _Table, usual: float | None, scale: float | None) -> ClassRule:
    threshold = table.number("threshold", usual, high=_TOP_THRESHOLD)
    if threshold is None:
        raise table.error("", "has no threshold", "Give it one, or give one for all at the top")
    sizes = {}
    for size, (pixels, metric, power) in _SIZES.items():
        in_pixels, in_mm = table.number(f"{size}_{pixels}"), table.number(f"{size}_{metric}")
        if in_mm is not None and (scale is None or in_pixels is not None):
            cure = "Give mm_per_pixel at the top, and each size in one unit"
            raise table.error(f"{size}_{metric}", "cannot be used", cure)
        sizes[size] = in_mm / scale**power if in_mm and scale else in_pixels or 0
    required = table.number("required", 0, whole=True)
    ignore = table.choice("ignore", (False, True))
    allowed = table.number("allowed", None if required or ignore else 0, low=required, whole=True)
    return ClassRule(
        threshold, table.number("id", whole=True), **sizes, allowed=allowed, required=required
    )


def _known_class(table: _Table, key: str, name: Any, classes: list[str]) -> str:
    if name not in classes:
        raise table.error(
            key, f"names {name!r}, which is not under [classes]", did_you_mean(str(name), classes)
        )
    return str(name)


def _region(table: _Table, classes: list[str]) -> Region:
    values = table.values
    if ("box" in values) == ("polygon" in values) or "mode" not in values:
        raise table.error("", "needs a mode, and either a box or a polygon", "Add what is missing")
    if "box" in values:
        x1, y1, x2, y2 = table.numbers("box", values["box"], 4)
        points = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] if x2 > x1 and y2 > y1 else []
    else:
        points = [table.numbers("polygon", point, 2) for point in _listed(values["polygon"])]
    if len(points) < 3 or not CompactMask.from_polygons([points], (MAX_SIDE, MAX_SIDE)).area[0]:
        cure = "Write a box as [x1, y1, x2, y2] in pixels, or a polygon as three or more [x, y]"
        raise table.error("box" if "box" in values else "polygon", "covers no pixel", cure)
    names = [
        _known_class(table, "classes", name, classes) for name in _listed(values.get("classes", []))
    ]
    return Region(table.choice("mode", ("inspect", "ignore")), points, names)


def _running(table: _Table) -> Running:
    return Running(
        table.size("size"),
        table.size("tile"),
        table.number("overlap", Running.overlap, whole=True),
        table.number("combine_gap"),
        table.number("iou", high=1),
        table.number("bits", low=1, high=16, whole=True),
        table.choice("every_class", (False, True)) if "every_class" in table.values else None,
    )


def _parts(table: _Table, classes: list[str]) -> Parts:
    name, belt = table.text("track_class"), table.values.get("belt")
    belt = None if belt is None else table.numbers("belt", belt, 2)
    return Parts(
        table.choice("by", ("image", "clip")),
        table.text("pattern"),
        table.number("images", low=1, whole=True),
        name and _known_class(table, "track_class", name, classes),
        table.number("min_frames", Parts.min_frames, low=1, whole=True),
        table.number("patience", Parts.patience, whole=True),
        None if belt is None else (belt[0], belt[1]),
    )
