"""A detector's saved output, read onto the images of the dataset that it was run on."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.arrays import Array, gather_ranges, objects, offsets_of
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery.class_names import ClassNames, listed_by_id
from boxwright.datasets.discovery.folders import Folder
from boxwright.datasets.formats import darknet_results
from boxwright.datasets.formats.coco_json import BoxColumns
from boxwright.datasets.formats.coco_records import add_records, as_id, records_in
from boxwright.datasets.formats.reading import PixelBoxes, Reading
from boxwright.datasets.formats.records import add_detections
from boxwright.datasets.formats.yolo_boxes import checked_dataset
from boxwright.datasets.formats.yolo_lines import LabelRows
from boxwright.datasets.image_table import Images
from boxwright.datasets.predictions.matching import match_images
from boxwright.datasets.problems import Problem
from boxwright.detections.batch import DetectionsBatch
from boxwright.detections.container import Detections
from boxwright.errors import FileError, InputError, MissingFieldError, WrongTypeError
from boxwright.masks.coco_rle import shape_of
from boxwright.masks.runs import MAX_SIDE

_NO_IMAGE_CURE = "Pass the whole dataset that the model was run on; --split picks a part of it"


def read_results(file: Path, content: Any, truth: Dataset | None, reading: Reading) -> Dataset:
    """A JSON list: COCO results, or Darknet's `result.json`."""
    if isinstance(content, BoxColumns):
        if truth is not None and _has_ids(truth):
            return _on_images(file, content, _blank(truth, file), truth, reading)
        content = content.general()
    records = records_in(file, {"results": content}, "results")
    if not records or "objects" not in records[0]:
        return _coco_results(file, records, truth, reading)
    if truth is None:
        return darknet_results.read(
            file, records, darknet_results.images_on_disk(file, records, reading)
        )
    names = darknet_results.file_names(records)
    matches = match_images(truth, names)
    frames = [frame for frame, image in zip(records, matches, strict=True) if image >= 0]
    found = darknet_results.read(file, frames, _blank(truth, file).take(matches[matches >= 0]))
    found.problems.extend(_unmatched(names, matches))
    return _placed(found, matches[matches >= 0], truth, file, covers_all=False)


def read_label_folders(
    root: Path, folders: list[Folder], truth: Dataset, reading: Reading
) -> Dataset:
    """Label files without their images. No file means no detections, as Ultralytics saves them."""
    files = [folder.join(name) for folder in folders for name in folder.texts.values()]
    # A folder under the root that is not `labels` names a clip, and must then be the image's.
    names_clips = any(
        f.texts and set(Path(f.path).relative_to(root).parts) - {"labels"} for f in folders
    )
    matches = match_images(truth, files, by_clip=names_clips)
    images, rows, ends = _blank(truth, root).take(matches[matches >= 0]), LabelRows(), [0]
    matched = [file for file, image in zip(files, matches, strict=True) if image >= 0]
    for row, file in enumerate(reading.progress(matched, "Reading labels", len(matched))):
        images.label_path[row], images.labelled[row] = file, rows.read(file, images.path[row])
        ends.append(len(rows.lines))
    listed = ClassNames.from_files([f.join(name) for f in folders for name in f.names_files])
    names = reading.names or (
        listed if listed.names else ClassNames([] if is_numbered(truth) else truth.class_names)
    )
    found = checked_dataset(root, "labels", images, np.array(ends), rows, names)
    found.problems.extend(_unmatched(files, matches))
    found.problems.extend(_absent_clips(truth, images.clip, root))
    return _placed(found, matches[matches >= 0], truth, root, covers_all=True)


def aligned(found: Dataset, truth: Dataset) -> Dataset:
    """A dataset with images of its own, on the images of `truth`."""
    paths = found.images.path.tolist()
    matches = match_images(truth, paths)
    kept = replace(found, problems=found.problems + _unmatched(paths, matches))[matches >= 0]
    matches = matches[matches >= 0]
    differs = (kept.images.size_wh != truth.images.size_wh[matches]).any(axis=1)
    for path in kept.images.path[differs]:
        message = "differs in size from the image of that name in the truth"
        kept.problems.append(Problem(path, None, "size-mismatch", "error", message, _NO_IMAGE_CURE))
    kept.images.labelled[differs] = False
    return _placed(kept, matches, truth, found.root, covers_all=False)


