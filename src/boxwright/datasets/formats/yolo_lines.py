"""The parser of YOLO label files: lines `class cx cy w h`, and their longer relatives.

Numbers after the fifth may be a score, a track, a polygon or keypoints. Nothing on a line says
which, so where one line could be read in two ways, all the others decide.

A sixth number is a track id only if all are whole and no file has one twice. Ids over 10 must also
lie close together and last from file to file, or they could be angles or scores in per cent. Seven
fields that end in 0 or 1 are a triangle or a tracked box, and an error if no other line settles it.
Keypoints are known by their visibility flags, or by lying inside the box on ten lines or more.
"""

import math
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.names import SPREADSHEET_ERROR
from boxwright.datasets.class_folders import means_good
from boxwright.datasets.files.folders import MAX_LABEL_BYTES
from boxwright.datasets.problems import Problem, Severity
from boxwright.errors import FileError, NotFoundError
from boxwright.storage.files import read_text

BOX_FIELDS = 5
FORM = "Write each line as: class cx cy w h"

# A file that is no label file at all would otherwise give one error per line.
_MAX_ERRORS_PER_FILE = 20
_YOLO_HEADING = re.compile(
    r"(class|cls|label|category|object|id)\w* "
    r"(c?x|x_?c\w*|cent\w+_?x) (c?y|y_?c\w*|cent\w+_?y) w(idth)? h(eight)?( (conf|score|prob)\w*)?"
)
_COORDINATE_NAME = re.compile(r"(?i)[xy](\d|min|max|_|$)|c[xy]|[wh]$")
# A spreadsheet writes #DIV/0!, #WERT!, #N/A or ##### in place of a number. That is no comment.
_ERROR_VALUE = SPREADSHEET_ERROR + r"|#{2,}([\s,;]+-?[\d.]+){2}"
_COMMENT = re.compile(rf"(?<!#)#(?!{_ERROR_VALUE})")
_NUMERAL = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|nan")

# Turns the fields of a line in another order into the numbers of a YOLO line.
Translation = Callable[[list[str]], list[float]]

NO_TRACK = -1

# Keypoints may lie outside their box by this share of its size.
_KEYPOINT_MARGIN = 0.15
# So many lines do not all fit keypoints by chance.
_CONVINCING_LINES = 10
# Whole numbers up to this are too small to be angles or per cent, and none over a turn is either.
_FEW_TRACKS, _FULL_TURN = 10, 360
# Trackers drop short tracks, but keep at least one id in so many.
_MOST_SKIPPED_IDS = 5


class BadLine(Exception):
    """A line cannot be read. The arguments are the cause and the cure."""


@dataclass
class Tails:
    """What only some rows have, by row.

    `undecided` rows could be triangles or tracked boxes. `keypoints` is "read" if the long rows
    were taken as boxes with keypoints, and "possible" if they look so but were left as polygons.
    """

    confidence: dict[int, float] = field(default_factory=dict)
    tracker_id: dict[int, float] = field(default_factory=dict)
    polygons: dict[int, "array[float]"] = field(default_factory=dict)
    undecided: list[int] = field(default_factory=list)
    keypoints: str = ""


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
        if has_no_boxes and (doubt := doubt_about_notes(lines, path, image)):
            self.problems.append(doubt)
            return False
        return errors == 0

    def _add_row(self, numbers: list[float], line: int) -> None:
        if len(numbers) > BOX_FIELDS:
            self.tails[len(self.lines)] = array("d", numbers[BOX_FIELDS:])
        self.values.fromlist(numbers[:BOX_FIELDS])
        self.lines.append(line)


def without_comment(line: str) -> str:
    """A line up to its `#` comment.

    >>> without_comment("0 #DIV/0! 0.5 # checked")
    '0 #DIV/0! 0.5 '
    """
    return _COMMENT.split(line, 1)[0] if "#" in line else line


def doubt_about_notes(lines: list[str], path: str, image: str | None) -> Problem | None:
    """For a file without boxes: the problem, if it has a note that does not say the part is good.

    "# to do" is no proof of a good part, and nor is a box that somebody has commented out.
    """
    for number, line in enumerate(lines, 1):
        note = line[len(without_comment(line)) :].strip("# \t")
        if note and not means_good(note) and not _names_columns(split_fields(note)):
            message = "holds only a note, so its image counts as unlabelled, not as a good part"
            cure = "Label the defects, or empty the file if there are none"
            return Problem(path, number, "only-a-note", "warning", message, cure, image)
    return None


def split_fields(line: str) -> list[str]:
    """Split on spaces, tabs or semicolons, where a comma is a decimal mark; else on commas."""
    text = without_comment(line)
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
    if text.startswith("#"):
        raise BadLine(f"has a spreadsheet's {text[:30]} in place of a number", "Correct the cell")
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
    if _NUMERAL.fullmatch(fields[0]) or re.search("[\0#]", "".join(fields)):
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


def stated_tails(tails: dict[int, "array[float]"]) -> Tails:
    """For columns that the user has stated: a confidence and a track id, each NaN if absent."""
    return Tails(
        confidence={row: score for row, (score, _) in tails.items() if not np.isnan(score)},
        tracker_id={row: track for row, (_, track) in tails.items() if not np.isnan(track)},
    )


