"""Predictions as one JSON list: COCO results, or Darknet's `result.json`."""

from pathlib import Path
from typing import Any

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.formats import darknet_results
from boxwright.datasets.formats.coco_json import BoxColumns
from boxwright.datasets.formats.coco_records import records_in
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.predictions import coco_results, placing
from boxwright.datasets.predictions.matching import NO_MATCH, match_images


def read(file: Path, content: list[Any] | BoxColumns, truth: Dataset, reading: Reading) -> Dataset:
    """Read the list onto the images of `truth`."""
    if isinstance(content, BoxColumns) and coco_results.has_ids(truth):
        return coco_results.read_by_id(file, content, truth, reading)
    records = _records(file, content)
    if not _is_from_darknet(records):
        return coco_results.read(file, records, truth, reading)
    names = darknet_results.file_names(records)
    matches = match_images(truth, names)
    frames = [frame for frame, image in zip(records, matches, strict=True) if image != NO_MATCH]
    matched = matches[matches != NO_MATCH]
    found = darknet_results.read(file, frames, placing.images_of(truth, file).take(matched))
    found.problems.extend(placing.unmatched(names, matches))
    return placing.placed(found, matched, truth, file, covers_all=False)


def read_alone(file: Path, content: list[Any] | BoxColumns, reading: Reading) -> Dataset:
    """Read the list as a dataset of its own."""
    records = _records(file, content)
    if not _is_from_darknet(records):
        return coco_results.read_alone(file, records, reading)
    images = darknet_results.images_on_disk(file, records, reading)
    return darknet_results.read(file, records, images)


def _records(file: Path, content: list[Any] | BoxColumns) -> list[dict[str, Any]]:
    listed = content.general() if isinstance(content, BoxColumns) else content
    return records_in(file, {"results": listed}, "results")


def _is_from_darknet(records: list[dict[str, Any]]) -> bool:
    return bool(records) and "objects" in records[0]
