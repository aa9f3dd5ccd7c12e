"""What Darknet or Ultralytics would drop or misread, though Boxwright reads it.

Both skip some types of file, and both keep only the high byte of a 16-bit value. They would
learn a 12-bit frame as nearly black, while Boxwright feeds it to the trained model at full
brightness.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.fit_cfg import DEFAULT_MAX_BOXES
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.files.folders import MAX_LABEL_BYTES, stem
from boxwright.datasets.label_checks import box_problems
from boxwright.datasets.problems import Problem
from boxwright.errors import BoxwrightError, FileError, as_typed
from boxwright.media.images import full_scale, read_image
from boxwright.progress import Progress
from boxwright.storage.files import read_bytes, read_start
from boxwright.threads import map_ahead

# Ultralytics takes an image with a shorter side for a corrupt one.
_ULTRALYTICS_LEAST_SIDE = 10
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = re.compile(rb"\s*%s(?:\s+%s)*\s*" % (_NUMBER, _NUMBER))
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Trainer = Literal["darknet", "ultralytics"]

READABLE_SUFFIXES = {
    "darknet": (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".tiff"),
    "ultralytics": (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"),
}

_SUFFIX_BY_FIRST_BYTES = {
    b"\xff\xd8": ".jpg",
    b"\x89PNG": ".png",
    b"BM": ".bmp",
    b"II": ".tiff",
    b"MM": ".tiff",
    b"RIFF": ".webp",
    b"P6": ".ppm",
}
_ALWAYS_8_BITS = (".jpg", ".bmp", ".webp")
_HEADER_BYTES = 32
_PNG_DEPTH_AT = 24


@dataclass(frozen=True)
class Depths:
    """The images that have more than 8 bits, each with the least sensor depth that holds it."""

    bits_by_path: dict[str, int]

    @property
    def bits(self) -> int | None:
        """The one depth that holds them all. Judged alone, a dark frame would be brightened."""
        return max(self.bits_by_path.values(), default=None)


def readable_suffix(path: str, trainer: str) -> str | None:
    """Return a suffix under which the trainer reads the file, or None if it must be converted."""
    readable = READABLE_SUFFIXES[trainer]
    true_suffix = _true_suffix(read_start(path, _HEADER_BYTES))
    if true_suffix not in readable:
        return None
    own_suffix = os.path.splitext(path)[1].lower()
    return own_suffix if own_suffix in readable else true_suffix


def measure_depths(paths: Iterable[str], progress: Progress) -> Depths:
    """Decode the images that may have more than 8 bits. Those that cannot be read are skipped."""
    suspects = [path for path in dict.fromkeys(paths) if _may_be_deep(path)]
    measured = progress(map_ahead(_least_bits, suspects), "Measuring depth", len(suspects))
    return Depths({path: bits for path, bits in zip(suspects, measured, strict=True) if bits})


def _may_be_deep(path: str) -> bool:
    """Return False if the file's first bytes show that it has 8 bits, or it is not there."""
    try:
        header = read_start(path, _HEADER_BYTES)
    except BoxwrightError:
        return False
    suffix = _true_suffix(header)
    if suffix == ".png":
        return header[_PNG_DEPTH_AT : _PNG_DEPTH_AT + 1] == bytes([16])
    return suffix not in _ALWAYS_8_BITS


def scaled_to_8_bits(pixels: Array, bits: int, path: str) -> Array:
    """Scale 16-bit pixels as they are scaled for a model: `2**bits - 1` becomes white."""
    white = 2**bits - 1
    if pixels.max() > white:
        cause = f"has values up to {pixels.max()}, so it has more than {bits} bits"
        raise FileError(path, cause, "Give the camera's depth with `bits`")
    levels = np.round(np.arange(white + 1) * (255 / white)).astype(np.uint8)
    return levels[pixels]