def from_frames(frames: Iterable[Detections], truth: Dataset) -> Dataset:
    """One `Detections` for each image of `truth`, in its order."""
    given = list(frames)
    if not all(isinstance(frame, Detections) for frame in given):
        raise WrongTypeError("predictions must be a path, a Dataset, or Detections for each image")
    if len(given) != len(truth):
        raise InputError(f"there are detections for {len(given):,} images, not {len(truth):,}")
    boxes, names, source = PixelBoxes(), dict[int, str](), Path("the detections")
    for image, frame in enumerate(given):
        if frame and frame.class_id is None:
            raise MissingFieldError("predictions need a class_id")
        add_detections(boxes, image, frame, names, str(source), None)
    if boxes.problems:
        raise boxes.problems[0].as_error()
    class_names = listed_by_id(names)
    found = boxes.dataset(truth.root, "detections", class_names, _blank(truth, source))
    return _placed(found, np.arange(len(truth)), truth, source, covers_all=True)


def _coco_results(
    file: Path, records: list[dict[str, Any]], truth: Dataset | None, reading: Reading
) -> Dataset:
    if truth is not None and (rows := _rows_by_name(records, truth)) is not None:
        records = [record | {"image_id": rows[str(record["file_name"])]} for record in records]
        images = replace(_blank(truth, file), id=objects(range(len(truth))))
        return _on_images(file, records, images, truth, reading)
    ids = list(dict.fromkeys(as_id(record.get("image_id")) for record in records))
    if truth is not None:
        images = replace(_blank(truth, file), id=_ids_of(truth, ids, file))
        return _on_images(file, records, images, truth, reading)
    images = _images_from_ids(file, records, ids)
    found = _on_images(file, records, images, None, reading)
    unknown = images.size_wh[:, 0] == MAX_SIDE
    reach = np.ones_like(images.size_wh)
    np.maximum.at(
        reach,
        found.batch.frame_index,
        np.ceil(found.batch.detections.xyxy[:, 2:]).astype(np.int64),
    )
    images.size_wh[unknown] = reach[unknown]
    message = "does not say which images it is for, so their names and sizes are stand-ins"
    cure = "Read it with load_predictions, beside its dataset"
    found.problems.append(Problem(str(file), None, "missing-image", "warning", message, cure))
    return found


def _rows_by_name(records: list[dict[str, Any]], truth: Dataset) -> dict[str, int | str] | None:
    """Each `file_name`'s image, or the name again if it has none. None if ids must serve.

    Names come first, since a run that knew no ids has made up its own.
    """
    if not all("file_name" in record for record in records):
        return None
    names = list(dict.fromkeys(str(record["file_name"]) for record in records))
    rows = match_images(truth, names).tolist()
    if _has_ids(truth) and max(rows, default=-1) < 0:
        return None
    return {name: name if row < 0 else row for name, row in zip(names, rows, strict=True)}


def _on_images(
    file: Path, records: Any, images: Images, truth: Dataset | None, reading: Reading
) -> Dataset:
    boxes, names = PixelBoxes(), [] if truth is None else truth.class_names
    names = reading.names.names if reading.names else names
    names = add_records(boxes, file, records, images, names, reading.progress, scored=True)
    if truth is None:
        return boxes.dataset(file.parent, "coco-results", names, images)
    found = boxes.dataset(truth.root, "coco-results", names, images)
    found.problems.extend(_absent_clips(truth, images.clip[found.batch.counts > 0], file))
    return found


def _has_ids(truth: Dataset) -> bool:
    return len(set(truth.images.id.tolist()) - {None}) == len(truth)


