"""The parser of YOLO label files: lines `class cx cy w h`, and their longer relatives."""

import math
import re
from array import array
from dataclasses import dataclass, field

from boxwright.datasets.problems import Problem, Severity
from boxwright.errors import FileError, NotFoundError
from boxwright.storage.files import MB, read_text

MAX_LABEL_BYTES = 50 * MB
# A file that is no label file at all would otherwise give one error per line.
_MAX_ERRORS_PER_FILE = 20

_FORM = "Write each line as: class cx cy w h"
_HEADINGS = re.compile(
    r"(class|cls|label|category|object|id)\w* "
    r"(c?x|x_?c\w*|cent\w+_?x) (c?y|y_?c\w*|cent\w+_?y) w(idth)? h(eight)?( (conf|score|prob)\w*)?"
)


@dataclass
class LabelRows:
    """The lines of many label files. Values are as written: not yet checked, nor in pixels.

    `values` holds class, cx, cy, w, h for every row. The dicts hold, by row, what only some have.
    """

    values: "array[float]" = field(default_factory=lambda: array("d"))
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    confidence: dict[int, float] = field(default_factory=dict)
    tracker_id: dict[int, float] = field(default_factory=dict)
    polygons: dict[int, "array[float]"] = field(default_factory=dict)
    # Seven fields ending in 0 or 1: a triangle, or a box with a confidence and a track.
    undecided: dict[int, list[float]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def read(self, path: str, image: str | None) -> bool:
        """Append one file's rows. Returns whether every line could be read."""
        try:
            text = read_text(path, MAX_LABEL_BYTES)
        except (FileError, NotFoundError) as error:
            self.problems.append(Problem.from_error(error, "unreadable-label", path, image))
            return False
        lines = text.splitlines()
        return ("_" not in text and self._add_plain(lines)) or self._add_any(lines, path, image)

    def _add_plain(self, lines: list[str]) -> bool:
        """Nearly every file is five numbers on every line, and is taken in one step."""
        fields = []
        for line in lines:
            row = line.split()
            if len(row) != 5:
                return False
            fields += row
        try:
            self.values.fromlist(list(map(float, fields)))
        except ValueError:
            return False
        self.lines.extend(range(1, len(lines) + 1))
        return True

    def _add_any(self, lines: list[str], path: str, image: str | None) -> bool:
        def report(line: int, kind: str, severity: Severity, message: str, cure: str) -> None:
            self.problems.append(Problem(path, line, kind, severity, message, cure, image))

        first_row, errors, titles = len(self.lines), 0, []
        for number, line in enumerate(lines, 1):
            fields = _fields(line)
            if not fields:
                continue
            try:
                if len(self.lines) == first_row and not errors and _is_title(fields):
                    titles.append(number)
                else:
                    self._add_row([_number(text) for text in fields], number)
            except _BadLine as bad:
                report(number, "bad-line", "error", *bad.args)
                errors += 1
                if errors == _MAX_ERRORS_PER_FILE:
                    break
        # Words alone are no proof of a good part; the columns' names over nothing are.
        if titles and len(self.lines) == first_row and not errors:
            if not _is_heading(_fields(lines[titles[-1] - 1])):
                report(titles[0], "bad-line", "error", "holds text but no boxes", _FORM)
                return False
        elif titles:
            message = "starts with a title, which was skipped but which trainers cannot read"
            report(titles[0], "title-line", "warning", message, "Delete the line")
        if len(self.lines) == first_row and not errors and any("#" in line for line in lines):
            message = "holds only a note, and so counts as a good part"
            report(1, "only-a-note", "warning", message, "Empty the file if that is right")
        return not errors

    def _add_row(self, numbers: list[float], line: int) -> None:
        row, count, last = len(self.lines), len(numbers), numbers[-1]
        if count < 5:
            raise _BadLine(f"has {count} field{'s' * (count > 1)}, and a box needs 5", _FORM)
        if count % 10 == 0 and all(number % 1 == 0 for number in numbers[::5]):
            raise _BadLine(f"has {count // 5} boxes on one line", "Give each box its own line")
        # A track id is whole. Over 1 it cannot be a coordinate, unless the line is in pixels.
        tracked = (
            count >= 7
            and count % 2
            and last % 1 == 0
            and (last > 1 or last == -1)
            and numbers[-2] <= 1
        )
        if tracked:
            self.tracker_id[row] = numbers.pop()
        elif count == 7 and last in (0, 1):
            self.undecided[row] = numbers
        if len(numbers) % 2 == 0:
            self.confidence[row] = numbers.pop()
        if len(numbers) > 5:
            self.polygons[row] = array("d", numbers[1:])
            xs, ys = numbers[1::2], numbers[2::2]
            left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
            box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
            numbers = [numbers[0], *box]
        self.values.fromlist(numbers)
        self.lines.append(line)

    def settle_seven_fields(self) -> None:
        """Read undecided lines as the other lines are. What stays in `undecided` is an error."""
        has_polygons = len(self.polygons) > len(self.undecided)
        if has_polygons == bool(self.tracker_id):
            return
        if not has_polygons:
            for row, numbers in self.undecided.items():
                del self.polygons[row]
                self.values[5 * row : 5 * row + 5] = array("d", numbers[:5])
                self.confidence[row], self.tracker_id[row] = numbers[5:]
        self.undecided.clear()


class _BadLine(Exception):
    """Its arguments are the cause and the cure."""


def _fields(line: str) -> list[str]:
    """Split on spaces, tabs or semicolons, where a comma is a decimal mark; else on commas."""
    text = re.sub(r'"(-?\d+),(\d+)"', r"\1.\2", line.partition("#")[0])
    text = re.sub("[\"']", "", text).replace("\N{MINUS SIGN}", "-")
    text = text.strip().strip("\ufeff\x1a").rstrip(",;| \t")
    spaced = re.split(r"[\s;|]+", text)
    if len(spaced) >= 5 and not any(part.endswith(",") or part.count(",") > 1 for part in spaced):
        return [part.replace(",", ".") for part in spaced if part]
    return [part for part in re.split(r"[\s;|,]+", text) if part]


def _number(text: str) -> float:
    try:
        if "_" not in text and math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    if "\0" in text:
        raise _BadLine("is not UTF-8 text", "Save it as UTF-8")
    raise _BadLine(f"{text[:30]!r} is not a number", f"{_FORM}, with the class as its id")


def _is_heading(fields: list[str]) -> bool:
    return bool(_HEADINGS.fullmatch(" ".join(fields[:7]).lower()))


def _is_title(fields: list[str]) -> bool:
    """Whether a line above the first box is words. Names of other columns than ours are refused."""
    numeric = [bool(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?|nan", text)) for text in fields]
    if (
        numeric[0]
        or "\0" in "".join(fields)
        or sum(numeric) >= 3
        or any(t.startswith("0.") for t in fields)
    ):
        return False
    columns = [text for text in fields if re.match(r"(?i)[xy](\d|min|max|_|$)|c[xy]|[wh]$", text)]
    if len(columns) >= 2 and not _is_heading(fields):
        raise _BadLine(f"names the columns {' '.join(fields)[:60]!r}, which are not YOLO's", _FORM)
    return True