def trainer_problems(dataset: Dataset, trainer: Trainer, progress: Progress) -> list[Problem]:
    """Problems for one trainer, each with the cure of letting `convert` write its layout."""
    copy = dataset.root.with_name(f"{dataset.root.name}-{trainer}")
    command = as_typed("boxwright", "convert", dataset.root, copy, "--to", trainer)
    cure = f"Write a copy for it with: {command}"
    kind, images = f"{trainer}-misreads", dataset.images
    if dataset.format not in ("clips", "darknet", "ultralytics"):
        message = f"is in the {dataset.format} format, which {trainer.capitalize()} does not read"
        return [Problem(str(dataset.root), None, f"{trainer}-layout", "error", message, cure)]

    label_for, first_fault = {
        "darknet": (_darknet_label, _darknet_fault),
        "ultralytics": (_ultralytics_label, _ultralytics_fault),
    }[trainer]
    problems = list(_misplaced(dataset, trainer, label_for, cure))
    for label, path in progress(
        zip(images.label_path, images.path, strict=True), "Checking labels", len(dataset)
    ):
        try:
            fault = first_fault(read_bytes(label, MAX_LABEL_BYTES)) if label else None
        except BoxwrightError:  # Loading has said so.
            continue
        if fault:
            problems.append(Problem(label, fault[0], kind, "error", fault[1], cure, path))
    if trainer == "darknet":
        problems += _darknet_drops(dataset)
    problems += _skipped_images(dataset, trainer, cure)
    problems += _deep_images(dataset, trainer, cure, progress)
    message = (
        f"has no boxes or no label file, and {trainer.capitalize()} would learn it as a good part"
    )
    if trainer == "darknet":
        message += " (hank-ai's fork stops instead)"
    unlabelled = images.path[(images.label_path == "") | (images.defect != "")]
    return problems + [
        Problem(path, None, kind, "error", message, cure, path) for path in unlabelled
    ]


def _misplaced(
    dataset: Dataset, trainer: str, label_for: Callable[[str], str], cure: str
) -> Iterator[Problem]:
    """One problem for all label files that lie where the trainer does not look."""
    pairs = zip(dataset.images.path, dataset.images.label_path, strict=True)
    lost = [
        label_for(path)
        for path, label in pairs
        if os.path.isfile(label) and not os.path.exists(label_for(path))
    ]
    if lost:
        message = (
            f"{trainer.capitalize()} would find no labels for {len(lost):,} image(s) and learn "
            f"them as good parts: it looks for {dataset.name_of(lost[0])}"
        )
        yield Problem(str(dataset.root), None, f"{trainer}-layout", "error", message, cure)


def _darknet_label(image: str) -> str:
    path = stem(image).replace(os.sep, "/").replace("/JPEGImages/", "/labels/")
    return re.sub(r"/images/((train|val)201[47])/", r"/labels/\1/", path) + ".txt"


def _ultralytics_label(image: str) -> str:
    return f"{os.sep}labels{os.sep}".join(stem(image).rsplit(f"{os.sep}images{os.sep}", 1)) + ".txt"


def _lines(content: bytes) -> Iterator[tuple[int, list[bytes] | None]]:
    """Each line that is not blank, with its fields if they are plain numbers."""
    for number, line in enumerate(content.splitlines(), 1):
        if line.strip():
            yield number, line.split() if _NUMBERS.fullmatch(line) else None


def _darknet_fault(content: bytes) -> tuple[int, str] | None:
    if content.startswith(_BYTE_ORDER_MARK) and content[3:].strip():
        return 1, "starts with a byte-order mark, at which Darknet stops reading: no box is learnt"
    for line, fields in _lines(content):
        if fields is None:
            return line, "has a comment, a title or commas, at which Darknet silently stops reading"
        if len(fields) != 5 or not fields[0].isdigit():
            what = (
                f"has {len(fields)} fields"
                if len(fields) != 5
                else f"has class {fields[0].decode()}"
            )
            return line, f"{what}, so Darknet shifts the fields from here on into false boxes"
    return None


def _ultralytics_fault(content: bytes) -> tuple[int, str] | None:
    verdict = ", so Ultralytics discards the whole image"
    is_polygon: set[bool] = set()
    for line, fields in _lines(content.removeprefix(_BYTE_ORDER_MARK)):
        if fields is None:
            return line, f"has a comment, a title or commas{verdict}"
        if len(fields) % 2 == 0 or len(fields) < 5:
            return line, f"has {len(fields)} fields{verdict}"
        is_polygon.add(len(fields) > 5)
        if len(is_polygon) > 1:
            return line, f"mixes boxes and polygons{verdict}"
        if not all(-0.01 <= float(field) <= 1.01 for field in fields[1:]):
            return line, f"has a value outside -0.01 to 1.01{verdict}"
    return None