def _ids_of(truth: Dataset, wanted: list[Any], file: Path) -> Array:
    """The truth's image ids. Where it has none, Ultralytics' rule holds: the id is the stem."""
    ids = truth.images.id
    if _has_ids(truth):
        return ids
    stems = [Path(path).stem for path in truth.images.path]
    known = set(wanted)
    by_stem = [int(stem) if stem.isdecimal() and stem not in known else stem for stem in stems]
    if len(set(by_stem)) < len(by_stem) or (wanted and set(by_stem).isdisjoint(wanted)):
        cause = (
            f"names its images by id, and {truth.root} has no ids, nor file names that match them"
        )
        raise FileError(file, cause, "Pass as the truth the COCO file that the ids come from")
    return objects(by_stem)


def _images_from_ids(file: Path, records: list[dict[str, Any]], ids: list[Any]) -> Images:
    sizes = {
        as_id(record.get("image_id")): shape_of(record["segmentation"])[::-1]
        for record in records
        if isinstance(record.get("segmentation"), dict)
    }
    ids = [image_id for image_id in ids if image_id is not None]
    rows = [
        (str(i), str(file), file.stem, "", sizes.get(i, (MAX_SIDE, MAX_SIDE)), True) for i in ids
    ]
    return Images.from_rows(rows, ids)


def _blank(truth: Dataset, source: Path) -> Images:
    """The truth's images, as labelled by `source`."""
    count = len(truth)
    return replace(
        truth.images, label_path=np.full(count, str(source), object), labelled=np.ones(count, bool)
    )


def _absent_clips(truth: Dataset, mentioned: Array, source: Path) -> list[Problem]:
    """For formats in which an image that was never run looks like a good part."""
    an_image = dict(zip(truth.images.clip.tolist(), truth.images.path.tolist(), strict=True))
    message = "has nothing for the clip {}, so all its images count as without detections"
    cure = "Check that it was run. The detections.jsonl of `boxwright detect` leaves no doubt"
    return [
        Problem(
            str(source), None, "absent-clip", "warning", message.format(clip), cure, an_image[clip]
        )
        for clip in sorted(an_image.keys() - set(mentioned.tolist()))
    ]


def problems_for(found: Dataset, clips: Iterable[str]) -> list[Problem]:
    """Its problems, but for absent clips that are not among those wanted."""
    wanted, images = set(clips), found.images
    paths = {path for path, clip in zip(images.path, images.clip, strict=True) if clip in wanted}
    return [p for p in found.problems if p.kind != "absent-clip" or p.image in paths]


def _unmatched(names: list[str], matches: Array) -> list[Problem]:
    message = "matches no image of the truth by clip and file name, or more than one"
    return [
        Problem(names[row], None, "unknown-image", "error", message, _NO_IMAGE_CURE)
        for row in np.flatnonzero(matches < 0).tolist()
    ]


def _placed(
    found: Dataset, matches: Array, truth: Dataset, source: Path, covers_all: bool
) -> Dataset:
    """`found`, whose image i is the truth's `matches[i]`, with the truth's images and class ids.

    Unless the format `covers_all` images by leaving out those without detections, an image that
    it does not mention was not looked at, and is not `labelled`.
    """
    images, counts = _blank(truth, source), np.zeros(len(truth), np.int64)
    images.labelled[:] = covers_all
    images.labelled[matches] = found.images.labelled
    images.label_path[matches] = found.images.label_path
    counts[matches] = found.batch.counts
    rows, _ = gather_ranges(found.batch.offsets, np.argsort(matches))
    batch = DetectionsBatch(found.batch.detections[rows], offsets_of(counts))
    placed = replace(found._with_rows(batch, rows), root=truth.root, images=images)
    if any(is_numbered(dataset) for dataset in (found, truth)):
        pairs = itertools.zip_longest(truth.class_names, placed.class_names, fillvalue="")
        return replace(placed, class_names=[ours or theirs for ours, theirs in pairs])
    placed = placed.with_class_ids_of(truth.class_names)
    for class_id in np.unique(placed.class_id[placed.class_id >= len(truth.class_names)]).tolist():
        message = f"has the class {placed.class_names[class_id]!r}, which the truth lacks"
        placed.problems.append(
            Problem(str(source), None, "unknown-class", "warning", message, "Check the names")
        )
    return placed


def is_numbered(dataset: Dataset) -> bool:
    """Without real names on both sides, ids are all that classes can be matched by."""
    return all(name == f"class_{class_id}" for class_id, name in dataset.classes.items())
