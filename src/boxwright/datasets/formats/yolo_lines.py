"""The parser of YOLO label files: lines `class cx cy w h`, and their longer relatives."""

import math
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

from boxwright.datasets.problems import Problem, Severity
from boxwright.errors import FileError, NotFoundError
from boxwright.storage.files import MB, read_text

MAX_LABEL_BYTES = 50 * MB
BOX_FIELDS = 5
FORM = "Write each line as: class cx cy w h"

# A file that is no label file at all would otherwise give one error per line.
_MAX_ERRORS_PER_FILE = 20
_YOLO_HEADING = re.compile(
    r"(class|cls|label|category|object|id)\w* "
    r"(c?x|x_?c\w*|cent\w+_?x) (c?y|y_?c\w*|cent\w+_?y) w(idth)? h(eight)?( (conf|score|prob)\w*)?"
)
_COORDINATE_NAME = re.compile(r"(?i)[xy](\d|min|max|_|$)|c[xy]|[wh]$")
_NUMERAL = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|nan")

# Turns the fields of a line in another order into the numbers of a YOLO line.
Translation = Callable[[list[str]], list[float]]


class BadLine(Exception):
    """A line cannot be read. The arguments are the cause and the cure."""


@dataclass
class LabelRows:
    """The lines of many label files. Values are as written: not yet checked, nor in pixels.

    `values` holds the first five numbers of every row, and `lines` its line in its file. `tails`
    holds, by row, the further numbers of those that have more.
    """

    values: "array[float]" = field(default_factory=lambda: array("d"))
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    tails: dict[int, "array[float]"] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def read(self, path: str, image: str | None, translate: Translation | None = None) -> bool:
        """Append one file's rows. Returns whether every line could be read."""
        try:
            text = read_text(path, MAX_LABEL_BYTES)
        except (FileError, NotFoundError) as error:
            self.problems.append(Problem.from_error(error, "unreadable-label", path, image))
            return False
        lines = text.splitlines()
        may_be_plain = translate is None and "_" not in text  # Python would read 1_0 as ten.
        if may_be_plain and self._add_plain(lines):
            return True
        return self._add_any(lines, path, image, translate)

    def _add_plain(self, lines: list[str]) -> bool:
        """Nearly every file is five numbers on every line, or six, and is taken in one step."""
        width = len(lines[0].split()) if lines else BOX_FIELDS
        if width not in (BOX_FIELDS, BOX_FIELDS + 1):
            return False
        fields = []
        for line in lines:
            row = line.split()
            if len(row) != width:
                return False
            fields += row
        try:
            numbers = list(map(float, fields))
        except ValueError:
            return False
        if width > BOX_FIELDS:
            if not all(map(math.isfinite, numbers)):
                return False
            for at, last in enumerate(numbers[BOX_FIELDS::width], len(self.lines)):
                self.tails[at] = array("d", [last])
            del numbers[BOX_FIELDS::width]
        self.values.fromlist(numbers)
        self.lines.extend(range(1, len(lines) + 1))
        return True

    def _add_any(
        self, lines: list[str], path: str, image: str | None, translate: Translation | None
    ) -> bool:
        """Take a file line by line, and report what is wrong with each."""

        def report(line: int, kind: str, severity: Severity, message: str, cure: str) -> None:
            self.problems.append(Problem(path, line, kind, severity, message, cure, image))

        errors = 0
        titles: list[int] = []
        is_above_the_boxes = True
        for number, line in enumerate(lines, 1):
            fields = split_fields(line)
            if not fields:
                continue
            try:
                if is_above_the_boxes and _is_title(fields, any_columns=translate is not None):
                    titles.append(number)
                    continue
                self._add_row(translate(fields) if translate else _yolo_numbers(fields), number)
            except BadLine as bad:
                report(number, "bad-line", "error", *bad.args)
                errors += 1
            is_above_the_boxes = False
            if errors == _MAX_ERRORS_PER_FILE:
                break

        has_no_boxes = is_above_the_boxes
        if titles and not has_no_boxes:
            message = "starts with a title, which was skipped but which trainers cannot read"
            report(titles[0], "title-line", "warning", message, "Delete the line")
        # Words alone are no proof of a good part; the columns' names over nothing are.
        if titles and has_no_boxes and not _names_columns(split_fields(lines[titles[-1] - 1])):
            report(titles[0], "bad-line", "error", "holds text but no boxes", FORM)
            return False
        if has_no_boxes and any("#" in line for line in lines):
            message = "holds only a note, and so counts as a good part"
            report(1, "only-a-note", "warning", message, "Empty the file if that is right")
        return errors == 0

    def _add_row(self, numbers: list[float], line: int) -> None:
        if len(numbers) > BOX_FIELDS:
            self.tails[len(self.lines)] = array("d", numbers[BOX_FIELDS:])
        self.values.fromlist(numbers[:BOX_FIELDS])
        self.lines.append(line)


def split_fields(line: str) -> list[str]:
    """Split on spaces, tabs or semicolons, where a comma is a decimal mark; else on commas."""
    text = line.partition("#")[0]
    text = re.sub(r'"(-?\d+),(\d+)"', r"\1.\2", text)
    text = re.sub("[\"']", "", text).replace("\N{MINUS SIGN}", "-")
    text = text.strip().strip("\ufeff\x1a").rstrip(",;| \t")
    spaced = re.split(r"[\s;|]+", text)
    commas_separate = any(part.endswith(",") or part.count(",") > 1 for part in spaced)
    if len(spaced) >= BOX_FIELDS and not commas_separate:
        return [part.replace(",", ".") for part in spaced if part]
    return [part for part in re.split(r"[\s;|,]+", text) if part]


def as_number(text: str, cure: str) -> float:
    """The finite number in a field."""
    try:
        if "_" not in text and math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    if "\0" in text:
        raise BadLine("is not UTF-8 text", "Save it as UTF-8")
    raise BadLine(f"{text[:30]!r} is not a number", cure)


def _yolo_numbers(fields: list[str]) -> list[float]:
    cure = f"{FORM}, with the class as its id"
    numbers = [as_number(text, cure) for text in fields]
    count = len(numbers)
    if count < BOX_FIELDS:
        noun = "field" if count == 1 else "fields"
        raise BadLine(f"has {count} {noun}, and a box needs {BOX_FIELDS}", FORM)
    possible_classes = numbers[::BOX_FIELDS]
    if count % (2 * BOX_FIELDS) == 0 and all(map(float.is_integer, possible_classes)):
        cause = f"has {len(possible_classes)} boxes on one line"
        raise BadLine(cause, "Give each box its own line")
    return numbers


def _is_title(fields: list[str], any_columns: bool) -> bool:
    """Whether a line is words. Unless `any_columns`, names of other columns are refused."""
    if _NUMERAL.fullmatch(fields[0]) or "\0" in "".join(fields):
        return False
    numerals = [text for text in fields if _NUMERAL.fullmatch(text)]
    if len(numerals) >= 3 or any(text.startswith("0.") for text in fields):
        return False
    is_yolo_heading = _YOLO_HEADING.fullmatch(" ".join(fields[:7]).lower())
    if _names_columns(fields) and not is_yolo_heading and not any_columns:
        raise BadLine(f"names the columns {' '.join(fields)[:60]!r}, which are not YOLO's", FORM)
    return True


def _names_columns(fields: list[str]) -> bool:
    coordinates = [text for text in fields if _COORDINATE_NAME.match(text)]
    return len(coordinates) >= 2 or bool(_YOLO_HEADING.fullmatch(" ".join(fields[:7]).lower()))
