"""What the numbers after the fifth on a YOLO line are: a score, a track, a polygon or keypoints.

Nothing on a line says which, so where one line could be read in two ways, all the others decide.
"""

from array import array
from dataclasses import dataclass, field

import numpy as np

from boxwright.arrays import Array

NO_TRACK = -1

# Keypoints may lie outside their box by this share of its size.
_KEYPOINT_MARGIN = 0.15
# So many lines do not all fit keypoints by chance.
_CONVINCING_LINES = 10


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
    """
    numbers = last_column.values()
    if not all(number.is_integer() and number >= NO_TRACK for number in numbers):
        return False
    if max(numbers, default=0) <= 1:
        return False
    files = file_of_row[list(last_column)].tolist()
    tracks = [pair for pair in zip(files, numbers, strict=True) if pair[1] != NO_TRACK]
    is_on_every_line = np.isin(file_of_row, files).sum() == len(last_column)
    return bool(is_on_every_line) and len(set(tracks)) == len(tracks)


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
