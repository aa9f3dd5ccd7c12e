"""The recipe as TOML: reading it strictly, and writing one that explains itself."""

import json
import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from boxwright.errors import FileError, did_you_mean
from boxwright.masks.compact_mask import CompactMask
from boxwright.masks.runs import MAX_SIDE
from boxwright.runtime.inspection.rules import ClassRule, Parts, Region, Running

VERSION = 1
# Just over 1 is how a threshold says that no score rejects.
_TOP_THRESHOLD = 1.001
_SIZES = {"min_length": ("px", "mm", 1), "min_width": ("px", "mm", 1), "min_area": ("px", "mm2", 2)}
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


def parse(file: Path, text: str) -> dict[str, Any]:
    """The fields of a `Recipe`."""
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cure = "Write decimals with a point, and text in straight quotes"
        raise FileError(file, f"is not valid TOML: {error}", cure) from None
    if values.get("version") != VERSION:
        cure = f"Start it with version = {VERSION}; a later version needs a later Boxwright"
        raise FileError(file, f"has version {values.get('version')!r}", cure)
    top = _Table(
        file,
        text,
        "",
        values,
        ("version", "threshold", "mm_per_pixel", "classes", "regions", "model", "parts"),
    )
    threshold, scale = (
        top.number("threshold", high=_TOP_THRESHOLD),
        top.number("mm_per_pixel", low=1e-9),
    )
    classes = {
        name: _class_rule(top.child(f"classes.{name}", rule, _CLASS_KEYS), threshold, scale)
        for name, rule in top.child("classes", values.get("classes", {}), None).values.items()
    }
    if threshold is None and not classes:
        raise top.error("threshold", "is missing", "Add a line such as threshold = 0.5")
    regions = values.get("regions", [])
    return {
        "threshold": threshold,
        "mm_per_pixel": scale,
        "classes": classes,
        "regions": [
            _region(
                top.child("regions", region, ("name", "mode", "box", "polygon", "classes")),
                list(classes),
            )
            for region in (regions if isinstance(regions, list) else [regions])
        ],
        "running": _running(top.child("model", values.get("model", {}), list(vars(Running())))),
        "parts": _parts(
            top.child("parts", values.get("parts", {}), list(vars(Parts()))), list(classes)
        ),
    }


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
    required, ignore = (
        table.number("required", 0, whole=True),
        table.choice("ignore", (False, True)),
    )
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
        given = values["polygon"]
        points = [
            table.numbers("polygon", point, 2)
            for point in (given if isinstance(given, list) else [given])
        ]
    if len(points) < 3 or not CompactMask.from_polygons([points], (MAX_SIDE, MAX_SIDE)).area[0]:
        cure = "Write a box as [x1, y1, x2, y2] in pixels, or a polygon as three or more [x, y]"
        raise table.error("box" if "box" in values else "polygon", "covers no pixel", cure)
    names = values.get("classes", [])
    names = [
        _known_class(table, "classes", name, classes)
        for name in (names if isinstance(names, list) else [names])
    ]
    return Region(table.choice("mode", ("inspect", "ignore")), points, names)


def _running(table: _Table) -> Running:
    tile = table.values.get("tile")
    sides = (
        None
        if tile is None
        else table.numbers("tile", tile if isinstance(tile, list) else [tile] * 2, 2)
    )
    return Running(
        None if sides is None else (max(int(sides[0]), 1), max(int(sides[1]), 1)),
        table.number("overlap", Running.overlap, whole=True),
        table.number("combine_gap"),
        table.number("iou", high=1),
        table.number("bits", low=1, high=16, whole=True),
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


def recipe_text(
    threshold: float,
    by_class: Mapping[str, float],
    ids: Mapping[str, int],
    parts: Parts,
    notes: Sequence[str],
) -> str:
    """A recipe with these thresholds, and every other option as a comment."""
    lines = [f"# {' '.join(''.join(c for c in note if c.isprintable()).split())}" for note in notes]
    lines += [
        f"version = {VERSION}",
        "",
        "# A score at or over the threshold counts.",
        f"threshold = {threshold!r}",
    ]
    lines += ["# mm_per_pixel = 0.05  # Lets sizes be given in millimetres.", "", _CLASS_HELP]
    for name, own in by_class.items():
        lines += [
            f"[classes.{name if re.fullmatch('[A-Za-z0-9_-]+', name) else _quoted(name)}]",
            f"id = {ids[name]}",
        ]
        lines += [f"threshold = {own!r}"] * (own != threshold) + [""]
    lines += [
        "[parts]",
        f"pattern = {_quoted(parts.pattern)}" if parts.pattern else f'by = "{parts.by}"',
    ]
    return "\n".join([*lines, _OTHER_HELP])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


_CLASS_HELP = """\
# Every class of the model has a table. `id` is only used for detections that carry no names.
# It may also have:
#   threshold = 0.9       its own threshold
#   min_length_px = 20    smaller ones do not count; also min_width_px and min_area_px,
#                         or min_length_mm, min_width_mm and min_area_mm2
#   allowed = 2           this many may be on a good part
#   required = 4          at least this many must be there, such as screws
#   ignore = true         it never decides anything
"""
_OTHER_HELP = """\
# images = 2              # With a pattern or clips: a part with another number is an ERROR.
# track_class = "plate"   # On video: each tracked box of this class is one part,
# min_frames = 3          # and a defect counts once it was seen in this many frames.
# patience = 4            # A part unseen for more frames than this is gone. Keep it under the gap
#                         # between two parts at one place, or they will get one verdict.
# belt = [40, 0]          # Its motion in pixels per frame, if parts move fast.

[model]
# tile = 640
# overlap = 64
# combine_gap = 8         # Boxes of one defect class this close together are one defect.
# iou = 0.45
# bits = 12

# [[regions]]
# mode = "ignore"         # Or "inspect": then nothing outside such regions counts.
# box = [0, 0, 100, 50]   # Or polygon = [[0, 0], [100, 0], [50, 80]]
# classes = ["scratch"]   # Leave out for all classes.
"""