def read_tails(values: Array, tails: dict[int, "array[float]"], file_of_row: Array) -> Tails:
    """Interpret the tails. In `values`, each polygon's first points are replaced by its box."""
    found = Tails(keypoints=_keypoints(values, tails))
    if found.keypoints == "read":
        return _without_keypoints(tails)
    for row, tail in tails.items():
        numbers = tail.tolist()
        if _ends_in_a_track(numbers):
            found.tracker_id[row] = numbers.pop()
        elif len(numbers) == 2 and numbers[-1] in (0, 1):
            found.undecided.append(row)
        if len(numbers) % 2 == 1:
            found.confidence[row] = numbers.pop()
        if numbers:
            found.polygons[row] = array("d", values[row, 1:].tolist() + numbers)
    _settle_seven_fields(found, tails)
    if not found.tracker_id and _are_track_ids(found.confidence, file_of_row):
        found.tracker_id = found.confidence
        found.confidence = {}
    for row, points in found.polygons.items():
        xs, ys = points[::2], points[1::2]
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        values[row, 1:] = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return found


def _ends_in_a_track(tail: list[float]) -> bool:
    """Whether it ends in a confidence and a whole number that cannot be a coordinate."""
    if len(tail) % 2 == 1:
        return False
    confidence, last = tail[-2:]
    return confidence <= 1 and last.is_integer() and (last > 1 or last == NO_TRACK)


def _settle_seven_fields(found: Tails, tails: dict[int, "array[float]"]) -> None:
    """Read undecided rows as the others are. If those are of both kinds or none, they stay so."""
    others_are_polygons = len(found.polygons) > len(found.undecided)
    others_are_tracked = bool(found.tracker_id)
    if others_are_polygons == others_are_tracked:
        return
    if others_are_tracked:
        for row in found.undecided:
            del found.polygons[row]
            found.confidence[row], found.tracker_id[row] = tails[row]
    found.undecided.clear()


def _are_track_ids(last_column: dict[int, float], file_of_row: Array) -> bool:
    """Whether what stands in the place of confidences is track ids, as saved without scores.

    They are whole, and not all 0 or 1. A file has them on every line or none, and none twice.
    Angles in degrees and scores in per cent may be all that too. But tracks are numbered one after
    another, and last from one frame to the next.
    """
    numbers = last_column.values()
    if not all(number.is_integer() and number >= NO_TRACK for number in numbers):
        return False
    if max(numbers, default=0) <= 1:
        return False
    files = file_of_row[list(last_column)].tolist()
    tracks = [pair for pair in zip(files, numbers, strict=True) if pair[1] != NO_TRACK]
    is_on_every_line = np.isin(file_of_row, files).sum() == len(last_column)
    if not is_on_every_line or len(set(tracks)) < len(tracks):
        return False
    ids = {track for _, track in tracks}
    if max(ids) <= _FEW_TRACKS:
        return True
    are_in_a_row = len(ids) > 1 and max(ids) - min(ids) < _MOST_SKIPPED_IDS * len(ids)
    return (are_in_a_row or max(ids) > _FULL_TURN) and _mostly_go_on(tracks)


def _mostly_go_on(tracks: list[tuple[int, float]]) -> bool:
    """Whether most pairs of a file and an id have that id in the file before too."""
    file_before = {later: file for file, later in pairwise(sorted({file for file, _ in tracks}))}
    known = set(tracks)
    goes_on = [(file_before[file], track) in known for file, track in tracks if file in file_before]
    return 2 * sum(goes_on) >= len(goes_on)


def _keypoints(values: Array, tails: dict[int, "array[float]"]) -> str:
    """Whether the rows are a pose model's `class cx cy w h`, then `x y` or `x y visible` each."""
    lengths = set(map(len, tails.values()))
    if len(lengths) != 1 or max(lengths) < 2:
        return ""
    boxes = values[list(tails), 1:]
    numbers = np.array(list(tails.values()))
    if not (np.abs(boxes) < 2).all() or not (np.abs(numbers) <= 2).all():
        return ""
    count, length = numbers.shape
    if length % 3 == 0 and np.isin(numbers[:, 2::3], (0, 1, 2)).all():
        has_a_flag_of_2 = (numbers[:, 2::3] == 2).any()  # No coordinate is 2.
        if has_a_flag_of_2 or _fit_their_boxes(boxes, numbers.reshape(count, -1, 3)):
            return "read"

    # On a polygon, `w h` would be the second point, and lie among the other points.
    centres, sizes = boxes[:, :2], boxes[:, 2:]
    size_is_no_point = (np.abs(sizes - centres) > sizes / 2).any(axis=1)
    if size_is_no_point.mean() < 0.3:
        return ""
    for step in (3, 2):
        points = numbers[:, : length // step * step].reshape(count, length // step, step)
        if length >= step and length % step <= 1 and _fit_their_boxes(boxes, points):
            return "read" if count >= _CONVINCING_LINES and length > 3 else "possible"
    return ""


def _fit_their_boxes(boxes: Array, keypoints: Array) -> bool:
    """Whether nearly every box lies in the image and holds its points. Unseen ones are at 0, 0."""
    centres, half_sizes = boxes[:, :2], boxes[:, 2:] / 2
    is_in_image = (np.abs(centres - 0.5) + half_sizes <= 0.51).all(axis=1)
    points = keypoints[:, :, :2]
    reach = half_sizes[:, None] * (1 + 2 * _KEYPOINT_MARGIN)
    is_in_box = (np.abs(points - centres[:, None]) <= reach).all(axis=2)
    is_unseen = (points == 0).all(axis=2)
    return bool((is_in_image & (is_in_box | is_unseen).all(axis=1)).mean() >= 0.8)


def _without_keypoints(tails: dict[int, "array[float]"]) -> Tails:
    """Keep the confidence that may follow the points: one number more than pairs or threes."""
    length = len(next(iter(tails.values())))
    has_confidence = length % 3 != 0 and length % 2 == 1
    confidence = {row: tail[-1] for row, tail in tails.items()} if has_confidence else {}
    return Tails(confidence=confidence, keypoints="read")