def _darknet_drops(dataset: Dataset) -> list[Problem]:
    images, batch, kind = dataset.images, dataset.batch, "darknet-drops"
    xyxy, size_wh = batch.detections.xyxy, images.size_wh[batch.frame_index]
    outside = ((xyxy[:, 2:] <= 0) | (xyxy[:, :2] >= size_wh)).any(axis=1)
    at_origin = (xyxy[:, :2] + xyxy[:, 2:] == 0).all(axis=1)
    skipped = "the box is outside the image or centred on 0,0: Darknet skips it, or stops"
    problems = box_problems(
        dataset,
        np.flatnonzero(outside | at_origin),
        kind,
        lambda _: skipped,
        "Draw it again",
        "error",
    )
    for image in np.flatnonzero(batch.counts > DEFAULT_MAX_BOXES).tolist():
        message = (
            f"has {batch.counts[image]} boxes, and Darknet trains on {DEFAULT_MAX_BOXES} at most"
        )
        raise_max = "Raise max= in each [yolo] section"
        problems.append(
            Problem(
                images.label_path[image],
                None,
                kind,
                "warning",
                message,
                raise_max,
                images.path[image],
            )
        )
    return problems


def _skipped_images(dataset: Dataset, trainer: Trainer, cure: str) -> Iterator[Problem]:
    """Images that the trainer passes over because of their type, their name or their size."""
    kind, name = f"{trainer}-drops", trainer.capitalize()
    for path, size_wh in zip(dataset.images.path, dataset.images.size_wh.tolist(), strict=True):
        try:
            suffix = readable_suffix(path, trainer)
        except BoxwrightError:  # Loading has said so.
            continue
        if suffix is None:
            message = f"is of a type that {name} does not train on"
            yield Problem(path, None, kind, "error", message, cure, path)
        elif not path.lower().endswith(suffix):
            message = f"has a suffix that {name} does not know"
            yield Problem(path, None, kind, "error", message, cure, path)
        elif trainer == "ultralytics" and min(size_wh) < _ULTRALYTICS_LEAST_SIDE:
            message = f"is under {_ULTRALYTICS_LEAST_SIDE} pixels a side, so {name} skips it"
            yield Problem(path, None, kind, "error", message, "Use a larger image", path)


def _deep_images(
    dataset: Dataset, trainer: Trainer, cure: str, progress: Progress
) -> Iterator[Problem]:
    """One problem for all images of more than 8 bits, since they share one depth and one cure."""
    depths = measure_depths(dataset.images.path, progress)
    if depths.bits is None:
        return
    kind, first = f"{trainer}-misreads", next(iter(depths.bits_by_path))
    message = (
        f"has more than 8 bits, like {len(depths.bits_by_path):,} image(s) in all, and "
        f"{trainer.capitalize()} keeps only the high byte"
    )
    if depths.bits < 16:
        white = 2**depths.bits - 1
        message += (
            f". At {depths.bits} bits it would learn white as grey {white >> 8}, "
            "while the trained model is fed 255"
        )
        yield Problem(first, None, kind, "error", message, f"{cure} --bits {depths.bits}", first)
    elif depths.bits == 16:
        cure = "Run the trained model with `bits=16`"
        yield Problem(first, None, kind, "warning", message, cure, first)
    else:
        yield Problem(first, None, kind, "error", message, "Save them with 8 or 16 bits", first)


def _true_suffix(header: bytes) -> str:
    """The suffix that fits a file's content, or "" for a type that neither trainer reads."""
    for first_bytes, suffix in _SUFFIX_BY_FIRST_BYTES.items():
        if header.startswith(first_bytes):
            return suffix
    return ""


def _least_bits(path: str) -> int | None:
    try:
        pixels = read_image(path)
    except BoxwrightError:
        return None
    if pixels.dtype == np.uint8:
        return None
    if pixels.dtype != np.uint16:
        return 8 * pixels.dtype.itemsize
    return full_scale(pixels).bit_length()
